//! The events that a sink can never deliver or an interceptor rejects, in a segmented log of the component's own.
//!
//! They are committed before the sink moves past them, so a crash can repeat one but not lose it.

mod replay;
mod shelf;
mod source;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use shelf::{Letter, Shelf};
pub(super) use source::SourceLetters;

use self::replay::Replay;
use crate::disk::{Disk, SpaceGuard};
use crate::event::{Batch, BatchBuilder, Mark, Marks};
use crate::flow::{Context, Rejected};
use crate::segment_log::Queue;
use crate::telemetry::{Diversion, Incident, Meter};

const REASON_HEADER: &str = "dead_letter.reason";
/// The stream that the event was read from, if it has one.
const STREAM_HEADER: &str = "dead_letter.stream";

/// How often a runner looks for new orders.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const OBEYING: &str = "replaying or purging dead letters";
const SEGMENT_BYTES: u32 = 64 << 20;
const DEAD_LETTERED: Incident = Incident::warning("events_dead_lettered");

/// The log's folder, for the component whose own is `state_dir`.
fn dir_of(state_dir: &Path) -> PathBuf {
    state_dir.join("dead-letters")
}

/// The caller makes sure that it is the only writer.
pub fn open_log(disk: Arc<dyn Disk>, dir: &Path, meter: Meter) -> io::Result<Queue> {
    Queue::open(disk, dir, SEGMENT_BYTES, meter)
}

/// A runner's side of the dead letters. It opens their log when it first needs to.
pub(super) struct DeadLetters {
    queue: Option<Queue>,
    /// The letters of each batch have one reason.
    waiting: Vec<Batch>,
    replay: Replay,
    next_look: Instant,
}

impl DeadLetters {
    /// `committed` are the sink's marks from before this start.
    pub fn new(committed: Marks) -> Self {
        Self { queue: None, waiting: Vec::new(), replay: Replay::new(committed), next_look: Instant::now() }
    }

    /// Notes what the sink rejected of a batch with these marks.
    pub fn add(&mut self, rejected: &[Rejected], marks: &Marks) {
        if rejected.is_empty() {
            return;
        }
        let stream = self.replay.origin_of(marks);
        for alike in rejected.chunk_by(|one, next| one.reason == next.reason && one.headers == next.headers) {
            let Rejected { reason, headers, .. } = &alike[0];
            let ours = stream.as_deref().map(|stream| (STREAM_HEADER, stream));
            let mut letters = BatchBuilder::with_capacity(alike.iter().map(|one| one.body.len() + 1).sum());
            alike.iter().for_each(|one| letters.push(&one.body, one.time_ms, None));
            self.waiting.push(letters.finish(headers.iter().chain([(REASON_HEADER, &**reason)]).chain(ours).collect()));
        }
    }

    /// Carries out the operator's orders, if it is time to look. Trouble here holds up no other event.
    pub fn obey(&mut self, context: &Context) {
        let now = Instant::now();
        if now < self.next_look {
            return;
        }
        self.next_look = now + LOOK_INTERVAL;
        let obeyed = self.replay.look(context).and_then(|shelf| {
            let Some(shelf) = shelf else { return Ok(()) };
            self.with_log(context, |queue| shelf.trim(queue))
        });
        match obeyed {
            Ok(()) => context.meter.recover(OBEYING),
            Err(error) => context.meter.fail(OBEYING, error),
        }
    }

    /// The next batch of a replay.
    pub fn next_replayed(&mut self) -> Option<Batch> {
        let batch = self.replay.batches.pop_front()?;
        if self.replay.batches.is_empty() {
            self.next_look = Instant::now();
        }
        Some(batch)
    }

    /// What the sink has to commit, beside its stage's marks, with batches that have these marks.
    pub fn replay_mark(&self, marks: &Marks) -> Option<Mark> {
        self.replay.mark_for(marks)
    }

    /// The sink has committed batches with these marks.
    pub fn confirm(&mut self, marks: &Marks, context: &Context) {
        if self.note_delivered(marks) {
            self.obey(context);
        }
    }

    /// Says whether letters were among the batches with these marks. If so, the next look is due, and saves that.
    fn note_delivered(&mut self, marks: &Marks) -> bool {
        let has_letters = self.replay.confirm(marks);
        if has_letters {
            self.next_look = Instant::now();
        }
        has_letters
    }

    /// Forgets what is waiting, because its batches will be written again.
    pub fn clear(&mut self) {
        self.waiting.clear();
    }

    /// Stores what is waiting, and returns how many events and bytes of text that was.
    pub fn commit(&mut self, context: &Context) -> io::Result<(u64, u64)> {
        self.commit_with(&Marks::default(), context)
    }

    fn commit_with(&mut self, marks: &Marks, context: &Context) -> io::Result<(u64, u64)> {
        if self.waiting.is_empty() {
            return Ok((0, 0));
        }
        let dir = dir_of(&context.state_dir);
        if let Some(shortage) = SpaceGuard::new(context.disk.clone(), &dir, context.min_free_bytes).shortage()? {
            return Err(io::Error::other(shortage));
        }
        let letters = self.waiting.clone();
        self.with_log(context, |queue| {
            letters.iter().try_for_each(|batch| queue.append(batch)).and_then(|()| queue.commit(marks))
        })?;
        for batch in &letters {
            let reason = batch.headers().get(REASON_HEADER).unwrap_or_default();
            let message = format_args!("{reason}; the event is kept in {}", dir.display());
            context.meter.report_each(DEAD_LETTERED, batch.len() as u64, message);
        }
        self.clear();
        let total = |size: fn(&Batch) -> usize| letters.iter().map(size).sum::<usize>() as u64;
        let (events, bytes) = (total(Batch::len), total(Batch::text_bytes));
        context.meter.divert(Diversion::DeadLettered, events, bytes);
        Ok((events, bytes))
    }

    /// After an error the log is closed, and opening it again takes back the uncommitted.
    fn with_log(&mut self, context: &Context, work: impl FnOnce(&mut Queue) -> io::Result<()>) -> io::Result<()> {
        let open = || open_log(context.disk.clone(), &dir_of(&context.state_dir), context.meter.clone());
        let mut queue = self.queue.take().map_or_else(open, Ok)?;
        work(&mut queue)?;
        self.queue = Some(queue);
        Ok(())
    }
}
