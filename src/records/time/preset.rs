//! Where the well-known kinds of log keep their time.

use super::stamp::{self, Stamp};
use crate::records::json;

/// How far into a line a preset looks.
const SEARCH_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Nginx,
    Log4j,
    Iso8601,
    Syslog,
    /// The first member with a usual name for a time. Only `auto` uses it.
    Json,
    /// The logs of Kubernetes and Android, which have no year. Only `auto` uses it.
    Glog,
}

/// The last time that an access log showed; a busy one repeats it on thousands of lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recent(Option<([u8; "18/Oct/2015:18:01:47 +0200]".len()], Stamp)>);

impl Preset {
    #[inline]
    pub fn find(self, line: &[u8], recent: &mut Recent) -> Option<Stamp> {
        let head = &line[..line.len().min(SEARCH_BYTES)];
        match self {
            Self::Nginx => nginx(head, recent),
            Self::Log4j => log4j(head),
            Self::Iso8601 => iso8601(head),
            Self::Syslog => syslog(head),
            Self::Glog => stamp::month_number_first(head),
            Self::Json => json::members(line)
                .filter(|(name, _)| matches!(*name, b"@timestamp" | b"timestamp" | b"time" | b"ts" | b"@t"))
                .find_map(|(_, value)| stamp::any(json::unquoted(value).unwrap_or(value))),
        }
    }
}

#[inline]
fn nginx(line: &[u8], recent: &mut Recent) -> Option<Stamp> {
    // The error log begins with its time, and may quote anything after it.
    if line.get(4) == Some(&b'/') {
        return stamp::year_first(line);
    }
    for bracket in memchr::memchr_iter(b'[', line) {
        let text = &line[bracket + 1..];
        if let Some((known, stamp)) = &recent.0
            && text.first_chunk() == Some(known)
        {
            return Some(*stamp);
        }
        if let Some(stamp) = stamp::day_first(text, b"/") {
            recent.0 = text.first_chunk().filter(|known| known.ends_with(b"]")).map(|known| (*known, stamp));
            return Some(stamp);
        }
        if let Some(stamp) = stamp::year_first(text).or_else(|| stamp::weekday_first(text)) {
            return Some(stamp);
        }
    }
    None
}

/// The time may follow a few words, such as the level, but one that a stack trace quotes must not count.
#[inline]
fn log4j(line: &[u8]) -> Option<Stamp> {
    const LEADING_WORDS: usize = 3;
    if let Some(stamp) = stamp::year_first(line).or_else(|| stamp::short_year_first(line)) {
        return Some(stamp);
    }
    let mut rest = line;
    for _ in 0..=LEADING_WORDS {
        let word = &rest[..memchr::memchr(b' ', rest).unwrap_or(rest.len())];
        let opener = word.iter().rposition(|byte| matches!(byte, b'[' | b'=' | b'"' | b'|'));
        let mut starts = [Some(usize::from(word.first()? == &b'[')), opener.map(|at| at + 1)].into_iter().flatten();
        let quoted = || memchr::memmem::find(word, b"=\"").and_then(|at| stamp::year_first(&rest[at + 2..]));
        let parse = |at: usize| stamp::year_first(&rest[at..]).or_else(|| stamp::day_first(&rest[at..], b" -"));
        if let Some(stamp) = starts.find_map(parse).or_else(quoted) {
            return Some(stamp);
        }
        if word[0] == b'\t' || word.ends_with(b":") && word.iter().any(u8::is_ascii_lowercase) {
            return None;
        }
        rest = rest[word.len()..].trim_ascii_start();
    }
    None
}

fn iso8601(line: &[u8]) -> Option<Stamp> {
    stamp::year_first(line).or_else(|| {
        memchr::memchr_iter(b'-', line).find_map(|hyphen| stamp::year_first(&line[hyphen.checked_sub(4)?..]))
    })
}

fn syslog(line: &[u8]) -> Option<Stamp> {
    let after_priority = line.strip_prefix(b"<").and_then(|rest| {
        let rest = &rest[rest.iter().take(4).position(|&byte| byte == b'>')? + 1..];
        Some(rest.strip_prefix(b"1 ").unwrap_or(rest))
    });
    let text = after_priority.unwrap_or(line);
    stamp::month_first(text).or_else(|| stamp::year_first(text))
}

/// The preset that `auto` uses for one file. The lines vote, so that neither a banner nor a few
/// quoted lines in another format decide, and an application that changes its format is followed.
///
/// It is saved with each mark as one byte: the preset's index, then four bits for its lead.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vote(pub u8);

impl Vote {
    const CANDIDATES: [Preset; 5] = [Preset::Json, Preset::Log4j, Preset::Syslog, Preset::Glog, Preset::Nginx];
    const MAX_LEAD: u8 = 15;

    #[inline]
    pub fn find(&mut self, line: &[u8], recent: &mut Recent) -> Option<Stamp> {
        let (index, lead) = (usize::from(self.0 >> 4) % Self::CANDIDATES.len(), self.0 & Self::MAX_LEAD);
        if let Some(stamp) = Self::CANDIDATES[index].find(line, recent) {
            self.0 += u8::from(lead < Self::MAX_LEAD);
            return Some(stamp);
        }
        let mut others = Self::CANDIDATES.iter().enumerate().filter(|&(other, _)| other != index);
        let (other, stamp) = others.find_map(|(other, preset)| Some((other, preset.find(line, recent)?)))?;
        if lead > 1 {
            self.0 -= 1;
            return None;
        }
        self.0 = (other as u8) << 4 | 1;
        Some(stamp)
    }
}
