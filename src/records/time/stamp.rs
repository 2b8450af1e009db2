//! The ways in which logs write a time. Each parser reads from the start of its text and ignores what follows.

/// A time as it is written, not yet placed on the time line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    /// A minute, and the milliseconds since it began.
    Civil(Minute, i32),
    /// Milliseconds since the epoch.
    Instant(i64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Minute {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
    pub hour: i8,
    pub minute: i8,
    pub offset_minutes: Option<i16>,
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn digits<const N: usize>(&mut self) -> Option<i16> {
        let (digits, rest) = self.0.split_first_chunk::<N>()?;
        let mut value = 0;
        for digit in digits {
            value = value * 10 + i16::from(Some(digit.wrapping_sub(b'0')).filter(|&digit| digit < 10)?);
        }
        self.0 = rest;
        Some(value)
    }

    #[inline]
    fn two(&mut self) -> Option<i8> {
        self.digits::<2>().map(|value| value as i8)
    }

    #[inline]
    fn one_or_two(&mut self) -> Option<i8> {
        self.two().or_else(|| self.digits::<1>().map(|value| value as i8))
    }

    /// Passes one byte, if it is among `any`.
    #[inline]
    fn eat<const N: usize>(&mut self, any: &[u8; N]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline]
    fn month_name(&mut self) -> Option<i8> {
        const NAMES: [[u8; 3]; 12] = [
            *b"jan", *b"feb", *b"mar", *b"apr", *b"may", *b"jun", *b"jul", *b"aug", *b"sep", *b"oct", *b"nov", *b"dec",
        ];
        let (name, rest) = self.0.split_first_chunk::<3>()?;
        let name = name.map(|letter| letter | 0x20);
        self.0 = rest;
        NAMES.iter().position(|known| *known == name).map(|index| index as i8 + 1)
    }

    /// `18:01:47`, with any fraction and offset that follow.
    #[inline]
    fn clock(&mut self, year: Option<i16>, month: i8, day: i8) -> Option<Stamp> {
        let hour = self.one_or_two()?;
        self.eat(b":")?;
        let minute = self.two()?;
        self.eat(b":")?;
        let ms = self.seconds()?;
        Some(Stamp::Civil(Minute { year, month, day, hour, minute, offset_minutes: self.offset() }, ms))
    }

    #[inline]
    fn seconds(&mut self) -> Option<i32> {
        // A leap second stays in its minute.
        let whole = i32::from(self.two().filter(|&second| second <= 60)?.min(59));
        let mut fraction = *self;
        let mut ms = 0;
        if fraction.eat(b".,").is_some() {
            for scale in [100, 10, 1] {
                let Some(digit) = fraction.digits::<1>() else { break };
                (ms, *self) = (ms + i32::from(digit) * scale, fraction);
            }
            while self.digits::<1>().is_some() {}
        }
        Some(whole * 1000 + ms)
    }

    /// `Z`, `+01`, `+0100`, `+01:00` or `UTC`. What no zone has, such as ` -1234`, is left to the message.
    #[inline]
    fn offset(&mut self) -> Option<i16> {
        let mut ahead = *self;
        let is_apart = ahead.eat(b" ").is_some();
        let mut minutes = None;
        match ahead.0 {
            [b'Z' | b'z', rest @ ..] if !is_apart => (minutes, ahead.0) = (Some(0), rest),
            [b'U', b'T', b'C', rest @ ..] | [b'G', b'M', b'T', rest @ ..] => (minutes, ahead.0) = (Some(0), rest),
            _ => {}
        }
        if let Some(sign) = ahead.eat(b"+-") {
            let hours = ahead.digits::<2>().filter(|&hours| hours <= 14)?;
            ahead.eat(b":");
            let extra = ahead.digits::<2>().or((!is_apart && ahead.0.first() != Some(&b'-')).then_some(0));
            let total = hours * 60 + extra.filter(|extra| matches!(extra, 0 | 30 | 45))?;
            minutes = Some(if sign == b'-' { -total } else { total });
        }
        let minutes = minutes.filter(|_| !ahead.0.first().is_some_and(u8::is_ascii_alphanumeric))?;
        *self = ahead;
        Some(minutes)
    }
}

/// `2015-10-18T18:01:47.978+02:00`, `2015-10-18 18:01:47,978` or `2015/10/18 18:01:47`.
#[inline]
pub fn year_first(text: &[u8]) -> Option<Stamp> {
    let mut text = Cursor(text);
    let year = text.digits::<4>()?;
    text.eat(b"-/")?;
    let month = text.two()?;
    text.eat(b"-/")?;
    let day = text.two()?;
    text.eat(b"T t")?;
    text.clock(Some(year), month, day)
}

/// `18/Oct/2015:18:01:47 +0200`, `18 Oct 2015 18:01:47,978` or `18-Oct-2015 18:01:47.978`.
#[inline]
pub fn day_first<const N: usize>(text: &[u8], separators: &[u8; N]) -> Option<Stamp> {
    let mut text = Cursor(text);
    let day = text.one_or_two()?;
    text.eat(separators)?;
    let month = text.month_name()?;
    text.eat(separators)?;
    let year = text.digits::<4>()?;
    text.eat(b": ")?;
    text.clock(Some(year), month, day)
}

/// Hadoop's and Spark's `15/10/18 18:01:47`, and the older `151018 180147`.
pub fn short_year_first(text: &[u8]) -> Option<Stamp> {
    let mut text = Cursor(text);
    let year = Some(2000 + text.digits::<2>()?);
    let has_slashes = text.eat(b"/").is_some();
    let month = text.two()?;
    if has_slashes {
        text.eat(b"/")?;
    }
    let day = text.two()?;
    text.eat(b" ")?;
    if has_slashes {
        return text.clock(year, month, day);
    }
    let (hour, minute, ms) = (text.two()?, text.two()?, text.seconds()?);
    text.eat(b" ")?;
    Some(Stamp::Civil(Minute { year, month, day, hour, minute, offset_minutes: None }, ms))
}

/// Glog's `I1018 18:01:47.978123` and logcat's `10-18 18:01:47.978`.
pub fn month_number_first(text: &[u8]) -> Option<Stamp> {
    let mut text = Cursor(text);
    let has_level = text.eat(b"IWEF").is_some();
    let month = text.two()?;
    if !has_level {
        text.eat(b"-")?;
    }
    let day = text.two()?;
    text.eat(b" ")?;
    text.clock(None, month, day)
}

/// Syslog's `Oct  8 18:01:47`, or `Oct  8 2015 18:01:47`.
pub fn month_first(text: &[u8]) -> Option<Stamp> {
    month_first_at(&mut Cursor(text))
}

fn month_first_at(text: &mut Cursor) -> Option<Stamp> {
    let month = text.month_name()?;
    text.eat(b" ")?;
    text.eat(b" ");
    let day = text.one_or_two()?;
    text.eat(b" ")?;
    let year = text.digits::<4>();
    text.eat(b" ");
    text.clock(year, month, day)
}

/// The Apache error log's `Sun Oct 18 18:01:47.978123 2015`.
pub fn weekday_first(text: &[u8]) -> Option<Stamp> {
    let mut text = Cursor(text.get(3..)?);
    text.eat(b" ")?;
    let Stamp::Civil(minute, ms) = month_first_at(&mut text)? else { return None };
    text.eat(b" ")?;
    Some(Stamp::Civil(Minute { year: Some(text.digits::<4>()?), ..minute }, ms))
}

/// The whole of `text` as seconds, or milli-, micro- or nanoseconds, since the epoch. From 1973 on,
/// its size tells which. A number beyond 2099 is something else, such as 20151018120000.
pub fn epoch(text: &[u8]) -> Option<Stamp> {
    const YEAR_2100_MS: i64 = 4_102_444_800_000;
    let text = str::from_utf8(text).ok()?;
    let (whole, thousandths) = match text.parse::<i64>() {
        Ok(whole) => (whole, 0),
        // Rounded to a microsecond first, since a double holds 0.123 as a little less.
        Err(_) => {
            text.parse::<f64>().ok().map(|value| (value as i64, (value.fract() * 1e3 + 5e-4).min(999.0) as i64))?
        }
    };
    let ms = match whole {
        ..100_000_000 => return None,
        100_000_000..100_000_000_000 => whole * 1000 + thousandths,
        100_000_000_000..100_000_000_000_000 => whole,
        100_000_000_000_000..100_000_000_000_000_000 => whole / 1000,
        _ => whole / 1_000_000,
    };
    (ms < YEAR_2100_MS).then_some(Stamp::Instant(ms))
}

/// A value that is known to be a time, in whichever form.
pub fn any(text: &[u8]) -> Option<Stamp> {
    [year_first, epoch, |text: &[u8]| day_first(text, b"/ -"), month_first, weekday_first]
        .iter()
        .find_map(|parse| parse(text))
}
