//! A time whose place and form the agent file spells out.

use std::sync::Arc;

use jiff::fmt::strtime::{self, BrokenDownTime};
use regex::bytes::{CaptureLocations, Regex};

use super::stamp::{self, Minute, Stamp};
use crate::records::json;

/// No time is longer, and so a failing parse never copies a whole line into its error.
const MAX_TIME_BYTES: usize = 128;

#[derive(Clone, Debug)]
pub struct Custom {
    place: Place,
    /// In the notation of strptime. Without it, the usual forms are recognised.
    format: Option<String>,
    /// The text that `format` last read, and what it made of it.
    recent: (Vec<u8>, Option<Stamp>),
}

#[derive(Clone, Debug)]
enum Place {
    LineStart,
    Field(String),
    Regex(Arc<Regex>, CaptureLocations),
}

impl Custom {
    pub fn new(field: Option<String>, regex: Option<String>, format: Option<String>) -> Result<Self, String> {
        let place = match (field, regex) {
            (Some(_), Some(_)) => return Err("give either `field` or `regex`, not both".into()),
            (None, None) if format.is_none() => return Err("give `field`, `regex` or `format`".into()),
            (None, None) => Place::LineStart,
            (Some(field), None) => Place::Field(field),
            (None, Some(regex)) => {
                let regex = crate::records::compile(&regex)?;
                let groups = regex.capture_locations();
                if groups.len() > 2 {
                    return Err(
                        "the regex has several groups; put one around the time, and write others as (?:...)".into()
                    );
                }
                Place::Regex(regex, groups)
            }
        };
        // Epoch times come in several units, which the parser of the usual forms tells apart.
        let format = format.filter(|format| format != "%s" || matches!(place, Place::LineStart));
        Self::at(place, format)
    }

    pub fn of_values(format: Option<String>) -> Result<Self, String> {
        Self::at(Place::LineStart, format.filter(|format| format != "%s"))
    }

    fn at(place: Place, format: Option<String>) -> Result<Self, String> {
        format.as_deref().map_or(Ok(()), check)?;
        Ok(Self { place, format, recent: Default::default() })
    }

    pub fn find(&mut self, line: &[u8]) -> Option<Stamp> {
        let text = match &mut self.place {
            Place::LineStart => line,
            Place::Field(path) => {
                json::find(line, path.as_bytes()).map(|value| json::unquoted(value).unwrap_or(value))?
            }
            Place::Regex(regex, groups) => {
                regex.captures_read(groups, line)?;
                let (start, end) = groups.get(groups.len() - 1)?;
                &line[start..end]
            }
        };
        let text = &text[..text.len().min(MAX_TIME_BYTES)];
        let Some(format) = &self.format else { return stamp::any(text) };
        let (known, stamp) = &mut self.recent;
        if known != text {
            text.clone_into(known);
            *stamp = parse(format, text);
        }
        *stamp
    }
}

fn parse(format: &str, text: &[u8]) -> Option<Stamp> {
    let (time, _) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let ms = time.subsec_nanosecond().unwrap_or(0) / 1_000_000;
    if let Some(instant) = time.timestamp() {
        return Some(Stamp::Instant(instant.as_millisecond()));
    }
    let (month, day) =
        time.month().zip(time.day()).or_else(|| time.to_date().ok().map(|date| (date.month(), date.day())))?;
    let minute = Minute {
        year: time.year(),
        month,
        day,
        hour: time.hour()?,
        minute: time.minute().unwrap_or(0),
        offset_minutes: time.offset().map(|offset| (offset.seconds() / 60) as i16),
    };
    Some(Stamp::Civil(minute, i32::from(time.second().unwrap_or(0)) * 1000 + ms))
}

/// A format must be able to read back a time that it wrote.
fn check(format: &str) -> Result<(), String> {
    const EXAMPLE: &str = "write it like \"%Y-%m-%d %H:%M:%S%.f\"";
    if !format.contains('%') {
        return Err(format!("the format {format:?} is not in the notation of strptime; {EXAMPLE}"));
    }
    let sample =
        jiff::ZonedDateTime::new(jiff::Timestamp::constant(1_445_191_307, 978_000_000), jiff::tz::TimeZone::UTC);
    let unusable = |error| format!("the format {format:?} cannot be used: {error}");
    let text = strtime::format(format, &sample).map_err(unusable)?;
    BrokenDownTime::parse(format, &text).map_err(unusable)?;
    match parse(format, text.as_bytes()) {
        Some(Stamp::Instant(_) | Stamp::Civil(Minute { month: 10, day: 18, hour: 18, .. }, _)) => Ok(()),
        _ => Err(format!("the format {format:?} does not give the month, the day and the hour of the day; {EXAMPLE}")),
    }
}
