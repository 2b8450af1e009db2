//! A command and all that it starts, as a process group that cannot outlive the agent.
//!
//! The group's leader is a guard: a shell that waits on a pipe of which only the agent holds the
//! other end. However the agent ends, the kernel closes that pipe, and the guard kills the group.
//! (A parent-death signal would reach the command, but not the other members of its pipeline.)

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::Context;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// It is told the command's id, because some, such as `timeout`, move to a group of their own.
const GUARD: &str =
    "trap '' HUP INT QUIT TERM PIPE; echo; read id; read _; [ -z \"$id\" ] || kill -s KILL -- -$id; kill -s KILL 0";

/// Dropping it kills and reaps the processes.
pub struct Group {
    command: Reaped,
    guard: Reaped,
}

/// A child that is not reaped until it is dropped, so that its id cannot pass to a stranger.
struct Reaped(Child);

pub struct Pipes {
    pub stdout: PipeReader,
    pub stderr: PipeReader,
}

impl Group {
    /// `words` is the program and its arguments. The pipes never block.
    pub fn start(words: &[String]) -> anyhow::Result<(Self, Pipes)> {
        let mut guard = start_guard().context("cannot start /bin/sh, which guards the command")?;
        let ((stdout, stdout_writer), (stderr, stderr_writer)) = (io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&stdout, true)?;
        rustix::io::ioctl_fionbio(&stderr, true)?;
        // A larger pipe makes for fewer, larger reads; the user's quota may refuse it.
        let _ = rustix::pipe::fcntl_setpipe_size(&stdout, 1 << 20);
        let command = Command::new(&words[0])
            .args(&words[1..])
            .env_remove("NOTIFY_SOCKET")
            .stdin(Stdio::null())
            .stdout(stdout_writer)
            .stderr(stderr_writer)
            .process_group(guard.pid().as_raw_pid())
            .spawn()
            .map(Reaped)
            .with_context(|| format!("cannot run {:?}", words[0]))?;
        if let Some(lifeline) = &mut guard.0.stdin {
            // This fails only if the command has already killed its own group.
            let _ = lifeline.write_all(format!("{}\n", command.0.id()).as_bytes());
        }
        Ok((Self { command, guard }, Pipes { stdout, stderr }))
    }

    pub fn id(&self) -> u32 {
        self.command.0.id()
    }

    /// How the command itself has ended, if it has.
    pub fn status(&self) -> io::Result<Option<ExitStatus>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.command.pid()), options)?.map(|status| {
            ExitStatus::from_raw(status.terminating_signal().unwrap_or_else(|| status.exit_status().unwrap_or(0) << 8))
        }))
    }

    pub fn signal(&self, signal: Signal) {
        self.guard.signal_group(signal);
        self.command.signal_group(signal);
    }
}

fn start_guard() -> io::Result<Reaped> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", GUARD, "shipper-exec-guard"]).env_clear().process_group(0);
    let mut guard = Reaped(shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
    // Its line says that a signal to the group can no longer end it.
    guard.0.stdout.take().expect("it was piped").read_exact(&mut [0])?;
    Ok(guard)
}

impl Reaped {
    fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    fn signal_group(&self, signal: Signal) {
        // The group may be empty, or may never have existed.
        let _ = kill_process_group(self.pid(), signal);
    }
}

impl Drop for Reaped {
    fn drop(&mut self) {
        self.signal_group(Signal::KILL);
        // A command that has become another user cannot be killed, and waiting for it might never end.
        let _ = match self.0.kill() {
            Ok(()) => self.0.wait().map(drop),
            Err(_) => self.0.try_wait().map(drop),
        };
    }
}
