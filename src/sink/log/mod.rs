//! The `log` sink: a topic in a folder that Kafka can open.

mod janitor;
mod options;

use std::io;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use janitor::Janitor;
pub use options::Options;

use crate::disk::{Disk, RealDisk, SpaceGuard, dir_mode_for};
use crate::event::{Batch, Marks};
use crate::flow::{Context, Pace, Rejected, Sink, Trial};
use crate::segment_log::{Committed, Layer, Lock, Right, Role, Settings, Store, Topic, Writer, roll_request};

/// A line after a quiet spell is committed at once, and under load commits come this far apart.
const COMMIT_SPACING: Duration = Duration::from_millis(50);
const SOONEST_COMMIT: Duration = Duration::from_millis(1);
/// How often the sink looks for what `shipper log` has asked of it.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// `shipper log` may hold the writer's lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub struct LogSink {
    options: Options,
    context: Context,
    store: Store,
    janitor: Option<Janitor>,
    writer: Writer,
    lock: Lock,
    space: SpaceGuard,
    last_commit: Instant,
    /// Set by the first write after a commit.
    commit_within: Option<Duration>,
    next_look: Instant,
    is_rolling: bool,
    rejected: Vec<Rejected>,
}

impl Options {
    pub fn try_out(&self, trial: &mut Trial) -> anyhow::Result<()> {
        let folder = self.topic.partition_dir(0);
        trial.note(format_args!("a line would now go to {}, in one of {} partition(s)", self.topic, self.partitions));
        refuse_a_brokers(&self.topic, &RealDisk)?;
        refuse_a_channels(&self.topic, &RealDisk)?;
        trial.try_local_folder(&folder)
    }
}

fn refuse_a_brokers(topic: &Topic, disk: &dyn Disk) -> anyhow::Result<()> {
    ensure!(!topic.is_a_brokers(disk)?, "{topic} belongs to a Kafka broker; write to a folder of its own");
    Ok(())
}

fn refuse_a_channels(topic: &Topic, disk: &(dyn Disk + 'static)) -> anyhow::Result<()> {
    let is_a_channels = Committed::read(disk, topic)?.is_some_and(|committed| committed.role == Role::Queue);
    ensure!(!is_a_channels, "{topic} belongs to a file channel; write to a folder of its own");
    Ok(())
}

impl LogSink {
    pub fn open(options: &Options, context: Context) -> anyhow::Result<Self> {
        let Options { topic, file_mode, .. } = options;
        let disk = &context.disk;
        refuse_a_brokers(topic, &**disk)?;
        disk.create_dirs(&topic.partition_dir(0), dir_mode_for(*file_mode))?;
        let Some(lock) = Lock::take_within(topic, Right::Write, LOCK_PATIENCE)? else {
            bail!("{topic} is locked: another sink or agent is writing it");
        };
        refuse_a_channels(topic, &**disk)?;
        let _cleaning = match Lock::try_take(topic, Right::Clean)? {
            Some(lock) => lock,
            None => {
                tracing::info!("{}: waiting for `shipper log` to finish cleaning {topic}", context.meter);
                Lock::take(topic, Right::Clean)?
            }
        };
        Layer::AgentFile.write(&**disk, topic, &options.settings, *file_mode)?;
        for (name, value) in Layer::Overrides.read(&**disk, topic)?.unwrap_or_default() {
            tracing::info!(
                "{}: {name}={value} was set with `shipper log config`, and beats the agent file",
                context.meter
            );
        }
        let settings = Settings::load(&**disk, topic)?;
        let store = Store {
            disk: disk.clone(),
            meter: context.meter.clone(),
            role: Role::Topic,
            file_mode: *file_mode,
            settings,
        };
        let writer = Writer::open(store.clone(), topic.clone(), options.partitions)?;
        Committed::share(topic, *file_mode);
        janitor::sweep(&store, topic, 0)?;
        let now = Instant::now();
        Ok(Self {
            space: SpaceGuard::new(disk.clone(), &topic.partition_dir(0), context.min_free_bytes)
                .metered(&context.meter),
            options: options.clone(),
            context,
            store,
            janitor: None,
            writer,
            lock,
            last_commit: now,
            commit_within: None,
            next_look: now,
            is_rolling: false,
            rejected: Vec::new(),
        })
    }

    fn look_for_requests(&mut self) -> io::Result<()> {
        let (disk, topic) = (&*self.context.disk, &self.options.topic);
        // The janitor reports settings that cannot be read.
        if let Ok(settings) = Settings::load(disk, topic)
            && settings != self.store.settings
            && !self.lock.is_void()?
        {
            tracing::info!("{}: the settings of {topic} have changed", self.context.meter);
            self.writer.set_settings(settings.clone());
            self.store.settings = settings;
            self.janitor.iter().for_each(Janitor::wake);
        }
        if self.janitor.is_none() && self.context.once.is_none() {
            self.janitor = Some(Janitor::start(self.store.clone(), topic.clone())?);
        }
        if roll_request::is_open(disk, topic)? {
            self.writer.roll()?;
            self.is_rolling = true;
        }
        Ok(())
    }
}

impl Sink for LogSink {
    fn committed_marks(&self) -> Marks {
        self.writer.committed().marks.clone()
    }

    fn recover(&mut self) -> anyhow::Result<()> {
        (self.commit_within, self.is_rolling) = (None, false);
        if self.lock.is_void()? {
            tracing::warn!("{}: {} was removed, and starts anew", self.context.meter, self.options.topic);
            self.janitor = None;
            *self = Self::open(&self.options, self.context.clone())?;
        }
        Ok(self.writer.roll_back()?)
    }

    fn write(&mut self, batch: &Batch) -> anyhow::Result<()> {
        self.commit_within.get_or_insert_with(|| COMMIT_SPACING.saturating_sub(self.last_commit.elapsed()));
        Ok(self.writer.append(batch, &mut |event, reason| self.rejected.push(Rejected::new(event, reason)))?)
    }

    fn take_rejected(&mut self) -> Vec<Rejected> {
        std::mem::take(&mut self.rejected)
    }

    /// Readers see only what is committed, so there is nothing to show sooner.
    fn flush(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    fn commit(&mut self, marks: &Marks) -> anyhow::Result<()> {
        self.writer.commit(marks)?;
        (self.last_commit, self.commit_within) = (Instant::now(), None);
        if std::mem::take(&mut self.is_rolling) {
            // The commit stands. If the request stays, it is only answered once more.
            let _ = roll_request::close(&*self.context.disk, &self.options.topic);
        }
        Ok(())
    }

    fn maintain(&mut self) -> anyhow::Result<Pace> {
        let now = Instant::now();
        if now >= self.next_look {
            self.next_look = now + LOOK_INTERVAL;
            self.look_for_requests()?;
        }
        let commit_within = self.commit_within.unwrap_or(COMMIT_SPACING).max(SOONEST_COMMIT);
        Ok(Pace {
            commit_within: if self.is_rolling { Duration::ZERO } else { commit_within },
            wake_after: self.next_look - now,
            paused: self.space.shortage()?,
        })
    }

    fn close(&mut self) -> anyhow::Result<()> {
        self.janitor = None;
        // A run with `--once` may be all that ever cleans the topic.
        if self.context.once.is_some() {
            let (topic, writer, stop) = (&self.options.topic, &mut self.writer, &self.context.stop);
            let is_cancelled = || {
                self.store.meter.step();
                stop.is_requested()
            };
            let cleaned = janitor::round(&self.store, topic, &mut || writer.roll_and_commit(), &is_cancelled)
                .and_then(|()| janitor::sweep(&self.store, topic, self.store.settings.file_delete_delay_ms));
            if let Err(error) = cleaned {
                tracing::warn!("{}: {topic} was not cleaned: {error}", self.context.meter);
                self.writer.roll_back()?;
            }
        }
        Ok(self.writer.finish()?)
    }
}
