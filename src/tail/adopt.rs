//! Beginning a generation for a file that no known one accounts for.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::generation::Key;
use super::identity::{Landmarks, age};
use super::reconcile::Attempt;
use super::record::{Form, Gap, Name, Presence, Reason, Record, Role};
use super::rotation::{self, Kinship};
use super::sighting::{Opened, Sighting, link_target};
use super::start::Lines;
use super::{Start, Tailer};
use crate::event::Position;
use crate::records::WINDOW_BYTES;

/// How long a file that looks like a copy waits for its original to go, before it counts as a log of its own.
const COPY_PATIENCE: Duration = Duration::from_secs(5);
/// How many of a chain's newest generations a new file is compared with.
const ORIGINALS: usize = 8;
/// A first start names this many files in which it skips something.
const LOGGED_SKIPS: u64 = 10;

enum Verdict {
    New,
    TwinOf(Key),
    Wait,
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
            let records = self.table.chain(chain).iter().map(|&key| &self.table[key].record);
            let scheme = rotation::scheme(path);
            records.into_iter().any(|record| !record.has_live_name() && rotation::scheme(&record.path) == scheme)
        };
        let is_by_scheme = sighting.kinship? == Kinship::Possible;
        if is_by_scheme && !has_known_scheme() {
            return None;
        }
        if self.settings.wants(path) {
            let is_ours = is_by_scheme || self.chain_of(path) == *chain || self.settings.is_rotated_path(path);
            return is_ours.then(|| path.clone());
        }
        let origins = rotation::origins(path).take_while(|(_, kinship)| *kinship == Kinship::Sure);
        let mut names = origins.map(|(origin, _)| chain.with_file_name(origin.file_name().unwrap_or_default()));
        let wanted = names.find(|name| self.settings.wants(name)).map(|name| Name::from(&name));
        wanted.or_else(|| (path != chain && self.settings.wants(chain)).then(|| chain.clone()))
    }

    /// Whether the file lies outside the patterns, and was last written before they were first followed.
    pub(super) fn is_old(&self, chain: &Name, sighting: &Sighting) -> bool {
        let label = self.label_for(chain, sighting);
        let pattern = self.settings.pattern_of(label.as_ref().unwrap_or(chain));
        let since = pattern.and_then(|pattern| self.table.note.patterns.get(&pattern.text()));
        !self.settings.wants(&sighting.path) && since.is_some_and(|&since| sighting.status.stamp.modified < since)
    }

    pub(super) fn adopt(&mut self, attempt: &mut Attempt, sightings: &mut [Sighting], index: usize) -> io::Result<()> {
        let chain = attempt.chain.clone();
        let sighting = &mut sightings[index];
        let Some(label) = self.label_for(&chain, sighting) else { return Ok(()) };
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
            None => {
                let length = opened.status.stamp.length;
                opened.content.landmarks(&Landmarks::default(), length, if is_young { 0 } else { length })?
            }
        };
        let verdict = self.judge(&chain, sightings, index, &landmarks, is_young)?;
        let sighting = &sightings[index];
        let role = match verdict {
            _ if self.is_upset(attempt) => return Ok(()),
            Verdict::Wait => {
                attempt.wants_retry = true;
                return Ok(());
            }
            Verdict::TwinOf(key) => Role::TwinOf(key),
            Verdict::New if !is_old && self.is_aged(opened.status.stamp.modified) => Role::Aged,
            Verdict::New => Role::Shipped,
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
            form: if opened.is_archive { Form::Archive } else { Form::Original },
            role,
            presence: if sighting.caught.is_some() { Presence::Unnamed } else { Presence::Named },
            skipped: None,
            lost: None,
        };
        record.set_names(sighting.path.clone(), chain.clone(), label);
        let floor = self.first_position(&mut record, &opened, is_old)?;
        self.agenda.troubles.remove(&sighting.path);
        if role == Role::Shipped && sighting.path != chain {
            self.make_way(&chain);
        }
        let key = self.table.add(record, floor)?;
        self.table[key].needs_recheck = opened.status.stamp.is_fresh();
        self.table.hold(key, opened.content);
        if self.has_scanned {
            self.lively.insert(key);
        }
        // A caught file may only have been moved.
        attempt.wants_retry |= sighting.caught.is_some();
        Ok(())
    }

    pub(super) fn is_aged(&self, modified: i64) -> bool {
        self.settings.ignore_older.is_some_and(|limit| age(modified) > limit)
    }

    /// An empty live file shows no sign of having been filled, copied and emptied again. It is
    /// recorded anew, so that it comes after the rotated file that is about to be added.
    fn make_way(&mut self, chain: &Name) {
        if let Some(live) = self.table.at(chain).filter(|&live| self.table[live].record.extent() == 0) {
            self.table.discard(live);
            self.suspect(chain.clone());
        }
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
        if landmarks.is_empty() && sighting.survey.is_none() && self.table.at(chain).is_some() {
            // It may be a copy that has only just been created.
            return Ok(if is_young || sighting.status.stamp.length == 0 { Verdict::Wait } else { Verdict::New });
        }
        let plain = rotation::without_archive_extension(&sighting.path);
        let is_source = |path: &Path| plain.as_deref() == Some(path);
        for other in sightings[index + 1..].iter().filter(|other| other.caught.is_some() || is_source(&other.path)) {
            if plain.is_some()
                && self.label_for(chain, other).is_some()
                && other.open()?.content.has(landmarks.samples())?
            {
                // It will be that file's twin.
                self.suspect(chain.clone());
                return Ok(Verdict::Wait);
            }
        }
        let source = plain.as_deref().and_then(|plain| self.table.at(plain));
        let newest = self.table.chain(chain).iter().rev().copied();
        let newest =
            newest.filter(|&key| self.table[key].has_home() && !matches!(self.table[key].record.role, Role::TwinOf(_)));
        let originals: Vec<Key> =
            source.into_iter().chain(self.table.at(chain)).chain(newest.take(ORIGINALS)).collect();
        for key in originals {
            if !self.table.contains(key) {
                continue;
            }
            let record = &self.table[key].record;
            let is_sure = is_source(&record.path) || record.has_live_name() || record.presence != Presence::Named;
            let original = if let Role::TwinOf(original) = record.role { original } else { key };
            if (is_sure || (is_young && self.has_scanned)) && self.is_copy_of(key, landmarks)? {
                return Ok(if is_sure { Verdict::TwinOf(original) } else { Verdict::Wait });
            }
        }
        Ok(Verdict::New)
    }

    fn first_position(&mut self, record: &mut Record, opened: &Opened, is_old: bool) -> io::Result<Position> {
        let start = if self.is_first_start { self.settings.start } else { Start::Beginning };
        let position = if matches!(record.role, Role::TwinOf(_)) {
            Position::default()
        } else if is_old || (opened.is_archive && start == Start::End) {
            record.landmarks.tip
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
