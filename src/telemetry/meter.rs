use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use parking_lot::Mutex;

/// Each kind of warning may appear this often in a window; the rest are only counted.
const WARNINGS_PER_WINDOW: u32 = 10;
const WARNING_WINDOW: Duration = Duration::from_secs(60);

/// Something that an operator should hear of. Each module declares its own as constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Incident {
    /// The counter's name, with its unit, such as `lines_split` or `bytes_deleted_unread`.
    pub name: &'static str,
    /// A loss makes the agent's exit code 1.
    pub is_loss: bool,
}

impl Incident {
    pub const fn warning(name: &'static str) -> Self {
        Self { name, is_loss: false }
    }

    pub const fn loss(name: &'static str) -> Self {
        Self { name, is_loss: true }
    }
}

/// The counters of one component, and its voice in the log. Clones share both.
///
/// It displays as the component's name, such as `sink k2`, which leads each of its log lines.
#[derive(Clone)]
pub struct Meter(Arc<Shared>);

struct Shared {
    name: String,
    events: AtomicU64,
    bytes: AtomicU64,
    steps: AtomicU64,
    rare: Mutex<Rare>,
}

#[derive(Default)]
struct Rare {
    incidents: BTreeMap<Incident, Tally>,
    /// By subject: why it is failing, and when that was last logged.
    faults: BTreeMap<&'static str, (String, Instant)>,
    delays_us: Option<Histogram<u64>>,
    remarks: Vec<String>,
}

struct Tally {
    total: u64,
    window_start: Instant,
    logged_in_window: u32,
}

/// A meter's values at one moment.
#[derive(Clone, Debug)]
pub struct Reading {
    pub events: u64,
    pub bytes: u64,
    pub incidents: BTreeMap<Incident, u64>,
    /// Why the component cannot work at present.
    pub faults: Vec<String>,
    /// The median and the 99th percentile of the delay from read to commit.
    pub delay: Option<(Duration, Duration)>,
    pub remarks: Vec<String>,
}

impl Meter {
    pub fn new(name: impl Into<String>) -> Self {
        let (events, bytes, steps) = Default::default();
        Self(Arc::new(Shared { name: name.into(), events, bytes, steps, rare: Mutex::default() }))
    }

    /// Counts events that a source has read, or that a sink has committed.
    pub fn count(&self, events: u64, bytes: u64) {
        self.0.events.fetch_add(events, Relaxed);
        self.0.bytes.fetch_add(bytes, Relaxed);
        self.step();
    }

    /// Notes useful work that moved no event, such as an upload, so that it is not taken for a stall.
    pub fn step(&self) {
        self.0.steps.fetch_add(1, Relaxed);
    }

    /// Grows whenever the component gets something done.
    pub fn steps(&self) -> u64 {
        self.0.steps.load(Relaxed)
    }

    pub fn record_delay(&self, delay: Duration, events: u64) {
        let mut rare = self.0.rare.lock();
        let delays = rare.delays_us.get_or_insert_with(|| Histogram::new(2).expect("2 digits are within range"));
        // The histogram grows to fit any value.
        let _ = delays.record_n(delay.as_micros() as u64, events);
    }

    /// Adds `amount` to the incident's counter, and logs `message` unless that kind is flooding the log.
    pub fn report(&self, incident: Incident, amount: u64, message: impl Display) {
        let now = Instant::now();
        let mut rare = self.0.rare.lock();
        let tally =
            rare.incidents.entry(incident).or_insert(Tally { total: 0, window_start: now, logged_in_window: 0 });
        tally.total += amount;
        if now - tally.window_start > WARNING_WINDOW {
            (tally.window_start, tally.logged_in_window) = (now, 0);
        }
        tally.logged_in_window = tally.logged_in_window.saturating_add(1);
        let note = match tally.logged_in_window {
            ..WARNINGS_PER_WINDOW => "",
            WARNINGS_PER_WINDOW => " (for up to a minute, more of this kind are only counted)",
            _ => return,
        };
        drop(rare);
        if incident.is_loss {
            tracing::error!("{self}: {message}{note}");
        } else {
            tracing::warn!("{self}: {message}{note}");
        }
    }

    /// Says why `subject`, such as "writing" or "uploading", cannot go on for now. The cause is
    /// logged when it begins, when it changes (once a second at most), and once a minute.
    pub fn fail(&self, subject: &'static str, cause: impl Display) {
        let cause = cause.to_string();
        let mut rare = self.0.rare.lock();
        let quiet_since = rare.faults.get(subject).and_then(|(known, logged)| {
            let pause = if *known == cause { WARNING_WINDOW } else { Duration::from_secs(1) };
            (logged.elapsed() < pause).then_some(*logged)
        });
        if quiet_since.is_none() {
            rare.faults.insert(subject, (cause.clone(), Instant::now()));
            drop(rare);
            tracing::warn!("{self}: {subject} is held up: {cause}");
        }
    }

    /// Ends the fault of `subject`, if it has one.
    pub fn recover(&self, subject: &'static str) {
        if self.0.rare.lock().faults.remove(subject).is_some() {
            tracing::info!("{self}: {subject} has resumed");
        }
    }

    /// Adds a line to the summary that `--once` prints.
    pub fn remark(&self, remark: impl Display) {
        self.0.rare.lock().remarks.push(remark.to_string());
    }

    pub fn read(&self) -> Reading {
        let rare = self.0.rare.lock();
        let quantile = |delays: &Histogram<u64>, quantile| Duration::from_micros(delays.value_at_quantile(quantile));
        Reading {
            events: self.0.events.load(Relaxed),
            bytes: self.0.bytes.load(Relaxed),
            incidents: rare.incidents.iter().map(|(&incident, tally)| (incident, tally.total)).collect(),
            faults: rare.faults.values().map(|(cause, _)| cause.clone()).collect(),
            delay: rare.delays_us.as_ref().map(|delays| (quantile(delays, 0.5), quantile(delays, 0.99))),
            remarks: rare.remarks.clone(),
        }
    }
}

impl Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}
