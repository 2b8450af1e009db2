use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::{Deserialize, Deserializer};

use crate::event::now_ms;
use crate::units::{Period, parse_spelled, written_as};

/// Less than this many milliseconds is March 1973, and far more likely meant as seconds.
const FIRST_LIKELY_MS: i64 = 100_000_000_000;

/// A point in time from which, or up to which, a log is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moment {
    pub ms: i64,
    /// As it was written: `2h` is a different time at each start, but the same wish.
    pub text: String,
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let ms = if let Ok(number) = text.parse::<i64>() {
            if (1..FIRST_LIKELY_MS).contains(&number) {
                return Err(format!("{text} is in 1973 or before, since a bare number is milliseconds since 1970"));
            }
            Some(number)
        } else if let Ok(time) = text.parse::<Timestamp>() {
            Some(time.as_millisecond())
        } else if let Ok(local) = text.parse::<civil::DateTime>() {
            TimeZone::system().to_timestamp(local).ok().map(Timestamp::as_millisecond)
        } else {
            let ago = text.to_lowercase().trim_start_matches('-').trim_end_matches("ago").parse::<Period>();
            ago.ok().map(|ago| now_ms() - ago.0.as_millis() as i64)
        };
        match ms {
            Some(ms) => Ok(Self { ms, text }),
            None => Err(format!(
                "{text:?} is not a time; write it like \"2026-03-01T12:00:00Z\", \"2026-03-01 12:00\" (local), \"2h\" (ago) or as milliseconds since 1970"
            )),
        }
    }
}

written_as!(Moment, { "title": "time", "type": ["string", "integer"] });

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_spelled(deserializer, "a time such as \"2026-03-01T12:00:00Z\"")
    }
}
