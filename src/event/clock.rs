//! Time zones, and the rounding of event times to buckets.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use serde::Deserialize;

use crate::units::{Period, written_as};

pub(super) const SECOND_MS: i64 = 1000;
pub(super) const MINUTE_MS: i64 = 60 * SECOND_MS;
pub(super) const HOUR_MS: i64 = 60 * MINUTE_MS;
pub(super) const DAY_MS: i64 = 24 * HOUR_MS;

/// Times outside the years 1 to 9998 are moved to the nearer end, so that any number has a date.
const DATED_MS: Range<i64> = -62_135_510_400_000..253_370_678_400_000;

/// A `time_zone`: an IANA name such as `Asia/Shanghai`, or an offset such as `+08:00` or `GMT+8`.
/// The default is the system's.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub TimeZone);

written_as!(Zone, { "title": "time zone", "type": "string" });

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::system())
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if let Some(offset) = fixed_offset(name) {
            return Ok(Self(TimeZone::fixed(offset)));
        }
        TimeZone::get(name).map(Self).map_err(|_| {
            let wanted = name.to_lowercase().replace(char::is_whitespace, "_");
            let likeness = |known: &str| {
                let known = known.to_lowercase();
                let city = known.rsplit('/').next().unwrap_or_default();
                strsim::normalized_damerau_levenshtein(&wanted, &known)
                    .max(strsim::normalized_damerau_levenshtein(&wanted, city))
            };
            let names = jiff::tz::db().available().map(|known| (likeness(known.as_str()), known.to_string()));
            match names.filter(|(likeness, _)| *likeness > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, nearest)) => format!("unknown time zone {text:?}; the nearest is {nearest:?}"),
                None => format!("unknown time zone {text:?}; write it like \"Asia/Shanghai\", \"UTC\" or \"+08:00\""),
            }
        })
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.0.to_offset(Timestamp::now());
        match self.0.iana_name() {
            Some("UTC" | "Etc/UTC") => f.write_str("UTC"),
            Some(name) => write!(f, "{name} (now UTC{offset})"),
            None => write!(f, "UTC{offset}"),
        }
    }
}

/// As in Java, `GMT+8` is east of Greenwich.
fn fixed_offset(text: &str) -> Option<Offset> {
    let text = text.to_ascii_uppercase();
    let text = text.strip_prefix("GMT").or_else(|| text.strip_prefix("UTC")).unwrap_or(&text);
    let (sign, digits) =
        text.strip_prefix('+').map(|digits| (1, digits)).or(text.strip_prefix('-').map(|digits| (-1, digits)))?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let (hours, minutes) = (i32::from(hours.parse::<u8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok().filter(|_| hours <= 18 && minutes < 60)
}

/// A `round`: times are floored to a multiple of it within their minute, hour or day. So 7 minutes
/// gives :00, :07 ... :56, :00, as in Flume.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Period")]
pub struct Round {
    step_ms: i64,
}

written_as!(Round, |generator| { "allOf": [generator.subschema_for::<Period>()] });

impl TryFrom<Period> for Round {
    type Error = String;

    fn try_from(period: Period) -> Result<Self, String> {
        let step_ms = period.0.as_millis() as i64;
        if step_ms > DAY_MS || period.0.subsec_nanos() != 0 {
            return Err(format!("cannot round to {period}: use whole seconds up to \"24h\", or 0 for no rounding"));
        }
        Ok(Self { step_ms: step_ms.max(1) })
    }
}

impl Default for Round {
    fn default() -> Self {
        Self { step_ms: 1 }
    }
}

/// How event times become the local times in paths.
#[derive(Clone, Debug)]
pub struct Clock {
    pub zone: Zone,
    pub round: Round,
}

fn instant(time_ms: i64) -> Timestamp {
    Timestamp::from_millisecond(time_ms.clamp(DATED_MS.start, DATED_MS.end)).expect("the time was clamped")
}

/// The slot of `step_ms` in which the local time of day `local_ms` lies. The last in a unit may be short.
fn slot(local_ms: i64, step_ms: i64) -> Range<i64> {
    let unit = [MINUTE_MS, HOUR_MS].into_iter().find(|&unit| step_ms <= unit).unwrap_or(DAY_MS);
    let into_unit = local_ms.rem_euclid(unit);
    let start = local_ms - into_unit % step_ms;
    start..(start + step_ms).min(local_ms - into_unit + unit)
}

impl Clock {
    /// The local time, rounded down.
    pub(super) fn rounded(&self, time_ms: i64) -> ZonedDateTime {
        let (zone, time) = (&self.zone.0, instant(time_ms));
        let offset = zone.to_offset(time);
        let offset_ms = i64::from(offset.seconds()) * SECOND_MS;
        let floor = instant(slot(time.as_millisecond() + offset_ms, self.round.step_ms).start - offset_ms);
        // If the clocks changed since the floor, the wall time is what counts.
        let by_wall_time = || zone.to_zoned_datetime(offset.to_datetime(floor)).ok();
        (zone.to_offset(floor) != offset)
            .then(by_wall_time)
            .flatten()
            .unwrap_or_else(|| floor.to_zoned_datetime(zone.clone()))
    }

    /// Instants around `time_ms` whose rounded local times agree down to the unit `grain_ms`.
    pub(super) fn span(&self, time_ms: i64, grain_ms: i64) -> Range<i64> {
        if grain_ms == 1 || !DATED_MS.contains(&time_ms) {
            return time_ms..time_ms.saturating_add(1);
        }
        let (zone, time) = (&self.zone.0, instant(time_ms));
        let offset_ms = i64::from(zone.to_offset(time).seconds()) * SECOND_MS;
        let slot_of = |time_ms: i64, step_ms| {
            let local = slot(time_ms + offset_ms, step_ms);
            local.start - offset_ms..local.end - offset_ms
        };
        let Range { mut start, mut end } = slot_of(time_ms, self.round.step_ms.max(grain_ms));
        if let Some(change) = zone.following(time).next() {
            end = end.min(change.timestamp().as_millisecond());
        }
        if let Some(change) = zone.preceding(instant(time_ms + 1)).next() {
            // For the rest of the slot in which the clocks changed, rounding leads back across the change.
            let change_ms = change.timestamp().as_millisecond();
            let settled_ms = slot_of(change_ms, self.round.step_ms).end;
            (start, end) =
                if time_ms < settled_ms { (change_ms, settled_ms.min(end)) } else { (start.max(settled_ms), end) };
        }
        start..end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_as_people_write_them() {
        for (text, seconds) in
            [("utc", 0), ("asia/shanghai", 28_800), ("GMT+8", 28_800), ("-03:30", -12_600), ("+0545", 20_700)]
        {
            let zone: Zone = text.parse().unwrap();
            assert_eq!(zone.0.to_offset(instant(1_700_000_000_000)).seconds(), seconds, "{text}");
        }
        assert!("New York".parse::<Zone>().unwrap_err().contains("America/New_York"));
        assert!("GMT+25".parse::<Zone>().is_err());
    }
}
