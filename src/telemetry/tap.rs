//! Samples of the events that pass a component.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::event::{Batch, Event};

/// The most that is copied of one event's body, and of one header.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_HEADERS: usize = 32;

/// Copies a bounded number of events a second for each listener, and never waits for one.
#[derive(Default)]
pub struct Tap {
    has_listeners: AtomicBool,
    listeners: Mutex<Vec<Listener>>,
}

struct Listener {
    samples: mpsc::Sender<Sample>,
    events_per_second: f64,
    allowance: f64,
    topped_up_at: Instant,
}

/// The start of one event.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    pub time_ms: i64,
    pub headers: std::collections::BTreeMap<String, String>,
    pub body: String,
    /// How much of the body was left out.
    pub cut_bytes: usize,
}

impl Tap {
    /// Samples come until the receiver is dropped. `events_per_second` must not be 0.
    pub fn listen(&self, events_per_second: u32) -> mpsc::Receiver<Sample> {
        let (samples, receiver) = mpsc::channel(events_per_second as usize);
        let events_per_second = f64::from(events_per_second);
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| !listener.samples.is_closed());
        listeners.push(Listener {
            samples,
            events_per_second,
            allowance: events_per_second,
            topped_up_at: Instant::now(),
        });
        self.has_listeners.store(true, Relaxed);
        receiver
    }

    /// Costs one atomic load while nobody listens.
    pub fn offer(&self, batch: &Batch) {
        if self.has_listeners.load(Relaxed)
            && let Some(mut listeners) = self.listeners.try_lock()
        {
            listeners.retain(|listener| !listener.samples.is_closed());
            listeners.iter_mut().for_each(|listener| listener.take_from(batch));
            self.has_listeners.store(!listeners.is_empty(), Relaxed);
        }
    }
}

impl Listener {
    fn take_from(&mut self, batch: &Batch) {
        let now = Instant::now();
        let earned = (now - std::mem::replace(&mut self.topped_up_at, now)).as_secs_f64() * self.events_per_second;
        self.allowance = (self.allowance + earned).min(self.events_per_second);
        for event in batch.events().take(self.allowance as usize) {
            let Ok(slot) = self.samples.try_reserve() else { return };
            slot.send(Sample::of(&event));
            self.allowance -= 1.0;
        }
    }
}

impl Sample {
    fn of(event: &Event) -> Self {
        let start = |text: &[u8]| String::from_utf8_lossy(&text[..text.len().min(MAX_TEXT_BYTES)]).into_owned();
        let headers = event.headers().take(MAX_HEADERS);
        Self {
            time_ms: event.time_ms,
            headers: headers.map(|(name, value)| (start(name.as_bytes()), start(value.as_bytes()))).collect(),
            body: start(event.body),
            cut_bytes: event.body.len().saturating_sub(MAX_TEXT_BYTES),
        }
    }
}
