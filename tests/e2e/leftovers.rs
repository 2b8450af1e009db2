//! Components that are renamed or removed between runs.

use std::fs;

use serde_json::{Value, json};

use crate::delivery::{MEMORY, TAIL, TO_TODAY};
use crate::support::agent::{Scratch, pipeline};
use crate::support::lines::{self, assert_each_once, assert_exact, numbered};
use crate::support::wait_until;
use crate::wiring::{channel, sink, source};

const UNVERSIONED_SOURCES: &str = include_str!("../fixtures/sources-unversioned.json");

/// An agent that has shipped ten lines, and has ten more to ship.
fn after_a_run(config: &str) -> Scratch {
    let scratch = Scratch::with_agent(config);
    scratch.append("app.log", numbered(0..10));
    scratch.once();
    scratch.append("app.log", numbered(10..20));
    scratch
}

/// An agent that rolls at ten lines, and was killed with five more under way.
fn after_a_crash(config: &str) -> Scratch {
    let scratch = Scratch::with_agent(config);
    let agent = scratch.start();
    scratch.append("app.log", numbered(0..15));
    wait_until("the first file is published", || lines::count(&scratch.published("out")) == 10);
    agent.kill();
    scratch
}

#[test]
fn renamed_components_ship_nothing_again() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    scratch.append("app.log", numbered(0..10));
    scratch.once();
    scratch.write(
        "agent.toml",
        [source("web", "app.log", &["queue"]), channel("queue"), sink("disk", "queue", "out/today")].concat(),
    );
    scratch.append("app.log", numbered(10..20));
    scratch.once().expect_log("takes over the positions of r1");
    assert_each_once(&scratch.published("out"), 20);
}

#[test]
fn a_sink_that_is_renamed_after_a_crash_publishes_what_it_had() {
    for channel in ["type = 'memory'", "type = 'file'"] {
        let original = pipeline(TAIL, channel, &format!("{TO_TODAY}\nroll_count = 10"));
        let scratch = after_a_crash(&original);
        scratch.write("agent.toml", original.replace("sinks.k1", "sinks.archive"));
        scratch.append("app.log", numbered(15..20));
        scratch.once().expect_log("sink archive: takes over the unpublished files of k1");
        assert_exact(&scratch.published("out"), 20);
    }
}

#[test]
fn a_renamed_hdfs_sink_takes_over_the_spool_unless_two_could() {
    let sink =
        |name| format!("[a1.sinks.{name}]\ntype = 'hdfs'\nchannel = 'c1'\npath = '/logs/%Y'\nhadoop_conf_dir = 'x'\n");
    for (sinks, heir) in [(sink("new"), "new"), (sink("new") + &sink("newer"), "k1")] {
        let scratch = Scratch::with_agent(&[source("r1", "app.log", &["c1"]), channel("c1"), sinks].concat());
        let cluster = format!("webhdfs://127.0.0.1:{}", crate::support::java::free_port());
        scratch.write("x/core-site.xml", crate::support::hdfs::site_xml(&[("fs.defaultFS", &cluster)]));
        scratch.copy_fixture("hdfs-spool-v1", "state/sinks/k1");
        scratch.write("state/sinks.json", include_str!("../fixtures/sinks-v1.json"));
        let log = scratch.start().log();
        assert_eq!(log.contains("sink k1 is no longer configured but holds"), heir == "k1", "{log}");
        assert!(!scratch.files(&format!("state/sinks/{heir}/spool")).is_empty());
    }
}

#[test]
fn what_a_removed_sink_holds_is_reported_and_kept() {
    let original = pipeline(TAIL, MEMORY, &format!("{TO_TODAY}\nroll_count = 10"));
    let scratch = after_a_crash(&original);
    scratch
        .write("agent.toml", [source("r2", "other.log", &["c1"]), channel("c1"), sink("k2", "c1", "other")].concat());
    scratch.once().expect_log("sink k1 is no longer configured but holds");
    scratch.write("agent.toml", original);
    scratch.once();
    assert_exact(&scratch.published("out"), 15);
}

#[test]
fn the_spool_of_a_sink_whose_type_has_changed_is_reported_and_kept() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    scratch.copy_fixture("hdfs-spool-v1", "state/sinks/k1");
    scratch.once().expect_log("sink k1 is now of type file but holds 14 B").expect_log("of type hdfs");
    assert_eq!(scratch.files("state/sinks/k1/spool").len(), 2);
}

#[test]
fn a_renamed_source_is_known_by_each_format_of_its_record() {
    // The last has no version, but a source of that name.
    for (record, name) in [
        (include_str!("../fixtures/sources-v1.json"), "r1"),
        (UNVERSIONED_SOURCES, "r1"),
        (UNVERSIONED_SOURCES, "version"),
    ] {
        let config = |name| pipeline(TAIL, MEMORY, TO_TODAY).replace("r1", name);
        let scratch = after_a_run(&config(name));
        let log = scratch.path("app.log").display().to_string();
        scratch.write("state/sources.json", record.replace("r1", name).replace("/var/log/app.log", &log));
        scratch.write("agent.toml", config("web"));
        scratch.once().expect_log(&format!("source web: takes over the positions of {name}"));
        assert_exact(&scratch.published("out"), 20);
        let stored: Value = serde_json::from_slice(&fs::read(scratch.path("state/sources.json")).unwrap()).unwrap();
        assert_eq!(stored, json!({ "version": 1, "components": { "web": [log] } }));
    }
}

#[test]
fn a_damaged_record_of_names_is_rebuilt_and_a_later_one_is_refused_and_kept() {
    const LATER: &str = r#"{"version": 2, "of_another_shape": true}"#;
    for name in ["state/sources.json", "state/sinks.json"] {
        let scratch = after_a_run(&pipeline(TAIL, MEMORY, TO_TODAY));
        let read = || fs::read_to_string(scratch.path(name)).unwrap();
        let sound = read();
        for damaged in ["", &sound[..sound.len() / 2], r#"{"version": 1, "components": 7}"#] {
            scratch.write(name, damaged);
            scratch.once();
            assert_eq!(read(), sound);
        }
        assert_exact(&scratch.published("out"), 20);

        scratch.write(name, LATER);
        scratch.try_once().expect_code(2).expect_log(&format!("{name} was written by a newer release"));
        assert_eq!(read(), LATER);
    }
}
