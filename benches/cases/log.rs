//! The segmented log: as a sink, as a channel, and under `shipper log`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::{Case, file};
use crate::bench::{Bench, median};
use crate::contenders::{Contender, Shipper};
use crate::input::{Digest, Input, bytes_below};
use crate::process::Measured;
use crate::report::{Goal, figure};
use crate::support::{kafka, wait_until};

pub const CASES: &[Case] = &[
    Case { name: "log", about: "tail, memory, log, with each codec", run: sink },
    Case { name: "file-channel", about: "tail, file channel, file, beside Flume's file channel", run: channel },
    Case { name: "log-tools", about: "log dump and log verify of 1 GiB beside DumpLogSegments", run: tools },
    Case { name: "log-start", about: "a start after kill -9, and reads, with 10 GiB kept", run: start },
];

/// The sizes in the targets hold for this many lines, and shrink with fewer.
const FULL_LINES: u64 = 5_000_000;

fn into_log(keys: &str) -> Shipper {
    Shipper { sink: format!("type = 'log'\ndir = 'out'\ntopic = 't'\n{keys}"), ..Shipper::default() }
}

fn log_command(dir: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shipper"));
    command.arg("log").args(args).current_dir(dir);
    command
}

fn sink(bench: &Bench) {
    let (plain, input) = (file::plain(bench), bench.input());
    for codec in ["none", "lz4", "snappy", "zstd", "gzip"] {
        let figures = bench.measure(&format!("shipper: tail, memory, log ({codec})"), input, |dir| {
            let usage = into_log(&format!("compression = '{codec}'")).once(input, dir);
            let mut reader = log_command(dir, &["read", "out"]).stdout(Stdio::piped()).spawn().unwrap();
            let mut digest = Digest::default();
            digest.add(reader.stdout.take().unwrap());
            assert!(reader.wait().unwrap().success());
            digest.assert_same(input.digest);
            usage
        });
        if codec == "none" {
            bench.report.rate_target("log sink: 70% of the file sink", figures, 0.7 * plain.rate);
        }
    }
}

fn channel(bench: &Bench) {
    let plain = file::plain(bench);
    let shipper = Contender::Shipper(Shipper { channel: "type = 'file'".into(), ..Shipper::default() });
    let figures = bench.ship("shipper: tail, file channel, file", &shipper, bench.input());
    bench.report.rate_target("file channel: 35% of the memory channel", figures, 0.35 * plain.rate);
    bench.report.memory_target("file channel", figures.peak_mib, 48.0);

    // It would take minutes over the whole input.
    let (flume, input) = (Contender::FlumeWithFileChannel, bench.mixed_input(bench.lines().min(1_000_000), 1));
    let flume = bench.ship(flume.name(), &flume, &input);
    bench.report.rate_target("file channel: 50 times Flume's", figures, 50.0 * flume.rate);
}

/// Ships `input` again and again, as by new agents, until the topic in `dir` has about `gib` GiB.
fn fill(bench: &Bench, input: &Input, dir: &Path, gib: u64) {
    let goal = (gib << 30) / FULL_LINES * bench.lines().min(FULL_LINES);
    fs::create_dir(dir.join("out")).unwrap();
    while bytes_below(&dir.join("out")) < goal {
        let _ = fs::remove_dir_all(dir.join("state"));
        into_log("").once(input, dir);
    }
}

/// The median time of a command that has to succeed, its output thrown away.
fn seconds(runs: usize, mut command: Command) -> f64 {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    median((0..runs).map(|_| {
        let start = Instant::now();
        assert!(command.status().unwrap().success(), "{command:?}");
        start.elapsed().as_secs_f64()
    }))
}

fn tools(bench: &Bench) {
    let dir = bench.scratch();
    fill(bench, bench.input(), dir.path(), 1);
    // A copy that has only the first segment, so that all read the same bytes, from the page cache.
    let first = dir.path().join("first-0");
    fs::create_dir(&first).unwrap();
    let [log, ..] = ["log", "index", "timeindex"].map(|kind| {
        let name = format!("{:020}.{kind}", 0);
        fs::rename(dir.path().join("out/t-0").join(&name), first.join(&name)).unwrap();
        first.join(name).display().to_string()
    });
    let bytes = std::io::copy(&mut File::open(&log).unwrap(), &mut std::io::sink()).unwrap();

    let printing = ["dump", "--files", &log, "--print-data-log"];
    // Without --deep-iteration Kafka's tool checks CRCs alone, which is less than `verify` does.
    for (what, ours, theirs) in
        [("dump --print-data-log", &printing[..], &printing[1..]), ("verify", &["verify", "first-0"], &printing[1..3])]
    {
        let mut tool = kafka::jars().java(&[], None, kafka::DUMP_TOOL);
        tool.args(theirs);
        let (ours, theirs) = (seconds(3, log_command(dir.path(), ours)), seconds(1, tool));
        let cells = vec![format!("`log {what}`"), (bytes >> 20).to_string(), figure(ours), figure(theirs)];
        bench.report.row(&["Command", "MiB", "shipper, s", "DumpLogSegments, s"], cells);
        bench.report.target(&format!("`log {what}`: 5 times DumpLogSegments"), ours, Goal::AtMost(theirs / 5.0), "s");
    }
}

fn start(bench: &Bench) {
    let (scratch, input) = (bench.scratch(), bench.input());
    let dir = scratch.path();
    fill(bench, input, dir, 10);
    let output = |args: &[&str]| -> serde_json::Value {
        serde_json::from_slice(&log_command(dir, args).output().unwrap().stdout).unwrap()
    };
    let end_offset =
        || output(&["describe", "--json", "out"])["topics"][0]["partitions"][0]["end_offset"].as_u64().unwrap();

    let starts = (0..3).map(|_| {
        fs::remove_dir_all(dir.join("state")).unwrap();
        let (before, killed) = (end_offset(), Measured::start(into_log("").command(input, dir), dir));
        wait_until("the agent is writing", || end_offset() > before);
        drop(killed);
        // With nothing to ship, a run is its start and its stop.
        into_log("").once(&bench.mixed_input(0, 1), dir).seconds
    });
    let kept = format!("{:.1} GiB kept", bytes_below(&dir.join("out")) as f64 / f64::from(1 << 30));
    bench.report.target(&format!("{kept}: start after `kill -9`"), median(starts), Goal::AtMost(1.0), "s");

    let offset = (end_offset() / 7 * 4).to_string();
    let time =
        output(&["read", "out", "--format", "json", "--max", "1", "--from-offset", &offset])["timestamp"].to_string();
    for (option, value) in [("--from-offset", offset), ("--since", time)] {
        let ms = 1000.0 * seconds(9, log_command(dir, &["read", "out", "--max", "1", option, &value]));
        bench.report.target(&format!("{kept}: `log read {option}`"), ms, Goal::AtMost(20.0), "ms");
    }
}
