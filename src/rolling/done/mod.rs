//! Done markers: an empty file that says that a sink has published all it has for a folder.
//!
//! 1. When a folder's time and the grace are over, the sink asks whether its sources have read that far.
//! 2. When they have, and all of it is committed, the folder is *sealed*: its open files roll, and
//!    any later event for it is late.
//! 3. When the files that it had by then are published, the marker is written, and then recorded.
//!
//! Folders are marked in the order in which they end. A crash at any step only repeats steps.

mod periods;
mod record;
mod scribe;
mod writer;

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

pub(super) use periods::marked_part;
use periods::{Periods, oldest_ms};
use record::Record;
use scribe::{Ending, Scribe, Seal};
pub use writer::{ROSTER, Selector, Writer};

use super::{Catalog, Options, Store};
use crate::event::{Template, host, now_ms};
use crate::flow::{Context, Question};
use crate::telemetry::Incident;

/// A first start marks no more folders of the past than about this many.
const MAX_FIRST_FOLDERS: i64 = 1000;

const LATE: Incident = Incident::warning("events_late");
const SKIPPED: Incident = Incident::warning("done_markers_skipped");

/// The sink thread's side of the markers.
pub(super) struct Markers {
    scribe: Arc<Scribe>,
    thread: Option<JoinHandle<()>>,
    grace: Duration,
    /// The folders that end after this are not sealed yet, and the first of them ends at `next_end_ms`.
    from_ms: i64,
    next_end_ms: i64,
    /// Until the first seal of the sink's life: how far back an event may move `from_ms`.
    earliest_ms: Option<i64>,
    /// The late events since the last commit, and the time of one of them.
    late: (u64, i64),
}

impl Markers {
    pub fn open(
        path: &Template,
        options: &Options,
        store: Arc<dyn Store + Send + Sync>,
        catalog: Catalog,
        context: Context,
    ) -> anyhow::Result<Self> {
        let part = marked_part(path).map_err(anyhow::Error::msg)?;
        let periods = Periods::new(&part, options.clock());
        let (record, now_ms) = (Record::load_or_create(&context)?, now_ms());
        let next_end_ms = periods.next_to_end(record.from_ms).1;
        let folder_ms = periods.next_to_end(next_end_ms).1 - next_end_ms;
        let earliest_ms = (!record.has_marked).then(|| oldest_ms().max(now_ms - folder_ms * MAX_FIRST_FOLDERS));

        let (text, root) = (part.to_string(), part.fixed_start().trim_end_matches(|char| char != '/'));
        let writer = Writer::new([host::name(), &context.agent, &context.name], &text[root.len()..], record.id);
        let scribe = Scribe {
            roster_entry: format!("{root}{ROSTER}/{}", writer.roster_entry()),
            record: Mutex::new(record),
            orders: Mutex::default(),
            has_orders: Condvar::new(),
            periods,
            writer,
            store,
            catalog,
            context,
        };
        let (scribe, grace, from_ms) = (Arc::new(scribe), options.grace.0, record.from_ms);
        Ok(Self { scribe, thread: None, grace, from_ms, next_end_ms, earliest_ms, late: (0, 0) })
    }

    pub fn recover(&mut self) -> io::Result<()> {
        self.late.0 = 0;
        if self.thread.is_none() {
            let scribe = self.scribe.clone();
            scribe.orders.lock().ending = None;
            self.thread = Some(std::thread::Builder::new().name("markers".into()).spawn(move || scribe.run())?);
        }
        Ok(())
    }

    /// `events` are being written to the bucket of `time_ms`.
    pub fn note_events(&mut self, time_ms: i64, events: usize) {
        match self.earliest_ms {
            _ if time_ms >= self.from_ms => {}
            Some(earliest_ms) => self.from_ms = self.from_ms.min(time_ms.max(earliest_ms)),
            None => self.late = (self.late.0 + events as u64, time_ms),
        }
    }

    /// Comes before a commit, so that no restart can forget the folders of a first backlog.
    pub fn prepare_commit(&mut self) -> io::Result<()> {
        // The scribe leaves the record alone until the first seal.
        let mut record = self.scribe.record.lock();
        if self.earliest_ms.is_some() && self.from_ms < record.from_ms {
            let earlier = Record { from_ms: self.from_ms, ..*record };
            earlier.save(&self.scribe.context)?;
            (*record, self.next_end_ms) = (earlier, self.scribe.periods.next_to_end(self.from_ms).1);
        }
        Ok(())
    }

    pub fn report_late_events(&mut self) {
        if let (events @ 1.., time_ms) = std::mem::take(&mut self.late) {
            let time = jiff::Timestamp::from_millisecond(time_ms).unwrap_or(jiff::Timestamp::MIN);
            let message = format_args!("{events} late event(s), such as one of {time}, went to a folder that is done");
            self.scribe.context.meter.report(LATE, events, message);
        }
    }

    fn grace_ms(&self) -> i64 {
        self.grace.as_millis() as i64
    }

    pub fn question(&self) -> Option<Question> {
        let until_ms = self.next_end_ms + self.grace_ms();
        (until_ms <= now_ms()).then_some(Question { until_ms, grace: self.grace })
    }

    /// All from before `read_ms` is committed. Returns the time before which open files must now roll.
    pub fn seal(&mut self, read_ms: i64) -> io::Result<Option<i64>> {
        self.prepare_commit()?;
        if self.next_end_ms < oldest_ms() {
            self.scribe.context.meter.report(SKIPPED, 1, "folders that ended more than 31 days ago get no done marker");
            self.next_end_ms = self.scribe.periods.next_to_end(oldest_ms()).1;
        }
        if self.next_end_ms > read_ms - self.grace_ms() {
            return Ok(None);
        }
        while self.next_end_ms <= read_ms - self.grace_ms() {
            self.from_ms = self.next_end_ms;
            self.next_end_ms = self.scribe.periods.next_to_end(self.from_ms).1;
        }
        self.earliest_ms = None;
        let last_file = self.scribe.catalog.with_files(|files| files.keys().next_back().copied());
        self.scribe.orders.lock().seals.push_back(Seal { until_ms: self.from_ms, last_file });
        self.scribe.has_orders.notify_one();
        Ok(Some(self.from_ms))
    }

    /// Writes the markers that can be written now. The next start writes the others.
    pub fn finish(&mut self) {
        self.end(Ending::WhenDone);
    }

    fn end(&mut self, ending: Ending) {
        self.scribe.orders.lock().ending = Some(ending);
        self.scribe.has_orders.notify_one();
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for Markers {
    fn drop(&mut self) {
        self.end(Ending::AtOnce);
    }
}
