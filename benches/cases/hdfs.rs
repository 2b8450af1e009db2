//! Into a real HDFS that shares the machine's cores, and with HDFS down.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Case, file};
use crate::bench::Bench;
use crate::contenders::Shipper;
use crate::input::{Digest, bytes_below};
use crate::process::{Measured, Usage};
use crate::support::hdfs::{Cluster, FS_SHELL, Hadoop, SUPERUSER, Setup};
use crate::support::java::free_port;

pub const CASES: &[Case] = &[
    Case { name: "hdfs", about: "tail, memory, webhdfs:// beside curl, hdfs:// beside hdfs dfs -put", run: upload },
    Case { name: "sink-down", about: "memory while HDFS is down", run: sink_down },
];

const FOLDER: &str = "/bench";

fn shipper(url: &str, more_keys: &str) -> Shipper {
    let sink = format!("type = 'hdfs'\npath = '{url}{FOLDER}/%Y%m%d/%H'\nuser = '{SUPERUSER}'\n{more_keys}");
    Shipper { sink, ..Shipper::default() }
}

fn upload(bench: &Bench) {
    let (input, home) = (bench.input(), bench.scratch());
    let cluster = Cluster::start(Setup { jvm_flags: &["-Xmx1g"], ..Setup::new(Hadoop::V3) }, home.path());
    let checked = |usage: Usage| {
        let mut digest = Digest::default();
        cluster.files(FOLDER).iter().for_each(|path| digest.add(&cluster.read(path).unwrap()[..]));
        digest.assert_same(input.digest);
        cluster.delete(FOLDER);
        usage
    };
    let curl = |dir: &Path| {
        let mut command = Command::new("curl");
        command.args(["-q", "-sS", "--fail", "--noproxy", "*", "-L", "-T"]).arg(&input.files[0]);
        let address = cluster.url().replace("webhdfs:", "http:");
        command.arg(format!("{address}/webhdfs/v1{FOLDER}/lines?op=CREATE&user.name={SUPERUSER}"));
        checked(Measured::start(command, dir).finish())
    };
    let ship = |label: &str, shipper: &Shipper| bench.measure(label, input, |dir| checked(shipper.once(input, dir)));
    let default = shipper(&cluster.url(), "");

    // The servers are slow until they have compiled the paths that each client takes.
    curl(bench.scratch().path());
    checked(default.once(input, bench.scratch().path()));

    let (dd, curl) = (file::dd(bench), bench.measure("Limit: `curl` into HDFS", input, curl));
    let plain = ship("shipper: tail, memory, hdfs", &default);
    let goal = f64::min(0.7 * curl.rate, 0.4 * dd.rate);
    bench.report.rate_target("hdfs: 70% of `curl`, or 40% of `dd` if that is less", plain, goal);
    bench.report.memory_target("hdfs at full speed", plain.peak_mib, 40.0);
    for (habit, shipper) in file::flume_habits(&default) {
        file::judge_habit(bench, &format!("hdfs, {habit}"), ship(&format!("shipper: hdfs, {habit}"), &shipper), plain);
    }

    let put = |dir: &Path| {
        cluster.put(FOLDER, "MKDIRS");
        let mut command = cluster.java(FS_SHELL);
        command.arg("-put").arg(&input.files[0]).arg(FOLDER);
        checked(Measured::start(command, dir).finish())
    };
    let native = shipper(&cluster.rpc_url(), "");
    checked(native.once(input, bench.scratch().path()));
    let put = bench.measure("Limit: `hdfs dfs -put`", input, put);
    let native = ship("shipper: tail, memory, hdfs://", &native);
    let goal = f64::min(put.rate, 0.4 * dd.rate);
    bench.report.rate_target("hdfs://: `hdfs dfs -put`, or 40% of `dd` if that is less", native, goal);
    bench.report.memory_target("hdfs:// at full speed", native.peak_mib, 40.0);
}

fn sink_down(bench: &Bench) {
    let input = bench.input();
    // The port is reserved for this program, and nothing listens on it.
    let url = format!("webhdfs://127.0.0.1:{}", free_port());
    for (what, keys) in [("HDFS down", ""), ("HDFS down and a 64 MiB spool", "spool_max_bytes = '64MiB'")] {
        let dir = bench.scratch();
        let mut agent = Measured::start(shipper(&url, keys).command(input, dir.path()), dir.path());
        let spooled = || bytes_below(&dir.path().join("state"));
        agent.follow(u64::MAX, Duration::from_secs(5), spooled);
        assert!(spooled() >= input.digest.bytes.min(32 << 20), "only {} bytes were spooled", spooled());
        bench.report.memory_target(what, agent.usage().peak_mib, 40.0);
    }
}
