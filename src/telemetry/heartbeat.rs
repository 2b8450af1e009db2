use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Tells a thread that is stuck in a call from one that waits for work or for its next try.
///
/// Only the thread itself writes it. The count is odd while it works, and starts at rest.
#[derive(Default)]
pub struct Heartbeat(AtomicU64);

impl Heartbeat {
    /// The thread is at work, and will soon beat again or rest.
    pub fn beat(&self) {
        self.0.store((self.0.load(Relaxed) + 1) | 1, Relaxed);
    }

    /// Until the next beat, silence means nothing.
    pub fn rest(&self) {
        self.0.store((self.0.load(Relaxed) + 1) & !1, Relaxed);
    }

    /// Rests during a wait that may rightly take any time.
    pub fn rest_during<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.rest();
        let outcome = wait();
        self.beat();
        outcome
    }

    /// The number of the last beat, or `None` at rest.
    pub fn pulse(&self) -> Option<u64> {
        Some(self.0.load(Relaxed)).filter(|count| count % 2 == 1)
    }
}
