//! Beginning a generation for a file that no known one accounts for.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::generation::Key;
use super::identity::{Landmarks, Status, age};
use super::reconcile::Attempt;
use super::record::{Form, Gap, Name, Presence, Reason, Record, Role};
use super::rotation::{self, Kinship};
use super::sighting::{Opened, Sighting, link_target};
use super::start::Lines;
use super::{Start, Tailer};
use crate::event::Position;
use crate::records::WINDOW_BYTES;
use crate::telemetry::Incident;

const DOUBTFUL: Incident = Incident::warning("files_perhaps_rotated");

/// How long a file that looks like a copy waits for its original to go, before it counts as a log of its own.
const COPY_PATIENCE: Duration = Duration::from_secs(5);
/// How many of a chain's newest generations a new file is compared with.
const ORIGINALS: usize = 8;
/// A first start names this many files in which it skips something.
const LOGGED_SKIPS: u64 = 10;

pub enum Verdict {
    New,
    /// It is new too, and a copy of what its log had before it was given the same lines again.
    EarlierCopy,
    TwinOf(Key),
    Wait,
    /// It is a copy of the later sighting with this index, and will be its twin.
    CopyOfLater(usize),
}

impl Tailer {
    /// The chain that a path belongs to by its name.
    pub(super) fn chain_of(&self, path: &Path) -> Name {
        if self.settings.spool.is_some() { path.into() } else { Name::from(&rotation::log_of(path)) }
    }

    /// The name under which a file is shipped as part of `chain`; `None` if it is not.
    pub(super) fn label_for(&self, chain: &Name, sighting: &Sighting) -> Option<Name> {
        let path = &sighting.path;
        let has_known_scheme = || {
            let mut paths = self.table.chain(chain).iter().map(|&key| &self.table[key].record.path);
            let scheme = rotation::scheme(path);
            paths.any(|known| {
                rotation::scheme(known) == scheme && rotation::kinship(known, chain) == Some(Kinship::Possible)
            })
        };
        let is_by_scheme = sighting.kinship? == Kinship::Possible;
        if is_by_scheme && !has_known_scheme() {
            return None;
        }
        if self.settings.wants(path) {
            let is_ours = is_by_scheme || self.chain_of(path) == *chain || self.settings.is_rotated_path(path);
            return is_ours.then(|| path.clone());
        }
        if self.settings.exclude.matches(path) && !self.is_real_log(chain) {
            return None;
        }
        let origins = rotation::origins(path).take_while(|(_, kinship)| *kinship == Kinship::Sure);
        let mut names = origins.map(|(origin, _)| chain.with_file_name(origin.file_name().unwrap_or_default()));
        let wanted = names.find(|name| self.settings.wants(name)).map(|name| Name::from(&name));
        wanted.or_else(|| (path != chain && self.settings.wants(chain)).then(|| chain.clone()))
    }

    /// Whether the file lies outside the patterns, and was last written before they were first followed.
    pub(super) fn is_old(&self, chain: &Name, sighting: &Sighting) -> bool {
        let Some(since) = self.followed_since(chain, sighting) else { return false };
        let (id, modified) = (sighting.status.id, sighting.status.stamp.modified);
        // logrotate gives an archive the time that the log had before its scripts ran, and lines may have come since.
        let may_be_of_followed_file = || {
            let records = self.table.chain(chain).iter().map(|&key| &self.table[key].record);
            let known = records.filter(|record| record.has_live_name()).map(|record| record.id);
            let live = Status::of(chain).ok().flatten().map(|status| status.id);
            known.chain(live).any(|log| log.is_born_by(modified))
        };
        let is_archive = rotation::without_archive_extension(&sighting.path).is_some();
        modified < since && !(is_archive && id.is_born_since(since) && may_be_of_followed_file())
    }

    /// Whether an old file is also known to have existed by then.
    pub(super) fn was_there_first(&self, chain: &Name, sighting: &Sighting) -> bool {
        let Status { id, stamp, .. } = sighting.status;
        self.followed_since(chain, sighting).is_some_and(|since| id.is_born_by(since - 1) && stamp.modified < since)
    }

    /// When the chain's pattern was first followed. `None` if the file itself lies within the patterns.
    fn followed_since(&self, chain: &Name, sighting: &Sighting) -> Option<i64> {
        let label = self.label_for(chain, sighting);
        let pattern = self.settings.pattern_of(label.as_ref().unwrap_or(chain))?;
        let since = self.table.note.patterns.get(&pattern.text()).filter(|_| !self.settings.wants(&sighting.path))?;
        Some(self.first_followed(chain, *since))
    }

    pub(super) fn adopt(&mut self, attempt: &mut Attempt, sightings: &mut [Sighting], index: usize) -> io::Result<()> {
        let chain = attempt.chain.clone();
        let sighting = &mut sightings[index];
        let label = self.label_for(&chain, sighting);
        // The archive of a generation that is still open shows what the chain's rotated names look like.
        let only_as_twin = label.is_none()
            && sighting.kinship.is_some()
            && rotation::without_archive_extension(&sighting.path).is_some()
            && self.table.nameless().any(|key| *self.table[key].record.chain() == chain);
        let Some(label) = label.or_else(|| only_as_twin.then(|| chain.clone())) else {
            self.tell_of_doubtful_name(&chain, sighting);
            return Ok(());
        };
        if self.table.with_id(sighting.status.id).is_some_and(|key| self.table[key].has_home()) {
            attempt.wants_retry = true;
            return Ok(());
        }
        let is_old = sighting.path != label && self.is_old(&chain, sighting);
        let plain = rotation::without_archive_extension(&sighting.path);
        // An old plain file is recorded, since compressing it may give it a new time.
        if is_old && plain.is_some() {
            return Ok(());
        }
        let is_young = age(sighting.status.stamp.changed) < COPY_PATIENCE && self.once.is_none();
        if is_young && plain.is_some_and(|plain| self.table.at(&plain).is_some()) && self.settings.spool.is_none() {
            attempt.wants_retry = true;
            return Ok(());
        }
        let opened = sighting.open()?;
        self.survey(&chain, sighting, &opened)?;
        let landmarks = match &sighting.survey {
            Some(survey) => survey.landmarks.clone(),
            None => opened.first_landmarks(if is_young { 0 } else { opened.status.stamp.length })?,
        };
        let verdict = self.judge(&chain, sightings, index, &landmarks, is_young)?;
        let sighting = &sightings[index];
        let role = match verdict {
            _ if self.is_upset(attempt) => return Ok(()),
            Verdict::Wait => {
                attempt.wants_retry = true;
                return Ok(());
            }
            Verdict::CopyOfLater(original) => {
                (attempt.wants_retry, attempt.has_waiting_copy) = (true, true);
                // A deleted file has no name to be ordered by, so it takes the place of its archive.
                let is_nameless = sightings[original].caught.is_some();
                return if is_nameless && opened.is_archive {
                    self.adopt(attempt, sightings, original)
                } else {
                    Ok(())
                };
            }
            Verdict::TwinOf(key) => Role::TwinOf(key),
            _ if only_as_twin => return Ok(()),
            _ if !is_old && self.is_aged(opened.status.stamp.modified) => Role::Aged,
            Verdict::New | Verdict::EarlierCopy => Role::Shipped,
        };
        let form = match verdict {
            _ if opened.is_archive => Form::Archive,
            Verdict::EarlierCopy => Form::Copy,
            _ => Form::Original,
        };
        let mut record = Record {
            sequence: 0,
            path: sighting.path.clone(),
            chain: None,
            label: None,
            target: link_target(&sighting.path),
            id: opened.status.id,
            stamp: opened.status.stamp,
            landmarks,
            form,
            role,
            presence: if sighting.caught.is_some() { Presence::Unnamed } else { Presence::Named },
            is_left_out: false,
            skipped: None,
            lost: None,
        };
        record.set_names(sighting.path.clone(), chain.clone(), label);
        let floor = self.first_position(&mut record, &opened, is_old)?;
        self.agenda.troubles.remove(&sighting.path);
        let key = self.table.add(record, floor)?;
        self.table[key].needs_recheck = opened.status.stamp.is_fresh();
        self.table.hold(key, opened.content);
        if self.has_scanned {
            self.lively.insert(key);
        }
        if role == Role::Shipped && self.table.at(&chain) != Some(key) {
            self.put_newer_behind(&chain, key);
        }
        if role == Role::Shipped && self.settings.spool.is_none() && self.has_stale_listing(attempt) {
            // The log may have been rotated between the listing and the opening. Reading waits for a later listing.
            self.suspect(chain);
        }
        // A caught file may only have been moved.
        attempt.wants_retry |= sighting.caught.is_some();
        Ok(())
    }

    /// Until a log has a generation, nothing can tell its `app.1.log` from the log of another process.
    fn tell_of_doubtful_name(&self, chain: &Name, sighting: &Sighting) {
        if sighting.kinship == Some(Kinship::Possible)
            && self.table.chain(chain).is_empty()
            && self.settings.wants(chain)
            && !self.settings.wants(&sighting.path)
            && !self.is_old(chain, sighting)
        {
            let path = &sighting.path;
            let message = format_args!("{path} is not shipped; if it was rotated from {chain}, add it to paths");
            self.meter.report(DOUBTFUL, 1, message);
        }
    }

    /// Unread generations that were seen before `key`, and yet are newer, go behind it. The live file is the newest.
    fn put_newer_behind(&mut self, chain: &Name, key: Key) {
        let (live, found) = (self.table.at(chain), &self.table[key].record);
        let is_newer = |&other: &Key| {
            let other = &self.table[other];
            // An archive may have the time at which it was made, so only another archive compares with it.
            let is_comparable = other.record.form != Form::Archive || found.form == Form::Archive;
            !other.is_gone() && is_comparable && other.record.stamp.modified > found.stamp.modified
        };
        // They keep their own order, so only the unread end of the chain can move.
        let others = self.table.chain(chain).iter().copied().filter(|&other| other != key && live != Some(other));
        let shipped = others.rev().filter(|&other| self.table[other].is_shipped());
        let unread: Vec<Key> = shipped.take_while(|&other| self.table[other].read.offset == 0).collect();
        let newer = unread.into_iter().rev().skip_while(|other| !is_newer(other));
        for other in newer.chain(live.filter(|&live| self.table[live].read.offset == 0)).collect::<Vec<_>>() {
            self.let_next_go(other);
            self.table.move_to_end(other);
        }
    }

    pub(super) fn is_aged(&self, modified: i64) -> bool {
        self.settings.ignore_older.is_some_and(|limit| age(modified) > limit)
    }

    /// Whether the file is a copy of another. Equal content alone never makes it one for good.
    fn judge(
        &mut self,
        chain: &Name,
        sightings: &[Sighting],
        index: usize,
        landmarks: &Landmarks,
        is_young: bool,
    ) -> io::Result<Verdict> {
        let sighting = &sightings[index];
        if self.settings.spool.is_some() {
            return Ok(Verdict::New);
        }
        if sighting.path == *chain {
            // `app.1.log` may be the copy of an `app.log` that is about to be truncated.
            let origin = rotation::origins(chain).find_map(|(origin, _)| self.table.at(&origin));
            return Ok(match origin.filter(|_| is_young && self.has_scanned) {
                Some(key) if landmarks.is_empty() || self.is_copy_of(key, landmarks)? => Verdict::Wait,
                _ => Verdict::New,
            });
        }
        let is_empty = landmarks.is_empty() && (sighting.status.stamp.length == 0 || sighting.survey.is_some());
        if let Some(live) = self.table.at(chain).filter(|_| is_empty) {
            // It may be a copy that has only just been created. A twin is judged again once it is written.
            return Ok(Verdict::TwinOf(live));
        }
        if is_empty && is_young && sightings[index + 1..].iter().any(|other| other.path == *chain) {
            // The same, once the live file has its generation.
            return Ok(Verdict::Wait);
        }
        let is_packed = |&&key: &&Key| {
            self.table[key].record.form == Form::Archive && self.table[key].record.landmarks == *landmarks
        };
        if sighting.caught.is_some()
            && let Some(&key) = self.table.chain(chain).iter().find(is_packed)
        {
            return Ok(Verdict::TwinOf(key));
        }
        if let Some(verdict) = self.judge_by_archive(chain, sightings, index, landmarks, is_young) {
            return Ok(verdict);
        }
        let plain = rotation::without_archive_extension(&sighting.path);
        let is_source = |path: &Path| plain.as_deref() == Some(path);
        // A copy that is younger than the live file, which may be about to be truncated.
        let is_fresh_copy_of = |live: &Sighting| {
            let (ours, theirs) = (sighting.status, live.status);
            let is_later = ours.stamp.modified >= theirs.stamp.modified || ours.stamp.length < theirs.stamp.length;
            is_young && live.path == *chain && ours.id.is_born_after(theirs.id) && is_later
        };
        for (later, other) in sightings.iter().enumerate().skip(index + 1) {
            let is_packed_from = plain.is_some() && (other.caught.is_some() || is_source(&other.path));
            if (is_packed_from || (plain.is_none() && !landmarks.is_empty() && is_fresh_copy_of(other)))
                && self.label_for(chain, other).is_some()
                && other.open()?.content.has(landmarks.samples())?
            {
                return Ok(Verdict::CopyOfLater(later));
            }
        }
        let source = plain.as_deref().and_then(|plain| self.table.at(plain));
        let newest = self.table.chain(chain).iter().rev().copied();
        let newest = newest.filter(|&key| self.table[key].has_home() && !self.table[key].record.is_twin());
        let mut deleted: Vec<Key> =
            self.table.nameless().filter(|&key| self.table[key].record.chain() == chain).collect();
        // Several may have the same lines, and each has its own archive.
        deleted.sort_by_cached_key(|&key| self.has_twin(key));
        let originals = source.into_iter().chain(self.table.at(chain)).chain(deleted).chain(newest.take(ORIGINALS));
        let originals: Vec<Key> = originals.collect();
        for key in originals {
            if !self.table.contains(key) {
                continue;
            }
            let record = &self.table[key].record;
            let is_sure = is_source(&record.path) || record.has_live_name() || record.presence != Presence::Named;
            if (is_sure || (is_young && self.has_scanned)) && self.is_copy_of(key, landmarks)? {
                return Ok(if is_sure { self.weigh_copy(key, sighting, landmarks) } else { Verdict::Wait });
            }
        }
        Ok(Verdict::New)
    }

    /// A file beside an archive of its name is about to be deleted, or is being unpacked.
    fn judge_by_archive(
        &self,
        chain: &Name,
        sightings: &[Sighting],
        index: usize,
        landmarks: &Landmarks,
        is_young: bool,
    ) -> Option<Verdict> {
        ["gz", "zst"].into_iter().find_map(|extension| {
            let archive = sightings[index].path.with_added_extension(extension);
            let Some(key) = self.table.at(&archive) else {
                let is_old = sightings.iter().any(|other| *other.path == archive && self.is_old(chain, other));
                return (is_old && is_young).then_some(Verdict::Wait);
            };
            let record = &self.table[key].record;
            if record.landmarks == *landmarks {
                return Some(Verdict::TwinOf(record.original()));
            }
            let is_beginning =
                landmarks.tip.offset < record.length() && record.landmarks.fixed.starts_with(&landmarks.fixed);
            (is_beginning && is_young).then_some(Verdict::Wait)
        })
    }

    fn first_position(&mut self, record: &mut Record, opened: &Opened, is_old: bool) -> io::Result<Position> {
        let start = if self.is_first_start && self.import.is_none() { self.settings.start } else { Start::Beginning };
        let position = if record.is_twin() {
            Position::default()
        } else if let Some(imported) = self.imported_position(record, &opened.content)? {
            imported
        } else if is_old || (opened.is_archive && start == Start::End) {
            record.landmarks.tip.into()
        } else if opened.is_archive || start == Start::Beginning {
            Position::default()
        } else {
            let line_feed = self.decoding.line_feed(&opened.content.head(WINDOW_BYTES as u64)?);
            start.position(&Lines { content: &opened.content, length: record.length(), line_feed })?
        };
        if position.offset > 0 {
            let reason = if is_old { Reason::RotatedEarlier } else { Reason::StartPosition };
            (record.skipped, record.role) = (Some(Gap { from: 0, bytes: position.offset, reason }), Role::Shipped);
            if !is_old && self.table.len() < LOGGED_SKIPS as usize {
                tracing::info!("{}: first start: skipped {} bytes of {}", self.meter, position.offset, record.path);
            }
        }
        Ok(position)
    }
}
