use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Channel;
use crate::event::Batch;
use crate::telemetry::Meter;

/// A source's way into its channels. Each channel gets each batch exactly once, in order.
///
/// Sending never blocks, so that a source can keep watch over its input while a channel is full.
/// In return the source reads no more until [`Outlet::ready`] says so.
pub struct Outlet {
    lanes: Vec<Lane>,
    meter: Meter,
}

struct Lane {
    channel: Arc<dyn Channel>,
    waiting: VecDeque<Batch>,
}

impl Outlet {
    pub fn new(channels: Vec<Arc<dyn Channel>>, meter: Meter) -> Self {
        Self { lanes: channels.into_iter().map(|channel| Lane { channel, waiting: VecDeque::new() }).collect(), meter }
    }

    /// Passes `batch` on, or keeps it for the channels that are full.
    pub fn send(&mut self, batch: Batch) {
        self.meter.count(batch.len() as u64, batch.text_bytes() as u64);
        self.meter.tap().offer(&batch);
        for lane in &mut self.lanes {
            lane.waiting.push_back(batch.clone());
            lane.drain(Instant::now());
        }
    }

    /// Waits up to `wait` for the channels to take all that was sent, and says whether they have.
    pub fn ready(&mut self, wait: Duration) -> bool {
        let deadline = Instant::now() + wait;
        self.lanes.iter_mut().for_each(|lane| lane.drain(deadline));
        self.lanes.iter().all(|lane| lane.waiting.is_empty())
    }
}

impl Lane {
    fn drain(&mut self, deadline: Instant) {
        let time_left = || deadline.saturating_duration_since(Instant::now());
        while self.waiting.pop_front_if(|batch| self.channel.put(batch, time_left())).is_some() {}
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        for lane in &self.lanes {
            lane.waiting.iter().for_each(|batch| lane.channel.put_last(batch));
        }
    }
}
