//! One search through many lines, in place of one search a line.

use std::ops::Range;

use super::{Matcher, TooHard};

/// A pass over the lines of one buffer, in their order. Each is followed by a line feed.
pub struct Scan<'a> {
    bytes: &'a [u8],
    /// The same, if the pattern and the bytes allow searching across lines.
    text: Option<&'a str>,
    /// Where the next match ends, if that is known.
    next_end: Option<usize>,
}

impl Matcher {
    pub fn scan<'a>(&self, bytes: &'a [u8]) -> Scan<'a> {
        let text = self.compiled().stays_within_lines.then(|| simdutf8::basic::from_utf8(bytes).ok()).flatten();
        Scan { bytes, text, next_end: None }
    }
}

impl Scan<'_> {
    /// False if the line at `place` surely has no match.
    #[inline]
    pub fn may_match(&mut self, matcher: &mut Matcher, place: Range<usize>) -> bool {
        let Some(text) = self.text else { return true };
        if self.next_end.is_none_or(|end| end < place.start) {
            self.next_end = Some(matcher.first_end(text, place.start).unwrap_or(usize::MAX));
        }
        self.next_end <= Some(place.end)
    }

    #[inline]
    pub fn is_match(&mut self, matcher: &mut Matcher, place: Range<usize>) -> Result<bool, TooHard> {
        match self.may_match(matcher, place.clone()) {
            true if self.text.is_none() || matcher.compiled().needs_backtracking => {
                matcher.is_match(&self.bytes[place])
            }
            is_match => Ok(is_match),
        }
    }
}
