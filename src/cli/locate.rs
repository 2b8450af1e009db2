//! From the command line to an agent's settings, configuration and data folder.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Failure, output};
use crate::agent::data_dir::{DataDir, Roots};
use crate::config::{self, AgentConfig, Choice, Findings, Settings};
use crate::service::log;

/// The arguments of a subcommand that looks at an agent's state. Use with `#[command(flatten)]`.
#[derive(clap::Args)]
pub struct StateArgs {
    /// The agent; may be left out when there is only one
    #[arg(short, long)]
    name: Option<String>,
    /// The agent's file, from which its data folder follows
    #[arg(short = 'f', long, value_name = "FILE")]
    conf_file: Option<PathBuf>,
    /// The folder that holds shipper.toml
    #[arg(short, long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// The agent's data folder
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoState(String);

impl StateArgs {
    /// The data folder, in which an agent has run. [`DataDir`] tells or takes its lock.
    pub fn find(&self) -> Result<PathBuf, Failure> {
        self.search().map_err(Failure::Refused)
    }

    /// Like [`Self::find`], for a command to which an agent that has never run is no mistake.
    pub fn find_if_any(&self) -> Result<Result<PathBuf, NoState>, Failure> {
        self.search().map(Ok).or_else(|error| error.downcast().map(Err).map_err(Failure::Refused))
    }

    fn search(&self) -> Result<PathBuf> {
        let name = self.name.as_deref();
        let conf_file = self.conf_file.as_deref().filter(|_| self.data_dir.is_none());
        let (settings, agents) = load(self.conf.as_deref(), conf_file, name.map_or(Choice::Only, Choice::Named))?;
        let roots = Roots::new(&settings);
        let path = match (&self.data_dir, conf_file.zip(agents.first())) {
            (Some(path), _) => path.clone(),
            (None, Some((conf_file, config))) => roots.folder_for(config, conf_file)?,
            (None, None) => return only_folder(&roots, name),
        };
        match DataDir::agent_of(&path)? {
            None => {
                let path = path.display();
                bail!(NoState(format!(
                    "no agent has run with the data folder {path}; name the right one with --data-dir"
                )))
            }
            Some(agent) if name.is_some_and(|name| name != agent) => {
                bail!("the data folder {} belongs to agent {agent}", path.display())
            }
            Some(_) => Ok(path),
        }
    }
}

fn only_folder(roots: &Roots, name: Option<&str>) -> Result<PathBuf> {
    let mut folders = roots.agents();
    folders.retain(|(_, agent)| name.is_none_or(|name| name == agent));
    let list: Vec<_> = folders.iter().map(|(path, _)| path.to_string_lossy()).collect();
    ensure!(list.len() <= 1, "several data folders fit; choose with --conf-file or --data-dir: {}", list.join(", "));
    let whose = name.map_or("any agent".into(), |name| format!("agent {name}"));
    let missing =
        format!("found no state of {whose} in the default places; say where it is with --conf-file or --data-dir");
    folders.pop().map(|(path, _)| path).ok_or_else(|| NoState(missing).into())
}

/// Reads the settings and the agent file, shows all that is wrong with both, and sets the log level.
pub(super) fn load(
    conf: Option<&Path>,
    conf_file: Option<&Path>,
    choice: Choice,
) -> Result<(Settings, Vec<AgentConfig>)> {
    let (settings, agents, findings) = read(conf, conf_file, choice);
    judge(&findings)?;
    log::configure(&settings);
    Ok((settings, agents))
}

/// Shows the findings, and fails if one is an error.
pub(super) fn judge(findings: &[Findings]) -> Result<()> {
    findings.iter().for_each(output::show_findings);
    match findings.iter().map(Findings::errors).sum() {
        0 => Ok(()),
        1 => bail!("the configuration has 1 mistake"),
        errors => bail!("the configuration has {errors} mistakes"),
    }
}

/// Parses what follows `-D`. As in Java, a name alone has an empty value.
pub(super) fn define(text: &str) -> Result<(String, String), std::convert::Infallible> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    Ok((name.into(), value.into()))
}

/// The settings, the agents, and the findings about each file.
pub(super) fn read(
    conf: Option<&Path>,
    conf_file: Option<&Path>,
    choice: Choice,
) -> (Settings, Vec<AgentConfig>, Vec<Findings>) {
    let (settings, in_settings) = conf.map(Settings::load).unzip();
    let (agents, in_agents) = conf_file.map(|path| config::load(path, choice)).unzip();
    (settings.unwrap_or_default(), agents.unwrap_or_default(), in_settings.into_iter().chain(in_agents).collect())
}
