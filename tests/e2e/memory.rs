//! What an agent gives back.

use crate::delivery::{CHANNELS, TAIL, TO_OUT};
use crate::support::agent::{Scratch, pipeline};
use crate::support::lines::{assert_exact, numbered};
use crate::support::wait_until;

#[test]
fn the_memory_of_a_burst_is_given_back_while_lines_still_trickle() {
    const BURST: u64 = 300_000;
    /// Less than one buffer for reading or writing.
    const SLACK_KIB: u64 = 900;
    for channel in CHANNELS {
        let scratch = Scratch::with_agent(&pipeline(TAIL, channel, TO_OUT));
        let (agent, mut lines) = (scratch.start(), 0);
        let mut ship = |count: u64| {
            scratch.append("app.log", numbered(lines..lines + count));
            lines += count;
            let written = scratch.path("app.log").metadata().unwrap().len();
            let shipped = || scratch.files("out").iter().flat_map(std::fs::metadata).map(|file| file.len()).sum();
            wait_until("the lines are out", || written <= shipped());
            agent.memory_kib("RssAnon:")
        };
        let quiet_kib = ship(10);
        assert!(ship(BURST) > quiet_kib + SLACK_KIB, "the burst took no memory");
        wait_until("the memory is as before", || ship(1) < quiet_kib + SLACK_KIB);
        agent.stop().expect_code(0);
        assert_exact(&scratch.published("out"), lines);
    }
}
