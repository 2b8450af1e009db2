use std::future::pending;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::signals::Signals;
use crate::flow::{Source, Stop};
use crate::telemetry::Meter;

/// `--once` gives up after this long without progress.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// What a thread gets beyond the deadline to make its last commit, before it counts as stuck.
const LAST_COMMIT_GRACE: Duration = Duration::from_secs(5);

/// A thread's last word.
pub(super) enum Ended {
    Source(Meter, anyhow::Result<Box<dyn Source>>),
    /// Whether it delivered everything.
    Sink(Meter, anyhow::Result<bool>),
}

/// Turns signals, stalls and failures into a stop.
pub(super) struct Supervisor {
    pub signals: Signals,
    pub stop: Stop,
    pub stop_timeout: Duration,
    pub meters: Vec<Meter>,
    pub is_once: bool,
    pub endings: mpsc::UnboundedReceiver<Ended>,
    pub failures: Vec<String>,
}

pub(super) enum Wake {
    Ended(Ended),
    StopRequested,
    /// A thread has outlived the deadline, in a call that does not return.
    Stuck,
}

impl Supervisor {
    pub async fn next(&mut self) -> Wake {
        let is_stopping = self.stop.is_requested();
        tokio::select! {
            Some(ended) = self.endings.recv() => return Wake::Ended(ended),
            signal = self.signals.next() => {
                let grace = if is_stopping { Duration::ZERO } else { self.stop_timeout };
                tracing::info!("{}: {signal}: stopping within {grace:?}", self.meters[0]);
                if self.is_once && !is_stopping {
                    self.failures.push(format!("interrupted by {signal}; the next run goes on from here"));
                }
                self.stop.request(grace);
            }
            () = stall(&self.meters, self.is_once && !is_stopping) => {
                let faults = self.meters.iter().flat_map(|meter| meter.read().faults.into_iter().map(move |cause| format!("; {meter}: {cause}")));
                self.fail(format!("no progress for {STALL_LIMIT:?}{}", faults.collect::<String>()));
                self.stop.request(Duration::ZERO);
            }
            () = async { self.stop.overdue().await; sleep(LAST_COMMIT_GRACE).await } => {
                self.fail("a component did not stop in time; the next start recovers as after a crash".into());
                return Wake::Stuck;
            }
        }
        Wake::StopRequested
    }

    /// A component's error stops the agent.
    pub fn check<T>(&mut self, meter: &Meter, outcome: anyhow::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(format!("{meter}: {error:#}"))).ok()
    }

    pub fn fail(&mut self, failure: String) {
        tracing::error!("{failure}");
        self.failures.push(failure);
        self.stop.request(self.stop_timeout);
    }
}

/// Completes once no component has got anything done for [`STALL_LIMIT`].
async fn stall(meters: &[Meter], is_watched: bool) {
    if !is_watched {
        return pending().await;
    }
    let steps = || meters.iter().map(Meter::steps).sum::<u64>();
    let (mut seen, mut since) = (steps(), Instant::now());
    while since.elapsed() < STALL_LIMIT {
        sleep(Duration::from_secs(1)).await;
        if steps() != seen {
            (seen, since) = (steps(), Instant::now());
        }
    }
}
