//! One file into local files, and the baselines that other cases compare with.

use std::process::Command;

use super::Case;
use crate::bench::{Bench, Figures};
use crate::contenders::{Contender, Shipper};
use crate::input::Digest;
use crate::process::Measured;
use crate::report::Goal;

pub const CASES: &[Case] = &[
    Case { name: "file", about: "tail, memory, file beside dd; capacity = 1000; exec of tail -F", run: alone },
    Case { name: "peers", about: "tail, memory, file beside Flume, rsyslog and any named peers", run: with_peers },
];

/// The disk's limit.
pub fn dd(bench: &Bench) -> Figures {
    let input = bench.input();
    bench.measure("Limit: `dd` with direct writes and fsync", input, |dir| {
        std::fs::create_dir(dir.join("out")).unwrap();
        let mut command = Command::new("dd");
        command.arg(format!("if={}", input.files[0].display()));
        command.args(["of=out/lines", "bs=4M", "oflag=direct", "conv=fsync"]);
        let usage = Measured::start(command, dir).finish();
        Digest::of_folder(&dir.join("out")).assert_same(input.digest);
        usage
    })
}

/// shipper with default settings.
pub fn plain(bench: &Bench) -> Figures {
    bench.ship("shipper: tail, memory, file", &Contender::Shipper(Shipper::default()), bench.input())
}

/// What Flume users bring, and what must cost them nothing.
pub fn flume_habits(plain: &Shipper) -> [(&'static str, Shipper); 2] {
    let exec = "type = 'exec'\ncommand = 'tail -n +1 -F \"{file}\"'".into();
    [
        ("`capacity = 1000`", Shipper { channel: "type = 'memory'\ncapacity = 1000".into(), ..plain.clone() }),
        ("`exec` of `tail -F`", Shipper { source: exec, ..plain.clone() }),
    ]
}

/// A variant must be within 10% of the plain run, in rate and in CPU.
pub fn judge_habit(bench: &Bench, what: &str, figures: Figures, plain: Figures) {
    bench.report.rate_target(&format!("{what}: within 10% of the plain rate"), figures, 0.9 * plain.rate);
    let goal = Goal::AtMost(1.1 * plain.cpu);
    bench.report.target(&format!("{what}: within 10% of the plain CPU"), figures.cpu, goal, "s per M lines");
}

fn alone(bench: &Bench) {
    dd(bench);
    let plain = plain(bench);
    bench.report.memory_target("file at full speed", plain.peak_mib, 40.0);
    for (habit, shipper) in flume_habits(&Shipper::default()) {
        let figures = bench.ship(&format!("shipper: file, {habit}"), &Contender::Shipper(shipper), bench.input());
        judge_habit(bench, &format!("file, {habit}"), figures, plain);
    }
}

fn with_peers(bench: &Bench) {
    let (dd, plain) = (dd(bench), plain(bench));
    let measure = |peer: &Contender| bench.ship(peer.name(), peer, bench.input());
    let cpu_target = |what, bound| bench.report.target(what, plain.cpu, Goal::AtMost(bound), "s per M lines");

    let flume = measure(&Contender::Flume);
    let goal = f64::min(6.0 * flume.rate, 0.8 * dd.rate);
    bench.report.rate_target("file: 6 times Flume, or 80% of `dd` if that is less", plain, goal);
    cpu_target("file: a tenth of Flume's CPU", flume.cpu / 10.0);
    cpu_target("file: a twenty-fifth of rsyslog's CPU", measure(&Contender::Rsyslog).cpu / 25.0);
    for peer in Contender::native_peers() {
        measure(&peer);
    }
}
