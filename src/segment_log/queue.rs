use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::cursor::{Cause, Cursor};
use super::events::{Chunk, EventReader};
use super::segment::{LOG, Segment};
use super::{Role, Settings, Store, Topic, Writer};
use crate::disk::{Disk, PRIVATE_FILE};
use crate::event::{Batch, BufferPool, Marks};
use crate::telemetry::Meter;

/// A log of one partition that its owner empties from the front: a file channel, a spill or the
/// dead letters. The caller makes sure that it is the only writer.
///
/// After any error, call [`Queue::roll_back`] until it succeeds.
pub struct Queue {
    disk: Arc<dyn Disk>,
    dir: Arc<Path>,
    writer: Writer,
    /// The base offset and length of each committed segment but the last.
    closed: VecDeque<(u64, u64)>,
    end_offset: Arc<AtomicU64>,
}

impl Queue {
    /// Where the queue in `dir` keeps its files: in the partition folder `events-0`.
    pub fn topic(dir: &Path) -> Topic {
        Topic { log_dir: dir.to_owned(), name: "events".into() }
    }

    /// Opens or creates the queue. Damage is set aside, and reported to `meter` as a warning.
    pub fn open(disk: Arc<dyn Disk>, dir: &Path, segment_bytes: u32, meter: Meter) -> io::Result<Self> {
        let segment_bytes = i64::from(segment_bytes).min(i32::MAX.into());
        let settings = Settings { segment_bytes, segment_ms: i64::MAX, ..Settings::default() };
        let store = Store { disk: disk.clone(), meter, role: Role::Queue, file_mode: PRIVATE_FILE, settings };
        let topic = Self::topic(dir);
        let dir = topic.partition_dir(0);
        let writer = Writer::open(store, topic, 1)?;
        let mut queue = Self { disk, dir, writer, closed: VecDeque::new(), end_offset: Arc::default() };
        queue.take_stock()?;
        Ok(queue)
    }

    fn take_stock(&mut self) -> io::Result<()> {
        let mut segments = Segment::list(&*self.disk, &self.dir)?;
        segments.pop();
        let sized = |segment: &Segment| Ok((segment.base, self.disk.length(&segment.path(LOG))?.unwrap_or(0)));
        self.closed = segments.iter().map(sized).collect::<io::Result<_>>()?;
        self.end_offset.store(self.end_offset(), Ordering::Release);
        Ok(())
    }

    /// Changes whenever offsets could be used again.
    pub fn id(&self) -> u64 {
        self.writer.committed().id
    }

    /// The marks of the last commit.
    pub fn marks(&self) -> &Marks {
        &self.writer.committed().marks
    }

    /// The base offset of the oldest segment.
    pub fn start_offset(&self) -> u64 {
        self.base_of(0)
    }

    /// The offset after the last committed event.
    pub fn end_offset(&self) -> u64 {
        self.writer.committed().tips[0].end_offset
    }

    /// The size of the committed records that are kept.
    pub fn bytes(&self) -> u64 {
        self.closed.iter().map(|(_, bytes)| bytes).sum::<u64>() + self.writer.committed().tips[0].bytes
    }

    /// Each event takes one offset.
    pub fn append(&mut self, batch: &Batch) -> io::Result<()> {
        self.writer.append(batch, &mut |_, _| unreachable!("a queue sets no limit on its records"))
    }

    /// Makes all that was appended durable and readable, in one step with `marks`, which replace the earlier ones.
    pub fn commit(&mut self, marks: &Marks) -> io::Result<()> {
        self.closed.extend(self.writer.commit(marks)?.iter().map(|tip| (tip.base, tip.bytes)));
        self.end_offset.store(self.end_offset(), Ordering::Release);
        Ok(())
    }

    /// Takes back all that was appended since the last commit.
    pub fn roll_back(&mut self) -> io::Result<()> {
        self.writer.roll_back()?;
        self.take_stock()
    }

    /// Closes the active segment if all of it lies below `offset` and nothing is uncommitted, so that
    /// it can be deleted too. This costs several syncs.
    pub fn roll_if_consumed(&mut self, offset: u64) -> io::Result<()> {
        if offset >= self.end_offset() && self.writer.committed().tips[0].bytes > 0 && !self.writer.has_uncommitted() {
            self.writer.roll()?;
            self.commit(&self.marks().clone())?;
        }
        Ok(())
    }

    /// Whether [`Queue::delete_below`] would delete anything.
    pub fn has_segment_below(&self, offset: u64) -> bool {
        !self.closed.is_empty() && self.base_of(1) <= offset
    }

    /// Deletes the closed segments that lie wholly below `offset`. An error here needs no roll-back.
    pub fn delete_below(&mut self, offset: u64) -> io::Result<()> {
        while self.has_segment_below(offset) {
            Segment { dir: self.dir.clone(), base: self.base_of(0) }.remove(&*self.disk)?;
            // One by one, so that power loss cannot bring back an older segment without a newer.
            self.disk.sync_dir(&self.dir)?;
            self.closed.pop_front();
        }
        Ok(())
    }

    fn base_of(&self, index: usize) -> u64 {
        self.closed.get(index).map_or(self.writer.committed().tips[0].base, |(base, _)| *base)
    }

    /// A reader from `offset` on, for use on any thread.
    pub fn reader(&self, offset: u64, buffers: BufferPool) -> QueueReader {
        let cursor = Cursor::new(self.disk.clone(), self.dir.clone(), offset, Some(self.end_offset()));
        let events = EventReader::new(cursor, buffers, true);
        QueueReader { disk: self.disk.clone(), events, end_offset: self.end_offset.clone() }
    }
}

/// Reads a [`Queue`] as far as it is committed.
pub struct QueueReader {
    disk: Arc<dyn Disk>,
    events: EventReader,
    end_offset: Arc<AtomicU64>,
}

impl QueueReader {
    /// The offset of the next event to read.
    pub fn offset(&self) -> u64 {
        self.events.offset()
    }

    pub fn seek(&mut self, offset: u64) {
        self.events.seek(offset);
    }

    /// Reads about 1 MiB, but not the offset `until` or any later. `None` means that there is nothing
    /// new. The chunk's gaps are losses for the caller to report. After an error it may be called again.
    pub fn read(&mut self, until: u64) -> io::Result<Option<Chunk>> {
        self.events.set_end(Some(self.end_offset.load(Ordering::Acquire)))?;
        let chunk = self.events.read(until)?;
        for gap in chunk.iter().flat_map(|chunk| &chunk.gaps) {
            if let Cause::Damaged(damage) = &gap.cause {
                // Delivery goes on even if there is no room for the copy.
                match damage.set_aside(&*self.disk) {
                    Ok(copy) => tracing::warn!("{damage}; those bytes were copied to {}", copy.display()),
                    Err(error) => tracing::warn!("{damage}; those bytes could not be kept: {error}"),
                }
            }
        }
        Ok(chunk)
    }
}
