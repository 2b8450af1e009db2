//! Is a generation still at its name, and still the same content? Nothing here emits.

use std::io;
use std::time::Instant;

use super::Tailer;
use super::agenda::Suspicion;
use super::content::Content;
use super::events::Caught;
use super::generation::Key;
use super::identity::{Status, is_absence};
use super::record::{Form, Presence, Role};

impl Tailer {
    /// The generation may have left the table afterwards.
    pub(super) fn inspect(&mut self, key: Key) {
        if let Err(error) = self.try_inspect(key) {
            self.fail(key, &error);
        }
    }

    /// Deals with an error on a generation's file.
    pub(super) fn fail(&mut self, key: Key, error: &io::Error) {
        if is_absence(error) {
            self.table.release(key);
            self.lose_home(key, Presence::Unnamed);
        } else {
            self.report_trouble(self.table[key].record.path.clone(), error);
            self.table[key].needs_recheck = true;
            self.let_next_go(key);
            if self.once.is_none() {
                self.wake_after(key, self.settings.poll_interval * 4);
            }
        }
    }

    fn try_inspect(&mut self, key: Key) -> io::Result<()> {
        let generation = &self.table[key];
        if generation.record.presence == Presence::Named {
            match Status::of(&generation.record.path) {
                Ok(Some(status)) if status.id == generation.record.id => return self.compare(key, status),
                Ok(_) => self.lose_home(key, Presence::Unnamed),
                Err(error) if generation.content.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        match &self.table[key].content {
            Some(content) => self.compare(key, content.status()?),
            None => Ok(()),
        }
    }

    /// Takes in what has happened to the generation's file since its stamp was taken.
    pub(super) fn compare(&mut self, key: Key, status: Status) -> io::Result<()> {
        let generation = &mut self.table[key];
        let record = &mut generation.record;
        if status.stamp == record.stamp && !generation.needs_recheck {
            return Ok(());
        }
        let is_written = !status.stamp.is_unwritten_since(record.stamp);
        match (record.role, record.form) {
            (Role::TwinOf(_), _) if is_written => {
                let chain = record.chain().clone();
                self.table.discard(key);
                self.suspect(chain);
            }
            (_, Form::Archive) if is_written => {
                // It may have gained a member. Its content will tell, as for any file that turns up.
                self.table.release(key);
                self.lose_home(key, Presence::Unnamed);
            }
            (Role::TwinOf(_), _) | (_, Form::Archive) => {
                (record.stamp, generation.needs_recheck) = (status.stamp, false);
                self.agenda.troubles.remove(&record.path);
            }
            _ => self.compare_content(key)?,
        }
        Ok(())
    }

    fn compare_content(&mut self, key: Key) -> io::Result<()> {
        let content = self.content_of(key)?;
        let stamp = content.status()?.stamp;
        if stamp.length > 0 && self.is_blank(key) {
            // Nothing tells how often it has been filled, copied and emptied since, so it is judged afresh.
            let record = &self.table[key].record;
            let (chain, caught) =
                (record.chain().clone(), vec![Caught::unannounced(record.path.to_path_buf(), content)]);
            self.let_next_go(key);
            self.table.discard(key);
            self.agenda.add(chain, Suspicion { caught, ..Suspicion::since(Instant::now()) });
            self.homes_lost += 1;
            return Ok(());
        }
        let generation = &mut self.table[key];
        let record = &mut generation.record;
        // New landmarks come first, so that the check of the old ones vouches for them.
        let landmarks = content.landmarks(&record.landmarks, stamp.length, generation.read.offset)?;
        let read = Some(generation.read).filter(|read| read.offset != record.landmarks.tip.offset);
        let read = read.filter(|read| record.form == Form::Original || read.offset <= record.stamp.length);
        let known = record.landmarks.head().into_iter().chain([record.landmarks.tip.into()]).chain(read);
        let became_archive = record.landmarks.is_empty() && stamp.length > 0 && !content.is_plain();
        if stamp.length < record.stamp.length || !content.has(known)? || became_archive {
            self.truncate(key);
            return Ok(());
        }
        let is_first_sight = record.landmarks.is_empty() && !landmarks.is_empty();
        let has_grown = stamp.length > record.stamp.length;
        let is_written = stamp.modified != record.stamp.modified;
        if record.role == Role::Aged && is_written {
            record.role = Role::Shipped;
        }
        let has_changed = record.stamp != stamp || record.landmarks != landmarks;
        (record.stamp, record.landmarks, generation.needs_recheck) = (stamp, landmarks, stamp.is_fresh());
        if has_grown {
            (record.form, generation.stirred_at) = (Form::Original, Instant::now());
            self.lively.insert(key);
        }
        if is_first_sight {
            // Without landmarks, a copy that is shorter than what we go on to ship could not be known.
            self.table.save_before_reading(key);
        } else if has_changed {
            self.table.touch(key);
        }
        if is_written && !has_grown && !self.outdated_twins(self.table[key].record.chain()).is_empty() {
            self.suspect(self.table[key].record.chain().clone());
        }
        self.enqueue(key);
        Ok(())
    }

    /// Whether it was empty when last seen, and has a name under which it would be found again.
    fn is_blank(&self, key: Key) -> bool {
        let generation = &self.table[key];
        let record = &generation.record;
        record.extent().max(generation.read.offset) == 0
            && record.presence == Presence::Named
            && self.table.streams.cuts_after(generation.stream, 0).is_empty()
            && self.chain_of(&record.path) == *record.chain()
    }

    /// The descriptor of a generation that has a home, opened again if need be.
    pub(super) fn content_of(&mut self, key: Key) -> io::Result<Content> {
        let generation = &self.table[key];
        if let Some(content) = &generation.content {
            return Ok(content.clone());
        }
        let (content, status) = Content::open(&generation.record.path)?;
        if status.id != generation.record.id {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.agenda.troubles.remove(&generation.record.path);
        self.table.hold(key, content.clone());
        Ok(content)
    }

    pub(super) fn truncate(&mut self, key: Key) {
        self.table.release(key);
        self.lose_home(key, Presence::Truncated);
    }

    pub(super) fn lose_home(&mut self, key: Key, presence: Presence) {
        self.table.edit(key, |record| record.presence = presence);
        self.table[key].stirred_at = Instant::now();
        self.agenda.troubles.remove(&self.table[key].record.path);
        self.suspect(self.table[key].record.chain().clone());
        self.homes_lost += 1;
    }
}
