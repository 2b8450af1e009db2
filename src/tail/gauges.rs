//! What the tailer tells its meter of the files: how far behind it is, and what it cannot find or read.

use std::time::{Duration, Instant};

use super::pattern::Pattern;
use super::record::Presence;
use super::tailer::Tailer;
use crate::telemetry::Gauge;

/// An update looks at every file, so with many files it is made less often.
const INTERVAL: Duration = Duration::from_millis(100);
const INTERVAL_PER_FILE: Duration = Duration::from_micros(500);

impl Tailer {
    pub(super) fn update_gauges(&mut self, now: Instant) {
        if now < self.next_gauging {
            return;
        }
        self.next_gauging = now + INTERVAL + INTERVAL_PER_FILE * self.table.len() as u32;
        self.meter.set(Gauge::BacklogBytes, self.unread_bytes());
        let waiting = self.table.iter().map(|(_, generation)| generation);
        let waiting = waiting.filter(|generation| generation.has_half_line() && !generation.has_unread());
        let held = waiting.map(|generation| generation.read.offset.saturating_sub(generation.emitted.offset));
        self.meter.set(Gauge::UnterminatedBytes, held.sum());
        self.meter.set_fault("reading", self.unreadable());
        // An empty spooling folder is one whose work is done.
        if self.has_scanned && self.settings.spool.is_none() {
            let unmatched = self.settings.paths.iter().filter(|pattern| !self.has_file_for(pattern));
            self.meter.set_unmatched(unmatched.map(Pattern::text).collect());
        }
    }

    pub(super) fn unread_bytes(&self) -> u64 {
        let unread = self.table.iter().filter(|(_, generation)| generation.has_unread() && !generation.is_gone());
        unread.map(|(_, generation)| generation.end() - generation.read.offset).sum()
    }

    /// Names the first file or folder that cannot be read, if there is one.
    pub(super) fn unreadable(&self) -> Option<String> {
        let files = self.agenda.troubles.iter().map(|(path, why)| (path.clone(), why.as_str()));
        let mut troubles = files.chain(self.folders.troubles());
        let (path, why) = troubles.next()?;
        Some(match troubles.count() {
            0 => format!("cannot read {path}: {why}"),
            more => format!("cannot read {path}: {why}; nor {more} more"),
        })
    }

    fn has_file_for(&self, pattern: &Pattern) -> bool {
        let records = self.table.iter().map(|(_, generation)| &generation.record);
        let named = records.filter(|record| record.presence == Presence::Named).map(|record| &record.path);
        named.chain(self.agenda.troubles.keys()).any(|path| pattern.matches(path))
    }
}
