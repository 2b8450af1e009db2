//! `--daemon`: the same command line is run again in a session of its own, and the first process
//! waits to hear how the start went.
//!
//! Until the agent is up, it has the caller's standard error, so that its errors read as they do in
//! the foreground. Its standard output is a pipe, on which it says that it is up.

use std::fs::File;
use std::io::{self, Write};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};

use crate::agent::{Handle, Phase};

/// Holds the id of the waiting process, so that it means nothing to a command that inherits it.
const LAUNCHER_VARIABLE: &str = "SHIPPER_LAUNCHER";

pub enum Launch {
    /// The agent is running, and has this to say.
    Up(String),
    /// The agent has ended, and has said why if it could.
    Ended(ExitStatus),
}

/// Whether this is the process that [`launch`] has started.
pub fn is_launched() -> bool {
    std::env::var(LAUNCHER_VARIABLE).is_ok_and(|id| id == std::os::unix::process::parent_id().to_string())
}

pub fn launch() -> Result<Launch> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program's own file")?);
    command.args(std::env::args_os().skip(1)).env(LAUNCHER_VARIABLE, std::process::id().to_string());
    let mut agent = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot start the agent")?;
    let words = io::read_to_string(agent.stdout.take().expect("it was piped"))?;
    Ok(if words.is_empty() { Launch::Ended(agent.wait()?) } else { Launch::Up(words) })
}

/// The launched agent's way to let the launcher go.
pub struct Launcher {
    nowhere: File,
}

impl Launcher {
    /// Leaves the terminal's session. The working directory stays, since relative paths depend on it.
    pub fn detach() -> Result<Self> {
        rustix::process::setsid().context("cannot leave the terminal's session")?;
        Ok(Self { nowhere: File::options().write(true).open("/dev/null").context("cannot open /dev/null")? })
    }

    /// Has the launcher print `words` and return, once `agent` runs.
    pub fn release_when_running(self, agent: &Handle, words: String) {
        agent.subscribe(move |phase| {
            if let Phase::Running = phase
                && let Err(error) = self.release(&words)
            {
                tracing::error!("cannot let go of the terminal: {error}");
            }
        });
    }

    /// Both streams are let go, or `ssh` would wait for them.
    fn release(&self, words: &str) -> io::Result<()> {
        // The launcher may have been interrupted, which is no reason for the agent to end.
        let _ = writeln!(io::stdout(), "{words}");
        rustix::stdio::dup2_stderr(&self.nowhere)?;
        Ok(rustix::stdio::dup2_stdout(&self.nowhere)?)
    }
}
