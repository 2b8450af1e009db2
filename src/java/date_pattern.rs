//! The date patterns of Joda-Time, such as `yyyy-MM-dd HH:mm:ss,SSS`, for reading. Names are English.

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Deserializer, de};

use crate::units::written_as;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
/// The only names of zones that Joda reads.
const ZONE_NAMES: [(&str, &str); 11] = [
    ("UTC", "UTC"),
    ("UT", "UTC"),
    ("GMT", "UTC"),
    ("EST", "America/New_York"),
    ("EDT", "America/New_York"),
    ("CST", "America/Chicago"),
    ("CDT", "America/Chicago"),
    ("MST", "America/Denver"),
    ("MDT", "America/Denver"),
    ("PST", "America/Los_Angeles"),
    ("PDT", "America/Los_Angeles"),
];

#[derive(Clone, Debug)]
pub struct DatePattern {
    tokens: Vec<Token>,
    /// The first of the hundred years that a year of two digits can mean.
    first_year: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token {
    Byte(u8),
    /// A letter of the pattern, and the most digits that it takes.
    Number(u8, usize),
    /// `yy`, with the most digits that it takes.
    ShortYear(usize),
    MonthName,
    Weekday,
    HalfDay,
    Offset,
    ZoneName,
    ZoneId,
}

#[derive(Default)]
struct Fields {
    year: Option<i32>,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    hour: i32,
    is_afternoon: bool,
    minute: i32,
    second: i32,
    millisecond: i32,
    offset: Option<Offset>,
    zone: Option<TimeZone>,
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.contains('%') {
            return Err("write the pattern in Joda's notation, like \"yyyy-MM-dd HH:mm:ss\"".into());
        }
        let (mut tokens, mut rest, mut is_quoted) = (Vec::new(), pattern.as_bytes(), false);
        while let [first, ..] = *rest {
            let (token, length) = match rest {
                [b'\'', b'\'', ..] => (Some(Token::Byte(first)), 2),
                [b'\'', ..] => {
                    is_quoted = !is_quoted;
                    (None, 1)
                }
                _ if is_quoted || !first.is_ascii_alphabetic() => (Some(Token::Byte(first)), 1),
                _ => {
                    let count = rest.iter().take_while(|&&byte| byte == first).count();
                    (Some(Token::of(first, count, &rest[count..])?), count)
                }
            };
            tokens.extend(token);
            rest = &rest[length..];
        }
        let this_year = Offset::UTC.to_datetime(jiff::Timestamp::now()).year();
        Ok(Self { tokens, first_year: i32::from(this_year) - 80 })
    }

    pub fn lacks_year(&self) -> bool {
        !self.tokens.iter().any(|token| matches!(token, Token::Number(b'y', _) | Token::ShortYear(_)))
    }

    /// All of `text`, as milliseconds since 1970. `zone` counts if the text names none.
    pub fn read(&self, mut text: &[u8], zone: &TimeZone) -> Option<i64> {
        let (mut fields, rest) = (Fields::default(), &mut text);
        for token in &self.tokens {
            match *token {
                Token::Byte(byte) => _ = rest.split_off_first().filter(|found| found.eq_ignore_ascii_case(&byte))?,
                Token::Number(letter, most) => fields.set(letter, number(rest, most)?)?,
                Token::ShortYear(most) => {
                    let (year, digits) = number(rest, most).filter(|&(_, digits)| digits >= most.min(2) || most > 2)?;
                    fields.year = Some(if digits == 2 {
                        self.first_year + (year - self.first_year).rem_euclid(100)
                    } else {
                        year
                    });
                }
                Token::MonthName => fields.month = Some(1 + name(rest, &MONTHS)? as i32),
                Token::Weekday => _ = name(rest, &WEEKDAYS)?,
                Token::HalfDay => fields.is_afternoon = name(rest, &["AM", "PM"])? == 1,
                Token::Offset => fields.offset = Some(offset(rest)?),
                Token::ZoneName => {
                    let (name, id) = ZONE_NAMES.iter().find(|(name, _)| rest.starts_with(name.as_bytes()))?;
                    (fields.zone, *rest) = (Some(TimeZone::get(id).ok()?), &rest[name.len()..]);
                }
                Token::ZoneId => {
                    let length =
                        rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_-+".contains(byte)).count();
                    fields.zone = Some(TimeZone::get(str::from_utf8(rest.split_off(..length)?).ok()?).ok()?);
                }
            }
        }
        fields.millis(zone).filter(|_| text.is_empty())
    }
}

impl Token {
    /// `count` times `letter`, with `after` left of the pattern.
    fn of(letter: u8, count: usize, after: &[u8]) -> Result<Self, String> {
        let is_number_next =
            after.first().is_some_and(|next| b"yYDdKkHhmsSM".contains(next)) && !after.starts_with(b"MMM");
        let year_digits = if is_number_next { count } else { 9 };
        Ok(match (letter, count) {
            (b'y' | b'Y', 2) => Self::ShortYear(year_digits),
            (b'y' | b'Y', _) => Self::Number(b'y', year_digits),
            (b'M', 3..) => Self::MonthName,
            (b'M' | b'd' | b'H' | b'h' | b'K' | b'k' | b'm' | b's', _) => Self::Number(letter, count.max(2)),
            (b'D', _) => Self::Number(letter, count.max(3)),
            (b'S', _) => Self::Number(letter, count),
            (b'E', _) => Self::Weekday,
            (b'a', _) => Self::HalfDay,
            (b'Z', 3..) => Self::ZoneId,
            (b'Z', _) => Self::Offset,
            (b'z', _) => Self::ZoneName,
            (b'G' | b'C' | b'x' | b'w' | b'e', _) => return Err("eras and weeks of the year are not supported".into()),
            _ => {
                return Err(format!(
                    "{0} is no letter of a Joda pattern; write '{0}' for the character",
                    char::from(letter)
                ));
            }
        })
    }
}

impl Fields {
    fn set(&mut self, letter: u8, (value, digits): (i32, usize)) -> Option<()> {
        let within = |least, most| (least..=most).contains(&value).then_some(value);
        match letter {
            b'y' => self.year = Some(value),
            b'M' => self.month = Some(value),
            b'd' => self.day = Some(value),
            b'D' => self.day_of_year = Some(value),
            b'H' => self.hour = within(0, 23)?,
            b'k' => self.hour = within(1, 24)? % 24,
            b'K' => self.hour = within(0, 11)?,
            b'h' => self.hour = within(1, 12)? % 12,
            b'm' => self.minute = within(0, 59)?,
            b's' => self.second = within(0, 59)?,
            _ => self.millisecond = (i64::from(value) * 1000 / 10i64.pow(digits as u32)) as i32,
        }
        Some(())
    }

    fn millis(self, zone: &TimeZone) -> Option<i64> {
        let has_date = self.month.or(self.day).or(self.day_of_year).is_some();
        let year = self.year.unwrap_or(if has_date { 2000 } else { 1970 }).try_into().ok()?;
        let mut date =
            Date::new(year, self.month.unwrap_or(1).try_into().ok()?, self.day.unwrap_or(1).try_into().ok()?).ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day.try_into().ok()?).build().ok()?;
        }
        let hour = if self.is_afternoon { self.hour % 12 + 12 } else { self.hour };
        let civil = date.at(hour as i8, self.minute as i8, self.second as i8, 0);
        let second = match self.offset {
            Some(offset) => offset.to_timestamp(civil),
            None => self.zone.as_ref().unwrap_or(zone).to_timestamp(civil),
        };
        Some(second.ok()?.as_millisecond() + i64::from(self.millisecond))
    }
}

/// Takes from one to `most` digits, and returns their value and number. Any after the ninth are passed over.
fn number(rest: &mut &[u8], most: usize) -> Option<(i32, usize)> {
    let length = rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    let digits = &rest.split_off(..length).filter(|digits| !digits.is_empty())?[..length.min(9)];
    Some((digits.iter().fold(0, |value, digit| 10 * value + i32::from(digit - b'0')), digits.len()))
}

/// Takes one of `names`, or its first three letters, and returns its index.
fn name(rest: &mut &[u8], names: &[&str]) -> Option<usize> {
    let mut take = |name: &[u8]| {
        rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
            && rest.split_off(..name.len()).is_some()
    };
    names.iter().map(|name| name.as_bytes()).position(|name| take(name) || take(&name[..name.len().min(3)]))
}

/// Takes `Z`, `+08`, `+0800` or `+08:00`.
fn offset(rest: &mut &[u8]) -> Option<Offset> {
    let sign = match rest.split_off_first()? {
        b'Z' | b'z' => return Some(Offset::UTC),
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let mut minutes = 60 * number(rest, 2).filter(|&(hours, digits)| digits == 2 && hours < 24)?.0;
    let mut further = rest.strip_prefix(b":").unwrap_or(rest);
    if let Some((more @ ..60, 2)) = number(&mut further, 2) {
        (minutes, *rest) = (minutes + more, further);
    }
    Offset::from_seconds(sign * 60 * minutes).ok()
}

written_as!(DatePattern, { "title": "Joda pattern", "type": "string" });

impl<'de> Deserialize<'de> for DatePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
