//! `shipper check --connect`.

use std::path::PathBuf;

use crate::support::agent::{Outcome, Scratch, pipeline};
use crate::support::hdfs::{Folder, Hadoop, Proxy, Treatment, shared};

const TAIL: &str = "type = 'tail'\npaths = ['logs/**/*.log']\nexclude = ['debug*']";
const FILES: &str = "type = 'file'\npath = 'out/%Y'\nfile_prefix = 'web-'\ntime_zone = 'UTC'";

fn all_names(scratch: &Scratch) -> Vec<PathBuf> {
    let top = std::fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().path());
    top.chain(scratch.files("")).filter(|path| !path.starts_with(scratch.path(".runs"))).collect()
}

/// Expects this exit code, all these texts, and no new file or folder.
#[track_caller]
fn connect(scratch: &Scratch, code: i32, texts: &[&str]) -> Outcome {
    let before = all_names(scratch);
    let outcome = scratch.run(&["check", "-f", "agent.toml", "--connect"]).expect_code(code);
    for text in texts {
        assert!(outcome.stdout.contains(text), "{text:?} is not in:\n{}", outcome.stdout);
    }
    assert_eq!(all_names(scratch), before);
    outcome
}

#[test]
fn shows_the_files_that_match_and_where_a_line_would_go() {
    let scratch = Scratch::with_pipeline(TAIL, FILES);
    for name in ["a.log", "deep/b\x1b.log", "debug.log", "notes.txt"] {
        scratch.write(&format!("logs/{name}"), "line\n");
    }
    let place = format!("out/{}/web-*", jiff::Timestamp::now().strftime("%Y"));
    let shown = connect(&scratch, 0, &["source r1: ok", "logs/a.log (5", "logs/deep/b", &place]).stdout;
    assert!(!shown.contains("debug") && !shown.contains("notes") && !shown.contains('\x1b'), "{shown}");

    (0..100).for_each(|number| scratch.write(&format!("logs/{number}.log"), ""));
    connect(&scratch, 0, &["and 82 more"]);
}

#[test]
fn names_every_cause_at_once() {
    let more = "[a1.sources.r2]\ntype = 'exec'\ncommand = 'no-such-program'\nchannels = ['c1']\n\
                [a1.sources.r3]\ntype = 'log'\ndir = 'topics'\ntopic = 't'\nchannels = ['c1']\n\
                [a1.sources.r4]\ntype = 'exec'\ncommand = 'tail -F gone.txt'\nchannels = ['c1']\n\
                [a1.sources.r5]\ntype = 'tail'\npaths = ['logs/*.json']\nchannels = ['c1']\n\
                [a1.sinks.k2]\ntype = 'log'\ndir = 'kafka'\ntopic = 'u'\nchannel = 'c1'\n";
    let scratch = Scratch::with_agent(&(pipeline(TAIL, "type = 'file'\ndir = 'taken'", FILES) + more));
    ["out", "taken", "kafka/meta.properties", "logs/a.log"].iter().for_each(|name| scratch.write(name, ""));
    std::os::unix::fs::symlink("loop.log", scratch.path("logs/loop.log")).unwrap();
    let causes = [
        "loop.log: Too many levels",
        "cannot run \"no-such-program\"",
        "there is no ",
        "gone.txt: No such file",
        "no file matches",
        "taken is not a folder",
        "Not a directory",
        "belongs to a Kafka broker",
    ];
    connect(&scratch, 1, &causes).expect_log("8 things would not work");
    scratch.run(&["check", "-f", "agent.toml"]).expect_code(0);
}

#[test]
fn a_spooling_folder_may_be_empty_but_not_missing() {
    let scratch = Scratch::with_pipeline("type = 'spooldir'\nspool_dir = 'in'", FILES);
    connect(&scratch, 1, &["cannot list"]);
    scratch.write("in/old.COMPLETED", "");
    connect(&scratch, 0, &["no file matches"]);
}

#[test]
fn runs_no_command_and_finds_a_topic() {
    let topic = "type = 'log'\ndir = 'topics'\ntopic = 't'";
    let scratch = Scratch::with_pipeline("type = 'exec'\nshell = 'sh'\ncommand = 'echo a line | tee ran'", topic);
    connect(&scratch, 0, &["/sh, which was not started", "sink k1: ok"]);
    scratch.once();
    scratch.write("agent.toml", pipeline(topic, "type = 'memory'", FILES));
    connect(&scratch, 0, &["t-0, which has offsets 0 to 1"]);
}

#[test]
fn writes_to_hdfs_and_leaves_nothing_there() {
    for version in [Hadoop::V2, Hadoop::V3] {
        let folder = Folder::new(shared(version));
        let with_sink = |sink: &str| Scratch::with_pipeline("type = 'exec'\ncommand = 'true'", sink);
        let sink = folder.sink_at(&folder.cluster.url(), "/logs/%Y", "");
        connect(&with_sink(&sink), 0, &[&format!("{}/logs/2", folder.path), "wrote and deleted a file"]);
        connect(&with_sink(&sink.replace("'flume'", "'guest'")), 1, &["the user guest cannot write", "denied"]);

        let no_data_node = Proxy::start(folder.cluster, |request| match request.body.is_empty() {
            true => request.forward(),
            false => Treatment::HangUp,
        });
        let sink = folder.sink_at(&no_data_node.url(), "/logs/%Y", "");
        connect(&with_sink(&sink), 1, &["the DataNode"]);
        assert_eq!(folder.files(), [""; 0]);
    }
}
