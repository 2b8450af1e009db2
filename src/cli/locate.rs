//! From the command line to an agent's data folder.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::Failure;
use super::agent_file::FileArgs;
use crate::agent::data_dir::{DataDir, Roots};
use crate::config::Choice;

/// The arguments of a subcommand that looks at an agent's state. Use with `#[command(flatten)]`.
#[derive(clap::Args)]
pub struct StateArgs {
    #[command(flatten)]
    files: FileArgs,
    /// The agent's data folder
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoState(String);

impl StateArgs {
    pub fn name(&self) -> Option<&str> {
        self.files.name.as_deref()
    }

    /// The data folder, in which an agent has run. [`DataDir`] tells or takes its lock.
    pub fn find(&self) -> Result<PathBuf, Failure> {
        self.search().map_err(Failure::Refused)
    }

    /// Like [`Self::find`], for a command to which an agent that has never run is no mistake.
    pub fn find_if_any(&self) -> Result<Result<PathBuf, NoState>, Failure> {
        self.search().map(Ok).or_else(|error| error.downcast().map(Err).map_err(Failure::Refused))
    }

    fn search(&self) -> Result<PathBuf> {
        let (name, mut files) = (self.name(), self.files.clone());
        if self.data_dir.is_some() {
            files.conf_file.clear();
        }
        let (settings, agents) = files.load(Choice::Only)?;
        let roots = Roots::new(&settings);
        let path = match (&self.data_dir, agents.first()) {
            (Some(path), _) => path.clone(),
            (None, Some(config)) => roots.folder_for(config, files.own_file())?,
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
