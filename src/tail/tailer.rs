use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::agenda::{Agenda, Suspicion};
use super::events::{Inbox, Watcher};
use super::flume_positions::Import;
use super::folders::Folders;
use super::generation::Key;
use super::identity::file_clock_ns;
use super::read_up_to::Round;
use super::record::{Name, Presence, Role};
use super::scope;
use super::surveyor::Surveyor;
use super::table::Table;
use super::writers::Writers;
use super::{Settings, Start};
use crate::disk::unit_advice;
use crate::flow::{Context, Once, Outlet, Source, Stop, Streams};
use crate::records::Decoding;
use crate::telemetry::{Incident, Meter};

const UNREADABLE: Incident = Incident::warning("files_unreadable");
const SET_ASIDE: Incident = Incident::warning("files_set_aside");
const NO_EVENTS: Incident = Incident::warning("change_events_unavailable");

/// The longest that discovery and reading keep each other waiting.
const SLICE: Duration = Duration::from_millis(20);
/// While the channel is full, the inbox is looked at this often.
const BLOCKED_WAIT: Duration = Duration::from_millis(50);

/// Follows the files that its [`Settings`] name.
pub struct Tailer {
    pub(super) settings: Arc<Settings>,
    pub(super) decoding: Arc<Decoding>,
    pub(super) meter: Meter,
    pub(super) stop: Stop,
    pub(super) once: Option<Once>,
    pub(super) table: Table,
    pub(super) folders: Folders,
    pub(super) agenda: Agenda,
    pub(super) surveyor: Surveyor,
    pub(super) writers: Writers,
    inbox: Arc<Inbox>,
    /// The generations that want a turn.
    pub(super) ready: VecDeque<Key>,
    pub(super) timers: BTreeSet<(Instant, Key)>,
    pub(super) lively: BTreeSet<Key>,
    /// The archive that is being read.
    pub(super) inflating: Option<Key>,
    /// Deleted files that the log has named, and those closed for `max_deleted_bytes`.
    pub(super) told_held: BTreeSet<Key>,
    pub(super) given_up: BTreeSet<Key>,
    pub(super) round: Option<Round>,
    /// Grows whenever a generation loses its name or its content.
    pub(super) homes_lost: u64,
    /// Set during the first scan of the source's life.
    pub(super) is_first_start: bool,
    /// Set during the first scan of a source that takes over from Flume.
    pub(super) import: Option<Import>,
    pub(super) has_scanned: bool,
    pub(super) spool_is_unsynced: bool,
    pub(super) next_gauging: Instant,
    next_poll: Instant,
    pub(super) polls: u64,
    /// Where the polls of all files, and of the lively ones, have got to.
    pub(super) swept_to: (Key, Key),
}

impl Tailer {
    /// Loads the positions and begins the first scan, so that "the first start" has a clear end.
    pub fn open(settings: Settings, context: Context, streams: Streams) -> io::Result<Self> {
        let Context { meter, buffers, stop, once, .. } = context;
        let settings = Arc::new(settings);
        let were_lost = streams.were_lost();
        let mut table = Table::load(streams)?;
        let is_first_start = table.note.patterns.is_empty() && !were_lost;
        // With the positions lost, any rotated file may hold lines that were never shipped.
        let now = if were_lost { 0 } else { file_clock_ns() };
        scope::note_patterns(&settings, &mut table, now);
        let import = if were_lost { None } else { Import::begin(&settings, &mut table, &meter)? };
        table.touch_note();

        let inbox = Arc::new(Inbox::default());
        let watcher = (settings.change_events && once.is_none())
            .then(|| Watcher::new(&inbox, &settings, table.descriptor_budget() / 4))
            .transpose()
            .unwrap_or_else(|error| {
                meter.report(NO_EVENTS, 1, format_args!("no change events, so files are only polled: {error}"));
                None
            });
        let mut tailer = Self {
            decoding: Decoding::new(&settings.records, settings.offset_header.clone(), buffers, meter.clone()),
            folders: Folders::new(settings.clone(), meter.clone(), watcher),
            next_gauging: Instant::now(),
            surveyor: Surveyor::new(meter.clone(), stop.clone()),
            next_poll: Instant::now() + settings.poll_interval,
            settings,
            meter,
            stop,
            once,
            table,
            agenda: Agenda::default(),
            writers: Writers::default(),
            inbox,
            ready: VecDeque::new(),
            timers: BTreeSet::new(),
            lively: BTreeSet::new(),
            inflating: None,
            told_held: BTreeSet::new(),
            given_up: BTreeSet::new(),
            round: once.map(|_| Round::begin()),
            homes_lost: 0,
            is_first_start,
            import,
            has_scanned: false,
            spool_is_unsynced: false,
            polls: 0,
            swept_to: (0, 0),
        };
        tailer.resume();
        tailer.discover(SLICE);
        let skips = tailer.import.is_some() || (is_first_start && tailer.settings.start != Start::Beginning);
        while skips && !tailer.has_scanned {
            std::thread::sleep(
                tailer.agenda.next_due().map_or(Duration::ZERO, |due| (due - Instant::now()).min(SLICE)),
            );
            tailer.discover(SLICE);
        }
        (tailer.is_first_start, tailer.import) = (false, None);
        tailer.try_save()?;
        Ok(tailer)
    }

    /// Has every saved generation looked for.
    fn resume(&mut self) {
        let now = Instant::now();
        for key in self.table.keys_after(0).collect::<Vec<_>>() {
            self.leave_out_unless_named(key);
            let record = &self.table[key].record;
            self.agenda.add(record.chain().clone(), Suspicion::since(now));
            if record.role == Role::Aged && !self.is_aged(record.stamp.modified) {
                self.table.edit(key, |record| record.role = Role::Shipped);
            }
        }
    }

    fn run_timers(&mut self, now: Instant) {
        while let Some(&(_, key)) = self.timers.first().filter(|(time, _)| *time <= now) {
            self.timers.pop_first();
            if self.table.contains(key) {
                self.table[key].wake_at = None;
                self.enqueue(key);
                self.inspect(key);
            }
        }
    }

    fn try_save(&mut self) -> io::Result<()> {
        if let Some(spool) = self.settings.spool.as_ref().filter(|_| self.spool_is_unsynced) {
            // Were a file to come back after its record is gone, it would be shipped again.
            spool.folder.sync()?;
            self.spool_is_unsynced = false;
        }
        self.table.save()?.into_iter().for_each(|key| self.enqueue(key));
        Ok(())
    }

    fn save(&mut self) {
        match self.try_save() {
            Ok(()) => self.meter.recover("saving positions"),
            Err(error) => {
                self.meter.fail("saving positions", error);
                self.stop.sleep_unless_requested(SLICE);
            }
        }
    }

    /// Gives turns for one slice, and says whether the channels can take more.
    fn read_some(&mut self, outlet: &mut Outlet) -> bool {
        if self.settings.spool.is_some() && !self.has_scanned {
            // The file that is to go first may not have been found yet.
            return true;
        }
        let started = Instant::now();
        while outlet.ready(Duration::ZERO) {
            let Some(key) = (started.elapsed() < SLICE).then(|| self.ready.pop_front()).flatten() else { return true };
            if self.table.contains(key) {
                self.table[key].is_queued = false;
                self.advance(key, &mut |batch| outlet.send(batch));
            }
        }
        false
    }

    pub(super) fn report_trouble(&mut self, path: Name, error: &io::Error) {
        if self.is_of_left_out_log(&path) {
            return;
        }
        let why = format!("{error}{}", unit_advice(error, &path));
        if self.agenda.troubles.get(&path) != Some(&why) {
            self.meter.report(UNREADABLE, 1, format_args!("cannot read {path}: {why}"));
            self.agenda.troubles.insert(path, why);
        }
    }

    pub(super) fn set_aside(&mut self, path: &Name, why: &io::Error) {
        match self.settings.spool.as_ref().map(|spool| spool.folder.set_aside(path)) {
            Some(Ok(())) => {
                self.meter.report(SET_ASIDE, 1, format_args!("{path} is set aside: {why}"));
                self.agenda.troubles.remove(path);
            }
            _ => self.report_trouble(path.clone(), why),
        }
    }

    /// With `--once`, tells what was left behind. Whatever could not be read makes the run fail.
    fn sum_up(&self) -> anyhow::Result<()> {
        for (_, generation) in self.table.iter().filter(|(_, generation)| generation.has_half_line()) {
            let (path, bytes) = (&generation.record.path, generation.read.offset - generation.emitted.offset);
            self.meter.remark(format_args!(
                "the last {bytes} bytes of {path} have no line feed yet and are held back; --finish ships them"
            ));
        }
        self.unreadable().map_or(Ok(()), |cause| Err(anyhow::Error::msg(cause)))
    }
}

impl Source for Tailer {
    fn run(&mut self, outlet: &mut Outlet, stop: &Stop) -> anyhow::Result<()> {
        let inbox = self.inbox.clone();
        stop.on_request(move || inbox.wake());
        while !stop.is_requested() {
            self.meter.heartbeat().beat();
            let now = Instant::now();
            if self.once.is_none() && now >= self.next_poll {
                self.next_poll = now + self.settings.poll_interval;
                self.poll();
            }
            self.run_timers(now);
            let had_scanned = self.has_scanned;
            self.discover(SLICE);
            if had_scanned != self.has_scanned || self.table.save_by().is_some_and(|due| due <= Instant::now()) {
                self.save();
            }
            let has_room = self.read_some(outlet);
            self.table.trim();

            let now = Instant::now();
            self.update_gauges(now);
            self.answer(outlet);
            let timer = self.timers.first().map(|(time, _)| *time);
            let work = [timer, self.agenda.next_due(), self.folders.next_due(now)].into_iter().flatten().min();
            if self.once.is_some() && has_room && self.ready.is_empty() && work.is_none() && self.table.is_all_saved() {
                self.check_round(outlet);
                break;
            }
            let poll = self.once.is_none().then_some(self.next_poll);
            let due = [work, poll, self.table.save_by()].into_iter().flatten().min();
            let mut wait = due.map_or(BLOCKED_WAIT, |due| due.saturating_duration_since(now));
            if !has_room {
                outlet.ready(wait.min(BLOCKED_WAIT));
            }
            if !has_room || !self.ready.is_empty() {
                wait = Duration::ZERO;
            }
            if let Some(news) = self.meter.heartbeat().rest_during(|| self.inbox.take(wait)) {
                self.take_news(news);
            }
        }
        self.save();
        Ok(())
    }

    fn finish(&mut self) -> anyhow::Result<()> {
        if self.settings.spool.is_some() {
            let keys: Vec<Key> = self.table.keys_after(0).collect();
            for key in keys {
                let generation = &self.table[key];
                let is_read = !generation.has_unread() && generation.read.offset == generation.emitted.offset;
                if generation.record.presence == Presence::Named && generation.is_saved && is_read {
                    self.wind_up_spooled(key);
                }
            }
            self.try_save()?;
        }
        if self.once.is_some() { self.sum_up() } else { Ok(()) }
    }
}
