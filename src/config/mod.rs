//! From an agent file to a checked [`AgentConfig`].
//!
//! A front end (`toml_file`) turns text into a tree of values that know their place in the file.
//! Everything after it works on that tree: `env` expands it, `agent` and `section` give it types,
//! and `wiring` checks how the components fit together. No step ends at the first mistake.

mod agent;
mod de;
mod de_error;
mod env;
mod findings;
mod overlap;
pub mod reference;
mod section;
mod settings;
mod suggest;
mod toml_file;
mod tree;
mod wiring;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use findings::Findings;
pub use overlap::Globs;
pub use settings::{LogFormat, LogLevel, Settings};

use crate::channel::ChannelOptions;
use crate::sink::SinkOptions;
use crate::source::SourceOptions;

/// One agent, with components in the order of its file. Every channel that is named exists.
#[derive(Clone, Debug)]
pub struct AgentConfig {
    pub name: String,
    pub data_dir: Option<PathBuf>,
    pub stop_timeout: Duration,
    pub min_free_bytes: Option<u64>,
    pub sources: Vec<SourceConfig>,
    pub channels: Vec<ChannelConfig>,
    pub sinks: Vec<SinkConfig>,
}

/// A hash of a component's keys and values, by which a reload knows whether it has changed.
pub type Digest = u64;

#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub name: String,
    pub type_name: &'static str,
    pub digest: Digest,
    pub channels: Vec<String>,
    pub options: SourceOptions,
}

#[derive(Clone, Debug)]
pub struct ChannelConfig {
    pub name: String,
    pub type_name: &'static str,
    pub digest: Digest,
    pub options: ChannelOptions,
}

#[derive(Clone, Debug)]
pub struct SinkConfig {
    pub name: String,
    pub type_name: &'static str,
    pub digest: Digest,
    pub channel: String,
    pub options: SinkOptions,
}

/// Which agents of a file to load.
#[derive(Clone, Copy, Debug)]
pub enum Choice<'a> {
    Named(&'a str),
    /// The file must hold just one.
    Only,
    All,
}

/// Reads an agent file. The list is empty exactly if the findings hold an error.
pub fn load(path: &Path, choice: Choice) -> (Vec<AgentConfig>, Findings) {
    let mut findings = Findings::new(path);
    let root = toml_file::read(path, &mut findings);
    let agents = root.map(|root| agent::read_chosen(root, choice, &mut findings));
    (agents.filter(|_| findings.errors() == 0).unwrap_or_default(), findings)
}
