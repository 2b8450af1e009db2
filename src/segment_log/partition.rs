use std::io;

use super::Store;
use super::active::ActiveSegment;
use super::batch::{Compressor, Encoder, Fields, Header};
use super::index::Tip;
use crate::disk::Staging;

/// The memory that the partitions of a topic use in turn.
pub struct Workspace {
    pub staging: Staging,
    compressor: Compressor,
    /// The last states of the segments that were closed since the last commit.
    pub closed: Vec<Tip>,
}

impl Default for Workspace {
    fn default() -> Self {
        Self { staging: Staging::overlapping(), compressor: Compressor::default(), closed: Vec::new() }
    }
}

/// A batch is ended once it reaches `target`, and never passes `limit` unless one record does.
#[derive(Clone, Copy)]
pub struct BatchBytes {
    pub target: usize,
    pub limit: usize,
}

/// The writing end of one partition.
pub struct Partition {
    active: ActiveSegment,
    encoder: Encoder,
    has_unsynced_names: bool,
    has_unsynced_records: bool,
}

impl Partition {
    pub fn new(active: ActiveSegment) -> Self {
        Self { active, encoder: Encoder::default(), has_unsynced_names: true, has_unsynced_records: false }
    }

    pub fn tip(&self) -> &Tip {
        self.active.tip()
    }

    /// The offset that the next record will get.
    pub fn next_offset(&self) -> u64 {
        self.tip().end_offset + u64::from(self.encoder.count())
    }

    #[inline(always)]
    pub fn push(&mut self, fields: Fields, sizes: BatchBytes, store: &Store, work: &mut Workspace) -> io::Result<()> {
        let size = self.encoder.size();
        if size >= sizes.target || size + fields.max_bytes() > sizes.limit {
            self.end_batch(0, store, work)?;
        }
        self.encoder.push(self.encoder.count().into(), fields);
        Ok(())
    }

    /// Appends the open batch, if it has at least `min_bytes`.
    #[inline(never)]
    pub fn end_batch(&mut self, min_bytes: usize, store: &Store, work: &mut Workspace) -> io::Result<()> {
        if self.encoder.count() == 0 || self.encoder.size() < min_bytes {
            return Ok(());
        }
        let header = Header::plain(self.active.tip().end_offset, self.encoder.count(), store.settings.compression);
        let max_bytes = store.settings.max_message_bytes as usize;
        let (header, batch) = self.encoder.finish(header, max_bytes, &mut work.compressor)?;
        if self.active.is_full_for(&header, store) {
            self.has_unsynced_names |= roll(&mut self.active, store, &mut work.staging, &mut work.closed)?;
        }
        self.has_unsynced_records = true;
        self.active.append(&header, batch, store, &mut work.staging)
    }

    pub fn roll(&mut self, store: &Store, work: &mut Workspace) -> io::Result<()> {
        self.end_batch(0, store, work)?;
        self.has_unsynced_names |= roll(&mut self.active, store, &mut work.staging, &mut work.closed)?;
        Ok(())
    }

    /// Makes all that was pushed durable.
    pub fn sync(&mut self, store: &Store, work: &mut Workspace) -> io::Result<()> {
        self.end_batch(0, store, work)?;
        if std::mem::take(&mut self.has_unsynced_records) {
            self.active.sync(&mut work.staging)?;
        }
        if std::mem::take(&mut self.has_unsynced_names) {
            store.disk.sync_dir(&self.active.segment.dir)?;
        }
        Ok(())
    }

    pub fn finish(&mut self, work: &mut Workspace) -> io::Result<()> {
        self.active.finish(&mut work.staging)
    }
}

/// Starts a new segment, unless the active one has used no offset. Says whether it did.
fn roll(active: &mut ActiveSegment, store: &Store, staging: &mut Staging, closed: &mut Vec<Tip>) -> io::Result<bool> {
    let tip = *active.tip();
    if tip.end_offset == tip.base {
        return Ok(false);
    }
    active.finish(staging)?;
    *active = ActiveSegment::create(store, active.segment.sibling(tip.end_offset))?;
    closed.push(tip);
    Ok(true)
}
