//! Durations, sizes and permissions, as people write them in an agent file.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

/// A length of time: `"10m"`, `"1h 30m"`, `"500ms"`, `"1d"`, or a bare number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

/// A number of bytes: `"128MiB"`, `"1 GB"`, or a bare number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// Unix permissions in octal: `"0640"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

impl Period {
    /// Longer than any use, and short enough to add to any clock.
    const MAX: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// `None` for zero, which turns a timer off.
    pub fn enabled(self) -> Option<Duration> {
        (!self.0.is_zero()).then_some(self.0)
    }
}

impl Size {
    pub const fn mib(mib: u64) -> Self {
        Self(mib << 20)
    }
}

/// Folds letter case and every kind of blank, such as the no-break spaces of a web page.
fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let tidied = tidy(text);
        let duration = match tidied.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => tidied.parse::<jiff::Span>().ok().and_then(|span| {
                span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
                    .ok()
                    .and_then(|signed| signed.try_into().ok())
            }),
        };
        match duration {
            Some(duration) if duration <= Self::MAX => Ok(Self(duration)),
            Some(_) => Err(format!("{text:?} is more than the limit of 100 years")),
            None => {
                Err(format!("{text:?} is not a duration; write it like \"500ms\", \"30s\", \"10m\", \"1h\" or \"7d\""))
            }
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match tidy(text).parse::<bytesize::ByteSize>() {
            Ok(size) if size.as_u64() <= 1 << 60 => Ok(Self(size.as_u64())),
            Ok(_) => Err(format!("{text:?} is more than the limit of 1 EiB")),
            Err(_) => Err(format!("{text:?} is not a size; write it like \"512KiB\", \"128MiB\" or \"1GB\"")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", jiff::SignedDuration::try_from(self.0).unwrap_or(jiff::SignedDuration::MAX))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}

/// Reads a value that may be written as a string or as a bare number.
struct Spelled<T>(&'static str, std::marker::PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for Spelled<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// Deserializes through `FromStr` from a string or a number; `expected` names the form for errors.
pub fn parse_spelled<'de, T, D>(deserializer: D, expected: &'static str) -> Result<T, D::Error>
where
    T: FromStr<Err = String>,
    D: Deserializer<'de>,
{
    deserializer.deserialize_any(Spelled(expected, std::marker::PhantomData))
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_spelled(deserializer, "a duration such as \"10m\", or a number of seconds")
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_spelled(deserializer, "a size such as \"128MiB\", or a number of bytes")
    }
}

impl<'de> Deserialize<'de> for Mode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Only a string will do: as numbers, 0o640 and 416 cannot be told apart.
        let text = String::deserialize(deserializer)
            .map_err(|_| de::Error::custom("write permissions as a string in octal, like \"0640\""))?;
        match u32::from_str_radix(tidy(&text).trim_start_matches("0o"), 8) {
            Ok(mode) if mode <= 0o777 && mode & 0o600 == 0o600 => Ok(Self(mode)),
            _ => Err(de::Error::custom(format!(
                "{text:?} is not an octal mode that lets the owner read and write, like \"0640\""
            ))),
        }
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Exact, unlike the form that is displayed.
impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.into_iter().find(|&(bits, _)| self.0 != 0 && self.0.trailing_zeros() >= bits) {
            Some((bits, unit)) => serializer.collect_str(&format_args!("{}{unit}", self.0 >> bits)),
            None => serializer.serialize_u64(self.0),
        }
    }
}

/// Gives the JSON Schema of a type that parses itself. A `title` is what the reference calls the type.
macro_rules! written_as {
    ($type:ident, $schema:tt) => {
        $crate::units::written_as!($type, |_generator| $schema);
    };
    ($type:ident, |$generator:ident| $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use written_as;

written_as!(Period, { "title": "duration", "type": ["string", "number"], "pattern": "[0-9]", "minimum": 0 });
written_as!(Size, { "title": "size", "type": ["string", "number"], "pattern": "[0-9]", "minimum": 0 });
written_as!(Mode, { "title": "permissions", "type": "string", "pattern": "^(0o?)?[67][0-7]{2}$" });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_as_people_write_them() {
        for (text, ms) in
            [("10m", 600_000), ("600", 600_000), ("1H\u{a0}30M", 5_400_000), ("0.5", 500), ("1 day", 86_400_000)]
        {
            assert_eq!(text.parse(), Ok(Period(Duration::from_millis(ms))), "{text}");
        }
        for text in ["", "-1", "-5s", "10 parsecs", "1 month", "1e30", "nan"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_as_people_write_them() {
        for (text, bytes) in [("128MiB", 128 << 20), ("1\u{a0}gb", 1_000_000_000), ("4096", 4096), ("1.5KiB", 1536)] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "-1", "12 apples", "1,5MB", "99999999PiB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
