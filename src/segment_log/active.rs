use std::io;
use std::sync::Arc;

use super::Store;
use super::batch::Header;
use super::index::{Indexer, Tip};
use super::segment::{LOG, Segment};
use crate::disk::{Appender, File, Staging};

/// The segment that a partition's batches are appended to.
pub struct ActiveSegment {
    pub segment: Segment,
    records: Appender,
    indexes: [Arc<dyn File>; 2],
    indexer: Indexer,
    /// Picks this segment's share of the roll jitter.
    luck: u64,
}

impl ActiveSegment {
    /// The caller syncs the folder.
    pub fn create(store: &Store, segment: Segment) -> io::Result<Self> {
        let records = store.disk.create(&segment.path(LOG), store.file_mode)?;
        let indexer = Indexer::new(Tip::empty(segment.base));
        Self::resume(store, segment, records, indexer)
    }

    /// Goes on with a segment whose records are durable. `indexer` holds the whole of both indexes.
    pub fn resume(store: &Store, segment: Segment, records: Arc<dyn File>, mut indexer: Indexer) -> io::Result<Self> {
        let indexes = store.write_indexes(&segment, &mut indexer)?;
        let records = Appender::new(records, indexer.tip.bytes, true);
        Ok(Self { segment, records, indexes, indexer, luck: fastrand::u64(..) })
    }

    pub fn tip(&self) -> &Tip {
        &self.indexer.tip
    }

    /// Kafka's rules for starting a new segment before this batch.
    pub fn is_full_for(&self, header: &Header, store: &Store) -> bool {
        let (tip, settings) = (self.tip(), &store.settings);
        let jitter_ms = self.luck.checked_rem(settings.segment_jitter_ms.min(settings.roll_ms()) as u64).unwrap_or(0);
        let span_ms = tip.first_time_ms.map_or(0, |first| header.max_time_ms.saturating_sub(first));
        tip.bytes + header.size as u64 > settings.segment_bytes as u64
            || span_ms > settings.roll_ms() - jitter_ms as i64
            || self.indexer.is_full(settings.segment_index_bytes as u64)
            || header.last_offset() - tip.base > i32::MAX as u64
    }

    pub fn append(&mut self, header: &Header, batch: &[u8], store: &Store, staging: &mut Staging) -> io::Result<()> {
        self.records.append(batch, staging)?;
        self.indexer.add(header, store.settings.index_interval_bytes as u64);
        Ok(())
    }

    /// Makes the records durable. The indexes are only written: recovery can rebuild them.
    pub fn sync(&mut self, staging: &mut Staging) -> io::Result<()> {
        self.records.sync(staging)?;
        for ((file, unwritten), seal) in
            self.indexes.iter().zip(&mut self.indexer.unwritten).zip(self.indexer.tip.seals)
        {
            if !unwritten.is_empty() {
                file.write_at(unwritten, seal.bytes - unwritten.len() as u64)?;
                unwritten.clear();
            }
        }
        if self.records.file().is_deleted()? {
            return Err(self.segment.gone());
        }
        Ok(())
    }

    /// Leaves all three files complete and durable, as a broker expects of a closed segment.
    pub fn finish(&mut self, staging: &mut Staging) -> io::Result<()> {
        self.indexer.note_latest_time();
        self.sync(staging)?;
        self.indexes.iter().try_for_each(|file| file.sync())
    }
}
