use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lane::{Lane, Optional};
use super::router::Tally;
use super::{Channel, Fence, Horizon, Question, Routed, Router, Siding, Stage, Stop, Streams};
use crate::event::{Batch, Marks};
use crate::telemetry::{Incident, Meter};

/// The least time between tries to store dead letters, and between looks at a replay.
const SIDING_POLL: Duration = Duration::from_millis(50);
const UNSTORED: Incident = Incident::loss("dead_letters_not_stored");

/// A source's way into its channels. Each channel gets its share of each batch exactly once, in order.
///
/// Sending never blocks, so that a source can keep watch over its input while a channel is full.
/// In return the source reads no more until [`Outlet::ready`] says so.
pub struct Outlet {
    lanes: Vec<Lane>,
    meter: Meter,
    router: Option<Box<dyn Router>>,
    tally: Option<Tally>,
    siding: Option<Box<dyn Siding>>,
    /// Batches, with their marks, that enter the lanes once their dead letters are stored.
    routed: VecDeque<(Routed, Marks)>,
    /// Replayed dead letters on their way to the sinks, with a fence for each lane.
    replayed: VecDeque<(Marks, Vec<Fence>)>,
    /// The source's name in the `horizons` of its channels.
    name: String,
    horizons: Vec<Horizon>,
    /// An answer that waits until the channels have taken all that was sent before it.
    read_ms: Option<i64>,
}

impl Outlet {
    pub fn new(channels: Vec<Arc<dyn Channel>>, meter: Meter) -> Self {
        let (router, tally, siding, routed, replayed, name, horizons, read_ms) = Default::default();
        let lanes = channels.into_iter().map(Lane::new).collect();
        Self { lanes, meter, router, tally, siding, routed, replayed, name, horizons, read_ms }
    }

    /// `streams` are the source's. `siding` is needed if the router can reject events.
    pub fn routing(mut self, router: Box<dyn Router>, streams: Streams, siding: Option<Box<dyn Siding>>) -> Self {
        (self.router, self.tally, self.siding) = (Some(router), Some(Tally::new(streams)), siding);
        self
    }

    /// Lets the source go on without the channel at `index`, while that stays full. `stage` is the channel's.
    pub fn make_optional(&mut self, index: usize, name: &str, stage: Stage) {
        self.lanes[index].optional = Some(Optional { name: name.to_owned(), stage, full_since: None });
    }

    /// Has the source answer, under `name`, to the sinks that look at these horizons.
    pub fn answering(mut self, name: &str, horizons: Vec<Horizon>) -> Self {
        horizons.iter().for_each(|horizon| horizon.introduce(name));
        (self.name, self.horizons) = (name.to_owned(), horizons);
        self
    }

    /// What a sink is waiting to hear. A source looks at this now and then, also while it is idle.
    pub fn question(&self) -> Option<Question> {
        self.horizons.iter().find_map(|horizon| horizon.question_for(&self.name))
    }

    /// All that the input had from before `time_ms` has been sent.
    pub fn has_read(&mut self, time_ms: i64) {
        self.read_ms = Some(time_ms);
        self.ready(Duration::ZERO);
    }

    /// Says, for the log, why the source has read no further.
    pub fn is_held_up(&self, obstacle: &str) {
        self.horizons.iter().for_each(|horizon| horizon.note_obstacle(&self.name, obstacle));
    }

    fn pass_answer_on(&mut self) {
        if let Some(read_ms) = self.read_ms.take() {
            self.horizons.iter().for_each(|horizon| horizon.note_answer(&self.name, read_ms));
        }
    }

    /// Passes `batch` on, or keeps it for the channels that are full.
    pub fn send(&mut self, batch: Batch) {
        self.meter.count(batch.len() as u64, batch.text_bytes() as u64);
        self.meter.tap().offer(&batch);
        self.route(batch);
        self.drain(Instant::now());
    }

    fn route(&mut self, batch: Batch) {
        let Some(router) = &mut self.router else {
            return self.lanes.iter_mut().for_each(|lane| lane.push(batch.clone()));
        };
        let mut marks = batch.marks().clone();
        let mut routed = router.route(batch);
        if let Some(totals) = self.tally.as_mut().and_then(|tally| tally.add(&marks, routed.filtered_bytes)) {
            routed.shares = routed.shares.into_iter().map(|share| share.with_marks(totals.clone())).collect();
            marks = totals;
        }
        self.routed.push_back((routed, marks));
    }

    /// Says whether nothing is left waiting.
    fn drain(&mut self, deadline: Instant) -> bool {
        let mut is_kept = |(routed, marks): &mut (Routed, Marks)| {
            self.siding.as_mut().is_none_or(|siding| siding.keep(&routed.rejected, marks))
        };
        while let Some((routed, _)) = self.routed.pop_front_if(&mut is_kept) {
            self.lanes.iter_mut().zip(routed.shares).for_each(|(lane, share)| lane.push(share));
        }
        self.lanes.iter_mut().for_each(|lane| lane.drain(deadline, &self.meter));
        if !self.routed.is_empty() {
            std::thread::sleep(SIDING_POLL.min(deadline.saturating_duration_since(Instant::now())));
        }
        self.routed.is_empty() && self.lanes.iter().all(|lane| lane.waiting.is_empty())
    }

    /// Waits up to `wait` for the channels to take all that was sent, and says whether they have.
    pub fn ready(&mut self, wait: Duration) -> bool {
        let deadline = Instant::now() + wait;
        while self.drain(deadline) {
            self.pass_answer_on();
            if !self.replay_next() {
                return true;
            }
        }
        false
    }

    /// Waits about `wait` for the channels to have stored all that was sent, and says whether it may be acknowledged.
    pub fn stored(&mut self, wait: Duration) -> bool {
        let is_stored = |lane: &mut Lane| lane.optional.is_some() || lane.channel.has_stored(&mut lane.fence, wait);
        self.ready(wait) && self.lanes.iter_mut().all(is_stored)
    }

    /// Confirms the replayed letters that are delivered, and says whether it has routed more. The lanes must be empty.
    fn replay_next(&mut self) -> bool {
        let Some(siding) = &mut self.siding else { return false };
        let is_delivered = |(_, fences): &mut (Marks, Vec<Fence>)| {
            self.lanes.iter().zip(fences).all(|(lane, fence)| lane.optional.is_some() || lane.channel.has_passed(fence))
        };
        while let Some((marks, _)) = self.replayed.pop_front_if(is_delivered) {
            siding.confirm(&marks);
        }
        let Some(batch) = siding.next_replayed() else { return false };
        self.replayed.push_back((batch.marks().clone(), self.lanes.iter().map(|_| Fence::default()).collect()));
        self.route(batch);
        true
    }

    /// The source has ended by itself, as it does with `--once`. Sees a replay of its dead letters through.
    pub fn finish_replay(&mut self, stop: &Stop) {
        while self.siding.is_some() && !stop.is_requested() && !(self.ready(SIDING_POLL) && self.replayed.is_empty()) {
            std::thread::sleep(SIDING_POLL);
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        let is_all_routed = self.drain(Instant::now()) || self.routed.is_empty();
        // What can be read again must not get ahead of its dead letters.
        for (routed, _) in self.routed.drain(..).filter(|(_, marks)| marks.is_empty()) {
            if let lost @ 1.. = routed.rejected.len() as u64 {
                self.meter.report(
                    UNSTORED,
                    lost,
                    format_args!("{lost} dead letters could not be stored, and are lost"),
                );
            }
            self.lanes.iter_mut().zip(routed.shares).for_each(|(lane, share)| lane.push(share));
        }
        for lane in &self.lanes {
            lane.waiting.iter().for_each(|batch| lane.channel.put_last(batch));
        }
        if is_all_routed {
            self.pass_answer_on();
        }
    }
}
