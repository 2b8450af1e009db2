//! Calls into librdkafka that block for as long as a broker is away.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::anyhow;

/// Work on a thread of its own, so that a source need not wait for it, or can give up.
pub struct Errand<T>(Receiver<anyhow::Result<T>>);

impl<T: Send + 'static> Errand<T> {
    pub fn start(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        // If no thread starts, the sender is dropped, which `outcome` reports.
        let _ = std::thread::Builder::new().name("kafka errand".into()).spawn(move || drop(sender.send(work())));
        Self(receiver)
    }

    /// `None` if it is still under way after `wait`.
    pub fn outcome(&self, wait: Duration) -> Option<anyhow::Result<T>> {
        match self.0.recv_timeout(wait) {
            Ok(outcome) => Some(outcome),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(anyhow!("cannot start a thread"))),
        }
    }
}

/// A question that is put to the cluster again and again, without waiting for the answer.
pub struct Lookup<T> {
    errand: Option<Errand<T>>,
    began: Instant,
}

impl<T: Send + 'static> Lookup<T> {
    pub fn new() -> Self {
        Self { errand: None, began: Instant::now() }
    }

    /// Asks if it is time to, and gives an answer if one has come.
    pub fn turn(&mut self, interval: Duration, start: impl FnOnce() -> Errand<T>) -> Option<anyhow::Result<T>> {
        if self.errand.is_none() && self.began.elapsed() >= interval {
            *self = Self { errand: Some(start()), began: Instant::now() };
        }
        self.errand.as_ref()?.outcome(Duration::ZERO).inspect(|_| self.errand = None)
    }
}
