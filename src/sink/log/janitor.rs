use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::event::now_ms;
use crate::segment_log::{Cleaner, Lock, PartitionDir, Right, Scope, Settings, Store, Topic, retention, roll_request};
use crate::telemetry::EVERY_TIME;

const CLEANING: &str = "cleaning";
/// How soon files that another process has retired are noticed, and a failed round is tried again.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);

/// The thread that applies retention and compaction, so that neither holds up writing.
pub struct Janitor {
    is_dismissed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Janitor {
    pub fn start(store: Store, topic: Topic) -> io::Result<Self> {
        let is_dismissed = Arc::new(AtomicBool::new(false));
        let thread = std::thread::Builder::new().name("log cleaner".into()).spawn({
            let is_dismissed = is_dismissed.clone();
            move || work(store, &topic, &|| is_dismissed.load(Relaxed))
        })?;
        Ok(Self { is_dismissed, thread: Some(thread) })
    }

    /// Has it look at the settings again.
    pub fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.is_dismissed.store(true, Relaxed);
        self.wake();
        // A panic there has been reported already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn work(mut store: Store, topic: &Topic, is_dismissed: &dyn Fn() -> bool) {
    let mut last_round = None;
    while !is_dismissed() {
        let sleep = attend(&mut store, topic, &mut last_round, is_dismissed);
        match &sleep {
            Ok(_) => store.meter.recover(CLEANING),
            Err(_) if is_dismissed() => {}
            Err(error) => store.meter.fail(CLEANING, error),
        }
        std::thread::park_timeout(sleep.unwrap_or(Duration::MAX).min(interval(&store.settings)).min(LONGEST_SLEEP));
    }
}

fn interval(settings: &Settings) -> Duration {
    let backoff_ms = if settings.compacts { settings.cleaner_backoff_ms } else { i64::MAX };
    Duration::from_millis(settings.check_interval_ms.min(backoff_ms) as u64)
}

/// Does what is due, and says how long it is until more will be.
fn attend(
    store: &mut Store,
    topic: &Topic,
    last_round: &mut Option<Instant>,
    is_dismissed: &dyn Fn() -> bool,
) -> io::Result<Duration> {
    let settings = Settings::load(&*store.disk, topic)?;
    let has_changed = std::mem::replace(&mut store.settings, settings) != store.settings;
    let interval = interval(&store.settings);
    if has_changed || last_round.is_none_or(|last| last.elapsed() >= interval) {
        *last_round = None;
        let mut roll = || roll_request::ask(&*store.disk, topic, is_dismissed).map(drop);
        round(store, topic, &mut roll, is_dismissed)?;
        *last_round = Some(Instant::now());
    }
    let next_round = last_round.map_or(interval, |last| interval.saturating_sub(last.elapsed()));
    Ok(next_round.min(sweep(store, topic, store.settings.file_delete_delay_ms)?))
}

/// Cleans each partition once, unless another process is at it. `roll` closes the active segments.
pub fn round(
    store: &Store,
    topic: &Topic,
    roll: &mut dyn FnMut() -> io::Result<()>,
    is_cancelled: &dyn Fn() -> bool,
) -> io::Result<()> {
    let Some(_lock) = Lock::try_take(topic, Right::Clean)? else { return Ok(()) };
    let cleaner = Cleaner { store, scope: Scope::Due, now_ms: now_ms(), is_dry_run: false, is_cancelled };
    cleaner.clean_topic(&topic.partitions(&store.disk)?, roll, &mut |action| {
        store.meter.step();
        tracing::info!(target: EVERY_TIME, "{}: {} {action}", store.meter, action.verbs().1);
    })
}

/// Removes the retired files that are due, and says how long it is until the next will be.
pub fn sweep(store: &Store, topic: &Topic, delay_ms: i64) -> io::Result<Duration> {
    let (now_ms, mut wait) = (now_ms(), Duration::MAX);
    for PartitionDir { dir, .. } in topic.partitions(&store.disk)? {
        if let Some(due_ms) = retention::sweep(&*store.disk, &dir, delay_ms, now_ms)? {
            wait = wait.min(Duration::from_millis(due_ms.abs_diff(now_ms)));
        }
    }
    Ok(wait)
}
