//! Reading a generation, in its turn and in the order of its chain.

use std::io;
use std::time::{Duration, Instant};

use super::Tailer;
use super::content::Content;
use super::generation::Key;
use super::reader::{Approach, Reader, Turn};
use super::record::{Form, Presence};
use crate::event::Batch;
use crate::records::{Decoder, Origin, Window};

const ZERO_RETRY: Duration = Duration::from_millis(100);

impl Tailer {
    /// Gives a generation one turn, in which it emits about one buffer at most.
    pub(super) fn advance(&mut self, key: Key, emit: &mut impl FnMut(Batch)) {
        let generation = &mut self.table[key];
        if !generation.is_saved {
            return;
        }
        if self.once.is_some() && generation.has_home() {
            generation.limit = Some(generation.end());
        }
        let has_work = generation.has_home() && generation.has_unread();
        if (has_work || generation.place.goal.is_some()) && !self.may_read(key) {
            return;
        }
        if has_work {
            match self.read(key, emit) {
                Ok(Turn::End) => {}
                Ok(Turn::Read) => {
                    let generation = &self.table[key];
                    // A file that is still written at full speed must not keep the next one waiting for ever.
                    if generation.place.goal.is_some_and(|goal| generation.emitted.offset > goal) {
                        self.let_next_go(key);
                    }
                    return self.enqueue(key);
                }
                Ok(Turn::Zeros) => return self.wake_after(key, ZERO_RETRY),
                Ok(Turn::Changed) => return self.truncate(key),
                Err(error) => return self.fail(key, &error),
            }
        }
        self.wind_up(key, emit);
    }

    /// Whether the generation before has been drained. If not, that one will wake this one.
    fn may_read(&mut self, key: Key) -> bool {
        if !self.table[key].place.may_read && self.agenda.is_unsettled(self.table[key].record.chain()) {
            // An older file may be about to come to light. Reconciling wakes the whole chain.
            return false;
        }
        if !self.table[key].place.may_read
            && let Some(earlier) = self.table.before(key)
            && !self.table[earlier].place.is_drained
        {
            if self.table[earlier].place.goal.is_none() {
                // The writer has moved on, so this look shows all that it left behind.
                self.table[earlier].place.goal = Some(0);
                self.inspect(earlier);
                if self.table.contains(earlier) {
                    self.table[earlier].place.goal = Some(self.table[earlier].record.length());
                    self.enqueue(earlier);
                }
            }
            return false;
        }
        self.table[key].place.may_read = true;
        true
    }

    /// Stops holding up the next generation of the chain, if that is waiting.
    pub(super) fn let_next_go(&mut self, key: Key) {
        let place = &mut self.table[key].place;
        if place.goal.take().is_some() {
            place.is_drained = true;
            if let Some(next) = self.table.after(key) {
                self.enqueue(next);
            }
        }
    }

    fn read(&mut self, key: Key, emit: &mut impl FnMut(Batch)) -> io::Result<Turn> {
        let content = self.content_of(key)?;
        if let Some(turn) = self.prepare(key, &content)? {
            return Ok(turn);
        }
        self.pass_record_on(key, emit);
        let generation = &mut self.table[key];
        let end = generation.end();
        let reader = generation.reader.as_mut().expect("it was prepared");
        let turn = reader.turn(&content, &generation.record, end, emit);
        (generation.read, generation.emitted) = (reader.position().into(), reader.decoder.emitted());
        if turn.is_ok() {
            self.agenda.troubles.remove(&generation.record.path);
        }
        if turn.as_ref().is_ok_and(|turn| *turn == Turn::Read) {
            return turn;
        }
        // After an error, too, a decompressor is of no more use.
        reader.inflate(None);
        turn
    }

    /// Makes the reader ready, or says how the turn has ended instead.
    fn prepare(&mut self, key: Key, content: &Content) -> io::Result<Option<Turn>> {
        let generation = &self.table[key];
        let is_archive = generation.record.form == Form::Archive;
        if generation.reader.as_ref().is_some_and(|reader| reader.is_inflating() || !is_archive) {
            return Ok(None);
        }
        let resume = generation.reader.as_ref().map_or(generation.emitted, |reader| reader.position());
        let (before, approach) = if is_archive {
            if !self.may_inflate(key) {
                return Ok(Some(Turn::Read));
            }
            let mut approach = match self.table[key].approach.take() {
                Some(approach) => approach,
                None => Box::new(Approach::new(content)?),
            };
            if !approach.step(resume.offset)? {
                self.meter.step();
                self.table[key].approach = Some(approach);
                return Ok(Some(Turn::Read));
            }
            (Some(approach.before().clone()), Some(*approach))
        } else {
            (content.window(resume.offset)?, None)
        };
        let Some(before) = before.filter(|before| before.fingerprint() == resume.fingerprint) else {
            return Ok(Some(Turn::Changed));
        };
        if self.table[key].reader.is_none() {
            self.table[key].reader = Some(Box::new(self.new_reader(key, content, before)?));
        }
        self.table[key].reader.as_mut().expect("it was just made").inflate(approach);
        Ok(None)
    }

    fn new_reader(&self, key: Key, content: &Content, before: Window) -> io::Result<Reader> {
        let generation = &self.table[key];
        let (label, position) = (generation.record.label(), generation.emitted);
        let origin = Origin {
            name: label.to_string(),
            headers: self.settings.headers_for(label),
            stream: Some(generation.stream),
            position,
            before,
            head: if position.offset > 0 { content.head(position.offset)? } else { Vec::new() },
        };
        Ok(Reader::new(&self.decoding, origin, &self.table.streams.cuts_after(generation.stream, position.offset)))
    }

    /// A decompressor is large, so archives are read one at a time.
    fn may_inflate(&mut self, key: Key) -> bool {
        let is_at_work = |&other: &Key| other != key && self.table.contains(other) && self.table[other].is_queued;
        self.inflating = self.inflating.filter(is_at_work).or(Some(key));
        self.inflating == Some(key)
    }

    /// A record that the previous generation left unfinished goes on in this one.
    fn pass_record_on(&mut self, key: Key, emit: &mut impl FnMut(Batch)) {
        if std::mem::take(&mut self.table[key].place.has_heir)
            && let Some(heir) = self.table.after(key)
        {
            // Its marks must not be overtaken by those of the late lines that are about to be read.
            self.with_decoder(heir, |decoder| decoder.flush_pending(emit));
        }
        if self.table[key].reader.as_ref().is_some_and(|reader| reader.position().offset == 0)
            && let Some(earlier) = self.table.before(key)
            && self.is_rotated(earlier)
            && !self.table[earlier].has_unread()
            && let Some(mut reader) = self.table[key].reader.take()
        {
            self.table[earlier].place.has_heir = self.table[earlier].has_open_record();
            self.with_decoder(earlier, |decoder| {
                // A stage that has the first lines here already must not get them again, joined to others.
                if !reader.has_cuts() {
                    decoder.hand_over(&mut reader.decoder);
                }
                decoder.flush_pending(emit);
            });
            reader.decoder.inherit_time(self.table[earlier].emitted);
            self.table[key].reader = Some(reader);
        }
    }

    pub(super) fn with_decoder(&mut self, key: Key, action: impl FnOnce(&mut Decoder)) {
        let generation = &mut self.table[key];
        if let Some(reader) = &mut generation.reader {
            action(&mut reader.decoder);
            generation.emitted = reader.decoder.emitted();
        }
    }

    /// Whether the application has been given another file in place of this one.
    pub(super) fn is_rotated(&self, key: Key) -> bool {
        let record = &self.table[key].record;
        record.presence != Presence::Named
            || record.label.is_some()
            || (!record.has_live_name() && self.table.after(key).is_some())
    }

    pub(super) fn enqueue(&mut self, key: Key) {
        if std::mem::replace(&mut self.table[key].is_queued, true) {
            return;
        }
        let Some(spool) = &self.settings.spool else { return self.ready.push_back(key) };
        // Spooled files do not take turns. An archive that has the decompressor goes first, as others wait for it.
        let rank = |key: Key| {
            let record = &self.table.contains(key).then(|| &self.table[key])?.record;
            let time = if spool.is_youngest_first { -record.stamp.modified } else { record.stamp.modified };
            Some((self.inflating != Some(key), time, &record.path))
        };
        let place = self.ready.partition_point(|&other| rank(other) <= rank(key));
        self.ready.insert(place, key);
    }

    /// Has the generation inspected and advanced again after `delay` at the latest.
    pub(super) fn wake_after(&mut self, key: Key, delay: Duration) {
        let time = Instant::now() + delay;
        let wake_at = &mut self.table[key].wake_at;
        if wake_at.is_none_or(|known| time < known) {
            if let Some(later) = wake_at.replace(time) {
                self.timers.remove(&(later, key));
            }
            self.timers.insert((time, key));
        }
    }
}
