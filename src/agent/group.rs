//! Sink groups: whose turn it is to take from a channel.
//!
//! Each member has its own runner and thread, like any sinks that share a channel, and a member that
//! fails gives back what it has not committed. A group only decides who may take the next batch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::config::{GroupConfig, Policy};
use crate::flow::{Channel, Take, Ticket};

const FIRST_PENALTY: Duration = Duration::from_secs(2);

/// One member's place in its group. Clones share it.
#[derive(Clone)]
pub struct Seat {
    group: Arc<Group>,
    index: usize,
}

struct Group {
    name: String,
    /// In order of preference.
    sinks: Vec<String>,
    channel: Arc<dyn Channel>,
    rota: Mutex<Rota>,
    changed: Condvar,
}

struct Rota {
    policy: Policy,
    max_penalty: Duration,
    members: Vec<Member>,
    /// The search for the member whose turn it is begins here.
    cursor: usize,
    /// A member is inside the channel, so a batch may be out that no `taken` counts yet.
    is_taking: bool,
    /// The channel has ended, and no batch has been given back since.
    is_drained: bool,
}

#[derive(Clone, Copy, Default)]
struct Member {
    health: Health,
    /// How long it rested last, if it has delivered nothing since.
    penalty: Duration,
    /// The batches that it has neither committed nor given back.
    taken: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Health {
    #[default]
    Sound,
    RestsUntil(Instant),
    /// It has rested, and asks for a batch.
    Due,
    /// It has taken one. The others go on until it has committed that.
    OnTrial,
}

impl Rota {
    fn candidates(&self) -> impl Iterator<Item = usize> {
        let from_cursor = (self.cursor..self.members.len()).chain(0..self.cursor);
        from_cursor.filter(|&index| matches!(self.members[index].health, Health::Sound | Health::Due))
    }

    /// When all have failed, nobody rests: the first to work again takes over.
    fn has_turn(&self, index: usize) -> bool {
        self.candidates().next().is_none_or(|first| first == index)
    }

    /// A member that holds batches is told of the end, so that it commits them. The others may be needed until it has.
    fn has_ended_for(&self, index: usize) -> bool {
        self.is_drained && (self.members[index].taken > 0 || self.members.iter().all(|member| member.taken == 0))
    }

    fn pass_turn(&mut self, index: usize) {
        if self.members[index].health != Health::Sound {
            self.members[index].health = Health::OnTrial;
        }
        self.cursor = match self.policy {
            Policy::Failover => 0,
            Policy::RoundRobin => (index + 1) % self.members.len(),
            Policy::Random => fastrand::choice(self.candidates().collect::<Vec<_>>()).unwrap_or(0),
        };
    }
}

impl Seat {
    /// A seat for each of `sinks`, which are the members of `config` that drain `channel`.
    pub fn for_all(config: &GroupConfig, sinks: Vec<String>, channel: Arc<dyn Channel>) -> Vec<Self> {
        let (policy, max_penalty, members) = (config.policy, config.max_penalty, vec![Member::default(); sinks.len()]);
        let cursor = if policy == Policy::Random { fastrand::usize(..sinks.len().max(1)) } else { 0 };
        let rota = Mutex::new(Rota { policy, max_penalty, members, cursor, is_taking: false, is_drained: false });
        let group = Arc::new(Group { name: config.name.clone(), sinks, channel, rota, changed: Condvar::new() });
        (0..group.sinks.len()).map(|index| Self { group: group.clone(), index }).collect()
    }

    pub fn group(&self) -> &str {
        &self.group.name
    }

    pub fn sink(&self) -> &str {
        &self.group.sinks[self.index]
    }

    /// Whether it is sound, and so is a member that the group prefers.
    pub fn is_standing_by(&self) -> bool {
        let rota = self.group.rota.lock();
        let is_sound = |index: usize| rota.members[index].health == Health::Sound;
        rota.policy == Policy::Failover && is_sound(self.index) && (0..self.index).any(is_sound)
    }

    /// [`Channel::take`], in this member's turn.
    pub(super) fn take(&self, wait: Duration) -> Take {
        let (Group { channel, changed, .. }, now) = (&*self.group, Instant::now());
        let mut rota = self.group.rota.lock();
        if matches!(rota.members[self.index].health, Health::RestsUntil(time) if time <= now) {
            rota.members[self.index].health = Health::Due;
            channel.wake();
        }
        let may_take = |rota: &Rota| !rota.is_taking && !rota.is_drained && rota.has_turn(self.index);
        if !may_take(&rota) && !rota.has_ended_for(self.index) {
            changed.wait_for(&mut rota, wait);
        }
        if !may_take(&rota) {
            return if rota.has_ended_for(self.index) { Take::End } else { Take::Idle };
        }
        rota.is_taking = true;
        drop(rota);
        let taken = channel.take(wait.saturating_sub(now.elapsed()));
        let mut rota = self.group.rota.lock();
        rota.is_taking = false;
        // A batch may have been given back meanwhile, which cannot happen under the lock.
        let taken = if matches!(taken, Take::End) { channel.take(Duration::ZERO) } else { taken };
        rota.is_drained = matches!(taken, Take::End);
        if let Take::Batch(batch, _) = &taken {
            rota.members[self.index].taken += 1;
            if !batch.is_empty() {
                rota.pass_turn(self.index);
            }
        }
        if rota.is_drained || rota.candidates().next() != Some(self.index) {
            changed.notify_all();
        }
        if rota.is_drained && !rota.has_ended_for(self.index) { Take::Idle } else { taken }
    }

    /// [`Channel::commit`], of batches that held `events` in all.
    pub(super) fn commit(&self, tickets: &[Ticket], events: u64) {
        self.group.channel.commit(tickets);
        let mut rota = self.group.rota.lock();
        let member = &mut rota.members[self.index];
        member.taken -= tickets.len();
        if events > 0 && member.health != Health::Sound {
            (member.health, member.penalty) = (Health::Sound, Duration::ZERO);
            tracing::info!("sink group {}: {} delivers again", self.group(), self.sink());
            self.group.channel.wake();
        }
        self.group.changed.notify_all();
    }

    pub(super) fn give_back(&self, tickets: &[Ticket]) {
        let mut rota = self.group.rota.lock();
        rota.members[self.index].taken -= tickets.len();
        rota.is_drained &= tickets.is_empty();
        self.group.channel.give_back(tickets);
        self.group.changed.notify_all();
    }

    /// The member has failed, and rests while others can do its work.
    pub(super) fn rest(&self) {
        let mut rota = self.group.rota.lock();
        let Member { health, penalty, taken } = rota.members[self.index];
        if matches!(health, Health::RestsUntil(_)) {
            return;
        }
        let penalty = FIRST_PENALTY.max(penalty * 2).min(rota.max_penalty);
        rota.members[self.index] = Member { health: Health::RestsUntil(Instant::now() + penalty), penalty, taken };
        if health == Health::Sound {
            let next = rota.candidates().next().map(|next| format!("{} takes over", self.group.sinks[next]));
            let next = next.as_deref().unwrap_or("so have all the others");
            tracing::warn!("sink group {}: {} has failed, and {next}", self.group(), self.sink());
        }
        self.group.changed.notify_all();
    }

    /// Ends the waits of the members.
    pub(super) fn wake(&self) {
        self.group.changed.notify_all();
    }
}
