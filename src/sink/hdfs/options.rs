use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::Template;
use crate::flow::Keys;
use crate::hdfs::{Address, Settings};
use crate::rolling;
use crate::units::{Period, Size};

/// The default of `dfs.replication.max`.
const MAX_REPLICATION: u16 = 512;
const MIN_SPOOL: Size = Size::mib(1);

#[derive(Clone, Debug)]
pub struct Options {
    pub(super) address: Address,
    pub(super) folder: Template,
    pub(super) rolling: rolling::Options,
    pub(super) upload: Upload,
    pub(super) spool_max_bytes: u64,
    client: Client,
}

/// When a file's bytes go to HDFS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Upload {
    /// Appends every 2 s, so a line can be read within 5 s.
    Continuous,
    /// Sends each file once, when it rolls, which spares the NameNode of a large fleet.
    OnRoll,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    /// `webhdfs://host:port/folder`, or `swebhdfs://` for TLS. The port is 9870, or 9871 with TLS, unless given; Hadoop
    /// 2 uses 50070 and 50470.
    #[schemars(with = "Template")]
    path: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Spool {
    /// When a file's bytes go to HDFS.
    upload: Upload,
    /// At this much unpublished data, the sink pauses and its source waits. At least 1 MiB; one batch may pass it.
    spool_max_bytes: Size,
}

impl Default for Spool {
    fn default() -> Self {
        Self { upload: Upload::Continuous, spool_max_bytes: Size::mib(1024) }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
struct Client {
    /// Whom HDFS takes the writer for. Default: `$HADOOP_USER_NAME`, else the agent's user.
    user: Option<String>,
    /// The replicas of each new file. Default: the cluster's.
    #[schemars(range(min = 1, max = MAX_REPLICATION))]
    replication: Option<u16>,
    /// A file of certificates in PEM form, to trust beside the system's. They must cover the DataNodes too. `keytool
    /// -list -rfc -keystore truststore.jks > ca.pem` makes one.
    ca_file: Option<PathBuf>,
    /// How long a request may go without progress. At least 1 s.
    call_timeout: Period,
}

impl Default for Client {
    fn default() -> Self {
        Self { user: None, replication: None, ca_file: None, call_timeout: Settings::TIMEOUT }
    }
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let (target, spool, client) = (keys.read::<Target>(), keys.read::<Spool>(), keys.read::<Client>());
        let rolling = rolling::Options::read(keys);
        let target = target.and_then(|target| split(&target.path).map_err(|why| keys.error("path", why)).ok());
        if let Some(client) = &client {
            client.check(target.as_ref().map(|(address, _)| address), keys);
        }
        if spool.as_ref().is_some_and(|spool| spool.spool_max_bytes < MIN_SPOOL) {
            keys.error("spool_max_bytes", format!("spool_max_bytes must be at least {MIN_SPOOL}"));
        }
        if let Some(rolling) = &rolling {
            for (key, text) in [
                ("file_prefix", &format!("{}x", rolling.file_prefix)),
                ("file_suffix", &format!("x{}", rolling.file_suffix)),
                ("in_use_prefix", &format!("{}x", rolling.in_use_prefix)),
                ("in_use_suffix", &format!("x{}", rolling.in_use_suffix)),
            ] {
                check_names(text).unwrap_or_else(|why| keys.error(key, why));
            }
        }
        if let (Some(rolling), Some((_, folder))) = (&rolling, &target) {
            rolling.check_path(folder, keys);
        }
        let ((address, folder), Spool { upload, spool_max_bytes }) = (target?, spool?);
        Some(Self { address, folder, rolling: rolling?, upload, spool_max_bytes: spool_max_bytes.0, client: client? })
    }

    /// The settings of the client on this host.
    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        let Client { user, replication, ca_file, call_timeout } = self.client.clone();
        let defaults = Settings::new(self.address.clone(), user)?;
        let file_mode = self.rolling.file_mode.map_or(defaults.file_mode, |mode| mode.0);
        Ok(Settings { replication, file_mode, ca_file, timeout: call_timeout.0, ..defaults })
    }
}

impl Client {
    fn check(&self, address: Option<&Address>, keys: &mut impl Keys) {
        let is_odd = |char: char| char.is_whitespace() || char.is_control();
        if self.user.as_ref().is_some_and(|user| user.is_empty() || user.contains(is_odd)) {
            keys.error("user", "user must be a name with no blanks, such as \"flume\"");
        }
        if self.replication.is_some_and(|copies| !(1..=MAX_REPLICATION).contains(&copies)) {
            keys.error("replication", format!("replication must be from 1 to {MAX_REPLICATION}"));
        }
        if self.call_timeout < Period::seconds(1) {
            keys.error("call_timeout", "call_timeout must be at least 1s");
        }
        if self.ca_file.is_some() && address.is_some_and(|address| !address.tls) {
            keys.error("ca_file", "ca_file is for TLS, and webhdfs:// has none; use swebhdfs:// in path");
        }
    }
}

fn split(url: &str) -> Result<(Address, Template), String> {
    let (address, folder) = Address::split(url)?;
    if folder.is_empty() {
        return Err(format!("path names no folder; write it like \"{address}/flume/%Y%m%d/%H\""));
    }
    if let Some(folder) = folder.strip_prefix("/webhdfs/v1/") {
        return Err(format!("leave /webhdfs/v1 out of path: \"{address}/{folder}\""));
    }
    check_names(folder)?;
    Ok((address, folder.parse()?))
}

fn check_names(path: &str) -> Result<(), String> {
    if path.contains(':') {
        Err("HDFS allows no colon in a name; write %H%M or %H-%M for a time".to_owned())
    } else if path.split('/').any(|name| matches!(name, "." | ".." | ".snapshot")) {
        Err("HDFS allows no folder named \".\", \"..\" or \".snapshot\"".to_owned())
    } else {
        Ok(())
    }
}
