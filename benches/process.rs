//! A process whose time, CPU and memory are measured from outside.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::time::clock_getcpuclockid;
use rustix::process::{WaitId, WaitIdOptions, waitid};

use crate::support::java::Daemon;

const POLL_INTERVAL: Duration = Duration::from_millis(2);
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// What one run took.
#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    /// How much of the input it delivered, up to 1.
    pub share: f64,
}

/// Dropping it kills the process.
pub struct Measured {
    daemon: Daemon,
    started: Instant,
    peak_mib: f64,
}

impl Measured {
    /// Starts `command` in `dir`, which also gets its log.
    pub fn start(mut command: Command, dir: &Path) -> Self {
        let started = Instant::now();
        Self { daemon: Daemon::start(command.current_dir(dir), &dir.join("process.out")), started, peak_mib: 0.0 }
    }

    /// Since the start.
    pub fn usage(&mut self) -> Usage {
        self.sample_memory();
        let pid = nix::unistd::Pid::from_raw(self.daemon.pid().as_raw_pid());
        let cpu = Duration::from(clock_getcpuclockid(pid).unwrap().now().unwrap());
        let seconds = self.started.elapsed().as_secs_f64();
        Usage { seconds, cpu_seconds: cpu.as_secs_f64(), peak_mib: self.peak_mib, share: 1.0 }
    }

    /// The percentage of a core that the process uses while `work` runs.
    pub fn load_during(&mut self, work: impl FnOnce()) -> f64 {
        let before = self.usage();
        work();
        let after = self.usage();
        self.assert_running();
        100.0 * (after.cpu_seconds - before.cpu_seconds) / (after.seconds - before.seconds)
    }

    /// The kernel keeps the peak, but only while the process lives.
    fn sample_memory(&mut self) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.daemon.pid())).unwrap_or_default();
        let kib =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
        self.peak_mib = self.peak_mib.max(kib.unwrap_or(0.0) / 1024.0);
    }

    /// Whether it succeeded, once it has ended. It is not reaped, so that its clock can still be read.
    fn outcome(&self) -> Option<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.daemon.pid()), options).unwrap().map(|status| status.exit_status() == Some(0))
    }

    fn assert_running(&self) {
        assert!(self.outcome().is_none(), "it ended early:\n{}", self.daemon.log());
    }

    /// Waits for its end, and expects success.
    pub fn finish(mut self) -> Usage {
        while self.outcome().is_none() {
            assert!(self.started.elapsed() < TIME_LIMIT, "it never ended:\n{}", self.daemon.log());
            self.sample_memory();
            std::thread::sleep(POLL_INTERVAL);
        }
        assert_eq!(self.outcome(), Some(true), "it failed:\n{}", self.daemon.log());
        self.usage()
    }

    /// Waits until `progress` reaches `goal`, or has stood still for `patience`, and gives the usage
    /// as of its last change.
    pub fn follow(&mut self, goal: u64, patience: Duration, progress: impl Fn() -> u64) -> Usage {
        let (mut reached, mut changed, mut usage) = (0, Instant::now(), self.usage());
        while reached < goal && changed.elapsed() < patience && self.started.elapsed() < TIME_LIMIT {
            self.assert_running();
            std::thread::sleep(POLL_INTERVAL);
            let now = progress();
            if now > reached {
                (reached, changed, usage) = (now, Instant::now(), self.usage());
            }
        }
        assert!(reached > 0, "it wrote nothing:\n{}", self.daemon.log());
        Usage { share: (reached as f64 / goal as f64).min(1.0), ..usage }
    }
}
