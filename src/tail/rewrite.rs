//! A log that is given the same lines again and again, so that only times tell its files apart.
//!
//! If it is copied, truncated and filled between two looks, it was written after its copy, and has not grown. The copy is
//! then shipped as a file of its own, and stands for the lines that the log has a second time.

use std::time::Duration;

use super::Tailer;
use super::adopt::Verdict;
use super::claim::{ASSUMED_COPY, LONGEST_BANNER};
use super::generation::Key;
use super::identity::{FileId, Landmarks, Stamp, Status, age};
use super::record::{Form, Name, Record, Role};
use super::sighting::Sighting;
use crate::telemetry::Incident;

const REWRITTEN: Incident = Incident::warning("files_rewritten");

/// A write sets a file's time before its length, so one that is under way looks like a rewrite.
const WRITE_PATIENCE: Duration = Duration::from_secs(1);
/// How many of a log's generations are searched for a sign that it repeats itself.
const RECENT_GENERATIONS: usize = 16;

fn is_written_after(log: &Record, time: i64) -> bool {
    log.has_live_name() && time < log.stamp.modified.min(log.stamp.changed)
}

fn is_rewritten_after(log: &Record, (id, copy): (FileId, Stamp), text: &Landmarks) -> bool {
    // `cp -p` and archives give a file a time from before its birth, and the log may have grown in between.
    let finished = if id.is_born_by(copy.modified) { copy.modified } else { copy.changed };
    is_written_after(log, finished)
        && !text.is_empty()
        && text.tip == log.landmarks.tip
        && text.tip.offset == log.length()
}

impl Tailer {
    /// `sighting` has these `landmarks`, which the generation's file has too.
    pub(super) fn weigh_copy(&self, key: Key, sighting: &Sighting, landmarks: &Landmarks) -> Verdict {
        let (log, path, stamp) = (&self.table[key].record, &sighting.path, sighting.status.stamp);
        let name = &log.path;
        if is_rewritten_after(log, (sighting.status.id, stamp), landmarks) {
            if self.once.is_none() && age(log.stamp.changed) < WRITE_PATIENCE {
                return Verdict::Wait;
            }
            let message = format_args!(
                "{name} was written after it was copied to {path}, and both have the same lines; both are shipped, \
                 which repeats them if it was only touched"
            );
            self.meter.report(REWRITTEN, 1, message);
            return Verdict::EarlierCopy;
        }
        if is_written_after(log, stamp.modified) && landmarks.tip.offset <= LONGEST_BANNER {
            let message = format_args!(
                "{path} is taken for a copy of the beginning of {name}, and is not shipped; if {name} was truncated \
                 and began with the same {} bytes again, they are shipped only once",
                landmarks.tip.offset
            );
            self.meter.report(ASSUMED_COPY, 1, message);
        }
        Verdict::TwinOf(log.original())
    }

    /// Whether a file that was written later than the generation's own must not be taken for it. Otherwise it may be,
    /// since a sync program or a compressor can give a file a new time.
    pub(super) fn would_hide(&self, key: Key, chain: &Name, is_in_its_place: bool) -> bool {
        let record = &self.table[key].record;
        let log_repeats_itself = || {
            let newest = self.table.chain(chain).iter().rev().take(RECENT_GENERATIONS);
            let mut others = newest.filter(|&&other| other != key).map(|&other| &self.table[other].record);
            others.any(|other| !other.is_twin() && other.landmarks == record.landmarks)
        };
        // If the log itself has not been replaced, nor has its folder, and this is its next copy.
        let is_log_older = || Status::of(chain).ok().flatten().is_some_and(|log| record.id.is_born_after(log.id));
        record.is_twin()
            || (!record.has_live_name() && log_repeats_itself())
            || (is_in_its_place && record.form == Form::Copy && is_log_older())
    }

    /// The copies that were taken for twins of the chain's live file before it was rewritten.
    pub(super) fn outdated_twins(&self, chain: &Name) -> Vec<Key> {
        let Some(live) = self.table.at(chain) else { return Vec::new() };
        let is_outdated = |&key: &Key| {
            let copy = &self.table[key].record;
            copy.role == Role::TwinOf(live)
                && is_rewritten_after(&self.table[live].record, (copy.id, copy.stamp), &copy.landmarks)
        };
        self.table.chain(chain).iter().copied().filter(is_outdated).collect()
    }
}
