//! `shipper.toml`, the settings that are the same for every agent on a host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{Finding, Findings};
use super::section::Section;
use super::{env, toml_file};
use crate::flow::Keys;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The absolute path of the folder that holds the default [data folders](configuration.md#the-data-folder).
    /// Default: systemd's `$STATE_DIRECTORY`, or `$XDG_STATE_HOME/shipper`, or `~/.local/state/shipper`.
    pub state_root: Option<PathBuf>,
    /// How much the agent says in its own log.
    pub log_level: LogLevel,
    /// The form of its own log: lines of text, or one JSON object a line.
    pub log_format: LogFormat,
    /// Where to serve /metrics and /healthz, as `host:port`. Without it no port is opened.
    pub metrics_address: Option<String>,
    /// A `metrics_address` for each agent, by its name, for a host with several.
    pub metrics_addresses: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    #[serde(alias = "warning")]
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Settings {
    /// Reads `shipper.toml` in `folder`. Without one, as in a folder kept from Flume, the defaults hold.
    pub fn load(folder: &Path) -> (Self, Findings) {
        let path = folder.join("shipper.toml");
        let mut findings = Findings::new(&path);
        if !folder.is_dir() {
            let help = "--conf takes the folder that holds shipper.toml; the agent file goes after --conf-file";
            findings.add(Finding::about_file(format!("{} is not a folder", folder.display())).help(help.to_owned()));
        } else if !matches!(path.try_exists(), Ok(false)) {
            return (Self::read(&path, &mut findings).unwrap_or_default(), findings);
        }
        (Self::default(), findings)
    }

    pub fn metrics_address_of(&self, agent: &str) -> Option<&str> {
        self.metrics_addresses.get(agent).or(self.metrics_address.as_ref()).map(|address| address.trim())
    }

    fn check_addresses(&self, section: &mut Section) {
        let own = self.metrics_addresses.values().map(|address| ("metrics_addresses", address));
        for (key, address) in self.metrics_address.iter().map(|address| ("metrics_address", address)).chain(own) {
            let (host, port) = address.trim().rsplit_once(':').unwrap_or_default();
            if host.is_empty() || host.contains('/') || port.parse::<u16>().is_err() {
                let help = "write \"127.0.0.1:9464\" for this host alone, or \"0.0.0.0:9464\" for the network";
                section.error(key, format!("{address:?} is not a host and a port; {help}"));
            }
        }
    }

    fn read(path: &Path, findings: &mut Findings) -> Option<Self> {
        let mut root = toml_file::read(path, findings)?;
        env::expand(&mut root, findings);
        let mut section = Section::new("settings".into(), &root, findings);
        let settings: Option<Self> = section.read();
        if settings.as_ref().and_then(|settings| settings.state_root.as_ref()).is_some_and(|root| root.is_relative()) {
            section.error("state_root", "state_root must be an absolute path, or each working directory gets its own");
        }
        settings.iter().for_each(|settings| settings.check_addresses(&mut section));
        section.finish();
        settings
    }
}
