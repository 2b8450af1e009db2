//! The signals that do not stop an agent: SIGUSR1 reopens its log, and SIGHUP reloads it.

use std::io;

use signal_hook::consts::{SIGHUP, SIGUSR1, SIGXFSZ};

use super::log;
use crate::agent::Handle;

/// From `listen` on they are kept, not fatal, however long the start takes.
pub struct Signals(signal_hook::iterator::Signals);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        // With SIGXFSZ caught, a file that outgrows `ulimit -f` is a failed write like any other.
        let signals = signal_hook::iterator::Signals::new([SIGUSR1, SIGXFSZ])?;
        // That is how `nohup` asks a process to outlive its terminal.
        if !is_ignored(SIGHUP) {
            signals.add_signal(SIGHUP)?;
        }
        Ok(Self(signals))
    }

    /// Acts on them for as long as the process lives.
    pub fn serve(mut self, agent: Handle) -> io::Result<()> {
        let serve = move || {
            for signal in self.0.forever() {
                match signal {
                    // The agent logs the outcome.
                    SIGHUP => drop(agent.reload()),
                    SIGUSR1 => log::reopen(),
                    _ => {}
                }
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(serve).map(drop)
    }
}

fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
