//! shipper and its peers, each set up to tail some files into `out` in a scratch folder.
//!
//! The peers are tuned for speed, and none of them syncs its output. Each keeps to its scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::input::{Digest, Input, bytes_below};
use crate::process::{Measured, Usage};
use crate::support::agent::{AGENT, pipeline};
use crate::support::flume;

/// A contender that writes nothing for this long is taken to have written all that it will.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub enum Contender {
    Shipper(Shipper),
    Flume,
    FlumeWithFileChannel,
    Rsyslog,
    FluentBit(PathBuf),
    Vector(PathBuf),
}

/// The keys of an agent's three components. In `source`, `{glob}` and `{file}` stand for the input.
#[derive(Clone)]
pub struct Shipper {
    pub source: String,
    pub channel: String,
    pub sink: String,
}

impl Default for Shipper {
    fn default() -> Self {
        Self {
            source: "type = 'tail'\npaths = ['{glob}']".into(),
            channel: "type = 'memory'".into(),
            sink: "type = 'file'\npath = 'out/%Y%m%d/%H'".into(),
        }
    }
}

impl Shipper {
    /// The default, with more keys for its source.
    pub fn with_source_keys(keys: &str) -> Self {
        let default = Self::default();
        Self { source: format!("{}\n{keys}", default.source), ..default }
    }

    pub fn command(&self, input: &Input, dir: &Path) -> Command {
        let source = self.source.replace("{glob}", &input.glob()).replace("{file}", input.files[0].to_str().unwrap());
        fs::write(dir.join("agent.toml"), pipeline(&source, &self.channel, &self.sink)).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_shipper"));
        command.args(AGENT).arg("--fresh");
        command
    }

    /// Runs with `--once`, so the time includes the last sync, publishing every file, and the exit.
    pub fn once(&self, input: &Input, dir: &Path) -> Usage {
        let mut command = self.command(input, dir);
        command.args(["--once", "--finish"]);
        Measured::start(command, dir).finish()
    }
}

impl Contender {
    /// rsyslog, and the peers that the environment names.
    pub fn native_peers() -> Vec<Self> {
        let named = |variable| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let peers = [Some(Self::Rsyslog), named("FLUENT_BIT").map(Self::FluentBit), named("VECTOR").map(Self::Vector)];
        peers.into_iter().flatten().collect()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Shipper(_) => "shipper",
            Self::Flume => "Flume 1.11",
            Self::FlumeWithFileChannel => "Flume 1.11, file channel",
            Self::Rsyslog => "rsyslog",
            Self::FluentBit(_) => "Fluent Bit",
            Self::Vector(_) => "Vector",
        }
    }

    /// Ships all of `input` and checks the lines. A peer is timed up to its last byte, and may fall short.
    pub fn ship(&self, input: &Input, dir: &Path) -> Usage {
        let out = dir.join("out");
        let usage = match self {
            Self::Shipper(shipper) => shipper.once(input, dir),
            _ => self.start(input, dir).follow(input.digest.bytes, PATIENCE, || bytes_below(&out)),
        };
        if usage.share == 1.0 {
            Digest::of_folder(&out).assert_same(input.digest);
        }
        usage
    }

    pub fn start(&self, input: &Input, dir: &Path) -> Measured {
        for folder in ["out", "peer"] {
            fs::create_dir_all(dir.join(folder)).unwrap();
        }
        let command = match self {
            Self::Shipper(shipper) => shipper.command(input, dir),
            Self::Flume => flume(input, dir, false),
            Self::FlumeWithFileChannel => flume(input, dir, true),
            Self::Rsyslog => rsyslog(input, dir),
            Self::FluentBit(binary) => fluent_bit(binary, input, dir),
            Self::Vector(binary) => vector(binary, input, dir),
        };
        Measured::start(command, dir)
    }
}

fn with_config(mut command: Command, option: &str, path: PathBuf, config: String) -> Command {
    fs::write(&path, config).unwrap();
    command.arg(option).arg(path);
    command
}

fn flume(input: &Input, dir: &Path, is_durable: bool) -> Command {
    let mut command = flume::command(&["-Xmx1g"], dir);
    command.args(["--name", "a1"]);
    let (pattern, here) = (input.glob().replace("*.log", ".*[.]log"), dir.display());
    let channel = match is_durable {
        true => format!(
            "file\na1.channels.c1.checkpointDir = {here}/peer/checkpoint\na1.channels.c1.dataDirs = {here}/peer/data"
        ),
        false => "memory".into(),
    };
    let config = format!(
        "a1.sources = r1
a1.channels = c1
a1.sinks = k1
a1.sources.r1.type = TAILDIR
a1.sources.r1.channels = c1
a1.sources.r1.filegroups = f1
a1.sources.r1.filegroups.f1 = {pattern}
a1.sources.r1.positionFile = {here}/peer/positions.json
a1.sources.r1.batchSize = 10000
a1.channels.c1.type = {channel}
a1.channels.c1.capacity = 200000
a1.channels.c1.transactionCapacity = 10000
a1.sinks.k1.type = file_roll
a1.sinks.k1.channel = c1
a1.sinks.k1.sink.directory = {here}/out
a1.sinks.k1.sink.rollInterval = 0
a1.sinks.k1.sink.batchSize = 10000
"
    );
    with_config(command, "--conf-file", dir.join("flume.conf"), config)
}

fn rsyslog(input: &Input, dir: &Path) -> Command {
    let (glob, here) = (input.glob(), dir.display());
    let config = format!(
        r#"module(load="imfile")
template(name="line" type="string" string="%msg%\n")
ruleset(name="ship" queue.type="FixedArray" queue.size="200000" queue.dequeueBatchSize="4096") {{
  action(type="omfile" file="{here}/out/lines" template="line" ioBufferSize="1024k")
}}
input(type="imfile" file="{glob}" tag="app" ruleset="ship" persistStateInterval="10000")
"#
    );
    crate::support::net::rsyslog(&dir.join("peer"), &config)
}

fn fluent_bit(binary: &Path, input: &Input, dir: &Path) -> Command {
    let (glob, here, chunk) = (input.glob(), dir.display(), if input.files.len() > 1 { "32k" } else { "1M" });
    let config = format!(
        "[SERVICE]
    flush 0.1
[INPUT]
    name tail
    path {glob}
    read_from_head on
    db {here}/peer/positions.db
    buffer_chunk_size {chunk}
    buffer_max_size 2M
    mem_buf_limit 128M
[OUTPUT]
    name file
    match *
    path {here}/out
    file lines
    format template
    template {{log}}
"
    );
    with_config(Command::new(binary), "-c", dir.join("fluent-bit.conf"), config)
}

fn vector(binary: &Path, input: &Input, dir: &Path) -> Command {
    let (glob, here) = (input.glob(), dir.display());
    let config = format!(
        "data_dir = '{here}/peer'
[sources.logs]
type = 'file'
include = ['{glob}']
read_from = 'beginning'
[sinks.out]
type = 'file'
inputs = ['logs']
path = '{here}/out/lines'
encoding.codec = 'text'
"
    );
    with_config(Command::new(binary), "--config", dir.join("vector.toml"), config)
}
