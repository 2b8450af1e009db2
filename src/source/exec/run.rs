//! One run of a command: reading both its pipes, and ending it.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::group::{Group, Pipes};
use super::read_up_to::Answering;
use super::stderr::ErrorLog;
use crate::flow::{Outlet, Stop};
use crate::records::Decoder;
use crate::telemetry::{Incident, Meter};

/// How often a silent command is checked on.
pub const TICK: Duration = Duration::from_millis(100);
/// Under load, output is gathered this long into one batch.
const GATHER: Duration = Duration::from_millis(2);
/// The time from SIGTERM to SIGKILL, or half of what is left of `stop_timeout` if that is less.
const GRACE: Duration = Duration::from_secs(5);
/// With `--once`, how long what a command has left running may be silent.
const LINGER: Duration = Duration::from_secs(2);
/// How much is read past a full channel at a stop, so that the command can finish its last output.
const OVERRUN_BYTES: usize = 8 << 20;

const KILLED: Incident = Incident::warning("commands_killed");

pub struct Run<'a> {
    group: Group,
    /// Each is `None` after its end.
    stdout: Option<PipeReader>,
    stderr: Option<PipeReader>,
    decoder: Decoder,
    errors: &'a mut ErrorLog,
    meter: &'a Meter,
    is_once: bool,
    last_output: Instant,
    answering: Answering,
}

impl<'a> Run<'a> {
    pub fn new(
        group: Group,
        pipes: Pipes,
        decoder: Decoder,
        errors: &'a mut ErrorLog,
        meter: &'a Meter,
        is_once: bool,
        answering: Answering,
    ) -> Self {
        let (stdout, stderr) = (Some(pipes.stdout), Some(pipes.stderr));
        Self { group, stdout, stderr, decoder, errors, meter, is_once, last_output: Instant::now(), answering }
    }

    /// Ships all the output and leaves no process. Returns the command's status, unless the stop ended it.
    pub fn finish(mut self, outlet: &mut Outlet, stop: &Stop) -> io::Result<Option<ExitStatus>> {
        let ended = self.follow(outlet, stop).and_then(|status| self.end(outlet, stop).map(|()| status));
        self.decoder.flush(&mut |batch| outlet.send(batch));
        ended
    }

    fn follow(&mut self, outlet: &mut Outlet, stop: &Stop) -> io::Result<Option<ExitStatus>> {
        let mut last_seen_running = Instant::now();
        loop {
            let status = self.group.status()?;
            if status.is_none() {
                last_seen_running = Instant::now();
            }
            // A command that succeeds may have left the printing to jobs in the background.
            let has_lingered =
                self.is_once && self.last_output.max(last_seen_running).elapsed() > LINGER && self.unread_bytes()? == 0;
            if stop.is_requested()
                || status.is_some_and(|status| !status.success() || self.stdout.is_none() || has_lingered)
            {
                return Ok(status);
            }
            if let Some(question) = outlet.question() {
                let (unread, silent) = (self.unread_bytes()?, self.last_output.elapsed());
                self.answering.answer(question, &self.decoder, unread, silent, outlet);
            }
            self.step(outlet, false)?;
        }
    }

    fn end(&mut self, outlet: &mut Outlet, stop: &Stop) -> io::Result<()> {
        self.group.signal(Signal::TERM);
        self.group.signal(Signal::CONT);
        let signalled = Instant::now();
        let grace = || stop.deadline().map_or(GRACE, |end| GRACE.min(end.saturating_duration_since(signalled) / 2));
        let mut overrun = 0;
        while self.stdout.is_some() || self.group.status()?.is_none() {
            if signalled.elapsed() >= grace() {
                let message = format_args!("the command is killed, as it has not ended {:.1?} after SIGTERM", grace());
                self.meter.report(KILLED, 1, message);
                break;
            }
            let is_full = !outlet.ready(Duration::ZERO);
            let read = self.step(outlet, overrun < OVERRUN_BYTES)?;
            overrun += if is_full { read } else { 0 };
        }
        self.group.signal(Signal::KILL);
        // Only what is there now, because a process that has left the group could write for ever.
        let mut left = self.unread_bytes()?;
        while left > 0 && self.stdout.is_some() {
            left = left.saturating_sub(self.read_output(outlet)?);
        }
        self.read_errors()
    }

    /// Waits a tick at most, reads what has come, and returns how much output that was.
    fn step(&mut self, outlet: &mut Outlet, past_full: bool) -> io::Result<usize> {
        // A full channel leaves the output in the pipe, which in turn holds up the command.
        if !past_full && !outlet.ready(TICK) {
            return self.read_errors().map(|()| 0);
        }
        let silent = self.last_output.elapsed();
        let until_flush = self.decoder.pending_timeout().map(|timeout| timeout.saturating_sub(silent));
        // The exit usually follows the end of the output at once.
        let tick = if self.stdout.is_some() { TICK } else { silent.clamp(GATHER, TICK) };
        let [has_output, has_errors] =
            readable([&self.stdout, &self.stderr].map(Option::as_ref), until_flush.unwrap_or(tick).min(tick))?;
        if has_errors {
            self.read_errors()?;
        }
        if has_output {
            return self.read_output(outlet);
        }
        if until_flush == Some(Duration::ZERO) {
            self.decoder.flush_pending(&mut |batch| outlet.send(batch));
        }
        Ok(0)
    }

    fn read_output(&mut self, outlet: &mut Outlet) -> io::Result<usize> {
        let Some(pipe) = &self.stdout else { return Ok(0) };
        let mut gathering = Gathering { pipe, until: self.last_output + GATHER };
        let read = match self.decoder.read(&mut gathering, &mut |batch| outlet.send(batch)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(0),
            read => read?,
        };
        self.last_output = Instant::now();
        if read == 0 {
            self.stdout = None;
            self.decoder.flush(&mut |batch| outlet.send(batch));
        }
        Ok(read)
    }

    /// Reads a pipe's worth at most, so that a flood cannot keep the output waiting.
    fn read_errors(&mut self) -> io::Result<()> {
        let Some(pipe) = &mut self.stderr else { return Ok(()) };
        let mut bytes = [0; 64 << 10];
        match pipe.read(&mut bytes) {
            Ok(0) => self.stderr = None,
            Ok(read) => self.errors.write(&bytes[..read]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn unread_bytes(&self) -> io::Result<usize> {
        Ok(self.stdout.as_ref().map(rustix::io::ioctl_fionread).transpose()?.unwrap_or(0) as usize)
    }
}

/// Waits up to `wait` for any of the pipes to have bytes or to end, and says which do.
fn readable<const N: usize>(pipes: [Option<&PipeReader>; N], wait: Duration) -> io::Result<[bool; N]> {
    let mut watched: Vec<_> = pipes.iter().flatten().map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    match poll(&mut watched, Timespec::try_from(wait).ok().as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut answers = watched.iter().map(|pipe| !pipe.revents().is_empty());
    Ok(pipes.map(|pipe| pipe.is_some() && answers.next() == Some(true)))
}

/// Makes one read of the many small writes of a busy command. A lone line finds `until` in the past.
struct Gathering<'a> {
    pipe: &'a PipeReader,
    until: Instant,
}

impl Read for Gathering<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const BULK_BYTES: usize = 32 << 10;
        let mut read = self.pipe.read(buffer)?;
        let mut filled = read;
        while read > 0 && filled < buffer.len() {
            let Some(left) = self.until.checked_duration_since(Instant::now()) else { break };
            // Unlike a poll, a sleep does not cost the writer a wake-up for each line.
            if read < BULK_BYTES {
                std::thread::sleep(left.min(GATHER / 4));
            } else if readable([Some(self.pipe)], left).is_err() {
                break;
            }
            // An error that lasts will be met by the next read, with nothing gathered to lose.
            read = self.pipe.read(&mut buffer[filled..]).unwrap_or(0);
            filled += read;
        }
        Ok(filled)
    }
}
