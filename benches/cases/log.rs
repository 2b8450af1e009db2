//! The segmented log: as a sink, as a source, and under `shipper log`.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use super::{Case, file};
use crate::agent::{Agent, Run};
use crate::bench::{Bench, USUAL_LINES, median};
use crate::call::{Call, Other, time};
use crate::input::{Digest, bytes_below};
use crate::limit::{DD, Limit};
use crate::report::Goal;
use crate::support::java::output_of;
use crate::support::{kafka, wait_until};

pub const CASES: &[Case] = &[
    Case { name: "log", about: "the log sink with each codec, and the log source", run: sink_and_source },
    Case { name: "log-tools", about: "each `shipper log` command", run: tools },
    Case { name: "log-start", about: "a start after kill -9, and reads, with 10 GiB kept", run: start },
];

const SEGMENT: &str = "out/t-0/00000000000000000000.log";

fn into_log(keys: &str) -> Agent {
    Agent::shipper().sink("type = 'log'; dir = 'out'; topic = 't'").more_sink(keys)
}

fn sink_and_source(bench: &Bench) {
    let read = |dir: &Path| {
        let mut reader = bench.shipper("log read out").current_dir(dir).stdout(Stdio::piped()).spawn().unwrap();
        let mut digest = Digest::default();
        digest.add(reader.stdout.take().unwrap());
        assert!(reader.wait().unwrap().success());
        digest
    };
    let ours = bench.row("`log` sink", into_log(""), USUAL_LINES).read_by(read).limit(Limit::dd()).run().ours;
    bench.report.rate_target("log sink: 70% of the file sink", ours, 0.7 * file::plain(bench).rate);
    for (codec, tool, lines) in [
        ("lz4", "`lz4`", 2_000_000),
        ("snappy", "`lz4`", 2_000_000),
        ("zstd", "`zstd -3`", 2_000_000),
        ("gzip", "`gzip -4`", 1_000_000),
    ] {
        let row = bench.row(&format!("`log` sink, {codec}"), into_log(&format!("compression = '{codec}'")), lines);
        row.read_by(read).limit(Limit::codec(tool)).run();
    }

    let filled = bench.scratch();
    ship(bench, &into_log(""), USUAL_LINES, filled.path());
    let source = format!("type = 'log'; dir = {:?}; topic = 't'", filled.path().join("out"));
    // The sink has dropped its pages, and every other input is in the page cache.
    fs::read(filled.path().join(SEGMENT)).unwrap();
    bench.row("`log` source", Agent::shipper().source(&source), USUAL_LINES).limit(Limit::dd()).run();
}

/// As a new agent, which adds to what is in the folder.
fn ship(bench: &Bench, agent: &Agent, lines: u64, dir: &Path) {
    let _ = fs::remove_dir_all(dir.join("state"));
    agent.once(Run::new(bench, &bench.mixed(lines), dir));
}

fn tools(bench: &Bench) {
    let (scratch, lines) = (bench.scratch(), bench.scaled(USUAL_LINES));
    let dir = scratch.path();
    ship(bench, &into_log(""), USUAL_LINES, dir);
    let call = |label: &str, args: &str, prints, before: &dyn Fn(), other| {
        Call { bench, dir, label, line: &format!("{{shipper}} log {args}"), prints, before }.run(other)
    };

    // Without --deep-iteration Kafka's tool checks CRCs alone, which is less than `verify` does.
    let dump = format!("dump --files {SEGMENT} --print-data-log");
    let verified = format!("ok: {lines} records");
    for (label, args, prints, option) in [
        ("`log dump --print-data-log`", &*dump, (lines, "payload: "), Some("--print-data-log")),
        ("`log verify`", "verify out", (1, &*verified), None),
    ] {
        let mut tool = kafka::jars().java(&[], None, kafka::DUMP_TOOL);
        tool.args(["--files", SEGMENT]).args(option);
        let (ours, theirs) = call(label, args, prints, &|| {}, Other::Peer("DumpLogSegments", tool));
        bench.report.target(&format!("{label}: 5 times DumpLogSegments"), ours, Goal::AtMost(theirs / 5.0), "ms");
    }
    let (cat, ls) = (("`cat`", "cat out/t-0/*.log"), ("`ls`", "ls -l out/t-0"));
    for (args, prints, (name, limit)) in [
        ("read", (lines, ""), cat),
        ("read --format json", (lines, "\"offset\""), cat),
        ("describe", (1, "end offset"), ls),
        ("config", (1, "cleanup.policy"), ls),
    ] {
        call(&format!("`log {args}`"), &format!("{args} out"), prints, &|| {}, Other::Limit(name, limit));
    }

    // Each key has ten lines.
    let keyed = into_log("log.segment.bytes = 1000000; log.cleaner.enable = false")
        .more_source(r"interceptors = [{ type = 'regex_extractor', regex = '^(?<key>\d*)\d' }]");
    let refill = || {
        fs::remove_dir_all(dir.join("out")).unwrap();
        ship(bench, &keyed, 1_000_000, dir);
        output_of(bench.shipper("log config out --add-config cleanup.policy=[compact,delete]").current_dir(dir));
    };
    let copy = bench.mixed(1_000_000).fill_in(DD);
    call("`log clean`, compacting", "clean out", (1, "compact"), &refill, Other::Limit("`dd`", &copy));
    let removal = Other::Removal("out/t-0/0*", "out/t-0");
    call("`log delete-records`", "delete-records out --offset -1", (1, "low_watermark"), &refill, removal);
}

fn start(bench: &Bench) {
    let (scratch, input, agent) = (bench.scratch(), bench.mixed(USUAL_LINES), into_log(""));
    let dir = scratch.path();
    while bytes_below(&dir.join("out")) < bench.scaled(10 << 30) {
        ship(bench, &agent, USUAL_LINES, dir);
    }
    let output =
        |args: &str| -> Value { serde_json::from_slice(&output_of(bench.shipper(args).current_dir(dir))).unwrap() };
    let end_offset = || output("log describe --json out")["topics"][0]["partitions"][0]["end_offset"].as_u64().unwrap();

    let starts = (0..3).map(|_| {
        fs::remove_dir_all(dir.join("state")).unwrap();
        let (before, killed) = (end_offset(), agent.start(Run::new(bench, &input, dir)));
        wait_until("the agent is writing", || end_offset() > before);
        drop(killed);
        // With nothing to ship, a run is its start and its stop.
        let (committed, usage) = (end_offset(), agent.once(Run::new(bench, &bench.mixed(0), dir)));
        assert_eq!(end_offset(), committed, "the timed run has shipped or lost lines");
        usage.seconds
    });
    let kept = format!("{:.1} GiB kept", bytes_below(&dir.join("out")) as f64 / f64::from(1 << 30));
    bench.report.target(&format!("{kept}: start after `kill -9`"), median(starts), Goal::AtMost(1.0), "s");

    let offset = (end_offset() / 7 * 4).to_string();
    let since = output(&format!("log read out --format json --max 1 --from-offset {offset}"))["timestamp"].to_string();
    for (option, value) in [("--from-offset", offset), ("--since", since)] {
        let ms = median((0..9).map(|_| time(bench.shipper(&format!("log read out --max 1 {option} {value}")), dir).0));
        bench.report.target(&format!("{kept}: `log read {option}`"), ms, Goal::AtMost(20.0), "ms");
    }
}
