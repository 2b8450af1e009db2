//! A writer, the real logrotate every second, and `kill -9` at random.

use std::process::Command;
use std::time::{Duration, Instant};

use super::agent::Process;
use super::lines::assert_exact;
use super::tailing::{Case, LOG, Way, descriptors, peak_memory_kib};

const LINES_PER_STEP: u64 = 50;
/// By now the first generations have been rotated away and forgotten, so nothing may grow any more.
const WARM_UP: Duration = Duration::from_secs(150);

/// Rotates `logs/app.log` once, with these directives.
pub fn logrotate(case: &Case, directives: &str) {
    let rule = format!("\"{}\" {{\nrotate 30\nmissingok\n{directives}\n}}\n", case.path(LOG).display());
    case.write("logrotate.conf", rule);
    // It lives in sbin, which is not on every user's PATH.
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    let mut command = Command::new("logrotate");
    command
        .env("PATH", path)
        .arg("--force")
        .arg("--state")
        .args(["logrotate.state", "logrotate.conf"].map(|name| case.path(name)));
    let output = command.output().expect("logrotate is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The peak memory in KiB, the descriptors, and the bytes of the ledger.
fn usage(case: &Case, agent: &Process) -> [u64; 3] {
    [peak_memory_kib(agent), descriptors(agent).len() as u64, case.path("state/ledger.0").metadata().unwrap().len()]
}

/// Runs through both channels at once, and expects each line once, whole and in order.
pub fn run(duration: Duration) {
    std::thread::scope(|scope| {
        for (channel, seed) in [("memory", 1), ("file", 2)] {
            scope.spawn(move || soak(Way { channel, events: true }, seed, duration));
        }
    });
}

fn soak(way: Way, seed: u64, duration: Duration) {
    let case = Case::new(way, "paths = ['logs/app.log']");
    let mut random = fastrand::Rng::with_seed(seed);
    let (started, mut agent) = (Instant::now(), case.start());
    let (mut written, mut kills, mut rotations) = (0, 0, 0);
    let mut next_kill = Duration::ZERO;
    // The peaks of the first and the second half of the time after the warm-up.
    let mut peaks = [[0; 3]; 2];
    std::thread::scope(|scope| {
        let rotator = scope.spawn(|| {
            while started.elapsed() < duration {
                std::thread::sleep(Duration::from_secs(1));
                // Compressing at once would lose lines that no reader of a stopped agent could save.
                logrotate(&case, "nocreate\ncompress\ndelaycompress");
                rotations += 1;
            }
        });
        while !rotator.is_finished() {
            case.log(LOG, written..written + LINES_PER_STEP);
            written += LINES_PER_STEP;
            std::thread::sleep(Duration::from_millis(5));
            let now = started.elapsed();
            if now >= next_kill {
                if now > WARM_UP {
                    let peak = &mut peaks[usize::from(now > (WARM_UP + duration) / 2)];
                    peak.iter_mut().zip(usage(&case, &agent)).for_each(|(peak, used)| *peak = used.max(*peak));
                }
                assert!(!agent.has_ended() && !agent.log().contains("lost"), "{}", agent.log());
                agent.signal(rustix::process::Signal::KILL);
                super::wait_until("the agent is dead", || agent.has_ended());
                agent = case.start();
                kills += 1;
                // Now and then a long life, in which a leak would show.
                let longest = if now > WARM_UP && kills % 20 == 0 { 40_000 } else { 2000 };
                next_kill = started.elapsed() + Duration::from_millis(random.u64(longest / 20..longest));
            }
        }
    });
    agent.stop().expect_code(0);
    case.once();
    assert_exact(&case.published("out"), written);
    case.command_on_state(&["audit"]).expect_code(0);
    println!(
        "{way:?}: {written} lines, {rotations} rotations, {kills} kills; KiB, descriptors, state bytes: {peaks:?}"
    );
    for (earlier, later) in peaks[0].into_iter().zip(peaks[1]) {
        assert!(later <= earlier * 3 / 2, "memory, descriptors or state have grown: {peaks:?}");
    }
}
