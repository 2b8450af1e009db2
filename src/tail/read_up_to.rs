//! Up to what time the tailer has read.
//!
//! When a sink asks, a *round* begins: every folder and file is looked at afresh, and each file's
//! length becomes its goal. Once all goals are reached, all that was written before the round has
//! been read, however busy the files are. Until then, files that have times in their lines count
//! up to the last of those.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Tailer;
use super::generation::{Generation, Key};
use super::record::Name;
use crate::event::now_ms;
use crate::flow::{HALF_LINE_PATIENCE, Outlet};

/// A check looks at every file, so with many files it is made less often.
const INTERVAL: Duration = Duration::from_millis(100);
const INTERVAL_PER_FILE: Duration = Duration::from_micros(500);

pub struct Round {
    began: Instant,
    began_ms: i64,
    /// The offsets still to be reached; `None` until all files have been found.
    goals: Option<BTreeMap<Key, u64>>,
    was_hindered: bool,
    next_check: Instant,
}

impl Round {
    pub fn begin() -> Self {
        let began = Instant::now();
        Self { began, began_ms: now_ms(), goals: None, was_hindered: false, next_check: began }
    }
}

impl Tailer {
    /// Works on the answer, if a sink has a question.
    pub(super) fn answer(&mut self, outlet: &mut Outlet) {
        if outlet.question().is_none() {
            return;
        }
        match &self.round {
            Some(round) if round.next_check <= Instant::now() => self.check_round(outlet),
            None if self.once.is_none() => self.begin_round(),
            _ => {}
        }
    }

    fn begin_round(&mut self) {
        self.round = Some(Round::begin());
        self.folders.suspect_all();
        for key in self.table.keys_after(0).collect::<Vec<_>>() {
            if self.table.contains(key) {
                self.inspect(key);
            }
        }
    }

    pub(super) fn check_round(&mut self, outlet: &mut Outlet) {
        let Some(mut round) = self.round.take() else { return };
        round.next_check = Instant::now() + INTERVAL + INTERVAL_PER_FILE * self.table.len() as u32;
        if let Some(obstacle) = self.unreadable().or_else(|| self.missing()) {
            outlet.is_held_up(&obstacle);
            round.was_hindered = true;
        } else if round.was_hindered {
            // Only a new round can vouch for what could not be seen.
            return;
        } else if self.has_found_all(round.began) {
            let lengths = || self.table.iter().map(|(key, generation)| (key, generation.end())).collect();
            let goals = round.goals.get_or_insert_with(lengths);
            goals.retain(|&key, goal| self.table.contains(key) && self.table[key].is_short_of(*goal));
            let heirs = self.table.iter().filter(|&(key, generation)| {
                generation.emitted.offset == 0 && generation.has_open_record() && self.table.before(key).is_some()
            });
            let behind = goals.keys().map(|&key| &self.table[key]).chain(heirs.map(|(_, generation)| generation));
            // A time that is yet to come is a mistake in the line, and says nothing of those after it.
            let line_time = |generation: &Generation| generation.emitted.time_ms.filter(|&ms| ms <= round.began_ms);
            let Some(last) = behind.min_by_key(|generation| line_time(generation)) else {
                return outlet.has_read(round.began_ms);
            };
            if let Some(time_ms) = line_time(last).filter(|_| self.settings.records.reads_time()) {
                outlet.has_read(time_ms);
            }
            let why = if last.has_unread() { "is not read to its end" } else { "ends in an unfinished record" };
            outlet.is_held_up(&format!("{} {why}", last.record.path));
        }
        self.round = Some(round);
    }

    fn has_found_all(&self, since: Instant) -> bool {
        self.has_scanned
            && self.folders.are_listed_since(since)
            && self.agenda.is_settled()
            && !self.table.iter().any(|(_, generation)| generation.is_searching())
    }

    /// A named file or a pattern's folder that is not there, as when a mount is missing.
    fn missing(&self) -> Option<String> {
        let absent = self.settings.paths.iter().find_map(|pattern| match pattern.as_literal() {
            // Between a rotation and the next line, only the rotated file may be there.
            Some(path) if self.table.chain(path).iter().any(|&key| self.table[key].has_home()) => None,
            literal => Some(literal.unwrap_or(pattern.root())).filter(|path| !path.exists()),
        });
        absent.map(|path| format!("{} does not exist", Name::from(path)))
    }
}

impl Generation {
    /// Whether lines that begin before `goal` are still to be emitted.
    fn is_short_of(&self, goal: u64) -> bool {
        let goal = goal.min(if self.is_gone() { self.read.offset } else { self.end() });
        let is_abandoned = self.read.offset >= goal
            && self.pending_timeout().is_none()
            && self.stirred_at.elapsed() >= HALF_LINE_PATIENCE;
        self.is_shipped() && self.emitted.offset < goal && !is_abandoned
    }
}
