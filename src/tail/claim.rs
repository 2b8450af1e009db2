//! Knowing a generation again: by its inode, in a copy of its content, or as the source of a copy.

use std::io;
use std::time::{Duration, Instant};

use super::Tailer;
use super::content::Content;
use super::generation::Key;
use super::identity::{Landmarks, Sample};
use super::record::{Fate, Form, Name, Presence, Reason, Record, Role};
use super::rotation;
use super::sighting::{Opened, Sighting, link_target};
use crate::telemetry::Incident;

pub const ASSUMED_COPY: Incident = Incident::warning("copies_assumed");

/// How far the clocks of a file and its copy, and our saved record of them, may disagree.
const CLOCK_SLACK: i64 = Duration::from_secs(3).as_nanos() as i64;
/// Files that agree beyond this share more than a banner.
pub const LONGEST_BANNER: u64 = 32 << 10;

/// How much of a generation a file must hold to be taken for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// All that we know of it.
    Whole,
    /// A beginning: the last lines that we saw were written between its copy and its truncation. A
    /// banner could pass for that, so only a generation that has just been truncated may settle for it.
    Beginning,
}

/// Whether `sighting` looks like the archive of the generation's last file, whatever its time. logrotate gives it the
/// time that the log had when it first looked, which may be long before the copy was made or the last line written.
///
/// A truncated log must not take the archive of an earlier copy so, and finds its own as a [`Share::Beginning`].
fn is_packed_from(record: &Record, sighting: &Sighting) -> bool {
    let Some(plain) = rotation::without_archive_extension(&sighting.path) else { return false };
    !record.was_truncated() && (*record.path == *plain || sighting.status.id.is_born_since(record.stamp.modified))
}

impl Tailer {
    /// Everything that is known of a generation's content.
    fn evidence(&self, key: Key) -> Vec<Sample> {
        let generation = &self.table[key];
        let record = &generation.record;
        let cuts = self.table.streams.cuts_after(generation.stream, generation.emitted.offset);
        let positions = cuts.into_iter().chain([generation.emitted]).map(Sample::from).chain([generation.read]);
        // The original may have been read beyond the end of the copy that has outlived it.
        let in_reach = |sample: &Sample| record.form == Form::Original || sample.offset <= record.length();
        record.landmarks.samples().chain(positions.filter(in_reach)).filter(|sample| sample.offset > 0).collect()
    }

    /// Reads an archive through, once, for all that the chain's generations may ask of it.
    pub(super) fn survey(&mut self, chain: &Name, sighting: &mut Sighting, opened: &Opened) -> io::Result<()> {
        if opened.is_archive && sighting.survey.is_none() {
            let homeless = self.table.chain(chain).iter().filter(|&&key| !self.table[key].has_home());
            let offsets = homeless.flat_map(|&key| self.evidence(key)).map(|sample| sample.offset).collect();
            sighting.survey = Some(self.surveyor.survey(chain, opened, offsets)?);
        }
        Ok(())
    }

    /// The generation's own file is at `sighting`, though perhaps with other content by now.
    pub(super) fn rename(&mut self, key: Key, sighting: &Sighting) {
        let Record { path, chain, label, target, .. } = self.table[key].record.clone();
        self.move_to(key, sighting);
        if let Err(error) = self.compare(key, sighting.status) {
            self.fail(key, &error);
        }
        if self.table.contains(key) && self.table[key].record.was_truncated() {
            // It ended before the rename, so its copy is to be found by the old name.
            self.table.edit(key, |record| *record = Record { path, chain, label, target, ..record.clone() });
            self.suspect(self.table[key].record.chain().clone());
        }
    }

    fn move_to(&mut self, key: Key, sighting: &Sighting) {
        let record = &self.table[key].record;
        let (path, mut chain, mut label) = (sighting.path.clone(), record.chain().clone(), record.label().clone());
        if self.settings.wants(&path) && (self.settings.spool.is_some() || rotation::kinship(&path, &chain).is_none()) {
            // It has become another log.
            self.let_next_go(key);
            (chain, label) = (self.chain_of(&path), path.clone());
        }
        let target = link_target(&path);
        let presence = if sighting.caught.is_some() { Presence::Unnamed } else { Presence::Named };
        self.table.edit(key, |record| {
            record.set_names(path, chain, label);
            (record.target, record.id, record.presence) = (target, sighting.status.id, presence);
        });
        self.leave_out_unless_named(key);
        let record = &self.table[key].record;
        if let Some(gap) = record.lost.filter(|gap| gap.from < record.length()) {
            self.account_loss(key, record.length(), gap.from + gap.bytes, gap.reason);
        }
        self.given_up.remove(&key);
        self.enqueue(key);
    }

    /// Whether names and times allow `sighting` to be the generation. Equal content alone is no
    /// proof: a job may write the same lines every day.
    fn is_plausible(&self, key: Key, chain: &Name, sighting: &Sighting, share: Share) -> bool {
        let generation = &self.table[key];
        let (record, status) = (&generation.record, sighting.status);
        let is_same_file = record.id.survives_as(status.id);
        if record.landmarks.is_empty()
            || (sighting.caught.is_some() && (sighting.path == *chain || generation.has_home()))
            || (record.was_truncated() && is_same_file)
        {
            return false;
        }
        if is_same_file || self.settings.spool.is_some() {
            return is_same_file && share == Share::Whole;
        }
        let later_by = status.stamp.modified.saturating_sub(record.stamp.modified);
        let is_in_its_place = sighting.path == record.path && share == Share::Whole && !record.was_truncated();
        if later_by > 0 && self.would_hide(key, chain, is_in_its_place) {
            return false;
        }
        if is_in_its_place {
            // It has been replaced, unless it is known to have been rotated.
            return !self.has_twin(key);
        }
        let is_archive = rotation::without_archive_extension(&sighting.path).is_some();
        let has_moved = is_archive
            || record.form == Form::Archive
            || record.has_live_name()
            || record.was_truncated()
            || sighting.path.parent() != record.path.parent();
        // What was rotated before the first start may begin with the banner that is all we have seen of the live log.
        let is_earlier =
            || record.has_live_name() && !self.is_twin(key, sighting) && self.was_there_first(chain, sighting);
        let fits = match share {
            Share::Whole => (later_by >= -CLOCK_SLACK || is_packed_from(record, sighting)) && !is_earlier(),
            Share::Beginning => {
                record.presence == Presence::Truncated && later_by <= CLOCK_SLACK && !self.is_old(chain, sighting)
            }
        };
        !generation.has_home() && sighting.path != *chain && has_moved && fits
    }

    /// Whether a copy of some of the generation's text is known.
    pub(super) fn has_twin(&self, key: Key) -> bool {
        let mut records =
            self.table.chain(self.table[key].record.chain()).iter().map(|&other| &self.table[other].record);
        records.any(|other| other.role == Role::TwinOf(key) && other.length() > 0)
    }

    /// A twin has been compared with the generation's own file.
    fn is_twin(&self, key: Key, sighting: &Sighting) -> bool {
        self.table.with_id(sighting.status.id).is_some_and(|other| self.table[other].record.role == Role::TwinOf(key))
    }

    /// Gives the generation the file of `sighting`, if that holds its content.
    pub(super) fn claim(&mut self, key: Key, chain: &Name, sighting: &mut Sighting, share: Share) -> io::Result<bool> {
        if !self.is_plausible(key, chain, sighting, share) {
            return Ok(false);
        }
        let opened = sighting.open()?;
        if !opened.may_begin_with(&self.table[key].record.landmarks)? {
            return Ok(false);
        }
        self.survey(chain, sighting, &opened)?;
        let survey = sighting.survey.as_ref();
        let length = survey.map_or(opened.status.stamp.length, |survey| survey.landmarks.tip.offset);
        let mut evidence = self.evidence(key);
        evidence.retain(|sample| share == Share::Whole || sample.offset <= length);
        if evidence.is_empty() || !opened.has(survey, evidence.iter().copied())? {
            return Ok(false);
        }
        if share == Share::Beginning && !self.accepts_beginning(key, chain, sighting, &evidence) {
            return Ok(false);
        }
        let landmarks = match survey {
            Some(survey) => survey.landmarks.clone(),
            None => opened.first_landmarks(length)?,
        };
        let generation = &self.table[key];
        let extent = generation.record.extent();
        let form = match opened.is_archive {
            true => Form::Archive,
            false if sighting.path == generation.record.path || generation.record.id.survives_as(opened.status.id) => {
                generation.record.form
            }
            false => Form::Copy,
        };
        self.table.release(key);
        let generation = &mut self.table[key];
        let record = &mut generation.record;
        (record.form, record.stamp, record.landmarks) = (form, opened.status.stamp, landmarks);
        (generation.limit, generation.stirred_at) = (None, Instant::now());
        generation.place.goal = generation.place.goal.map(|_| length);
        let reached = length.max(generation.read.offset);
        self.table.hold(key, opened.content);
        if self.table[key].is_shipped() {
            self.account_loss(key, reached, extent, Reason::AfterCopy);
        }
        self.move_to(key, sighting);
        Ok(true)
    }

    /// Whether agreement at `evidence`, which covers only a beginning, makes `sighting` the generation's copy.
    fn accepts_beginning(&self, key: Key, chain: &Name, sighting: &Sighting, evidence: &[Sample]) -> bool {
        let compared = evidence.iter().map(|sample| sample.offset).max().unwrap_or(0);
        if compared > LONGEST_BANNER || self.is_twin(key, sighting) {
            return true;
        }
        let begins_alike = |&other: &Key| {
            let landmarks = &self.table[other].record.landmarks;
            let has = |sample: &Sample| landmarks.samples().any(|known| known == *sample);
            other != key && self.table[other].is_shipped() && evidence.iter().all(has)
        };
        let is_banner = self.table.chain(chain).iter().any(begins_alike)
            || Content::open(chain).and_then(|(live, _)| live.has(evidence.iter().copied())).unwrap_or(false);
        if !is_banner {
            let path = &sighting.path;
            let message = format_args!(
                "{path} is taken for a copy of the truncated {chain}, and is not shipped again, though only its first \
                 {compared} bytes could be compared"
            );
            self.meter.report(ASSUMED_COPY, 1, message);
        }
        !is_banner
    }

    /// The generations that look for a file, by [`Tailer::precedence`] and then by age.
    pub(super) fn claimants(&self, chain: &Name) -> Vec<Key> {
        let mut keys = self.table.chain(chain).to_vec();
        keys.retain(|&key| self.table[key].record.presence != Presence::Named);
        keys.sort_by_key(|&key| self.precedence(key));
        keys
    }

    /// Those that are shipped come first, and those that have been given up last.
    pub(super) fn precedence(&self, key: Key) -> impl Ord + use<> {
        (!self.table[key].is_shipped(), self.table[key].is_gone())
    }

    /// The files of the twins of generations that now need them.
    pub(super) fn needed_twins(&self, chain: &Name) -> Vec<Key> {
        let is_needed = |twin: &Key| match self.table[*twin].record.role {
            Role::TwinOf(key) => {
                self.table[*twin].has_home() && self.table.contains(key) && self.table[key].is_searching()
            }
            _ => false,
        };
        self.table.chain(chain).iter().copied().filter(is_needed).collect()
    }

    /// Whether the text of these landmarks is a beginning of the generation's own file.
    pub(super) fn is_copy_of(&mut self, key: Key, landmarks: &Landmarks) -> io::Result<bool> {
        let generation = &self.table[key];
        if !generation.has_home() || generation.record.form == Form::Archive || landmarks.tip.offset == 0 {
            return Ok(false);
        }
        // A generation of which nothing is known could not claim its twin later.
        let is_known = !generation.record.landmarks.is_empty();
        let is_copy = self.content_of(key).and_then(|content| Ok(is_known && content.has(landmarks.samples())?));
        if !matches!(is_copy, Ok(true)) {
            // If it has only just been truncated, the caller has to start again.
            self.table[key].needs_recheck = true;
            self.inspect(key);
        }
        Ok(is_copy.unwrap_or(false))
    }

    pub(super) fn fate_of(&self, key: Key) -> Fate {
        if self.table[key].record.was_truncated() { Fate::Truncated } else { Fate::Vanished }
    }
}
