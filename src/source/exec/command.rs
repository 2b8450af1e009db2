//! Runs a real command, reports its end, and starts it again if asked to.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use rustix::fs::Access;
use rustix::process::Signal;

use super::Options;
use super::group::Group;
use super::read_up_to::Answering;
use super::run::{Run, TICK};
use super::stderr::ErrorLog;
use crate::event::now_ms;
use crate::flow::{Context, Outlet, Source, Stop};
use crate::records::{Decoding, Origin};
use crate::telemetry::{Incident, Meter};
use crate::units::Period;

/// Failures in a row double the pause up to this. A run this long ends the row.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// Keeps a command that ends at once from taking a core.
const MIN_PAUSE: Duration = Duration::from_millis(10);

const ENDED: Incident = Incident::warning("commands_ended");
const RESTARTED: Incident = Incident::warning("commands_restarted_after_failure");
/// Whatever the command was to print from then on is missing.
const FAILED: Incident = Incident::loss("commands_failed");

pub struct CommandSource {
    /// Only the first of them is ever logged, because arguments may hold passwords.
    words: Vec<String>,
    restart: Option<Period>,
    is_once: bool,
    reads_time: bool,
    decoding: Arc<Decoding>,
    errors: ErrorLog,
    meter: Meter,
}

impl CommandSource {
    pub fn new(options: &Options, context: Context) -> Self {
        let Context { meter, buffers, once, .. } = context;
        Self {
            words: options.words.clone(),
            restart: options.restart.filter(|_| once.is_none()),
            is_once: once.is_some(),
            reads_time: options.records.reads_time(),
            decoding: Decoding::new(&options.records, None, buffers, meter.clone()),
            errors: ErrorLog::new(meter.clone(), options.log_stderr),
            meter,
        }
    }

    /// Runs the command to its end. The error says how it failed.
    fn run_command(&mut self, is_first: bool, outlet: &mut Outlet, stop: &Stop) -> anyhow::Result<()> {
        let (group, pipes) = Group::start(&self.words)?;
        if is_first {
            tracing::info!("{}: started {:?} as process {}", self.meter, self.words[0], group.id());
        }
        let decoder = self.decoding.decoder(Origin { name: "the command's output".into(), ..Origin::default() });
        let answering = Answering::new(self.reads_time);
        let run = Run::new(group, pipes, decoder, &mut self.errors, &self.meter, self.is_once, answering);
        let status = run.finish(outlet, stop);
        let last_words = self.errors.finish().map(|line| format!("; its last line of stderr was: {line}"));
        let Some(status) = status?.filter(|status| !status.success()) else { return Ok(()) };
        // A service manager may signal the command just before the agent, and that is no failure.
        if status.signal() == Some(Signal::TERM.as_raw()) {
            stop.sleep_unless_requested(TICK);
        }
        anyhow::ensure!(stop.is_requested(), "the command has failed ({status}){}", last_words.unwrap_or_default());
        Ok(())
    }
}

impl Source for CommandSource {
    fn run(&mut self, outlet: &mut Outlet, stop: &Stop) -> anyhow::Result<()> {
        let (mut failures, mut is_first) = (0u32, true);
        while !stop.is_requested() {
            let (started, started_ms) = (Instant::now(), now_ms());
            let outcome = self.run_command(std::mem::take(&mut is_first), outlet, stop);
            match outcome {
                Err(_) => outlet.is_held_up("the command has failed"),
                Ok(()) if stop.is_requested() => {}
                Ok(()) if self.is_once || self.restart.is_some() => outlet.has_read(started_ms),
                // It has said all that it ever will.
                Ok(()) => outlet.has_read(i64::MAX),
            }
            if outcome.is_ok() && (self.is_once || stop.is_requested()) {
                break;
            }
            let (has_failed, has_run_long) = (outcome.is_err(), started.elapsed() > MAX_BACKOFF);
            let end =
                outcome.map_or_else(|error| format!("{error:#}"), |()| "the command has ended (exit status: 0)".into());
            let Some(Period(throttle)) = self.restart else {
                let advice = if self.is_once { "" } else { "; it runs again only with restart = true" };
                self.meter.report(if has_failed { FAILED } else { ENDED }, 1, format_args!("{end}{advice}"));
                break;
            };
            let earlier_failures = if has_failed && !has_run_long { failures } else { 0 };
            failures = earlier_failures.saturating_add(u32::from(has_failed));
            let pause = pause(throttle, earlier_failures);
            let incident = if has_failed { RESTARTED } else { ENDED };
            self.meter.report(incident, 1, format_args!("{end}; it restarts in {}", Period(pause)));
            stop.sleep_unless_requested(pause);
            while !stop.is_requested() && !outlet.ready(TICK) {}
        }
        Ok(())
    }
}

/// The file that the system would run for this name.
pub fn find_program(name: &str) -> anyhow::Result<PathBuf> {
    let can_run = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if name.contains('/') {
        let path = Some(PathBuf::from(name)).filter(can_run);
        return path.with_context(|| format!("cannot run {name:?}: it is missing or not executable"));
    }
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    let path = std::env::split_paths(&folders).map(|folder| folder.join(name)).find(can_run);
    path.with_context(|| format!("cannot run {name:?}: no folder of PATH has such a program"))
}

fn pause(throttle: Duration, earlier_failures: u32) -> Duration {
    throttle.max(MIN_PAUSE).saturating_mul(2u32.saturating_pow(earlier_failures)).min(MAX_BACKOFF.max(throttle))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_a_minute_and_is_never_below_the_throttle() {
        let pauses =
            |seconds| [0, 1, 2, 6, 99].map(|failures| pause(Duration::from_secs(seconds), failures).as_millis());
        assert_eq!(pauses(1), [1000, 2000, 4000, 60_000, 60_000]);
        assert_eq!(pauses(0), [10, 20, 40, 640, 60_000]);
        assert_eq!(pauses(300), [300_000; 5]);
    }
}
