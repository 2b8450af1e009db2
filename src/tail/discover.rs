//! From polls and change events to the generations and chains that need a look.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Tailer;
use super::agenda::Suspicion;
use super::events::News;
use super::generation::Key;
use super::identity::is_absence;
use super::record::Name;
use super::rotation::{self, Kinship};
use crate::disk::parent_of;
use crate::telemetry::Incident;
use crate::units::Size;

const VANISHED: Incident = Incident::loss("files_vanished");
const ROTATED_VANISHED: Incident = Incident::warning("rotated_files_vanished");

/// The most files that one poll looks at, of the lively ones and again of all.
const SWEEP: usize = 250;
/// For how long a file that has grown counts as lively.
const LIVELY: Duration = Duration::from_secs(30);
/// A smaller backlog is not worth a line in the log.
const NOTABLE_BACKLOG: u64 = 1 << 20;

impl Tailer {
    pub(super) fn suspect(&mut self, chain: Name) {
        self.agenda.add(chain, Suspicion::since(Instant::now()));
    }

    /// Something has happened to `path`: suspects the chains that it may be part of.
    fn suspect_path(&mut self, path: &Path, suspicion: Suspicion) {
        let since = suspicion.since;
        if let Some(key) = self.table.at(path) {
            self.agenda.add(self.table[key].record.chain().clone(), Suspicion::since(since));
        }
        let mut is_wanted = self.settings.wants(path);
        for (origin, kinship) in rotation::origins(path).filter(|_| self.settings.spool.is_none()) {
            is_wanted |= kinship == Kinship::Sure && self.settings.wants(&origin);
            if !self.table.chain(&origin).is_empty() {
                self.agenda.add(Name::from(&origin), Suspicion::since(since));
            }
        }
        if is_wanted {
            self.agenda.add(self.chain_of(path), suspicion);
        }
    }

    /// Lists folders and reconciles chains for about `slice`.
    pub(super) fn discover(&mut self, slice: Duration) {
        let started = Instant::now();
        loop {
            let now = Instant::now();
            let has_listed = self.folders.list_next(now);
            self.take_changes();
            let has_reconciled = self.agenda.pop(now).map(|(chain, why)| self.reconcile(chain, why)).is_some();
            self.take_changes();
            if !has_listed && !has_reconciled && self.agenda.next_due().is_none_or(|due| due > Instant::now()) {
                return self.end_scan();
            }
            self.meter.step();
            if started.elapsed() > slice {
                return;
            }
        }
    }

    fn take_changes(&mut self) {
        let mut rotated = BTreeSet::new();
        for (path, since) in std::mem::take(&mut self.folders.changes) {
            self.suspect_path(&path, Suspicion::since(since));
            if self.settings.is_rotated_path(&path) {
                let names = rotation::origins(&path).map(|(origin, _)| origin).chain([path.clone()]);
                rotated.extend(names.filter_map(|name| Some(name.file_name()?.to_owned())));
            }
        }
        if !rotated.is_empty() {
            let literals = self.settings.paths.iter().filter_map(|pattern| pattern.as_literal().map(Name::from));
            let chains = self.table.chain_names().cloned().chain(literals);
            let chains: Vec<_> =
                chains.filter(|chain| chain.file_name().is_some_and(|n| rotated.contains(n))).collect();
            chains.into_iter().for_each(|chain| self.suspect(chain));
        }
    }

    fn end_scan(&mut self) {
        if self.has_scanned || !self.agenda.is_settled() {
            return;
        }
        self.has_scanned = true;
        self.tell_of_left_out();
        let shipped =
            || self.table.iter().map(|(_, generation)| generation).filter(|generation| generation.is_shipped());
        let backlog = self.unread_bytes();
        if self.table.len() == 0 && self.settings.spool.is_none() && self.agenda.troubles.is_empty() {
            let patterns: Vec<_> = self.settings.paths.iter().map(ToString::to_string).collect();
            let message = format!("no file matches {} yet", patterns.join(" or "));
            tracing::info!("{}: {message}", self.meter);
            self.meter.remark(message);
        } else if backlog >= NOTABLE_BACKLOG {
            let files = shipped().filter(|generation| generation.has_unread()).count();
            let clock = match self.settings.records.reads_time() {
                true => "the time in each line",
                false => "the time at which it is read; set `time` to use that in each line",
            };
            tracing::info!("{}: a backlog of {} in {files} files will be filed by {clock}", self.meter, Size(backlog));
        }
    }

    pub(super) fn take_news(&mut self, mut news: News) {
        let now = Instant::now();
        for path in news.written {
            match self.table.at(&path) {
                Some(key) => self.inspect(key),
                None if self.agenda.is_retrying(&self.chain_of(&path)) => {
                    self.suspect_path(&path, Suspicion::since(now))
                }
                None => {}
            }
        }
        for caught in news.caught {
            let path = caught.path.clone();
            if !self.table.is_exhausted() {
                self.suspect_path(&path, Suspicion { caught: vec![caught], ..Suspicion::since(now) });
            } else if caught.content.status().is_ok_and(|status| status.is_deleted) {
                news.missed.insert(path);
            }
        }
        for path in news.named {
            self.folders.suspect(parent_of(&path));
            self.folders.suspect_moved(&path);
            self.suspect_path(&path, Suspicion::since(now));
        }
        news.missed.iter().for_each(|path| self.account_vanished(path));
        if news.overflowed {
            self.folders.suspect_all();
            self.table.chain_names().cloned().collect::<Vec<_>>().into_iter().for_each(|chain| self.suspect(chain));
        }
    }

    /// A file that was announced and never opened is a loss, unless rotation made it from another, or packed it.
    fn account_vanished(&mut self, path: &Path) {
        let log = self.chain_of(path);
        let is_rotated =
            *log != *path && self.settings.wants(&log) && (log.extension() != path.extension() || log.exists());
        let is_packed = ["gz", "zst"].iter().any(|extension| path.with_added_extension(extension).exists());
        let message = format!("{} was created and deleted before it could be opened", Name::from(path));
        if is_rotated || is_packed {
            return self.meter.report(ROTATED_VANISHED, 1, message);
        }
        self.meter.report(VANISHED, 1, message);
        self.table.note.vanished_files += 1;
        self.table.touch_note();
    }

    /// Looks at a bounded number of files and folders, in turn.
    pub(super) fn poll(&mut self) {
        self.polls += 1;
        self.folders.sweep();
        let share = if self.folders.is_watching() { self.table.len().div_ceil(4) } else { SWEEP };
        let any: Vec<Key> = self.table.keys_after(self.swept_to.0).take(share.min(SWEEP)).collect();
        let later = self.lively.range((Bound::Excluded(self.swept_to.1), Bound::Unbounded));
        let lively: Vec<Key> = later.chain(self.lively.range(..=self.swept_to.1)).copied().take(SWEEP).collect();
        self.swept_to = (any.last().copied().unwrap_or(0), lively.last().copied().unwrap_or(0));
        for &key in &lively {
            if !self.table.contains(key) || self.table[key].stirred_at.elapsed() > LIVELY {
                self.lively.remove(&key);
            }
        }
        for key in any.into_iter().chain(lively) {
            if self.table.contains(key) {
                self.inspect(key);
            }
        }
        self.limit_deleted();
        if self.polls.is_multiple_of(16) {
            self.agenda.troubles.retain(|path, _| !path.symlink_metadata().is_err_and(|error| is_absence(&error)));
        }
        if self.polls.is_multiple_of(256) {
            let records = self.table.iter().map(|(_, generation)| &generation.record);
            let names = records.flat_map(|record| record.target.iter().chain([&record.path]));
            self.folders.release(|| names.map(|name| parent_of(name).to_owned()).collect::<BTreeSet<PathBuf>>());
        }
    }
}
