//! What becomes of a generation that has been read to its end, or has disappeared.

use std::time::Duration;

use super::Tailer;
use super::generation::Key;
use super::identity::age;
use super::record::{Fate, Gap, Presence, Reason};
use crate::event::{Batch, now_ms};
use crate::telemetry::{Gauge, Incident};

const BYTES_LOST: Incident = Incident::loss("bytes_lost");
const TRUNCATED: Incident = Incident::warning("files_truncated");
const GONE: Incident = Incident::warning("files_gone");
const HELD_OPEN: Incident = Incident::warning("deleted_bytes_held");
const NOT_PUT_AWAY: Incident = Incident::warning("files_not_put_away");

/// How long a rotated or deleted file must be still before its writer is taken to have left it.
const ROTATE_WAIT: Duration = Duration::from_secs(5);
/// The same for a file that a writer is seen to hold, and with `--once` for any file.
const LONG_WAIT: Duration = Duration::from_secs(300);
/// How long a position is kept once its file is known to be over.
const SHORT_RETENTION: Duration = Duration::from_secs(60);
/// The same for a file that may be back, as after a remount.
const LONG_RETENTION: Duration = Duration::from_secs(24 * 3600);

/// When something is to be done.
enum When {
    Now,
    After(Duration),
    Never,
}

impl When {
    fn idle_for(wanted: Duration, idle: Duration) -> Self {
        if idle >= wanted { Self::Now } else { Self::After(wanted - idle) }
    }
}

impl Tailer {
    /// The generation has nothing more to read for now.
    pub(super) fn wind_up(&mut self, key: Key, emit: &mut impl FnMut(Batch)) {
        if self.table[key].is_searching() {
            return;
        }
        if self.table[key].has_half_line() && !self.wind_up_half_line(key, emit) {
            return;
        }
        let has_waiting_heir = self.table[key].place.goal.is_some();
        self.let_next_go(key);
        if self.table[key].has_open_record() && (has_waiting_heir || self.heir_is_due(key)) {
            return self.wake_after(key, Duration::from_millis(50));
        }
        if let Some(timeout) = self.table[key].pending_timeout() {
            let idle = self.table[key].stirred_at.elapsed();
            let when = match self.once {
                Some(_) => When::Now,
                None => When::idle_for(timeout, idle),
            };
            if !self.is_time(key, when) {
                return;
            }
            self.with_decoder(key, |decoder| decoder.flush_pending(emit));
        }
        // No timer ends the partial record of a container runtime: like a half line, it waits for its rest.
        if self.table[key].has_open_record() && !self.wind_up_half_line(key, emit) {
            return;
        }
        let generation = &self.table[key];
        match generation.record.presence {
            Presence::Named if self.settings.spool.is_some() => self.wind_up_spooled(key),
            Presence::Named if generation.is_sealed() || !generation.is_shipped() => self.table.release(key),
            Presence::Named | Presence::Truncated => {}
            Presence::Unnamed => self.wind_up_nameless(key),
            Presence::Gone { since_ms, fate } => self.wind_up_gone(key, since_ms, fate),
        }
    }

    /// Whether the next generation has lines, and is about to take over this one's unfinished record.
    fn heir_is_due(&self, key: Key) -> bool {
        self.table.after(key).map(|next| &self.table[next]).is_some_and(|next| {
            next.read.offset == 0 && next.has_unread() && (next.is_queued || !next.is_saved) && self.is_rotated(key)
        })
    }

    /// Says whether it is `When::Now` and a fresh look still shows nothing new; otherwise arranges another turn.
    fn is_time(&mut self, key: Key, when: When) -> bool {
        match when {
            When::Now => {
                let was = (self.table[key].record.stamp.length, self.table[key].record.presence);
                if self.once.is_none() || self.settings.spool.is_some() {
                    self.inspect(key);
                }
                self.table.contains(key)
                    && was == (self.table[key].record.stamp.length, self.table[key].record.presence)
            }
            When::After(delay) => {
                self.wake_after(key, delay);
                false
            }
            When::Never => false,
        }
    }

    /// When the writer can be taken to have left a file that has been still for `idle`.
    fn writer_leaves(&mut self, key: Key, wait: Duration, idle: Duration) -> When {
        if idle >= wait && self.writers.hold(self.table[key].record.id, idle) {
            return if self.once.is_some() { When::Never } else { When::After(wait.max(Duration::from_secs(1))) };
        }
        When::idle_for(wait, idle)
    }

    /// When nothing more is to be expected in the file.
    fn end_of_life(&mut self, key: Key) -> When {
        let generation = &self.table[key];
        let idle = generation.stirred_at.elapsed();
        let is_followed = self.once.is_none() && self.settings.spool.is_none();
        if is_followed && generation.is_sealed() && generation.has_open_record() && !generation.has_half_line() {
            // The rest of the record is about to be written to the log's next file.
            When::idle_for(ROTATE_WAIT, idle)
        } else if generation.is_sealed() || self.once.is_some_and(|once| once.finish) {
            When::Now
        } else if let Some(spool) = &self.settings.spool {
            self.writer_leaves(key, spool.settle, idle)
        } else if self.once.is_some() && age(generation.record.stamp.modified) >= LONG_WAIT {
            When::Now
        } else if !self.is_rotated(key) {
            When::Never
        } else if idle >= LONG_WAIT {
            When::Now
        } else {
            self.writer_leaves(key, if self.once.is_some() { Duration::ZERO } else { ROTATE_WAIT }, idle)
        }
    }

    /// Ships the half line if it will never be finished, and says whether the winding up goes on.
    fn wind_up_half_line(&mut self, key: Key, emit: &mut impl FnMut(Batch)) -> bool {
        let idle = self.table[key].stirred_at.elapsed();
        let when = match (self.end_of_life(key), self.settings.flush_unterminated_after) {
            (When::Now, _) => When::Now,
            (_, Some(wanted)) if idle >= wanted => When::Now,
            (When::After(delay), Some(wanted)) => When::After(delay.min(wanted - idle)),
            (When::Never, Some(wanted)) if self.once.is_none() => When::After(wanted - idle),
            (when, _) => when,
        };
        match when {
            When::Never => return true,
            When::After(delay) => {
                self.wake_after(key, delay);
                return idle >= ROTATE_WAIT || !self.is_rotated(key);
            }
            When::Now if !self.is_time(key, When::Now) => return false,
            When::Now => {}
        }
        let generation = &mut self.table[key];
        if generation.reader.is_none() {
            // The half line was dropped with the descriptor, and has to be read again.
            generation.read = generation.emitted.into();
            self.enqueue(key);
            return false;
        }
        self.with_decoder(key, |decoder| decoder.flush(emit));
        true
    }

    /// Whether the file is over and all its lines are committed; if not, arranges another look.
    fn is_finished(&mut self, key: Key) -> bool {
        let when = match self.end_of_life(key) {
            When::Now if self.table[key].has_half_line() || self.table[key].has_open_record() => When::Never,
            When::Now if self.table.is_committed(key) => When::Now,
            When::Now if self.once.is_some() => When::Never,
            When::Now => When::After(self.settings.poll_interval),
            when => when,
        };
        self.is_time(key, when)
    }

    fn wind_up_nameless(&mut self, key: Key) {
        if self.once.is_some() {
            return;
        }
        // No change event names a deleted file.
        self.wake_after(key, self.settings.poll_interval);
        // When descriptors are short, a drained file does not wait for a late writer.
        let generation = &self.table[key];
        let is_drained = generation.read.offset == generation.emitted.offset && !generation.has_open_record();
        let must_go = self.table.is_crowded() && is_drained && self.table.is_committed(key);
        if (must_go && self.is_time(key, When::Now)) || (!must_go && self.is_finished(key)) {
            self.table.release(key);
            self.declare_gone(key, Fate::Drained);
        }
    }

    pub(super) fn wind_up_spooled(&mut self, key: Key) {
        if self.table[key].is_shipped()
            && self.table[key].read.offset >= self.table[key].record.length()
            && self.is_finished(key)
        {
            self.put_away(key);
        }
    }

    /// Hands a finished file back to its spool folder.
    fn put_away(&mut self, key: Key) {
        let (Some(spool), path) = (&self.settings.spool, &self.table[key].record.path) else { return };
        // After a crash it may be found already renamed.
        match if self.settings.wants(path) { spool.folder.complete(path) } else { Ok(()) } {
            Ok(()) => {
                self.spool_is_unsynced = true;
                self.table.retire(key);
            }
            Err(error) => {
                self.meter.report(NOT_PUT_AWAY, 1, format_args!("{path} is shipped, but stays where it is: {error}"));
                if self.once.is_none() {
                    self.wake_after(key, SHORT_RETENTION);
                }
            }
        }
    }

    fn wind_up_gone(&mut self, key: Key, since_ms: i64, fate: Fate) {
        let may_be_back = fate == Fate::Vanished && self.table.after(key).is_none() && self.settings.spool.is_none();
        let retention = if may_be_back { LONG_RETENTION } else { SHORT_RETENTION };
        let left = retention.saturating_sub(age(since_ms.saturating_mul(1_000_000)));
        if left.is_zero() && self.table.is_committed(key) && !self.agenda.is_unsettled(self.table[key].record.chain()) {
            self.table.retire(key);
        } else if self.once.is_none() {
            self.wake_after(key, left.max(Duration::from_secs(1)));
        }
    }

    /// A search for the generation has failed, or there is no need for one.
    pub(super) fn declare_gone(&mut self, key: Key, fate: Fate) {
        self.table.edit(key, |record| record.presence = Presence::Gone { since_ms: now_ms(), fate });
        self.enqueue(key);
        let generation = &mut self.table[key];
        if generation.reader.is_none() {
            generation.read = generation.emitted.into();
        }
        let (record, reached) = (&generation.record, generation.read.offset);
        if !generation.is_shipped() {
            return;
        }
        if reached < record.length() {
            let reason = match fate {
                _ if self.given_up.remove(&key) => Reason::DeletedLimit,
                Fate::Truncated => Reason::Truncated,
                _ => Reason::Deleted,
            };
            return self.account_loss(key, reached, self.table[key].record.extent(), reason);
        }
        let path = &record.path;
        if !record.has_live_name() || record.landmarks.is_empty() || self.settings.spool.is_some() {
            return;
        }
        let unseen = format_args!("if anything was written after byte {reached}, it was not shipped");
        match fate {
            Fate::Truncated => {
                self.meter.report(TRUNCATED, 1, format_args!("{path} was truncated, and no copy was found; {unseen}"));
            }
            Fate::Vanished => self.meter.report(GONE, 1, format_args!("{path} is gone; {unseen}")),
            Fate::Drained => {}
        }
    }

    /// The bytes from `from` to `to` are out of reach. Reports those not reported before.
    pub(super) fn account_loss(&mut self, key: Key, from: u64, to: u64, reason: Reason) {
        let record = &mut self.table[key].record;
        let gap = (from < to).then(|| Gap { from, bytes: to - from, reason });
        let reported = std::mem::replace(&mut record.lost, gap).map_or(0, |gap| gap.bytes);
        if let Some(gap) = gap.filter(|gap| gap.bytes > reported) {
            let message = format_args!("{}: lost {gap}", record.label());
            self.meter.report(BYTES_LOST, gap.bytes - reported, message);
        }
        self.table.touch(key);
    }

    /// Tells of the space that deleted files take up, and gives up the oldest beyond the limit.
    pub(super) fn limit_deleted(&mut self) {
        let is_deleted = |key: &Key| {
            let content = self.table[*key].content.as_ref();
            content.is_some_and(|content| content.status().is_ok_and(|status| status.is_deleted))
        };
        let deleted: Vec<Key> = self.table.nameless().filter(is_deleted).collect();
        let mut held: u64 = deleted.iter().map(|&key| self.table[key].record.stamp.length).sum();
        self.meter.set(Gauge::DeletedBytes, held);
        self.told_held.retain(|key| deleted.binary_search(key).is_ok());
        for key in deleted {
            let generation = &self.table[key];
            let (path, bytes) = (&generation.record.path, generation.record.stamp.length);
            if generation.stirred_at.elapsed() < Duration::from_secs(1) || self.table.floor(key) >= bytes {
                continue;
            }
            let is_overdue = generation.stirred_at.elapsed() > ROTATE_WAIT && !self.table.is_committed(key);
            if self.settings.max_deleted_bytes.is_some_and(|limit| held > limit) {
                held -= bytes;
                self.given_up.insert(key);
                self.table.release(key);
                self.lose_home(key, Presence::Unnamed);
            } else if (generation.has_unread() || is_overdue) && self.told_held.insert(key) {
                let message =
                    format_args!("{path} was deleted and is kept open until delivered; such files hold {held} bytes");
                self.meter.report(HELD_OPEN, bytes, message);
            }
        }
    }
}
