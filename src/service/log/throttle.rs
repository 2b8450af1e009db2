//! Keeps any one kind of line from flooding the log. A kind is one message of one component.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;

use super::line::Line;

/// So many lines of a kind may come at once, as when a backlog opens a file for each of its hours.
const BURST: u32 = 1000;
/// In the long run, a kind gets one line in this time.
const PACE: Duration = Duration::from_secs(1);
/// A kind that has used up its lines is summed up after this long.
const SUMMARY_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Throttle {
    kinds: HashMap<(Identifier, Option<String>), Kind>,
}

struct Kind {
    /// When the lines so far would have ended, had they kept to the pace.
    paid_until: Instant,
    flood: Option<Flood>,
}

struct Flood {
    since: Instant,
    lines: u64,
    last: Line,
}

impl Throttle {
    /// The line to log now, if any.
    pub fn admit(&mut self, callsite: Identifier, mut line: Line, now: Instant) -> Option<Line> {
        let key = (callsite, line.component().map(str::to_owned));
        let kind = self.kinds.entry(key).or_insert(Kind { paid_until: now, flood: None });
        if let Some(flood) = &mut kind.flood {
            (flood.lines, flood.last) = (flood.lines + 1, line);
            return None;
        }
        kind.paid_until = kind.paid_until.max(now) + PACE;
        if kind.paid_until - now >= PACE * BURST {
            kind.flood = Some(Flood { since: now, lines: 0, last: Line::new(line.level, String::new()) });
            line.message += " (for a minute, more of this kind are only counted; log_level = \"debug\" shows all)";
        }
        Some(line)
    }

    /// Ends the floods that have lasted long enough, with a line for each that held any back.
    pub fn take_summaries(&mut self, now: Instant) -> Vec<Line> {
        let is_due = |flood: &mut Flood| flood.since + SUMMARY_DELAY <= now;
        let floods = self.kinds.values_mut().filter_map(|kind| kind.flood.take_if(is_due));
        let summary = |Flood { lines, last, .. }| Line {
            message: format!("{} (the last of {lines} of this kind that were only counted)", last.message),
            ..last
        };
        floods.filter(|flood| flood.lines > 0).map(summary).collect()
    }

    pub fn take_all_summaries(&mut self) -> Vec<Line> {
        self.take_summaries(Instant::now() + SUMMARY_DELAY)
    }

    /// When [`Self::take_summaries`] next has something to do.
    pub fn next_summary(&self) -> Option<Instant> {
        self.kinds.values().filter_map(|kind| Some(kind.flood.as_ref()?.since + SUMMARY_DELAY)).min()
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;
    use tracing::callsite::Callsite;

    use super::*;

    fn offer(throttle: &mut Throttle, sink: &str, lines: u32, now: Instant) -> usize {
        let callsite = tracing::callsite!(name: "test", kind: tracing::metadata::Kind::EVENT, fields:);
        let lines = (0..lines).map(|number| Line::new(Level::INFO, format!("sink {sink}: opened {number}")));
        lines.filter_map(|line| throttle.admit(callsite.metadata().callsite(), line, now)).count()
    }

    #[test]
    fn a_flood_is_summed_up_each_minute_and_silences_no_other_component() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        assert_eq!(offer(&mut throttle, "k1", 5000, start), 1000);
        assert_eq!(offer(&mut throttle, "k2", 5, start), 5);
        assert!(throttle.take_summaries(start).is_empty());

        let later = throttle.next_summary().unwrap();
        let summaries: Vec<_> = throttle.take_summaries(later).into_iter().map(|line| line.message).collect();
        assert_eq!(summaries, ["sink k1: opened 4999 (the last of 4000 of this kind that were only counted)"]);
        assert_eq!(offer(&mut throttle, "k1", 5000, later), 60);
    }

    #[test]
    fn a_line_a_second_goes_on_for_ever() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        let admitted: usize = (0..5000).map(|second| offer(&mut throttle, "k1", 1, start + PACE * second)).sum();
        assert_eq!(admitted, 5000);
    }
}
