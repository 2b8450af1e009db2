//! The thread of one source or sink.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::Handle;
use crate::flow::Context;

/// What a thread gets beyond its deadline to make a last commit, before it counts as stuck.
const LAST_COMMIT_GRACE: Duration = Duration::from_secs(5);
/// A second signal can bring the deadline forward during a wait.
const DEADLINE_POLL: Duration = Duration::from_millis(100);

pub(super) struct Task<T> {
    pub context: Context,
    state: State<T>,
}

enum State<T> {
    Opened(Box<dyn FnOnce() -> anyhow::Result<T> + Send>),
    Running(Receiver<anyhow::Result<T>>),
    Ended(anyhow::Result<T>),
}

impl<T: Send + 'static> Task<T> {
    pub fn new(context: Context, work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Self {
        Self { context, state: State::Opened(Box::new(work)) }
    }

    /// Starts the thread, unless that has been done. Its end wakes the supervisor.
    pub fn start(&mut self, handle: &Handle) {
        if !matches!(self.state, State::Opened(_)) {
            return;
        }
        let (sender, receiver) = mpsc::channel();
        let State::Opened(work) = std::mem::replace(&mut self.state, State::Running(receiver)) else { return };
        let (handle, meter) = (handle.clone(), self.context.meter.clone());
        let spawned = std::thread::Builder::new().name(self.context.meter.to_string()).spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("its thread panicked")));
            meter.heartbeat().rest();
            // Nobody listens only once the supervisor has given up on this thread.
            let _ = sender.send(outcome);
            handle.wake();
        });
        if let Err(error) = spawned {
            self.state = State::Ended(Err(anyhow!("cannot start its thread: {error}")));
        }
    }

    /// `Some(true)` once it has ended well, and `Some(false)` once it has failed.
    pub fn poll(&mut self, wait: Duration) -> Option<bool> {
        if let State::Running(receiver) = &self.state {
            match receiver.recv_timeout(wait) {
                Ok(outcome) => self.state = State::Ended(outcome),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => self.state = State::Ended(Err(anyhow!("its thread is gone"))),
            }
        }
        if let State::Ended(outcome) = &self.state { Some(outcome.is_ok()) } else { None }
    }

    /// Waits for the end of a task that has been told to stop. `None` if it never started.
    pub fn join(mut self) -> Option<anyhow::Result<T>> {
        let stop = self.context.stop.clone();
        let is_stuck = || stop.deadline().is_some_and(|deadline| deadline + LAST_COMMIT_GRACE < Instant::now());
        while matches!(self.state, State::Running(_)) && self.poll(DEADLINE_POLL).is_none() && !is_stuck() {}
        match self.state {
            State::Opened(_) => None,
            State::Running(_) => {
                Some(Err(anyhow!("it did not stop in time; the next start recovers as after a crash")))
            }
            State::Ended(outcome) => Some(outcome),
        }
    }
}
