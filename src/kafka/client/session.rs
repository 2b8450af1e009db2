//! A consumer's time with one client: it reads, answers rebalances, and keeps the group's offsets up to date.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use rdkafka::consumer::CommitMode;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::consumer::Consumer;
use super::errand::Lookup;
use super::events::Run;
use super::lanes::Survey;
use super::member::{GroupOffsets, Member, Offsets, Partition, Rebalance, Sizes};
use crate::event::{BufferPool, now_ms};
use crate::flow::{Outlet, Stop};
use crate::kafka::Topics;
use crate::telemetry::Gauge;

pub const READING: &str = "reading";
const FINDING: &str = "finding topics";
pub const POLL: Duration = Duration::from_millis(100);
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// Nobody waits for the answer to a commit, so each is made again.
const RECOMMIT_INTERVAL: Duration = Duration::from_secs(15);
const ENDS_INTERVAL: Duration = Duration::from_secs(3);
/// While a topic is missing, and otherwise.
const TOPICS_INTERVAL: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(15));
/// A source that is held up for this long stops fetching, so that it can poll for rebalances.
const PAUSE_AFTER: Duration = Duration::from_secs(2);
/// How long the group waits for the sinks, to spare a partition's next owner any repeats.
const DRAIN_WITHIN: Duration = Duration::from_secs(5);
/// These two bound one round of reading, and so a batch.
const MAX_RECORDS: usize = 16 << 10;
const MAX_BYTES: usize = BufferPool::BUFFER_BYTES - (16 << 10);

/// The partitions' ends, as they were after `time_ms`.
struct Ends {
    time_ms: i64,
    offsets: Offsets,
}

pub struct Session<'a> {
    consumer: &'a mut Consumer,
    member: Member,
    outlet: &'a mut Outlet,
    stop: &'a Stop,
    topics: Sizes,
    /// The group has said which partitions are ours.
    is_settled: bool,
    is_paused: bool,
    last_run_bytes: usize,
    committed: (GroupOffsets, Instant),
    topics_lookup: Lookup<Sizes>,
    ends_lookup: Lookup<Ends>,
    /// The oldest ends that have yet to be reached.
    goal: Option<Ends>,
}

impl<'a> Session<'a> {
    pub fn new(
        consumer: &'a mut Consumer,
        member: Member,
        topics: Sizes,
        outlet: &'a mut Outlet,
        stop: &'a Stop,
    ) -> Self {
        Self {
            consumer,
            member,
            outlet,
            stop,
            topics,
            is_settled: false,
            is_paused: false,
            last_run_bytes: 0,
            committed: (GroupOffsets::new(), Instant::now()),
            topics_lookup: Lookup::new(),
            ends_lookup: Lookup::new(),
            goal: None,
        }
    }

    /// Ends at the stop, or where `--once` does.
    pub fn run(mut self) -> anyhow::Result<()> {
        let is_once = self.consumer.context.once.is_some();
        let (mut ready_at, mut tended_at, mut commit_at) = (Instant::now(), Instant::now(), Instant::now());
        while !self.stop.is_requested() {
            if is_once && self.is_settled && self.consumer.lanes.held.values().all(|lane| lane.next >= lane.end) {
                self.note_progress();
                break;
            }
            if self.outlet.ready(POLL) {
                ready_at = Instant::now();
                if std::mem::take(&mut self.is_paused) {
                    let positions = self.consumer.lanes.positions();
                    self.ask(move |member| member.resume(&positions))?;
                }
                self.read(POLL)?;
            } else if self.is_paused {
                self.read(Duration::ZERO)?;
            } else if ready_at.elapsed() >= PAUSE_AFTER {
                self.is_paused = true;
                self.member.pause()?;
            }
            match self.member.rebalance() {
                Some(Rebalance::Assign(partitions)) => self.take_up(partitions)?,
                Some(Rebalance::Revoke(partitions)) => self.give_up(&partitions)?,
                None => {}
            }
            if tended_at.elapsed() >= POLL {
                tended_at = Instant::now();
                self.pass_markers()?;
                self.watch_ends();
                self.watch_topics()?;
            }
            if commit_at.elapsed() >= COMMIT_INTERVAL {
                commit_at = Instant::now();
                self.commit()?;
            }
        }
        Ok(())
    }

    /// Waits for `work`, but not past the request to stop.
    fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(Member) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let errand = self.member.errand(work);
        loop {
            if let Some(outcome) = errand.outcome(POLL) {
                return outcome;
            }
            ensure!(!self.stop.is_requested(), "it is stopping");
        }
    }

    /// Sends what has been fetched, waiting up to `wait` for the first record.
    fn read(&mut self, wait: Duration) -> anyhow::Result<()> {
        let Consumer { settings, context, lanes, .. } = &mut *self.consumer;
        let (mut run, mut records, mut bytes, mut run_bytes) = (None::<Run>, 0, 0, 0);
        let error = loop {
            let is_full = records >= MAX_RECORDS || bytes >= MAX_BYTES;
            let polled =
                if is_full { None } else { self.member.0.poll(if records == 0 { wait } else { Duration::ZERO }) };
            let record: Option<&BorrowedMessage> = polled.as_ref().and_then(|polled| polled.as_ref().ok());
            if let Some(run) = run.take_if(|run| !record.is_some_and(|record| run.goes_on_with(record)))
                && let Some(lane) = lanes.held.get_mut(&run.partition)
            {
                let next = run.next;
                lane.send(run.finish(&context.meter), next, self.outlet);
                self.last_run_bytes = std::mem::take(&mut run_bytes);
            }
            let Some(record) = record else { break polled.and_then(Result::err) };
            records += 1;
            if run.is_none() {
                let partition = Partition { topic: record.topic().to_owned(), number: record.partition() };
                let offset = record.offset().cast_unsigned();
                let Some(lane) = lanes.held.get_mut(&partition).filter(|lane| offset >= lane.next) else { continue };
                if offset >= lane.end {
                    lane.skip_to(offset, self.outlet);
                    continue;
                }
                run = Some(Run::new(settings, partition, lane.limit_from(offset), self.last_run_bytes * 65 / 64));
            }
            run.iter_mut().for_each(|run| run.push(record));
            bytes += record.payload_len() + record.key_len() + 1;
            run_bytes += record.payload_len() + 1;
        };
        if records > 0 {
            self.note_health();
        }
        error.map_or(Ok(()), |error| self.judge(&error))
    }

    /// librdkafka gets over most errors by itself.
    fn judge(&self, error: &KafkaError) -> anyhow::Result<()> {
        let cause = self.member.voice().complaint().unwrap_or_else(|| error.to_string());
        let KafkaError::MessageConsumption(code) = error else { bail!(cause) };
        // After some of these it would go on with the next batch.
        if matches!(
            code,
            Code::AutoOffsetReset | Code::Fatal | Code::BadMessage | Code::BadCompression | Code::NotImplemented
        ) {
            bail!(cause);
        }
        self.consumer.context.meter.fail(READING, cause);
        Ok(())
    }

    fn note_health(&self) {
        self.member.voice().forget();
        self.consumer.context.meter.recover(READING);
    }

    fn take_up(&mut self, partitions: Vec<Partition>) -> anyhow::Result<()> {
        let time_ms = now_ms();
        let mut survey = self.ask(move |member| {
            // In this order, so that no offset of the group is later than the end.
            let group = member.group_offsets(&partitions)?;
            let beginnings = member.edges(&partitions, Offset::Beginning)?;
            Ok(Survey { group, beginnings, ends: member.edges(&partitions, Offset::End)? })
        })?;
        let Consumer { lanes, to_skip, .. } = &mut *self.consumer;
        let founded = lanes.found_lineages(&survey, |topic| to_skip.iter().any(|all| all.contains_key(topic)))?;
        survey.group.extend(founded.clone());
        self.ask(move |member| Ok(member.commit(&founded, CommitMode::Sync)?))?;
        self.consumer.note_started()?;

        let is_first = self.consumer.lanes.held.is_empty();
        let starts = self.consumer.lanes.take_up(&survey, self.consumer.context.once.is_some(), self.outlet)?;
        self.member.assign(&starts)?;
        if self.is_paused {
            self.member.pause()?;
        }
        (self.is_settled, self.ends_lookup) = (true, Lookup::new());
        self.goal = is_first.then_some(Ends { time_ms, offsets: survey.ends });
        self.note_health();
        Ok(())
    }

    fn give_up(&mut self, partitions: &[Partition]) -> anyhow::Result<()> {
        let (began, lanes) = (Instant::now(), &self.consumer.lanes);
        while !self.is_paused && !lanes.are_drained(partitions) && began.elapsed() < DRAIN_WITHIN {
            ensure!(!self.stop.is_requested(), "it is stopping");
            self.outlet.ready(Duration::ZERO);
            self.stop.sleep_unless_requested(POLL / 10);
        }
        let (offsets, is_drained) = (lanes.to_commit(), lanes.are_drained(partitions));
        let is_committed = self.ask(move |member| Ok(member.commit(&offsets, CommitMode::Sync)?)).is_ok();
        let names = partitions.iter().map(Partition::to_string).collect::<Vec<_>>().join(", ");
        let risk = if is_drained && is_committed { "" } else { "; a new owner may repeat their last records" };
        tracing::info!("{}: the group is rebalancing, and takes back {names}{risk}", self.consumer.context.meter);
        self.consumer.lanes.let_go(partitions);
        (self.is_settled, self.goal) = (false, None);
        Ok(self.member.unassign(partitions)?)
    }

    fn commit(&mut self) -> anyhow::Result<()> {
        let offsets = self.consumer.lanes.to_commit();
        if offsets != self.committed.0 || self.committed.1.elapsed() >= RECOMMIT_INTERVAL {
            self.member.commit(&offsets, CommitMode::Async)?;
            self.committed = (offsets, Instant::now());
        }
        Ok(())
    }

    /// A partition may end with the marker of a transaction, which takes an offset and is no record.
    fn pass_markers(&mut self) -> anyhow::Result<()> {
        if self.goal.is_some() {
            for (partition, offset) in self.member.positions()? {
                self.consumer
                    .lanes
                    .held
                    .get_mut(&partition)
                    .into_iter()
                    .for_each(|lane| lane.skip_to(offset, self.outlet));
            }
        }
        Ok(())
    }

    fn note_progress(&mut self) {
        if let Some(reached) = self.goal.take_if(|goal| self.consumer.lanes.behind(&goal.offsets) == 0) {
            self.outlet.has_read(reached.time_ms);
        }
    }

    fn watch_ends(&mut self) {
        let lanes = &self.consumer.lanes;
        let start = || {
            let (time_ms, partitions) = (now_ms(), lanes.partitions());
            self.member.errand(move |member| Ok(Ends { time_ms, offsets: member.edges(&partitions, Offset::End)? }))
        };
        if self.is_settled
            && let Some(Ok(ends)) = self.ends_lookup.turn(ENDS_INTERVAL, start)
        {
            let behind = lanes.behind(&ends.offsets);
            self.consumer.context.meter.set(Gauge::BacklogEvents, behind);
            if behind == 0 {
                self.note_health();
            }
            self.goal.get_or_insert(ends);
        }
        self.note_progress();
    }

    fn watch_topics(&mut self) -> anyhow::Result<()> {
        let Consumer { settings, context, .. } = &*self.consumer;
        let interval = match (settings.topics.lack(&self.topics), &settings.topics) {
            (Some(lack), _) => {
                context.meter.fail(FINDING, lack);
                TOPICS_INTERVAL.0
            }
            (None, topics) => {
                context.meter.recover(FINDING);
                if matches!(topics, Topics::Named(_)) || context.once.is_some() {
                    return Ok(());
                }
                TOPICS_INTERVAL.1
            }
        };
        let start = || {
            let topics = settings.topics.clone();
            self.member.errand(move |member| member.existing(&topics))
        };
        if let Some(Ok(topics)) = self.topics_lookup.turn(interval, start)
            && !topics.keys().eq(self.topics.keys())
        {
            ensure!(!topics.is_empty(), "its topics are gone");
            self.member.subscribe(&topics)?;
            self.topics = topics;
        }
        Ok(())
    }
}
