//! The `exec` source: the output of a command, or the files that a plain `tail -F` names.

mod command;
mod group;
mod run;
mod stderr;
mod tail_command;
mod words;

use serde::Deserialize;

use self::command::CommandSource;
use self::tail_command::Reading;
use crate::flow::{Context, Keys, Source, Streams};
use crate::records;
use crate::units::Period;

#[derive(Clone, Debug, Deserialize)]
struct OwnKeys {
    command: String,
    shell: Option<String>,
    #[serde(default)]
    restart: bool,
    restart_throttle: Option<Period>,
    log_stderr: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The program and its arguments.
    words: Vec<String>,
    reading: Reading,
    /// The pause before a restart, if the command is to restart.
    restart: Option<Period>,
    log_stderr: bool,
    records: records::Options,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let (own, records) = (keys.read::<OwnKeys>(), records::Options::read(keys));
        let OwnKeys { command, shell, restart, restart_throttle, log_stderr } = own?;
        let mut words = split(keys, "shell", shell.as_deref().unwrap_or_default())?;
        if words.len() == 1 {
            words.push("-c".into());
        }
        let reading = tail_command::read(&command, &words);
        let has_shell = !words.is_empty();
        if has_shell {
            words.push(command.trim().replace("\r\n", "\n"));
        } else {
            words = split(keys, "command", &command)?;
        }
        if words.is_empty() || command.trim().is_empty() {
            keys.error("command", "the command is empty");
            return None;
        }

        if let Reading::Holds(globs) = &reading {
            keys.warn("command", not_replayable(globs));
        }
        if !matches!(reading, Reading::Plain(_)) && !has_shell && tail_command::needs_shell(&command) {
            let advice =
                "with no shell, `|`, `>` and `&&` are passed to the program as text; add shell = \"/bin/sh -c\"";
            keys.warn("command", advice);
        }
        if restart_throttle.is_some() && !restart {
            keys.warn("restart_throttle", "restart_throttle has no effect without restart = true");
        }
        let restart = restart.then(|| restart_throttle.unwrap_or(Period::seconds(1)));
        Some(Self { words, reading, restart, log_stderr: log_stderr.unwrap_or(true), records: records? })
    }

    pub fn patterns(&self) -> Vec<String> {
        match &self.reading {
            Reading::Plain(follow) => follow.globs.clone(),
            Reading::Holds(globs) => globs.clone(),
            Reading::Other => Vec::new(),
        }
    }

    pub fn open(&self, context: Context, _streams: Streams) -> anyhow::Result<Box<dyn Source>> {
        Ok(Box::new(CommandSource::new(self, context)))
    }
}

/// Splits at blanks of any kind, outside quotes.
fn split(keys: &mut impl Keys, key: &str, line: &str) -> Option<Vec<String>> {
    let words = shell_words::split(&line.trim().replace(['\u{a0}', '\r'], " "));
    words.map_err(|_| keys.error(key, format_args!("a quote in the {key} is not closed"))).ok()
}

fn not_replayable(globs: &[String]) -> String {
    let paths = if globs.is_empty() { "[\"FILE\"]".into() } else { format!("{globs:?}") };
    format!(
        "this runs a real tail, which keeps no position: each restart loses some lines and repeats others. \
         The replayable equivalent is type = \"tail\" with paths = {paths}, with any filtering done further on"
    )
}
