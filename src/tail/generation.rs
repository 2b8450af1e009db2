use std::time::{Duration, Instant};

use super::content::Content;
use super::identity::{Sample, age};
use super::reader::{Approach, Reader};
use super::record::{Form, Presence, Record};
use crate::event::{Position, StreamId};

/// The [`Record::sequence`] of a generation.
pub type Key = u64;

/// A generation: its saved record, and what this run has of it.
pub struct Generation {
    pub stream: StreamId,
    pub record: Record,
    pub content: Option<Content>,
    pub reader: Option<Box<Reader>>,
    pub approach: Option<Box<Approach>>,
    /// Where a new reader begins.
    pub emitted: Position,
    /// How far it has been read, a held half line included.
    pub read: Sample,
    /// When it last grew or lost a name.
    pub stirred_at: Instant,
    /// Its stamp was too fresh to vouch for its content.
    pub needs_recheck: bool,
    pub is_saved: bool,
    pub is_queued: bool,
    pub wake_at: Option<Instant>,
    pub place: Place,
    /// With `--once`, the length at which reading ends.
    pub limit: Option<u64>,
}

/// Where a generation stands between the one before it in its chain and the one after.
#[derive(Default)]
pub struct Place {
    /// The one before has been drained.
    pub may_read: bool,
    /// The one after has lines, and waits until this one has been read this far.
    pub goal: Option<u64>,
    pub is_drained: bool,
    /// The one after has taken over this one's unfinished record.
    pub has_heir: bool,
}

impl Generation {
    pub fn new(stream: StreamId, record: Record, floor: Position) -> Self {
        let now = Instant::now();
        Self {
            stream,
            content: None,
            reader: None,
            approach: None,
            emitted: floor,
            read: floor.into(),
            stirred_at: now.checked_sub(age(record.stamp.changed)).unwrap_or(now),
            needs_recheck: false,
            is_saved: true,
            is_queued: false,
            wake_at: None,
            place: Place::default(),
            limit: None,
            record,
        }
    }

    /// Whether we have, or can open, a file with its content.
    pub fn has_home(&self) -> bool {
        self.record.presence == Presence::Named || self.content.is_some()
    }

    /// It has just lost its home, and may have another.
    pub fn is_searching(&self) -> bool {
        !self.has_home() && !self.is_gone()
    }

    /// It looks for its file, or has yet to be read and so could still be put behind an older one.
    pub fn awaits_order(&self) -> bool {
        self.is_searching() || (self.read.offset == 0 && self.has_unread() && self.has_home())
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.record.presence, Presence::Gone { .. })
    }

    pub fn is_shipped(&self) -> bool {
        self.record.is_shipped()
    }

    pub fn end(&self) -> u64 {
        self.record.length().min(self.limit.unwrap_or(u64::MAX))
    }

    pub fn has_unread(&self) -> bool {
        self.is_shipped() && self.read.offset < self.end()
    }

    /// Whether bytes have been read that are not yet emitted and do not end a line.
    pub fn has_half_line(&self) -> bool {
        self.reader.as_ref().map_or(self.read.offset > self.emitted.offset, |reader| reader.has_half_line())
    }

    /// Set while a record of whole lines waits for more.
    pub fn pending_timeout(&self) -> Option<Duration> {
        self.reader.as_ref()?.decoder.pending_timeout()
    }

    pub fn has_open_record(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.decoder.has_open_record())
    }

    /// Nothing can be added to it any more.
    pub fn is_sealed(&self) -> bool {
        self.record.form != Form::Original || self.is_gone()
    }

    /// Lets go of the descriptor, and keeps what has been read.
    pub fn release(&mut self) {
        (self.content, self.approach) = (None, None);
        if let Some(reader) = &mut self.reader {
            reader.inflate(None);
        }
    }
}
