//! Paths with Flume's %-escapes.

use std::fmt::{self, Write};
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::clock::{Clock, DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS};
use super::host;

/// Each time escape: its letter, the same in strftime's terms, and the finest unit that it shows.
const TIME_ESCAPES: &[(char, &str, i64)] = &[
    ('Y', "%Y", DAY_MS),
    ('y', "%y", DAY_MS),
    ('m', "%m", DAY_MS),
    ('n', "%-m", DAY_MS),
    ('d', "%d", DAY_MS),
    ('e', "%-d", DAY_MS),
    ('j', "%j", DAY_MS),
    ('a', "%a", DAY_MS),
    ('A', "%A", DAY_MS),
    ('b', "%b", DAY_MS),
    ('B', "%B", DAY_MS),
    ('D', "%m/%d/%y", DAY_MS),
    ('z', "%z", DAY_MS),
    ('H', "%H", HOUR_MS),
    ('k', "%-H", HOUR_MS),
    ('I', "%I", HOUR_MS),
    ('l', "%-I", HOUR_MS),
    ('p', "%p", HOUR_MS),
    ('M', "%M", MINUTE_MS),
    ('S', "%S", SECOND_MS),
    ('s', "%s", SECOND_MS),
    ('c', "%a %b %-d %H:%M:%S %Y", SECOND_MS),
];

/// Stands in for a header that is missing, or has nothing that a file name may hold.
const NO_VALUE: &str = "unknown";

/// A path or a part of one, with escapes for an event's time, its headers and this host.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Template {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Time {
        format: &'static str,
        grain_ms: i64,
    },
    /// `%t`, which is never rounded.
    Milliseconds,
    Header(String),
    HostName,
    HostAddress,
    FullHostName,
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(char::is_control) {
            return Err(format!("{text:?} holds a control character; in TOML, write backslashes inside '...'"));
        }
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((literal, escape)) = rest.split_once('%') {
            parts.push(Part::Text(literal.to_owned()));
            let (part, after) = parse_escape(escape)?;
            parts.push(part);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self { text: text.to_owned(), parts })
    }
}

/// Reads the escape that follows a `%`, and returns what is left.
fn parse_escape(text: &str) -> Result<(Part, &str), String> {
    let mut chars = text.chars();
    let part = match chars.next() {
        Some('%') => Part::Text("%".into()),
        Some('t') => Part::Milliseconds,
        Some('{') => {
            let in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
            let header =
                chars.as_str().split_once('}').filter(|(name, _)| !name.is_empty() && name.chars().all(in_name));
            let (name, rest) =
                header.ok_or("write a header as %{name}, with only letters, digits and _.- in the name")?;
            return Ok((Part::Header(name.to_owned()), rest));
        }
        Some('[') => {
            let (word, rest) = chars.as_str().split_once(']').unwrap_or_default();
            return match word.to_ascii_lowercase().as_str() {
                "localhost" => Ok((Part::HostName, rest)),
                "ip" => Ok((Part::HostAddress, rest)),
                "fqdn" => Ok((Part::FullHostName, rest)),
                _ => Err(format!("unknown escape %[{word}]; write %[localhost], %[ip] or %[fqdn]")),
            };
        }
        Some(letter) if letter.is_ascii_alphanumeric() || letter == '_' => {
            let known = TIME_ESCAPES.iter().find(|(known, ..)| *known == letter);
            let &(_, format, grain_ms) = known.ok_or_else(|| unknown_escape(letter))?;
            Part::Time { format, grain_ms }
        }
        _ => return Ok((Part::Text("%".into()), text)),
    };
    Ok((part, chars.as_str()))
}

fn unknown_escape(letter: char) -> String {
    let advice = match letter {
        'F' => "for the date write %Y-%m-%d",
        'T' => "for the time write %H%M%S",
        'h' => "the hour is %H",
        'Z' => "the zone's offset is %z",
        _ => "the usual ones are %Y %m %d %H %M %S and %{header}, and %% is a percent sign",
    };
    format!("unknown escape %{letter}; {advice}")
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

crate::units::written_as!(Template, { "title": "text with escapes", "type": "string" });

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Template {
    /// `text` as it stands, percent signs too.
    pub fn literal(text: &str) -> Self {
        Self { text: text.replace('%', "%%"), parts: vec![Part::Text(text.to_owned())] }
    }

    /// This path, a slash, and `name`.
    pub fn join(&self, name: &Template) -> Self {
        let parts = [&self.parts[..], &[Part::Text("/".into())], &name.parts[..]].concat();
        Self { text: format!("{self}/{name}"), parts }
    }

    /// The text before the first escape.
    pub fn fixed_start(&self) -> &str {
        self.text.split('%').next().unwrap_or_default()
    }

    pub fn header_names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Header(name) = part { Some(name.as_str()) } else { None })
    }

    /// What it shows of the time, as fields of strftime such as `%Y`, and `%t`.
    pub fn time_fields(&self) -> impl Iterator<Item = &'static str> {
        let format_of = |part: &Part| match part {
            Part::Time { format, .. } => *format,
            Part::Milliseconds => "%t",
            _ => "",
        };
        self.parts.iter().flat_map(move |part| format_of(part).split_terminator([' ', '/', ':']))
    }

    /// Fails if the template needs something of this host that cannot be found out.
    pub fn check_host(&self) -> Result<(), String> {
        if self.parts.iter().any(|part| matches!(part, Part::HostAddress)) && host::address().is_none() {
            return Err(format!("%[ip] needs the host name {:?} to resolve; add it to /etc/hosts", host::name()));
        }
        Ok(())
    }

    /// A glob that matches whatever the template can give.
    pub fn glob(&self) -> String {
        // So that `/var/log/%Y` is not taken to be a possible `/var/log/nginx`.
        let glob_of_field = |field: &str| match field {
            "%a" | "%A" | "%b" | "%B" | "%p" => "[A-Z]*",
            _ if field == "%z" || field.contains(' ') => "?*",
            _ => "[0-9]*",
        };
        let glob_of = |part: &Part| match part {
            Part::Text(text) => globset::escape(text),
            Part::Time { format, .. } => format.split('/').map(glob_of_field).collect::<Vec<_>>().join("/"),
            _ => "?*".into(),
        };
        self.parts.iter().map(glob_of).collect()
    }

    /// Times around `time_ms` that all give the same text, or `None` if the time plays no part.
    pub fn span(&self, clock: &Clock, time_ms: i64) -> Option<Range<i64>> {
        let grain_of = |part: &Part| match part {
            Part::Time { grain_ms, .. } => Some(*grain_ms),
            Part::Milliseconds => Some(1),
            _ => None,
        };
        self.parts.iter().filter_map(grain_of).min().map(|grain_ms| clock.span(time_ms, grain_ms))
    }

    /// Expands the escapes. A header's value stays within one component of the path.
    pub fn render<'a>(&self, clock: &Clock, time_ms: i64, header: impl Fn(&str) -> Option<&'a str>) -> String {
        let local = std::cell::LazyCell::new(|| clock.rounded(time_ms));
        let mut text = String::new();
        for part in &self.parts {
            // Writing to a string cannot fail, and the formats are ours.
            let _ = match part {
                Part::Text(literal) => text.write_str(literal),
                Part::Time { format, .. } => write!(text, "{}", local.strftime(format)),
                Part::Milliseconds => write!(text, "{time_ms}"),
                Part::Header(name) => text.write_str(&as_file_name(header(name).unwrap_or_default())),
                Part::HostName => text.write_str(&as_file_name(host::name())),
                Part::FullHostName => text.write_str(&as_file_name(host::full_name())),
                Part::HostAddress => {
                    text.write_str(&as_file_name(&host::address().map(|ip| ip.to_string()).unwrap_or_default()))
                }
            };
        }
        text
    }
}

/// Makes outside text safe as a part of a file name, locally and in HDFS.
///
/// A leading dot or underscore goes, since it could spell `..` or hide the data from Hive and Spark.
pub fn as_file_name(value: &str) -> String {
    let replaced = value.replace(|c: char| c.is_control() || "/\\%+;:".contains(c), "_");
    Some(replaced.trim_start_matches(['.', '_'])).filter(|name| !name.is_empty()).unwrap_or(NO_VALUE).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Period;

    fn clock(zone: &str, round: &str) -> Clock {
        Clock { zone: zone.parse().unwrap(), round: round.parse::<Period>().unwrap().try_into().unwrap() }
    }

    fn render(template: &str, clock: &Clock, time: &str) -> String {
        let time_ms = time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
        template.parse::<Template>().unwrap().render(clock, time_ms, |_| None)
    }

    #[test]
    fn every_time_escape_has_flumes_meaning() {
        let all = "%Y %y %m %n %d %e %j %a %A %b %B %D|%c|%H %k %I %l %M %S %p %z %s %t %% %-";
        assert_eq!(
            render(all, &clock("Asia/Shanghai", "0"), "2012-06-05T01:04:03.250Z"),
            "2012 12 06 6 05 5 157 Tue Tuesday Jun June 06/05/12|Tue Jun 5 09:04:03 2012|\
             09 9 09 9 04 03 AM +0800 1338858243 1338858243250 % %-"
        );
        assert_eq!(render("%y %D", &clock("UTC", "0"), "2101-02-03T00:00:00Z"), "01 02/03/01");
    }

    #[test]
    fn rounding_floors_within_the_parent_unit_of_local_time() {
        assert_eq!(render("%H%M%S", &clock("UTC", "7m"), "2024-01-01T10:59:30Z"), "105600");
        assert_eq!(render("%H%M", &clock("Asia/Kolkata", "1h"), "2024-01-01T10:45:00Z"), "1600");
        assert_eq!(render("%s %t", &clock("UTC", "1m"), "1970-01-01T00:01:01Z"), "60 61000");
    }

    #[test]
    fn daylight_saving_repeats_and_skips_an_hour() {
        let hourly = clock("America/New_York", "1h");
        assert_eq!(render("%H%z", &hourly, "2024-11-03T05:30:00Z"), "01-0400");
        assert_eq!(render("%H%z", &hourly, "2024-11-03T06:30:00Z"), "01-0500");
        assert_eq!(render("%H%z", &hourly, "2024-03-10T07:00:00Z"), "03-0400");
        assert_eq!(render("%d %H%z", &clock("America/New_York", "6h"), "2024-03-10T08:00:00Z"), "10 00-0500");
    }

    #[test]
    fn the_text_is_the_same_throughout_a_span() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let zone =
                rng.choice(["America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]).unwrap();
            let clock = clock(zone, rng.choice(["0", "45s", "90s", "7m", "1h", "90m", "5h", "24h"]).unwrap());
            let template: Template = rng.choice(["%d%z", "%d%H", "%H%M", "%s", "%t"]).unwrap().parse().unwrap();
            let changes = clock.zone.0.following("1985-01-01T00:00:00Z".parse().unwrap());
            let change_ms = changes.take(rng.usize(1..9)).last().unwrap().timestamp().as_millisecond();
            let time_ms = change_ms + rng.i64(-8..8) * HOUR_MS / 2 + rng.i64(-1..2) * rng.i64(0..HOUR_MS);

            let span = template.span(&clock, time_ms).unwrap();
            assert!(span.contains(&time_ms));
            let text_at = |time_ms| template.render(&clock, time_ms, |_| None);
            for other in [span.start, span.end - 1, rng.i64(span)] {
                assert_eq!(text_at(other), text_at(time_ms), "{template} in {clock:?} at {time_ms} and {other}");
            }
        }
    }

    #[test]
    fn any_number_is_a_time() {
        let template: Template = "%Y/%c".parse().unwrap();
        for time_ms in [i64::MIN, -1, i64::MAX] {
            assert!(template.render(&clock("Asia/Tokyo", "5h"), time_ms, |_| None).len() > 20);
            assert_eq!(template.span(&clock("Asia/Tokyo", "0"), time_ms).unwrap().start.signum(), time_ms.signum());
        }
    }

    #[test]
    fn a_header_stays_inside_its_component() {
        let template: Template = "/root/%{app}/x".parse().unwrap();
        for (value, name) in
            [("../../etc", "etc"), ("..", "unknown"), ("", "unknown"), ("a/b:c\n", "a_b_c_"), ("日志 1", "日志 1")]
        {
            assert_eq!(template.render(&clock("UTC", "0"), 0, |_| Some(value)), format!("/root/{name}/x"));
        }
    }
}
