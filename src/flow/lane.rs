//! The way from one source into one channel.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Channel, Fence, Stage};
use crate::event::Batch;
use crate::telemetry::{Incident, Meter};

/// How long a source waits for an optional channel, so that a burst loses nothing while the channel's sink works.
const OPTIONAL_PATIENCE: Duration = Duration::from_secs(3);
const OVERFLOWED: Incident = Incident::loss("events_dropped_at_optional_channel");

pub(super) struct Lane {
    pub channel: Arc<dyn Channel>,
    pub waiting: VecDeque<Batch>,
    /// Behind the last batch that was sent.
    pub fence: Fence,
    pub optional: Option<Optional>,
}

/// A channel that is left out while it stays full.
pub(super) struct Optional {
    pub name: String,
    pub stage: Stage,
    pub full_since: Option<Instant>,
}

impl Lane {
    pub fn new(channel: Arc<dyn Channel>) -> Self {
        Self { channel, waiting: VecDeque::new(), fence: Fence::default(), optional: None }
    }

    pub fn push(&mut self, batch: Batch) {
        if batch.is_replayable() || !batch.is_empty() {
            self.waiting.push_back(batch);
            self.fence = Fence::default();
        }
    }

    pub fn drain(&mut self, deadline: Instant, meter: &Meter) {
        let channel = &*self.channel;
        let mut hand_over = |batch: &mut Batch| {
            let wait = deadline.saturating_duration_since(Instant::now());
            match &mut self.optional {
                Some(optional) => optional.put_or_drop(channel, batch, wait, meter),
                None => channel.put(batch, wait),
            }
        };
        while self.waiting.pop_front_if(&mut hand_over).is_some() {}
    }
}

impl Optional {
    fn patience(&self) -> Duration {
        OPTIONAL_PATIENCE.saturating_sub(self.full_since.map_or(Duration::ZERO, |since| since.elapsed()))
    }

    /// False if it has done neither yet.
    fn put_or_drop(&mut self, channel: &dyn Channel, batch: &Batch, wait: Duration, meter: &Meter) -> bool {
        let began = Instant::now();
        let is_put = channel.put(batch, wait.min(self.patience()));
        if !is_put {
            self.full_since.get_or_insert(began);
        } else if !batch.is_empty() {
            self.full_since = None;
        }
        if !self.patience().is_zero() {
            return is_put;
        }
        if !is_put && self.stage.admit(batch) {
            let (name, events) = (&self.name, batch.len() as u64);
            meter.report(
                OVERFLOWED,
                events,
                format_args!("the optional channel {name} is full, and misses {events} events"),
            );
        }
        // Otherwise a sink that is down would keep the source from ever finishing with a file.
        self.stage.advance(batch.marks());
        true
    }
}
