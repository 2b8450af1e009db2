use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytesize::ByteSize;

use super::bucket::{Bucket, Buckets};
use super::catalog::Edit;
use super::codec::Compression;
use super::done::Markers;
use super::open_file::OpenFile;
use super::{Catalog, FileId, Options, Placement, Store, recovery};
use crate::disk::{Appender, SpaceGuard, Staging, dir_mode_for, if_found, parent_of};
use crate::event::{Batch, Marks, Template, now_ms};
use crate::flow::{Context, Pace, Question};
use crate::telemetry::Gauge;

const COMMIT_PLAIN_WITHIN: Duration = Duration::from_millis(250);
/// Longer, since each commit ends a compressed member.
const COMMIT_COMPRESSED_WITHIN: Duration = Duration::from_secs(2);
/// A bucket whose time is over stays open until it has been quiet this long, for events still on their way.
const BUCKET_GRACE: Duration = Duration::from_secs(2);
/// Timers are looked at this often at least, because the wall clock can jump.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Turns batches into closed files in a [`Catalog`]. Its methods mean what those of `Sink` do.
pub struct Engine {
    options: Options,
    placement: Placement,
    context: Context,
    catalog: Catalog,
    buckets: Buckets,
    space: SpaceGuard,
    staging: Staging,
    /// By the stem of their bucket.
    open: HashMap<String, OpenFile>,
    /// The files that have rolled since the last commit, synced, with their lengths.
    rolled: Vec<(FileId, u64)>,
    /// The most that `rolled` has held since then.
    most_rolled: usize,
    /// The folders that have gained a file since the last commit.
    changed_folders: BTreeSet<PathBuf>,
    last_made_folder: PathBuf,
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
        let catalog = placement.open_catalog(&context)?;
        let guarded = match placement {
            Placement::InPlace => Path::new(template.fixed_start().trim_end_matches(|c| c != '/')),
            Placement::Spool { .. } => &context.state_dir,
        };
        tracing::info!("{}: writes to {path}, with times in {}", context.meter, options.time_zone);
        let markers =
            options.done_marker.then(|| Markers::open(path, options, store, catalog.clone(), context.clone()));
        Ok(Self {
            markers: markers.transpose()?,
            space: SpaceGuard::new(context.disk.clone(), guarded, context.min_free_bytes).metered(&context.meter),
            buckets: Buckets::new(template, options.clock()),
            options: options.within_descriptor_limit(&context.meter),
            placement,
            context,
            catalog,
            staging: Staging::default(),
            open: HashMap::new(),
            rolled: Vec::new(),
            most_rolled: 0,
            changed_folders: BTreeSet::new(),
            last_made_folder: PathBuf::new(),
            next_timer: Instant::now(),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn recover(&mut self) -> io::Result<()> {
        self.staging.clear();
        self.open.clear();
        self.rolled.clear();
        self.changed_folders.clear();
        self.last_made_folder.clear();
        self.markers.iter_mut().try_for_each(Markers::recover)?;
        recovery::close_open_files(&self.catalog, &self.context)
    }

    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let mut spans = batch.spans().peekable();
        while let Some((mut run, first)) = spans.next() {
            let bucket = self.buckets.of(&first);
            if !self.open.get(&bucket.stem).is_some_and(|file| file.has_room(run.len(), 1, &self.options)) {
                self.start_file(&bucket)?;
            }
            let (file, options) = (self.open.get_mut(&bucket.stem).expect("it was just opened"), &self.options);
            let is_whole_batch = run.start == 0
                && batch.as_lines().is_some_and(|lines| file.has_room(lines.len(), batch.len(), options));
            let mut events = 1;
            if is_whole_batch {
                (run, events) = (0..batch.text_bytes(), batch.len());
            } else {
                while let Some((next, _)) = spans.next_if(|(next, event)| {
                    next.start == run.end
                        && bucket.holds(event)
                        && file.has_room(next.end - run.start, events + 1, options)
                }) {
                    (run.end, events) = (next.end, events + 1);
                }
            }
            file.push(batch.text().slice(run), events);
            self.markers.iter_mut().for_each(|markers| markers.note_events(first.time_ms, events));
            if !file.has_room(1, 1, options) {
                self.roll(&bucket.stem)?;
            }
            if is_whole_batch {
                break;
            }
        }
        let now = Instant::now();
        for file in self.open.values_mut().filter(|file| file.has_pending()) {
            file.end_batch(now, self.options.compression, &mut self.staging)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.staging.flush()
    }

    pub fn commit(&mut self, marks: &Marks) -> io::Result<()> {
        let mode = self.placement.mode(&self.options);
        let mut edits = vec![Edit::Marks(marks.clone())];
        for file in
            self.open.values_mut().filter(|file| file.has_pending() || file.appender.length() > file.committed_length)
        {
            file.sync(self.options.compression, mode, &mut self.staging, &self.context)?;
            file.committed_length = file.appender.length();
            edits.push(Edit::Grow(file.id, file.committed_length));
        }
        for folder in std::mem::take(&mut self.changed_folders) {
            self.context.disk.sync_dir(&folder)?;
        }
        edits.extend(self.rolled.drain(..).map(|(id, length)| Edit::Close(id, length)));
        self.most_rolled = 0;
        self.markers.iter_mut().try_for_each(Markers::prepare_commit)?;
        self.catalog.commit(edits)?;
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
        sealed.map(|(stem, _)| stem.clone()).collect::<Vec<_>>().iter().try_for_each(|stem| self.roll(stem))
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
        let paused = self.full_spool()?.or(self.space.shortage()?);
        let commit_within = match self.options.compression {
            _ if !self.rolled.is_empty() => Duration::ZERO,
            Compression::None => COMMIT_PLAIN_WITHIN,
            _ => COMMIT_COMPRESSED_WITHIN,
        };
        Ok(Pace { commit_within, wake_after: self.next_timer.saturating_duration_since(now), paused })
    }

    /// Rolls one file now, if it is still open. The next commit closes it.
    pub fn roll_early(&mut self, id: FileId) -> io::Result<()> {
        let stem = self.open.iter().find(|(_, file)| file.id == id).map(|(stem, _)| stem.clone());
        stem.map_or(Ok(()), |stem| self.roll(&stem))
    }

    /// Closes every file. All that was written must have been committed.
    pub fn close(&mut self) -> io::Result<()> {
        for stem in self.open.keys().cloned().collect::<Vec<_>>() {
            self.roll(&stem)?;
        }
        self.commit(&self.catalog.marks())
    }

    fn start_file(&mut self, bucket: &Bucket) -> io::Result<()> {
        // With small rolls, one batch makes thousands of files and takes minutes.
        self.context.meter.heartbeat().beat();
        if self.context.stop.is_overdue() {
            return Err(io::Error::other("the time to stop ran out; the rest is kept for the next start"));
        }
        self.roll(&bucket.stem)?;
        if self.open.len() >= self.options.max_open_files {
            self.roll_largest()?;
        }
        let (id, record) = self
            .catalog
            .add(|number, writer| self.placement.describe(bucket, number, writer, &self.options, &self.context))?;
        let (disk, folder, mode) = (&*self.context.disk, parent_of(&record.local), self.placement.mode(&self.options));
        let in_known_folder = folder == self.last_made_folder;
        let file = match in_known_folder.then(|| if_found(disk.create(&record.local, mode))).transpose()?.flatten() {
            Some(file) => file,
            None => disk.create_dirs(folder, dir_mode_for(mode)).and_then(|()| disk.create(&record.local, mode))?,
        };
        self.last_made_folder = folder.to_owned();
        self.changed_folders.insert(folder.to_owned());

        let in_place = matches!(self.placement, Placement::InPlace);
        if in_place {
            tracing::info!("{}: opened {}", self.context.meter, record.local.display());
        }
        let appender = Appender::new(file, 0, in_place);
        self.open.insert(bucket.stem.clone(), OpenFile::new(id, bucket.clone(), record.local, appender));
        self.next_timer = Instant::now();
        Ok(())
    }

    fn roll(&mut self, stem: &str) -> io::Result<()> {
        if let Some(mut file) = self.open.remove(stem) {
            file.sync(self.options.compression, self.placement.mode(&self.options), &mut self.staging, &self.context)?;
            self.rolled.push((file.id, file.appender.length()));
            // Only beyond all earlier tries, or a batch that always fails would count as progress.
            if self.rolled.len() > self.most_rolled {
                self.most_rolled = self.rolled.len();
                self.context.meter.step();
            }
        }
        Ok(())
    }

    fn roll_largest(&mut self) -> io::Result<()> {
        let largest = self.open.values().max_by_key(|file| file.text_bytes()).map(|file| file.id);
        largest.map_or(Ok(()), |id| self.roll_early(id))
    }

    fn roll_due_files(&mut self, now: Instant) -> io::Result<()> {
        let now_ms = now_ms();
        let mut due = Vec::new();
        self.next_timer = now + LONGEST_SLEEP;
        for (stem, file) in &mut self.open {
            let bucket_finished = self.buckets.end_of(&mut file.bucket, now_ms).map(|end_ms| {
                match u64::try_from(end_ms.saturating_sub(now_ms)) {
                    Ok(left_ms @ 1..) => now + Duration::from_millis(left_ms).min(LONGEST_SLEEP),
                    _ => file.written_at + BUCKET_GRACE,
                }
            });
            let too_old = self.options.roll_interval.enabled().map(|interval| file.opened_at + interval);
            let idle = self.options.idle_timeout.enabled().map(|timeout| file.written_at + timeout);
            match [bucket_finished, too_old, idle].into_iter().flatten().min() {
                Some(time) if time <= now => due.push(stem.clone()),
                Some(time) => self.next_timer = self.next_timer.min(time),
                None => {}
            }
        }
        if self.open.values().all(|file| file.written_at + LONGEST_SLEEP < now) {
            // A quiet sink gives back the memory that a burst has touched.
            self.staging.flush()?;
            self.staging.clear();
        }
        due.iter().try_for_each(|stem| self.roll(stem))
    }

    /// Why the spool can take no more, if so. Only closed files can leave it, so one may roll early.
    fn full_spool(&mut self) -> io::Result<Option<String>> {
        let Placement::Spool { max_bytes } = self.placement else { return Ok(None) };
        let closed: u64 = self.catalog.closed_bytes() + self.rolled.iter().map(|(_, length)| length).sum::<u64>();
        let open: u64 = self.open.values().map(|file| file.appender.length()).sum();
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
