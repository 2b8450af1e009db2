//! shipper and tuned Flume on one and the same Flume file.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::bench::{Bench, Figures};
use crate::contenders::PATIENCE;
use crate::input::Input;
use crate::process::Measured;
use crate::support::flume::{self, CONF, Conf, SHIPPER_AGENT};
use crate::support::java::free_port;

/// Asking Flume for its counters costs it time too.
const METRICS_INTERVAL: Duration = Duration::from_millis(50);

/// Taildir on `input`, a memory channel, and a sink with the keys `sink`, in which `{here}` is the run's folder.
pub fn tuned(input: &Input, sink: &str) -> String {
    let source = format!(
        "type = TAILDIR\nchannels = c1\nfilegroups = f1\nfilegroups.f1 = {}\npositionFile = {{here}}/positions.json\n\
         batchSize = 10000",
        input.glob().replace("*.log", ".*[.]log")
    );
    let mut conf = Conf::default();
    conf.add("sources", "r1", &source);
    conf.add("channels", "c1", "type = memory\ncapacity = 200000\ntransactionCapacity = 10000");
    conf.add("sinks", "k1", &format!("channel = c1\n{sink}")).text()
}

/// The figures of shipper and of Flume, which is timed until its sinks have taken `events`. `check` is given the
/// folder of each of shipper's runs.
pub fn measure(
    bench: &Bench,
    what: &str,
    (conf, input): (&str, &Input),
    events: u64,
    check: impl Fn(&Path),
) -> (Figures, Figures) {
    let write_conf = |dir: &Path| fs::write(dir.join(CONF), conf.replace("{here}", dir.to_str().unwrap())).unwrap();
    let shipper = bench.measure(&format!("shipper: {what}"), input, |dir| {
        write_conf(dir);
        let mut command = Command::new(env!("CARGO_BIN_EXE_shipper"));
        command.args(SHIPPER_AGENT).args(["--fresh", "--once", "--finish"]);
        let usage = Measured::start(command, dir).finish();
        check(dir);
        usage
    });
    let flume = bench.measure(&format!("Flume 1.11: {what}"), input, |dir| {
        write_conf(dir);
        let port = free_port();
        let flags = ["-Xmx1g", "-Dflume.monitoring.type=http", &format!("-Dflume.monitoring.port={port}")];
        let mut command = flume::command(&flags, dir);
        command.args(["--name", "a1", "--conf-file", CONF]);
        Measured::start(command, dir).follow(events, PATIENCE, || {
            std::thread::sleep(METRICS_INTERVAL);
            flume::metrics_at(port).map_or(0, |metrics| flume::total(&metrics, "EventDrainSuccessCount"))
        })
    });
    (shipper, flume)
}
