//! The events that a sink can never deliver, kept in a segmented log of the sink's own.
//!
//! They are committed before the sink moves past them, so a crash can repeat one but not lose it.

use std::io;
use std::path::{Path, PathBuf};

use crate::disk::SpaceGuard;
use crate::event::{BatchBuilder, Headers, Marks, StreamId};
use crate::flow::{Context, Rejected};
use crate::segment_log::Queue;
use crate::telemetry::Incident;

pub const REASON_HEADER: &str = "dead_letter.reason";
/// The stream that the event was read from, if it has one.
pub const STREAM_HEADER: &str = "dead_letter.stream";

const SEGMENT_BYTES: u32 = 64 << 20;
const DEAD_LETTERED: Incident = Incident::warning("events_dead_lettered");

/// The log's folder, for the sink whose own is `state_dir`.
pub fn dir_of(state_dir: &Path) -> PathBuf {
    state_dir.join("dead-letters")
}

/// Opens its log when the first event is rejected.
#[derive(Default)]
pub(super) struct DeadLetters {
    queue: Option<Queue>,
    waiting: Vec<(Rejected, Option<StreamId>)>,
}

impl DeadLetters {
    /// Notes what the sink rejected of a batch with these marks.
    pub fn add(&mut self, rejected: Vec<Rejected>, marks: &Marks) {
        let stream = marks.iter().next().map(|mark| mark.stream);
        self.waiting.extend(rejected.into_iter().map(|rejected| (rejected, stream)));
    }

    /// Forgets what is waiting, because its batches will be written again.
    pub fn clear(&mut self) {
        self.waiting.clear();
    }

    /// Stores what is waiting, and returns how many events and bytes of text that was.
    pub fn commit(&mut self, context: &Context) -> io::Result<(u64, u64)> {
        if self.waiting.is_empty() {
            return Ok((0, 0));
        }
        let dir = dir_of(&context.state_dir);
        if let Some(shortage) = SpaceGuard::new(context.disk.clone(), &dir, context.min_free_bytes).shortage()? {
            return Err(io::Error::other(shortage));
        }
        // After an error the queue is dropped, and opening it again takes back the uncommitted.
        let open = || Queue::open(context.disk.clone(), &dir, SEGMENT_BYTES, context.meter.clone());
        let mut queue = self.queue.take().map_or_else(open, Ok)?;
        let mut letters = BatchBuilder::default();
        for (rejected, stream) in &self.waiting {
            let headers = rejected.headers.with(REASON_HEADER, &rejected.reason);
            let headers = stream.map_or(headers.clone(), |stream| headers.with(STREAM_HEADER, &stream.to_string()));
            letters.push(&rejected.body, rejected.time_ms, Some(headers));
        }
        let letters = letters.finish(Headers::default());
        queue.append(&letters)?;
        queue.commit(&Marks::default())?;
        self.queue = Some(queue);
        for (Rejected { reason, .. }, _) in self.waiting.drain(..) {
            context.meter.report(DEAD_LETTERED, 1, format_args!("{reason}; the event is kept in {}", dir.display()));
        }
        Ok((letters.len() as u64, letters.text_bytes() as u64))
    }
}
