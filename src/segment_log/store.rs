use std::io;
use std::sync::Arc;

use super::index::Indexer;
use super::segment::Segment;
use super::{Role, Settings};
use crate::disk::{Disk, File, if_found};
use crate::telemetry::Meter;

/// What all that changes a topic's files needs.
#[derive(Clone)]
pub struct Store {
    pub disk: Arc<dyn Disk>,
    pub meter: Meter,
    pub role: Role,
    pub file_mode: u32,
    pub settings: Settings,
}

impl Store {
    /// Makes the unwritten entries of `indexer` the whole content of a segment's indexes, without a sync.
    pub(super) fn write_indexes(&self, segment: &Segment, indexer: &mut Indexer) -> io::Result<[Arc<dyn File>; 2]> {
        let write = |kind: &str, content: Vec<u8>| {
            let path = segment.path(kind);
            let file = if_found(self.disk.open(&path))?.map_or_else(|| self.disk.create(&path, self.file_mode), Ok)?;
            if !content.is_empty() {
                file.write_at(&content, 0)?;
            }
            if file.length()? > content.len() as u64 {
                file.set_length(content.len() as u64)?;
            }
            io::Result::Ok(file)
        };
        let [offsets, times] = std::mem::take(&mut indexer.unwritten);
        Ok([write(Indexer::KINDS[0], offsets)?, write(Indexer::KINDS[1], times)?])
    }

    /// The same for a segment that will not grow, durably. The caller syncs the folder.
    pub(super) fn close_indexes(&self, segment: &Segment, indexer: &mut Indexer) -> io::Result<()> {
        indexer.note_latest_time();
        self.write_indexes(segment, indexer)?.iter().try_for_each(|file| file.sync())
    }
}
