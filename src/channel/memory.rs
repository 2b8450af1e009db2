//! The `memory` channel.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Deserialize;

use crate::event::Batch;
use crate::flow::{Channel, Keys, Outstanding, Stage, Take, Ticket};
use crate::units::Size;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The most events that may wait for a sink.
    capacity: u64,
    /// The most bytes that may wait for a sink.
    byte_capacity: Size,
}

impl Default for Options {
    fn default() -> Self {
        Self { capacity: 1_000_000, byte_capacity: Size::mib(6) }
    }
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let options: Self = keys.read()?;
        for (key, value) in [("capacity", options.capacity), ("byte_capacity", options.byte_capacity.0)] {
            if value == 0 {
                keys.error(key, format!("{key} must be more than 0; leave it out to get the default"));
            }
        }
        Some(options)
    }
}

pub struct MemoryChannel {
    options: Options,
    sinks: Stage,
    queue: Mutex<Queue>,
    has_batch: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    events: u64,
    bytes: u64,
    outstanding: Outstanding,
    input_ended: bool,
}

impl MemoryChannel {
    pub fn new(options: &Options, sinks: Stage) -> Self {
        Self {
            options: options.clone(),
            sinks,
            queue: Mutex::default(),
            has_batch: Condvar::new(),
            has_room: Condvar::new(),
        }
    }

    fn admits(&self, queue: &Queue, batch: &Batch) -> bool {
        batch.is_empty()
            || queue.events == 0
            || (queue.events + batch.len() as u64 <= self.options.capacity
                && queue.bytes + batch.memory_bytes() as u64 <= self.options.byte_capacity.0)
    }

    fn push(&self, queue: &mut Queue, batch: &Batch) {
        if self.sinks.has(batch) {
            return;
        }
        match queue.batches.back_mut() {
            // Only into another empty batch: marks would make any other look replayable.
            Some(last) if last.is_empty() && batch.is_empty() => last.absorb_marks(batch.marks()),
            _ => {
                queue.events += batch.len() as u64;
                queue.bytes += batch.memory_bytes() as u64;
                queue.batches.push_back(batch.clone());
                self.has_batch.notify_one();
            }
        }
    }
}

impl Channel for MemoryChannel {
    fn put(&self, batch: &Batch, wait: Duration) -> bool {
        let mut queue = self.queue.lock();
        if !wait.is_zero() {
            self.has_room.wait_while_for(&mut queue, |queue| !self.admits(queue, batch), wait);
        }
        let admitted = self.admits(&queue, batch);
        if admitted {
            self.push(&mut queue, batch);
        }
        admitted
    }

    fn put_last(&self, batch: &Batch) {
        self.push(&mut self.queue.lock(), batch);
    }

    fn take(&self, wait: Duration) -> Take {
        let mut queue = self.queue.lock();
        if !wait.is_zero() {
            self.has_batch.wait_while_for(&mut queue, |queue| queue.batches.is_empty() && !queue.input_ended, wait);
        }
        let Some(batch) = queue.batches.pop_front() else {
            return if queue.input_ended { Take::End } else { Take::Idle };
        };
        queue.events -= batch.len() as u64;
        queue.bytes -= batch.memory_bytes() as u64;
        self.has_room.notify_all();
        let ticket = queue.outstanding.issue(&batch);
        Take::Batch(batch, ticket)
    }

    fn commit(&self, tickets: &[Ticket]) {
        let released = self.queue.lock().outstanding.commit(tickets);
        self.sinks.advance(&released);
    }

    fn end_input(&self) {
        self.queue.lock().input_ended = true;
        self.has_batch.notify_all();
    }

    fn close(&self) -> anyhow::Result<()> {
        let queue = self.queue.lock();
        let undelivered = queue.outstanding.batches().chain(&queue.batches);
        let lost: usize = undelivered.filter(|batch| !batch.is_replayable()).map(Batch::len).sum();
        anyhow::ensure!(lost == 0, "{lost} events that cannot be read again were not delivered");
        Ok(())
    }
}
