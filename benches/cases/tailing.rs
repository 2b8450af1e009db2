//! Many files, and records that take more work than finding a line's end.

use std::cell::Cell;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::{Case, file};
use crate::bench::Bench;
use crate::contenders::{Contender, PATIENCE, Shipper};
use crate::input::{Digest, Input, bytes_below, files_below};
use crate::process::Measured;
use crate::report::Goal;
use crate::text;

pub const CASES: &[Case] = &[
    Case { name: "many-files", about: "the same lines in 1,000 files", run: many_files },
    Case { name: "idle-files", about: "50,000 idle files under a limit of 1,024 descriptors", run: idle_files },
    Case { name: "time", about: "time = \"nginx\", in one hourly bucket and in 1,000", run: time },
    Case { name: "multiline", about: "multiline = \"java\"", run: multiline },
];

fn many_files(bench: &Bench) {
    let goal = f64::min(0.8 * file::dd(bench).rate, 0.5 * file::plain(bench).rate);
    let input = bench.mixed_input(bench.lines(), 1000);
    let figures = bench.ship("shipper: 1,000 files", &Contender::Shipper(Shipper::default()), &input);
    bench.report.rate_target("1,000 files: half the one-file rate, or 80% of `dd` if that is less", figures, goal);
    bench.report.memory_target("1,000 files", figures.peak_mib, 48.0);
}

fn idle_files(bench: &Bench) {
    let files = bench.lines().min(50_000);
    let (input, dir) = (bench.mixed_input(files, files), bench.scratch());
    let (shipper, out) = (Shipper::default().command(&input, dir.path()), dir.path().join("out"));
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=1024").arg(shipper.get_program()).args(shipper.get_args());

    let mut agent = Measured::start(limited, dir.path());
    let first_line = agent.follow(1, PATIENCE, || bytes_below(&out));
    agent.follow(input.digest.bytes, PATIENCE, || bytes_below(&out));
    Digest::of_folder(&out).assert_same(input.digest);
    sleep(Duration::from_secs(10));
    let load = agent.load_during(|| sleep(Duration::from_secs(30)));

    let what = format!("{files} idle files");
    bench.report.target(&format!("{what}: first line shipped"), first_line.seconds, Goal::AtMost(2.0), "s");
    bench.report.target(&format!("{what}: CPU"), load, Goal::AtMost(1.0), "% of a core");
    bench.report.memory_target(&what, agent.usage().peak_mib, 80.0);
}

/// One file whose lines' times are spread evenly over `hours`.
fn timed_input(bench: &Bench, hours: u64, line: fn(u64, i64, &mut Rng, &mut Vec<u8>)) -> Input {
    let second = |number| (number * hours * 3600 / bench.lines()) as i64;
    Input::write(bench.scratch(), bench.lines(), 1, |number, random, text| line(number, second(number), random, text))
}

/// `shipper` must reach half of the rate that default settings reach on the same input.
fn half_of_plain(bench: &Bench, log: &str, setting: &str, shipper: &Contender, input: &Input) -> f64 {
    let plain = bench.ship(&format!("shipper: {log}, plain"), &Contender::Shipper(Shipper::default()), input);
    let figures = bench.ship(&format!("shipper: {log}, `{setting}`"), shipper, input);
    bench.report.rate_target(&format!("`{setting}`: half the plain rate"), figures, 0.5 * plain.rate);
    figures.peak_mib
}

fn time(bench: &Bench) {
    const HOURS: u64 = 1000;
    let setting = "time = \"nginx\"";
    let mut shipper = Shipper::with_source_keys(setting);
    shipper.sink += "\ntime_zone = 'UTC'";
    let shipper = Contender::Shipper(shipper);
    let one_bucket_mib =
        half_of_plain(bench, "access log", setting, &shipper, &timed_input(bench, 1, text::nginx_line));

    let (backlog, most_files) = (timed_input(bench, HOURS, text::nginx_line), Cell::new(0));
    let figures = bench.measure("shipper: access log, 1,000 hourly buckets", &backlog, |dir| {
        let usage = shipper.ship(&backlog, dir);
        let files = files_below(&dir.join("out")).len() as u64;
        assert!(files >= HOURS, "the lines of {HOURS} hours went into {files} files");
        most_files.set(most_files.get().max(files));
        usage
    });
    let needed = HOURS * (backlog.digest.bytes / HOURS).div_ceil(128 << 20);
    bench.report.memory_target("1,000 buckets, no more than for one", figures.peak_mib, one_bucket_mib);
    let goal = Goal::AtMost(needed as f64);
    bench.report.target("1,000 buckets: no more files than needed", most_files.get() as f64, goal, "files");
}

fn multiline(bench: &Bench) {
    let setting = "multiline = \"java\"";
    let shipper = Contender::Shipper(Shipper::with_source_keys(setting));
    half_of_plain(bench, "Java log", setting, &shipper, &timed_input(bench, 1, text::java_line));
}
