use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Channel, Fence, Horizon, Question};
use crate::event::Batch;
use crate::telemetry::Meter;

/// A source's way into its channels. Each channel gets each batch exactly once, in order.
///
/// Sending never blocks, so that a source can keep watch over its input while a channel is full.
/// In return the source reads no more until [`Outlet::ready`] says so.
pub struct Outlet {
    lanes: Vec<Lane>,
    meter: Meter,
    /// The source's name in the `horizons` of its channels.
    name: String,
    horizons: Vec<Horizon>,
    /// An answer that waits until the channels have taken all that was sent before it.
    read_ms: Option<i64>,
}

struct Lane {
    channel: Arc<dyn Channel>,
    waiting: VecDeque<Batch>,
    /// Behind the last batch that was sent.
    fence: Fence,
}

impl Outlet {
    pub fn new(channels: Vec<Arc<dyn Channel>>, meter: Meter) -> Self {
        let lanes = channels
            .into_iter()
            .map(|channel| Lane { channel, waiting: VecDeque::new(), fence: Fence::default() })
            .collect();
        Self { lanes, meter, name: String::new(), horizons: Vec::new(), read_ms: None }
    }

    /// Has the source answer, under `name`, to the sinks that look at these horizons.
    pub fn answering(mut self, name: &str, horizons: Vec<Horizon>) -> Self {
        horizons.iter().for_each(|horizon| horizon.introduce(name));
        (self.name, self.horizons) = (name.to_owned(), horizons);
        self
    }

    /// What a sink is waiting to hear. A source looks at this now and then, also while it is idle.
    pub fn question(&self) -> Option<Question> {
        self.horizons.iter().find_map(|horizon| horizon.question_for(&self.name))
    }

    /// All that the input had from before `time_ms` has been sent.
    pub fn has_read(&mut self, time_ms: i64) {
        self.read_ms = Some(time_ms);
        self.ready(Duration::ZERO);
    }

    /// Says, for the log, why the source has read no further.
    pub fn is_held_up(&self, obstacle: &str) {
        self.horizons.iter().for_each(|horizon| horizon.note_obstacle(&self.name, obstacle));
    }

    fn pass_answer_on(&mut self) {
        if let Some(read_ms) = self.read_ms.take() {
            self.horizons.iter().for_each(|horizon| horizon.note_answer(&self.name, read_ms));
        }
    }

    /// Passes `batch` on, or keeps it for the channels that are full.
    pub fn send(&mut self, batch: Batch) {
        self.meter.count(batch.len() as u64, batch.text_bytes() as u64);
        self.meter.tap().offer(&batch);
        for lane in &mut self.lanes {
            lane.waiting.push_back(batch.clone());
            lane.fence = Fence::default();
            lane.drain(Instant::now());
        }
    }

    /// Waits up to `wait` for the channels to take all that was sent, and says whether they have.
    pub fn ready(&mut self, wait: Duration) -> bool {
        let deadline = Instant::now() + wait;
        self.lanes.iter_mut().for_each(|lane| lane.drain(deadline));
        let is_ready = self.lanes.iter().all(|lane| lane.waiting.is_empty());
        if is_ready {
            self.pass_answer_on();
        }
        is_ready
    }

    /// Waits about `wait` for the channels to have stored all that was sent, and says whether it may be acknowledged.
    pub fn stored(&mut self, wait: Duration) -> bool {
        self.ready(wait) && self.lanes.iter_mut().all(|lane| lane.channel.has_stored(&mut lane.fence, wait))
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
        self.pass_answer_on();
    }
}
