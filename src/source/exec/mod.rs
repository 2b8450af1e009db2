//! The `exec` source: the output of a command, or the files that a plain `tail -F` names.

mod command;
mod group;
mod read_up_to;
mod run;
mod stderr;
mod tail_command;
mod words;

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use self::command::CommandSource;
use self::tail_command::{Follow, Reading};
use self::words::Word;
use crate::flow::{Context, Keys, Source, Streams, Trial};
use crate::records;
use crate::tail::{Pattern, Settings, Start, Tailer};
use crate::units::Period;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct OwnKeys {
    /// The command whose output is shipped. With no `shell`, it is split into words at blanks, and quotes and
    /// backslashes work as in a shell. A [plain `tail -F`](exec.md#a-plain-tail--f) runs on the agent's own tailer.
    command: String,
    /// Such as `"/bin/sh -c"`, needed for pipes, variables and redirections. `command` becomes its last argument. A
    /// lone program gets `-c`.
    shell: Option<String>,
    /// Starts the command again whenever it ends.
    #[serde(default)]
    restart: bool,
    /// The pause before a restart, at least 10 ms. Each further failure in a row doubles it, up to a minute.
    #[serde(default = "one_second")]
    restart_throttle: Period,
    /// Copies the command's error stream into the agent's log.
    #[serde(default = "yes")]
    log_stderr: bool,
}

fn one_second() -> Period {
    Period::seconds(1)
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The program and its arguments.
    words: Vec<String>,
    /// The files that a `tail` in the command follows.
    files: Vec<Pattern>,
    /// Set if the command is that `tail` and no more.
    plain_tail: Option<Start>,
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

        let (files, plain_tail) = match reading {
            Reading::Plain(Follow { files, start }) => (files, Some(start)),
            Reading::Holds(files) => {
                keys.warn("command", not_replayable(&files));
                (files, None)
            }
            Reading::Other => (Vec::new(), None),
        };
        let pattern = |file: &Word| match file.has_wildcards() || file.text.is_empty() || file.text.ends_with('/') {
            true => Pattern::glob(&file.glob),
            false => Ok(Pattern::literal(&file.text)),
        };
        let files =
            files.iter().filter_map(|file| pattern(file).map_err(|why| keys.error("command", why)).ok()).collect();
        for key in ["restart", "log_stderr"] {
            if plain_tail.is_some() && keys.has(key) {
                keys.warn(key, format_args!("{key} has no effect, because a plain tail starts no process"));
            }
        }
        if plain_tail.is_none() && !has_shell && tail_command::needs_shell(&command) {
            let advice = "with no shell, `|`, `>` and `&&` are passed to the program as text; set shell to /bin/sh -c";
            keys.warn("command", advice);
        }
        if keys.has("restart_throttle") && !restart {
            keys.warn("restart_throttle", "restart_throttle has no effect without restart = true");
        }
        let restart = restart.then_some(restart_throttle);
        Some(Self { words, files, plain_tail, restart, log_stderr, records: records? })
    }

    pub fn try_out(&self, trial: &mut Trial) -> anyhow::Result<()> {
        Settings::new(self.files.clone()).try_out(true, trial);
        if self.plain_tail.is_none() {
            let program = command::find_program(&self.words[0])?;
            trial.note(format_args!("runs {}, which was not started", program.display()));
        }
        Ok(())
    }

    pub fn patterns(&self) -> Vec<String> {
        self.files.iter().map(Pattern::text).collect()
    }

    pub fn open(&self, context: Context, streams: Streams) -> anyhow::Result<Box<dyn Source>> {
        let (meter, Some(start)) = (&context.meter, self.plain_tail) else {
            return Ok(Box::new(CommandSource::new(self, context)));
        };
        let is_stream = |path: &&Path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if let Some(path) = self.files.iter().filter_map(Pattern::as_literal).find(is_stream) {
            tracing::warn!(
                "{meter}: {path:?} is not a regular file, so a real tail reads it, and nothing can be replayed"
            );
            return Ok(Box::new(CommandSource::new(self, context)));
        }
        let files = self.patterns().join(", ");
        tracing::info!(
            "{meter}: the command is a plain tail, so the agent's own tailer follows {files} and keeps its position"
        );
        let settings = Settings { start, records: self.records.clone(), ..Settings::new(self.files.clone()) };
        Ok(Box::new(Tailer::open(settings, context, streams)?))
    }
}

/// Splits at blanks of any kind, outside quotes.
fn split(keys: &mut impl Keys, key: &str, line: &str) -> Option<Vec<String>> {
    let words = shell_words::split(&line.trim().replace(['\u{a0}', '\r'], " "));
    words.map_err(|_| keys.error(key, format_args!("a quote in the {key} is not closed"))).ok()
}

fn not_replayable(files: &[Word]) -> String {
    let globs: Vec<_> = files.iter().map(|file| &file.glob).collect();
    let paths = if globs.is_empty() { "[\"FILE\"]".into() } else { format!("{globs:?}") };
    format!(
        "this runs a real tail, which keeps no position: each restart loses some lines and repeats others. \
         The replayable equivalent is type = \"tail\" with paths = {paths}, or taildir in a Flume file, \
         with any filtering done further on"
    )
}
