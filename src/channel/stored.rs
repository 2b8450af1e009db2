//! Events that a channel keeps on disk, as a stream of their own: its floor is how far the sinks are.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::event::{Batch, BufferPool, Mark, Position, StreamId};
use crate::flow::{Context, Cuts, Ledger, Stage, StreamRecord, Streams};
use crate::segment_log::{Chunk, Committed, Queue, QueueReader};
use crate::telemetry::{Incident, Meter};

const UNREADABLE: Incident = Incident::loss("events_damaged_in_channel");
const MAX_RECENT_BYTES: usize = 10 << 20;
const READING: &str = "reading";
/// The ledger knows a queue by its log's id, so that it keeps its place under a new channel name.
const OWNER_PREFIX: &str = "queue ";

#[derive(Serialize, Deserialize)]
struct Detail {
    dir: PathBuf,
    log_id: u64,
}

/// The end that is written to and trimmed.
pub struct Stored {
    pub queue: Queue,
    ledger: Ledger,
    streams: Streams,
    stream: StreamId,
}

/// The end that the sinks take from.
pub struct Backlog {
    reader: QueueReader,
    stream: StreamId,
    offset: u64,
    end: u64,
    /// The newest committed batches with their offsets, so that sinks which keep up read nothing back.
    recent: VecDeque<(u64, Batch)>,
    recent_bytes: usize,
    buffers: BufferPool,
    cuts: Cuts,
    sinks: Stage,
    meter: Meter,
}

impl Stored {
    pub fn open(
        dir: &Path,
        segment_bytes: u32,
        context: &Context,
        ledger: &Ledger,
        sinks: &Stage,
    ) -> io::Result<(Self, Backlog)> {
        let queue = Queue::open(context.disk.clone(), dir, segment_bytes, context.meter.clone())?;
        let mut streams = ledger.streams(&format!("{OWNER_PREFIX}{:016x}", queue.id()), std::slice::from_ref(sinks));
        let detail = Detail { dir: dir.to_owned(), log_id: queue.id() };
        let stream = match streams.load::<Detail>()?.pop() {
            // The log has come back from a backup, and will use offsets again that the sinks are past.
            Some((stream, _)) if is_past_the_end(&streams, stream, queue.end_offset()) => {
                streams.retire(stream);
                streams.add(Position::at(queue.start_offset()), &detail)?
            }
            Some((stream, known)) if known.dir == detail.dir => stream,
            Some((stream, _)) => streams.describe(stream, &detail).map(|()| stream)?,
            None => streams.add(Position::at(queue.start_offset()), &detail)?,
        };
        streams.save()?;

        let stored = Self { queue, ledger: ledger.clone(), streams, stream };
        let floor = stored.floor();
        if floor < stored.queue.end_offset() {
            tracing::info!(
                "{}: {} events are waiting in {}",
                context.meter,
                stored.queue.end_offset() - floor,
                dir.display()
            );
        }
        let backlog = Backlog {
            reader: stored.queue.reader(floor, context.buffers.clone()),
            stream,
            offset: floor,
            end: stored.queue.end_offset(),
            recent: VecDeque::new(),
            recent_bytes: 0,
            buffers: context.buffers.clone(),
            cuts: stored.streams.cuts(stream, floor),
            sinks: sinks.clone(),
            meter: context.meter.clone(),
        };
        Ok((stored, backlog))
    }

    /// Whether `dir` holds a queue.
    pub fn exists(disk: &dyn Disk, dir: &Path) -> io::Result<bool> {
        Ok(disk.length(&Queue::topic(dir).partition_dir(0))?.is_some())
    }

    /// The offset below which the sinks have committed everything.
    pub fn floor(&self) -> u64 {
        self.streams.floor(self.stream).unwrap_or_default().offset
    }

    /// Deletes the segments that the sinks have committed; with `thoroughly`, the active one too.
    pub fn reclaim(&mut self, thoroughly: bool) -> io::Result<()> {
        let floor = self.floor();
        if thoroughly {
            self.queue.roll_if_consumed(floor)?;
        }
        if self.queue.has_segment_below(floor) {
            // Saved first, so that a restart can tell delivered events from ones that have gone missing.
            self.ledger.save_floors()?;
            self.queue.delete_below(floor)?;
        }
        Ok(())
    }

    /// Reclaims all that it can, where a failure only means that the space comes back later.
    pub fn tidy(&mut self) {
        if let Err(error) = self.queue.roll_back().and_then(|()| self.reclaim(true)) {
            tracing::warn!("cannot delete delivered events for now: {error}");
        }
    }
}

fn is_past_the_end(streams: &Streams, stream: StreamId, end_offset: u64) -> bool {
    streams.floor(stream).is_some_and(|floor| floor.offset > end_offset)
        || !streams.cuts_after(stream, end_offset).is_empty()
}

impl Backlog {
    /// The offset of the next event to be taken.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Adds a batch that has just been committed to the log.
    pub fn extend(&mut self, batch: Batch) {
        let offset = self.end;
        self.end += batch.len() as u64;
        self.recent_bytes += batch.memory_bytes();
        self.recent.push_back((offset, batch.without_marks()));
        while self.recent_bytes > self.buffers.share_of(MAX_RECENT_BYTES) {
            self.pop_recent();
        }
    }

    fn pop_recent(&mut self) -> Option<Batch> {
        let (_, batch) = self.recent.pop_front()?;
        self.recent_bytes -= batch.memory_bytes();
        Some(batch)
    }

    /// The next batch, with its mark, or `None` if all that is committed has been read. A failure has been
    /// reported, and the next call tries again.
    pub fn next(&mut self) -> io::Result<Option<Batch>> {
        while let Some(Chunk { batch, next_offset, gaps }) = self.next_chunk()? {
            self.offset = next_offset;
            let batch = batch.with_mark(Mark { stream: self.stream, position: Position::at(next_offset) });
            if self.sinks.admit(&batch) {
                gaps.iter().for_each(|gap| self.meter.report(UNREADABLE, gap.records(), gap));
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        let first_recent = self.recent.front().map_or(self.end, |(offset, _)| *offset);
        if first_recent == self.offset {
            let chunk =
                |batch: Batch| Chunk { next_offset: first_recent + batch.len() as u64, batch, gaps: Vec::new() };
            return Ok(self.pop_recent().map(chunk));
        }
        if self.reader.offset() != self.offset {
            self.reader.seek(self.offset);
        }
        let until = self.cuts.limit(self.offset, first_recent);
        let chunk = self.reader.read(until).inspect_err(|error| self.meter.fail(READING, error))?;
        self.meter.recover(READING);
        Ok(chunk)
    }
}

/// The folders of the queues among `streams`, each with the number of events that it still holds.
pub fn undelivered(
    streams: impl IntoIterator<Item = StreamRecord>,
    disk: &(dyn Disk + 'static),
) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut queues = Vec::new();
    for record in streams.into_iter().filter(|record| record.owner.starts_with(OWNER_PREFIX)) {
        let Detail { dir, log_id } = serde_json::from_str(record.detail.get())?;
        let committed = Committed::read(disk, &Queue::topic(&dir))?.filter(|committed| committed.id == log_id);
        let end_offset = committed.and_then(|committed| Some(committed.tips.first()?.end_offset)).unwrap_or_default();
        if end_offset > record.floor.offset {
            queues.push((dir, end_offset - record.floor.offset));
        }
    }
    Ok(queues)
}
