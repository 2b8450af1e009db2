//! Places a written time on the time line, supplying the zone and the year where the log leaves them out.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::stamp::{Minute, Stamp};

/// Times from 1970 to 2999 are believed.
const BELIEVED_MS: std::ops::Range<i64> = 0..32_503_680_000_000;
/// How far a writer's clock and zone may run ahead of ours.
const CLOCK_SKEW_MS: i64 = 7 * 24 * 3_600_000;
/// How far lines may be out of order before it means that the clocks went back.
const DISORDER_MS: i64 = 5 * 60_000;

#[derive(Clone, Debug)]
pub struct Calendar {
    zone: TimeZone,
    /// When the lines at hand had been written at the latest.
    written_ms: i64,
    /// The last minute that had only one meaning.
    recent: Option<(Minute, i64)>,
}

impl Calendar {
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, written_ms: 0, recent: None }
    }

    pub fn set_written(&mut self, written_ms: i64) {
        (self.written_ms, self.recent) = (written_ms, None);
    }

    /// `previous_ms` is the time of the line before.
    #[inline]
    pub fn place(&mut self, stamp: Stamp, previous_ms: Option<i64>) -> Option<i64> {
        match (stamp, self.recent) {
            (Stamp::Instant(ms), _) => Some(ms).filter(|ms| BELIEVED_MS.contains(ms)),
            (Stamp::Civil(minute, ms), Some((recent, start_ms))) if minute == recent => Some(start_ms + i64::from(ms)),
            (Stamp::Civil(minute, ms), _) => Some(self.place_minute(minute, previous_ms)? + i64::from(ms)),
        }
    }

    #[inline(never)]
    fn place_minute(&mut self, minute: Minute, previous_ms: Option<i64>) -> Option<i64> {
        let (first, second) = match minute.year {
            Some(year) => self.meanings(minute, year)?,
            // The latest year that does not put the line after its writing. That holds however late
            // the file is read, or read again. February 29 can be eight years back.
            None => {
                let latest_ms = self.written_ms.saturating_add(CLOCK_SKEW_MS);
                let year = Offset::UTC.to_datetime(Timestamp::from_millisecond(latest_ms).ok()?).year();
                let mut candidates = (year - 8..=year).rev().filter_map(|year| self.meanings(minute, year));
                candidates.find(|&(first, _)| first <= latest_ms)?
            }
        };
        if first == second {
            self.recent = Some((minute, first));
        }
        Some(if previous_ms.is_some_and(|previous| first < previous - DISORDER_MS) { second } else { first })
    }

    /// The two instants differ only in the hour that is repeated when daylight saving ends.
    fn meanings(&self, minute: Minute, year: i16) -> Option<(i64, i64)> {
        let civil = DateTime::new(year, minute.month, minute.day, minute.hour, minute.minute, 0, 0).ok()?;
        let offsets = match minute.offset_minutes {
            Some(minutes) => [Offset::from_seconds(i32::from(minutes) * 60).ok()?; 2],
            None => match self.zone.to_ambiguous_timestamp(civil).offset() {
                AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => [offset; 2],
                AmbiguousOffset::Fold { before, after } => [before, after],
            },
        };
        let at = |offset: Offset| {
            Some(offset.to_timestamp(civil).ok()?.as_millisecond()).filter(|ms| BELIEVED_MS.contains(ms))
        };
        Some((at(offsets[0])?, at(offsets[1])?))
    }
}
