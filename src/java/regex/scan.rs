//! One search through many lines, in place of one search a line.

use std::ops::Range;

use super::{Matcher, TooHard};

/// After this many lines in a row that may match, the next few are let through with no look.
const STREAK: u32 = 4;
const UNSIFTED: u32 = 28;

/// A pass over the lines of one buffer, in their order. Each is followed by a line feed.
pub struct Scan<'a> {
    bytes: &'a [u8],
    /// The same, if they are UTF-8 and the pattern has a sieve.
    text: Option<&'a str>,
    /// A line that passes the sieve has a match.
    is_decisive: bool,
    /// Where the sieve's next match ends, if that is known.
    next_end: Option<usize>,
    streak: u32,
}

impl Matcher {
    pub fn scan<'a>(&self, bytes: &'a [u8]) -> Scan<'a> {
        let sieve = self.compiled().sieve.as_ref();
        let text = sieve.and_then(|_| simdutf8::basic::from_utf8(bytes).ok());
        let is_decisive = text.and(sieve).is_some_and(|sieve| sieve.is_decisive);
        Scan { bytes, text, is_decisive, next_end: None, streak: 0 }
    }
}

impl Scan<'_> {
    /// False if the line at `place` surely has no match.
    #[inline]
    pub fn may_match(&mut self, matcher: &mut Matcher, place: Range<usize>) -> bool {
        let may_match = self.streak >= STREAK || self.passes(matcher, place);
        self.streak = if may_match { (self.streak + 1) % (STREAK + UNSIFTED) } else { 0 };
        may_match
    }

    #[inline]
    pub fn is_match(&mut self, matcher: &mut Matcher, place: Range<usize>) -> Result<bool, TooHard> {
        if self.is_decisive {
            return Ok(self.passes(matcher, place));
        }
        Ok(self.may_match(matcher, place.clone()) && matcher.is_match(&self.bytes[place])?)
    }

    #[inline]
    fn passes(&mut self, matcher: &mut Matcher, place: Range<usize>) -> bool {
        let Some(text) = self.text else { return true };
        if self.next_end.is_none_or(|end| end < place.start) {
            self.next_end = Some(matcher.sift(text, place.start).unwrap_or(usize::MAX));
        }
        self.next_end <= Some(place.end)
    }
}
