//! Events that a channel keeps on disk, as a stream of their own: its floor is how far the sinks are.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::event::{Batch, Mark, Position, StreamId};
use crate::flow::{Context, Ledger, Stage, Streams};
use crate::segment_log::{Committed, Queue, QueueReader};
use crate::telemetry::{Incident, Meter};

const UNREADABLE: Incident = Incident::loss("events_damaged_in_channel");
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
    /// Where the sink had got to before the restart. A batch must end there.
    cuts: VecDeque<u64>,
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
            cuts: stored.streams.cuts_after(stream, floor).iter().map(|cut| cut.offset).collect(),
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

impl Backlog {
    /// The offset of the next event to be taken.
    pub fn offset(&self) -> u64 {
        self.reader.offset()
    }

    /// The next batch, with its mark, or `None` if all that is committed has been read. A failure
    /// has been reported, and the next call tries again.
    pub fn next(&mut self) -> io::Result<Option<Batch>> {
        loop {
            while self.cuts.pop_front_if(|cut| *cut <= self.reader.offset()).is_some() {}
            let until = self.cuts.front().copied().unwrap_or(u64::MAX);
            let chunk = self.reader.read(until).inspect_err(|error| self.meter.fail(READING, error))?;
            self.meter.recover(READING);
            let Some(chunk) = chunk else { return Ok(None) };
            let batch = chunk.batch.with_mark(Mark { stream: self.stream, position: Position::at(chunk.next_offset) });
            if self.sinks.admit(&batch) {
                chunk.gaps.iter().for_each(|gap| self.meter.report(UNREADABLE, gap.records(), gap));
                return Ok(Some(batch));
            }
        }
    }
}

/// The folders of queues that no channel has opened, each with the number of events that it still holds.
pub fn unclaimed_queues(ledger: &Ledger, disk: &(dyn Disk + 'static)) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut queues = Vec::new();
    for record in ledger.unclaimed().into_iter().filter(|record| record.owner.starts_with(OWNER_PREFIX)) {
        let Detail { dir, log_id } = serde_json::from_str(record.detail.get())?;
        let committed = Committed::read(disk, &Queue::topic(&dir))?.filter(|committed| committed.id == log_id);
        let end_offset = committed.and_then(|committed| Some(committed.tips.first()?.end_offset)).unwrap_or_default();
        if end_offset > record.floor.offset {
            queues.push((dir, end_offset - record.floor.offset));
        }
    }
    Ok(queues)
}
