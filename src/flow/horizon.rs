//! Up to what time a channel's sources have read, for the sinks that mark finished folders.
//!
//! Nothing happens until a sink asks, which it does only once a folder's time is over:
//!
//! 1. The sink's [`Lookout`] puts a [`Question`] to each source that has not read that far.
//! 2. A source answers through its outlet, which holds the answer until the channel has taken all
//!    that was sent before it.
//! 3. The lookout takes the earliest answer, and sets a [`Fence`] behind all that the channel holds.
//! 4. Once the channel's sinks have committed everything before the fence, the sink is told.
//!
//! No answer is stored. After a restart or a reload the sink asks again, and the fence then also
//! covers what a file channel or a spill has kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Channel, Fence};
use crate::event::now_ms;
use crate::telemetry::{Incident, Meter};

/// An input that ends in mid-line has been read to its end once it has been still for this long.
pub const HALF_LINE_PATIENCE: Duration = Duration::from_secs(300);
/// A sink that has waited this long says for whom.
const QUIET_WAIT: Duration = Duration::from_secs(10);

const HELD_UP: Incident = Incident::warning("done_markers_held_up");

/// Has everything from before `until_ms`, which is in the past, been read?
#[derive(Clone, Copy, Debug)]
pub struct Question {
    pub until_ms: i64,
    /// How long the sink allows a line to take on its way to the source.
    pub grace: Duration,
}

/// What the sources of one channel have said, by their names. Clones share it.
#[derive(Clone, Default)]
pub struct Horizon {
    sources: Arc<Mutex<BTreeMap<String, Testimony>>>,
    needs_no_source: bool,
}

#[derive(Default)]
struct Testimony {
    read_ms: Option<i64>,
    question: Option<Question>,
    obstacle: Option<String>,
}

impl Horizon {
    /// For a channel that others fill too, and whose own fence covers what they have put.
    pub fn needing_no_source() -> Self {
        Self { needs_no_source: true, ..Self::default() }
    }

    /// From now on these sources count, and no others. One that has ended counts with its last answer.
    pub fn set_sources<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let mut sources = self.sources.lock();
        let mut known = std::mem::take(&mut *sources);
        sources.extend(names.map(|name| (name.to_owned(), known.remove(name).unwrap_or_default())));
    }

    /// A source starts, and has said nothing yet.
    pub(super) fn introduce(&self, source: &str) {
        self.sources.lock().insert(source.to_owned(), Testimony::default());
    }

    pub(super) fn question_for(&self, source: &str) -> Option<Question> {
        self.sources.lock().get(source)?.question
    }

    pub(super) fn note_answer(&self, source: &str, read_ms: i64) {
        if let Some(testimony) = self.sources.lock().get_mut(source) {
            (testimony.read_ms, testimony.obstacle) = (Some(read_ms), None);
            testimony.question.take_if(|question| question.until_ms <= read_ms);
        }
    }

    pub(super) fn note_obstacle(&self, source: &str, obstacle: &str) {
        if let Some(testimony) = self.sources.lock().get_mut(source) {
            testimony.obstacle = Some(obstacle.to_owned());
        }
    }

    /// The time up to which all have read, if that settles the question. Those that are behind are asked.
    fn ask(&self, question: Question) -> Option<i64> {
        let mut sources = self.sources.lock();
        for behind in sources.values_mut().filter(|source| source.read_ms < Some(question.until_ms)) {
            behind.question = Some(question);
        }
        let read_ms = sources.values().map(|source| source.read_ms).min();
        read_ms.unwrap_or(self.needs_no_source.then(now_ms)).filter(|&read_ms| read_ms >= question.until_ms)
    }

    fn why_not(&self, question: Question) -> String {
        let sources = self.sources.lock();
        match sources.iter().find(|(_, source)| source.read_ms < Some(question.until_ms)) {
            Some((name, Testimony { obstacle: Some(obstacle), .. })) => format!("source {name}: {obstacle}"),
            Some((name, _)) => format!("source {name} has not read that far"),
            None if sources.is_empty() && !self.needs_no_source => "no source feeds its channel".into(),
            None => "its channel still holds earlier events".into(),
        }
    }
}

/// A sink's side of a [`Horizon`].
#[derive(Default)]
pub struct Lookout {
    horizon: Horizon,
    /// An answer that waits for the batches before it.
    on_its_way: Option<(i64, Fence)>,
    asking_since: Option<Instant>,
    has_complained: bool,
}

impl Lookout {
    pub fn new(horizon: Horizon) -> Self {
        Self { horizon, ..Self::default() }
    }

    /// A time, no earlier than the one asked about, before which all has been read and committed.
    pub fn ask(&mut self, question: Question, channel: &dyn Channel, meter: &Meter) -> Option<i64> {
        if self.on_its_way.is_none() {
            self.on_its_way = self.horizon.ask(question).map(|read_ms| (read_ms.min(now_ms()), Fence::default()));
        }
        if let Some((read_ms, _)) = self.on_its_way.take_if(|(_, fence)| channel.has_passed(fence)) {
            (self.asking_since, self.has_complained) = (None, false);
            return Some(read_ms);
        }
        if !self.has_complained && self.asking_since.get_or_insert_with(Instant::now).elapsed() >= QUIET_WAIT {
            self.has_complained = true;
            meter.report(HELD_UP, 1, format_args!("a done marker is held up: {}", self.horizon.why_not(question)));
        }
        None
    }

    /// Whether an answer waits only for commits.
    pub fn expects_answer(&self) -> bool {
        self.on_its_way.is_some()
    }
}
