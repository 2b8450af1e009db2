//! Time from the line: the `time` key.
//!
//! A line's time depends only on the line and on the state that each mark carries, so a replay gives the same.

mod calendar;
mod custom;
mod preset;
mod stamp;
#[cfg(test)]
mod tests;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use self::calendar::Calendar;
use self::custom::Custom;
use self::preset::{Preset, Recent, Vote};
use super::name_or_table::{self, NameOrTable};
use crate::event::Position;
use crate::units::written_as;

/// The value of `time`.
#[derive(Clone, Debug)]
pub struct TimeFormat(Finder);

#[derive(Clone, Debug)]
enum Finder {
    Auto,
    Preset(Preset),
    Custom(Box<Custom>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// The member of a JSON line that holds the time; `"a.b"` leads into an object.
    field: Option<String>,
    /// A regular expression whose one group, or whole match, is the time.
    regex: Option<String>,
    /// The form of the time, in the notation of strptime. By itself it reads the start of the line.
    format: Option<String>,
}

impl NameOrTable for TimeFormat {
    type Table = Table;

    const EXPECTED: &str = "\"auto\", \"nginx\", \"log4j\", \"iso8601\", \"syslog\", { field = \"ts\" } \
                            or { regex = '...', format = '...' }";

    fn from_name(name: &str) -> Option<Self> {
        Some(Self(match name {
            "auto" => Finder::Auto,
            "nginx" => Finder::Preset(Preset::Nginx),
            "log4j" => Finder::Preset(Preset::Log4j),
            "iso8601" => Finder::Preset(Preset::Iso8601),
            "syslog" => Finder::Preset(Preset::Syslog),
            _ => return None,
        }))
    }

    fn from_table(table: Table) -> Result<Self, String> {
        Ok(Self(Finder::Custom(Box::new(Custom::new(table.field, table.regex, table.format)?))))
    }
}

written_as!(TimeFormat, |generator| {
    "anyOf": [{ "enum": ["auto", "nginx", "log4j", "iso8601", "syslog"] }, generator.subschema_for::<Table>()]
});

impl<'de> Deserialize<'de> for TimeFormat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        name_or_table::deserialize(deserializer)
    }
}

/// Reads the times of one stream's records, in order.
#[derive(Clone, Debug)]
pub struct Clock {
    finder: Finder,
    recent: Recent,
    vote: Vote,
    calendar: Calendar,
    last_ms: Option<i64>,
}

impl Clock {
    /// Goes on as the clock did that was saved in `position`.
    pub fn resume(format: &TimeFormat, zone: TimeZone, position: Position) -> Self {
        let (vote, calendar) = (Vote(position.time_format), Calendar::new(zone));
        Self { finder: format.0.clone(), recent: Recent::default(), vote, calendar, last_ms: position.time_ms }
    }

    /// Reads values that are each a time as a whole: in `format`, which is that of strptime, or else in a usual form.
    pub fn of_values(format: Option<String>, zone: TimeZone) -> Result<Self, String> {
        let format = TimeFormat(Finder::Custom(Box::new(Custom::of_values(format)?)));
        Ok(Self::resume(&format, zone, Position::default()))
    }

    pub fn save(&self, position: &mut Position) {
        (position.time_ms, position.time_format) = (self.last_ms, self.vote.0);
    }

    /// Says when the lines to come had been written at the latest, which gives a year to those without one.
    pub fn set_written(&mut self, written_ms: i64) {
        self.calendar.set_written(written_ms);
    }

    /// The line's own time, if it has a readable one.
    #[inline]
    pub fn read(&mut self, line: &[u8]) -> Option<i64> {
        let stamp = match &mut self.finder {
            Finder::Auto => self.vote.find(line, &mut self.recent),
            Finder::Preset(preset) => preset.find(line, &mut self.recent),
            Finder::Custom(custom) => custom.find(line),
        }?;
        self.last_ms = Some(self.calendar.place(stamp, self.last_ms)?);
        self.last_ms
    }

    /// Takes a time that came with the line as its own.
    pub fn adopt(&mut self, time_ms: Option<i64>) -> Option<i64> {
        self.last_ms = Some(time_ms?);
        self.last_ms
    }

    /// The last time that was read.
    pub fn last_ms(&self) -> Option<i64> {
        self.last_ms
    }
}

/// Reads the times that container runtimes put on their lines.
pub struct Stamps(Calendar);

impl Default for Stamps {
    fn default() -> Self {
        Self(Calendar::new(TimeZone::UTC))
    }
}

impl Stamps {
    pub fn read(&mut self, text: &[u8]) -> Option<i64> {
        self.0.place(stamp::year_first(text)?, None)
    }
}

/// Reads the times that lead syslog messages.
pub struct SyslogStamps(Calendar);

impl SyslogStamps {
    pub fn new(zone: TimeZone) -> Self {
        Self(Calendar::new(zone))
    }

    /// Gives a year to the times that have none.
    pub fn set_now(&mut self, now_ms: i64) {
        self.0.set_written(now_ms);
    }

    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Option<i64> {
        self.0.place(stamp::year_first(text).or_else(|| stamp::month_first(text))?, None)
    }
}
