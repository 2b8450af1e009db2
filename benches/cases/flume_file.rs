//! One Flume file, run by Flume and by shipper against a real HDFS.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::Case;
use crate::bench::Bench;
use crate::contenders::PATIENCE;
use crate::input::{Digest, Input};
use crate::process::{Measured, Usage};
use crate::report::Goal;
use crate::support::flume::{self, metrics_at, total};
use crate::support::hdfs::{Cluster, Hadoop, SUPERUSER, Setup};
use crate::support::java::free_port;

pub const CASES: &[Case] =
    &[Case { name: "flume-file", about: "agents/file-to-hdfs.conf under Flume and shipper", run: file_to_hdfs }];

const FOLDER: &str = "/flume";
/// As large as the file's channel allows.
const BATCH: u64 = 1000;
/// Flume gets this much less input, or the case would take a quarter of an hour.
const FLUMES_SHARE: u64 = 10;
/// Each answer costs Flume some CPU.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// `tail` begins at the first line, so that the input can be there at the start.
fn conf() -> String {
    let example = include_str!("../../agents/file-to-hdfs.conf").replace("= tail -F", "= tail -n +1 -F");
    // After the default of 3 s, Flume's source dies while its sink opens the first file.
    let channel = format!("a2.channels.c2.transactionCapacity = {BATCH}\na2.channels.c2.keep-alive = 20");
    format!("{example}{channel}\na2.sinks.k2.hdfs.batchSize = {BATCH}\n")
}

fn file_to_hdfs(bench: &Bench) {
    let home = bench.scratch();
    let cluster = Cluster::start(Setup { jvm_flags: &["-Xmx1g"], ..Setup::new(Hadoop::V3) }, home.path());
    let start = |mut command: Command, input: &Input, dir: &Path| {
        std::fs::write(dir.join("file-to-hdfs.conf"), conf()).unwrap();
        command.args(["--name", "a2", "--conf-file", "file-to-hdfs.conf"]).env("LOG_FILE", &input.files[0]);
        command.env("HDFS_URL", cluster.rpc_url()).env("HADOOP_USER_NAME", SUPERUSER);
        Measured::start(command, dir)
    };
    let checked = |usage: Usage, input: &Input| {
        if usage.share == 1.0 {
            let mut digest = Digest::default();
            cluster.files(FOLDER).iter().for_each(|path| digest.add(&cluster.read(path).unwrap()[..]));
            digest.assert_same(input.digest);
        }
        cluster.delete(FOLDER);
        usage
    };
    let (large, small) = (bench.input(), bench.mixed_input((bench.lines() / FLUMES_SHARE).max(10 * BATCH), 1));
    let shipper = |dir: &Path| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shipper"));
        command.args(["agent", "--data-dir", "state", "--fresh", "--once", "--finish"]);
        checked(start(command, large, dir).finish(), large)
    };
    let flume = |dir: &Path| {
        let port = free_port();
        let flags = ["-Xmx1g", "-Dflume.monitoring.type=http", &format!("-Dflume.monitoring.port={port}")];
        let mut agent = start(flume::command(&flags, dir), &small, dir);
        checked(follow_flume(&mut agent, port, small.digest.lines), &small)
    };

    // The servers are slow until they have compiled the paths that a client takes.
    shipper(bench.scratch().path());
    let theirs = bench.measure("Flume 1.11: `file-to-hdfs.conf`, less its start", &small, flume);
    let ours = bench.measure("shipper: `file-to-hdfs.conf`", large, shipper);
    bench.report.rate_target("`file-to-hdfs.conf`: 25 times Flume", ours, 25.0 * theirs.rate);
    let goal = Goal::AtMost(theirs.cpu / 100.0);
    bench.report.target("`file-to-hdfs.conf`: a hundredth of Flume's CPU", ours.cpu, goal, "s per M lines");
    bench.report.memory_target("`file-to-hdfs.conf`", ours.peak_mib, 40.0);
}

/// Leaves out the JVM's start, and the seconds for which Flume waits to fill its last batch: on the smaller input they
/// would count against it.
fn follow_flume(agent: &mut Measured, port: u16, lines: u64) -> Usage {
    let drained = || {
        std::thread::sleep(POLL_INTERVAL);
        metrics_at(port).map_or(0, |metrics| total(&metrics, "EventDrainSuccessCount"))
    };
    let first = agent.follow(1, PATIENCE, drained);
    let last = agent.follow(lines - BATCH, PATIENCE, drained);
    let share = if last.share == 1.0 { agent.follow(lines, PATIENCE, drained).share } else { last.share };
    Usage { seconds: last.seconds - first.seconds, cpu_seconds: last.cpu_seconds - first.cpu_seconds, share, ..last }
}
