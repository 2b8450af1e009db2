//! Up to what time a running command's output has been read.

use std::time::{Duration, Instant};

use crate::event::now_ms;
use crate::flow::{HALF_LINE_PATIENCE, Outlet, Question};
use crate::records::Decoder;

/// However small the grace, a command gets this long to fail or to go on printing.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

pub struct Answering {
    started: Instant,
    reads_time: bool,
    /// A moment, and how much the command had printed by then.
    goal: Option<(i64, u64)>,
}

impl Answering {
    pub fn new(reads_time: bool) -> Self {
        Self { started: Instant::now(), reads_time, goal: None }
    }

    /// `unread` bytes are in the pipe, and the last came from it `silent` ago.
    pub fn answer(&mut self, asked: Question, decoder: &Decoder, unread: usize, silent: Duration, outlet: &mut Outlet) {
        let (emitted, now_ms, patience) = (decoder.emitted(), now_ms(), asked.grace.max(LEAST_PATIENCE));
        let printed = emitted.offset + (decoder.held_bytes() + unread) as u64;
        // A pipe has no end, so only silence shows that lines with earlier times are not still to come.
        if self.reads_time && (unread > 0 || silent < patience) {
            if let Some(time_ms) = emitted.time_ms.filter(|&time_ms| time_ms <= now_ms) {
                outlet.has_read(time_ms);
            }
            return outlet.is_held_up("the command still prints lines with earlier times");
        }
        let (goal_ms, goal) = *self.goal.get_or_insert((now_ms, printed));
        let is_abandoned = unread == 0 && decoder.pending_timeout().is_none() && silent >= HALF_LINE_PATIENCE;
        if emitted.offset < goal && !is_abandoned {
            outlet.is_held_up("the command's output is unread, or ends in an unfinished record");
        } else if self.started.elapsed() >= patience {
            self.goal = None;
            outlet.has_read(goal_ms);
        }
    }
}
