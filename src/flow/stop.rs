use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

type Waker = Box<dyn FnOnce() + Send>;

/// The request to stop, with the deadline by which all must have ended. Clones share it.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    deadline: watch::Sender<Option<Instant>>,
    wakers: Mutex<Vec<Waker>>,
    changed: Condvar,
    children: Mutex<Vec<Weak<Shared>>>,
}

impl Stop {
    /// Sources end now, and sinks within `grace`. A later request can only shorten that.
    pub fn request(&self, grace: Duration) {
        let deadline = Instant::now() + grace;
        let mut wakers = self.0.wakers.lock();
        self.0.deadline.send_modify(|known| *known = Some(known.map_or(deadline, |known| known.min(deadline))));
        let due = std::mem::take(&mut *wakers);
        drop(wakers);
        self.0.changed.notify_all();
        due.into_iter().for_each(|wake| wake());
        self.0.children.lock().iter().filter_map(Weak::upgrade).for_each(|child| Self(child).request(grace));
    }

    /// A stop that can be requested by itself, and that every request of this one reaches too.
    pub fn child(&self) -> Self {
        let (child, mut children) = (Self::default(), self.0.children.lock());
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&child.0));
        child.0.deadline.send_replace(self.deadline());
        child
    }

    pub fn deadline(&self) -> Option<Instant> {
        *self.0.deadline.borrow()
    }

    pub fn is_requested(&self) -> bool {
        self.deadline().is_some()
    }

    /// Whether the deadline has passed.
    pub fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Calls `wake` when the stop is requested, or now if it has been.
    pub fn on_request(&self, wake: impl FnOnce() + Send + 'static) {
        let mut wakers = self.0.wakers.lock();
        if self.is_requested() {
            drop(wakers);
            wake();
        } else {
            wakers.push(Box::new(wake));
        }
    }

    /// Sleeps, but not past the request. For sources.
    pub fn sleep_unless_requested(&self, duration: Duration) {
        let mut wakers = self.0.wakers.lock();
        self.0.changed.wait_while_for(&mut wakers, |_| !self.is_requested(), duration);
    }

    /// Sleeps, but not past the deadline, and wakes once at the request for a last quick try. For sinks.
    pub fn sleep_unless_overdue(&self, duration: Duration) {
        let mut wakers = self.0.wakers.lock();
        let end = Instant::now() + duration;
        self.0.changed.wait_until(&mut wakers, self.deadline().map_or(end, |deadline| deadline.min(end)));
    }

    /// Completes when the stop is requested.
    pub async fn requested(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.0.deadline.subscribe().wait_for(Option::is_some).await;
    }

    /// Completes when the deadline has passed.
    pub async fn overdue(&self) {
        let mut deadlines = self.0.deadline.subscribe();
        loop {
            let deadline = *deadlines.borrow_and_update();
            match deadline {
                Some(deadline) if tokio::time::timeout_at(deadline.into(), deadlines.changed()).await.is_err() => {
                    return;
                }
                Some(_) => {}
                None => self.requested().await,
            }
        }
    }
}
