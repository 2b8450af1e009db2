use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, iter};

use anyhow::anyhow;
use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

use super::bucket::{Bucket, Buckets};
use super::catalog::Edit;
use super::done::Markers;
use super::format::{Encoder, Encoding, Format, SCHEMA_HEADERS, Schemas};
use super::open_file::OpenFile;
use super::options::RollFirst;
use super::publish::name_while_open;
use super::storage::Storage;
use super::{Catalog, FileId, Options, Placement, Store, recovery};
use crate::avro::schema::Schema;
use crate::disk::SpaceGuard;
use crate::event::{Batch, Event, Marks, Template, now_ms};
use crate::flow::{Context, Pace, Question, Rejected};
use crate::telemetry::Gauge;

const COMMIT_PLAIN_WITHIN: Duration = Duration::from_millis(250);
/// Longer, since each commit ends a compressed member.
const COMMIT_COMPRESSED_WITHIN: Duration = Duration::from_secs(2);
/// A bucket whose time is over stays open until it has been quiet this long, for events still on their way.
const BUCKET_GRACE: Duration = Duration::from_secs(2);
/// Timers are looked at this often at least, because the wall clock can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// At most this many files that have rolled wait to be synced together.
const MAX_GROUP: usize = 128;

/// Turns batches into closed files in a [`Catalog`]. Its methods mean what those of `Sink` do.
pub struct Engine {
    options: Options,
    placement: Placement,
    context: Context,
    catalog: Catalog,
    buckets: Buckets,
    space: SpaceGuard,
    storage: Storage,
    schemas: Option<Schemas>,
    /// The most descriptors that open files may take. Were they to run out within a batch, every try would fail.
    descriptors: usize,
    has_named_descriptor_limit: bool,
    /// By the key of their bucket.
    open: HashMap<String, OpenFile>,
    /// Counts the runs of events that go to one file.
    turn: u64,
    /// The files that have rolled, and are not synced yet.
    group: Vec<OpenFile>,
    /// The files that have rolled since the last commit, synced, with their lengths.
    rolled: Vec<(FileId, u64)>,
    /// The most that `rolled` has held since then.
    most_rolled: usize,
    rejected: Vec<Rejected>,
    next_timer: Instant,
    markers: Option<Markers>,
}

impl Engine {
    /// `path` is the folder at the destination; a local one is absolute. Done markers go to `store`.
    pub fn open(
        path: &Template,
        options: &Options,
        placement: Placement,
        store: Arc<dyn Store + Send + Sync>,
        context: Context,
    ) -> anyhow::Result<Self> {
        let template = path.join(&options.file_prefix);
        template.check_host().map_err(|why| anyhow!(why))?;
        let (default, folder) = (options.avro_schema.as_deref(), options.avro_schema_dir.as_deref());
        let schemas = (options.format == Format::Avro).then(|| Schemas::open(default, folder, context.disk.clone()));
        let schemas = schemas.transpose()?;
        let catalog = placement.open_catalog(&context)?;
        let guarded = match placement {
            Placement::InPlace => Path::new(template.fixed_start().trim_end_matches(|c| c != '/')),
            Placement::Spool { .. } => &context.state_dir,
        };
        tracing::info!("{}: writes to {path}, with times in {}", context.meter, options.time_zone);
        let markers =
            options.done_marker.then(|| Markers::open(path, options, store, catalog.clone(), context.clone()));
        let dividers: &[&str] = if schemas.is_some() { &SCHEMA_HEADERS } else { &[] };
        Ok(Self {
            markers: markers.transpose()?,
            space: SpaceGuard::new(context.disk.clone(), guarded, context.min_free_bytes).metered(&context.meter),
            buckets: Buckets::new(template, options.clock()).divided_by(dividers),
            storage: Storage::new(options.clone(), placement, context.clone(), catalog.clone()),
            options: options.clone(),
            placement,
            context,
            catalog,
            schemas,
            descriptors: getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| (limit as usize / 4).max(1)),
            has_named_descriptor_limit: false,
            open: HashMap::new(),
            turn: 0,
            group: Vec::new(),
            rolled: Vec::new(),
            most_rolled: 0,
            rejected: Vec::new(),
            next_timer: Instant::now(),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn recover(&mut self) -> io::Result<()> {
        self.storage.clear();
        self.open.clear();
        self.group.clear();
        self.rolled.clear();
        self.markers.iter_mut().try_for_each(Markers::recover)?;
        recovery::close_open_files(&self.catalog, &self.context)
    }

    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let first_turn = self.turn;
        self.distribute(batch)?;
        self.create_files()?;
        let now = Instant::now();
        for file in self.open.values_mut().filter(|file| file.written_turn > first_turn) {
            file.written_at = now;
            self.storage.append_ready(file)?;
        }
        Ok(())
    }

    /// Gives each run of events to the file of its bucket.
    fn distribute(&mut self, batch: &Batch) -> io::Result<()> {
        let write_ms = self.options.use_local_time_stamp.then(now_ms);
        let time_of = |event: &Event| write_ms.unwrap_or(event.time_ms);
        let lines = batch.as_lines().filter(|_| Encoding::of(&self.options).is_lines());
        let mut spans = batch.spans().peekable();
        while let Some((span, first)) = spans.next() {
            let schema = match self.schemas.as_mut().map(|schemas| schemas.of(&first)).transpose() {
                Ok(schema) => schema,
                Err(reason) => {
                    self.rejected.push(Rejected::new(&first, reason));
                    continue;
                }
            };
            self.turn += 1;
            let bucket = self.buckets.of(&first, time_of(&first));
            if !self.open.get(&bucket.key).is_some_and(|file| file.fill.has_room(span.len(), 1, &self.options)) {
                self.start_file(&bucket, schema.as_deref())?;
            }
            let (file, options) = (self.open.get_mut(&bucket.key).expect("it was just opened"), &self.options);
            let (events_before, fill) = (file.fill.events, &mut file.fill);
            let is_whole_batch =
                span.start == 0 && lines.is_some_and(|lines| fill.has_room(lines.len(), batch.len(), options));
            if is_whole_batch {
                fill.add(batch.text_bytes(), batch.len());
                file.encoder.push_lines(batch.text().clone(), batch.len());
            } else {
                fill.add(span.len(), 1);
                let others = iter::from_fn(|| {
                    let next = spans.next_if(|(span, event)| {
                        bucket.holds(event, time_of(event))
                            && fill.has_room(span.len(), 1, options)
                            && schema.as_ref().is_none_or(|schema| schema.check(event.body).is_ok())
                    });
                    next.inspect(|(span, _)| fill.add(span.len(), 1))
                });
                file.encoder.push(batch.text(), iter::once((span, first)).chain(others));
            }
            file.written_turn = self.turn;
            let events = (file.fill.events - events_before) as usize;
            self.markers.iter_mut().for_each(|markers| markers.note_events(time_of(&first), events));
            if !file.fill.has_room(1, 1, options) {
                self.roll(&bucket.key)?;
            } else if file.encoder.has_full_block() {
                self.append_full_block(&bucket.key)?;
            }
            if is_whole_batch {
                break;
            }
        }
        Ok(())
    }

    pub fn take_rejected(&mut self) -> Vec<Rejected> {
        std::mem::take(&mut self.rejected)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.storage.staging.flush()
    }

    pub fn commit(&mut self, marks: &Marks) -> io::Result<()> {
        self.sync_group()?;
        let mut edits = vec![Edit::Marks(marks.clone())];
        for file in self.storage.sync(self.open.values_mut().filter(|file| file.has_uncommitted()).collect())? {
            file.committed_length = file.appender.length();
            edits.push(Edit::Grow(file.id, file.committed_length));
        }
        edits.extend(self.rolled.drain(..).map(|(id, length)| Edit::Close(id, length)));
        self.most_rolled = 0;
        self.markers.iter_mut().try_for_each(Markers::prepare_commit)?;
        self.storage.commit(edits)?;
        self.markers.iter_mut().for_each(Markers::report_late_events);
        Ok(())
    }

    pub fn question(&self) -> Option<Question> {
        self.markers.as_ref()?.question()
    }

    pub fn has_all_before(&mut self, time_ms: i64) -> io::Result<()> {
        let Some(markers) = &mut self.markers else { return Ok(()) };
        let Some(sealed_ms) = markers.seal(time_ms)? else { return Ok(()) };
        let sealed = self.open.iter().filter(|(_, file)| file.bucket.begins_before(sealed_ms));
        sealed.map(|(key, _)| key.clone()).collect::<Vec<_>>().iter().try_for_each(|key| self.roll(key))
    }

    /// Writes the last done markers, once the sink has closed and published its files.
    pub fn finish_marking(&mut self) {
        self.markers.iter_mut().for_each(Markers::finish);
    }

    /// Rolls the files whose time has come, and checks that there is room to write more.
    pub fn maintain(&mut self) -> io::Result<Pace> {
        let now = Instant::now();
        if self.next_timer <= now {
            self.roll_due_files(now)?;
        }
        if matches!(self.placement, Placement::InPlace) && self.options.has_no_in_use_marker() {
            self.name_open_files()?;
        }
        let paused = self.full_spool()?.or(self.space.shortage()?);
        let commit_within = match Encoding::of(&self.options).is_compressed() {
            _ if !self.group.is_empty() || !self.rolled.is_empty() => Duration::ZERO,
            false => COMMIT_PLAIN_WITHIN,
            true => COMMIT_COMPRESSED_WITHIN,
        };
        Ok(Pace { commit_within, wake_after: self.next_timer.saturating_duration_since(now), paused })
    }

    /// Rolls one file now, if it is still open. The next commit closes it.
    pub fn roll_early(&mut self, id: FileId) -> io::Result<()> {
        self.roll_least(|file| file.local.as_ref().is_some_and(|local| local.id == id).then_some(()))
    }

    /// Closes every file. All that was written must have been committed.
    pub fn close(&mut self) -> io::Result<()> {
        for key in self.open.keys().cloned().collect::<Vec<_>>() {
            self.roll(&key)?;
        }
        self.commit(&self.catalog.marks())
    }

    fn start_file(&mut self, bucket: &Bucket, schema: Option<&Schema>) -> io::Result<()> {
        // With small rolls, one batch makes thousands of files and takes minutes.
        if self.context.stop.is_overdue() {
            return Err(io::Error::other("the time to stop ran out; the rest is kept for the next start"));
        }
        self.roll(&bucket.key)?;
        if self.open.len() >= self.options.max_open_files.min(self.descriptors) {
            self.name_descriptor_limit();
            match self.options.roll_first {
                RollFirst::Largest => self.roll_largest()?,
                RollFirst::Idlest => self.roll_least(|file| Some(file.written_turn))?,
            }
        }
        let encoder = Encoder::new(Encoding::of(&self.options), schema);
        self.open.insert(bucket.key.clone(), OpenFile::new(bucket.clone(), encoder, self.turn));
        self.next_timer = Instant::now();
        Ok(())
    }

    fn name_descriptor_limit(&mut self) {
        let (meter, wanted, allowed) = (&self.context.meter, self.options.max_open_files, self.descriptors);
        if allowed < wanted && !std::mem::replace(&mut self.has_named_descriptor_limit, true) {
            tracing::warn!(
                "{meter}: max_open_files is cut from {wanted} to {allowed}, a quarter of the limit on open files; \
                 raise that with `ulimit -n` or LimitNOFILE"
            );
        }
    }

    fn create_files(&mut self) -> io::Result<()> {
        self.storage.create(self.group.iter_mut().chain(self.open.values_mut()))
    }

    fn append_full_block(&mut self, key: &str) -> io::Result<()> {
        self.create_files()?;
        self.open.get_mut(key).map_or(Ok(()), |file| self.storage.append_ready(file))
    }

    fn name_open_files(&mut self) -> io::Result<()> {
        let files = self.open.values_mut().filter_map(|file| file.local.as_mut());
        for file in files.filter(|file| !file.is_named && file.committed_length > 0) {
            (file.path, file.is_named) = (name_while_open(&self.catalog, file.id, &*self.context.disk)?, true);
            tracing::info!("{}: goes on as {}", self.context.meter, file.path.display());
        }
        Ok(())
    }

    fn roll(&mut self, key: &str) -> io::Result<()> {
        self.group.extend(self.open.remove(key));
        if self.group.len() >= (self.descriptors / 4).clamp(1, MAX_GROUP) { self.sync_group() } else { Ok(()) }
    }

    fn sync_group(&mut self) -> io::Result<()> {
        self.create_files()?;
        let synced = self.storage.sync(self.group.iter_mut().collect())?;
        self.rolled.extend(synced.into_iter().map(|file| (file.id, file.appender.length())));
        self.group.clear();
        // Only beyond all earlier tries, or a batch that always fails would count as progress.
        if self.rolled.len() > self.most_rolled {
            self.most_rolled = self.rolled.len();
            self.context.meter.step();
        }
        Ok(())
    }

    /// Rolls the open file with the least `rank`, of those that have one.
    fn roll_least<R: Ord>(&mut self, rank: impl Fn(&OpenFile) -> Option<R>) -> io::Result<()> {
        let least = self.open.iter().filter_map(|(key, file)| Some((rank(file)?, key))).min();
        least.map(|(_, key)| key.clone()).map_or(Ok(()), |key| self.roll(&key))
    }

    fn roll_largest(&mut self) -> io::Result<()> {
        self.roll_least(|file| Some(std::cmp::Reverse(file.fill.text_bytes)))
    }

    fn roll_due_files(&mut self, now: Instant) -> io::Result<()> {
        let now_ms = now_ms();
        let mut due = Vec::new();
        self.next_timer = now + LONGEST_SLEEP;
        for (key, file) in &mut self.open {
            let bucket_finished = self.buckets.end_of(&mut file.bucket, now_ms).map(|end_ms| {
                match u64::try_from(end_ms.saturating_sub(now_ms)) {
                    Ok(left_ms @ 1..) => now + Duration::from_millis(left_ms).min(LONGEST_SLEEP),
                    _ => file.written_at + BUCKET_GRACE,
                }
            });
            let too_old = self.options.roll_interval.enabled().map(|interval| file.opened_at + interval);
            let idle = self.options.idle_timeout.enabled().map(|timeout| file.written_at + timeout);
            match [bucket_finished, too_old, idle].into_iter().flatten().min() {
                Some(time) if time <= now => due.push(key.clone()),
                Some(time) => self.next_timer = self.next_timer.min(time),
                None => {}
            }
        }
        if self.open.values().all(|file| file.written_at + LONGEST_SLEEP < now) {
            // A quiet sink gives back the memory that a burst has touched.
            self.storage.staging.flush()?;
            self.storage.staging.clear();
        }
        due.iter().try_for_each(|key| self.roll(key))
    }

    /// Why the spool can take no more, if so. Only closed files can leave it, so one may roll early.
    fn full_spool(&mut self) -> io::Result<Option<String>> {
        let Placement::Spool { max_bytes } = self.placement else { return Ok(None) };
        let rolled = self.rolled.iter().map(|&(_, length)| length).chain(self.group.iter().map(OpenFile::length));
        let closed = self.catalog.closed_bytes() + rolled.sum::<u64>();
        let open: u64 = self.open.values().map(OpenFile::length).sum();
        self.context.meter.set(Gauge::BacklogBytes, closed + open);
        self.context.meter.set(Gauge::CapacityBytes, max_bytes);
        if closed + open < max_bytes {
            return Ok(None);
        }
        if open > closed {
            self.roll_largest()?;
        }
        Ok(Some(format!("the spool has reached spool_max_bytes ({}); it goes on as files go up", ByteSize(max_bytes))))
    }
}
