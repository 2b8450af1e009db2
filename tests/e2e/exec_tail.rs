//! A plain `tail -F`, which the `exec` source runs on the agent's own tailer.

use std::fs;
use std::process::Command;

use crate::support::agent::Scratch;
use crate::support::lines::{Writer, assert_exact, count, numbered};
use crate::support::wait_until;

fn tailing(command: &str, keys: &str) -> Scratch {
    Scratch::with_pipeline(&format!("type = 'exec'\ncommand = '''{command}'''\n{keys}"), "type = 'file'\npath = 'out'")
}

#[test]
fn the_first_start_ships_what_the_real_tail_prints() {
    for start in ["", "-n 3", "-n0", "-n +1", "--lines=+48", "-n 1000", "-c 100", "-c +2000", "--bytes=1K", "-20"] {
        let scratch = tailing(&format!("/usr/bin/tail {start} -F 'my app.log' 2>/dev/null"), "shell = '/bin/bash -c'");
        scratch.write("my app.log", numbered(0..50));
        scratch.once().expect_log("the agent's own tailer");
        let real =
            Command::new("tail").args(start.split_whitespace()).arg(scratch.path("my app.log")).output().unwrap();
        assert!(real.status.success());
        assert_eq!(String::from_utf8(scratch.published("out")), String::from_utf8(real.stdout), "{start}");
    }
}

#[test]
fn a_later_start_resumes_where_the_last_stopped() {
    let scratch = tailing("tail -f app.log", "");
    scratch.write("app.log", numbered(0..100));
    scratch.once().expect_log(&format!("{} bytes", numbered(0..90).len()));
    scratch.append("app.log", numbered(100..200));
    fs::rename(scratch.path("app.log"), scratch.path("app.log.1")).unwrap();
    scratch.write("app.log", numbered(200..300));
    scratch.once();
    scratch.once();
    assert!(scratch.published("out") == numbered(90..300));
}

#[test]
fn a_missing_file_is_waited_for_and_read_whole() {
    let scratch = tailing("tail -n0 -F logs/app[1].log", "");
    let agent = scratch.start();
    scratch.write("next/app[1].log", numbered(0..100));
    fs::rename(scratch.path("next"), scratch.path("logs")).unwrap();
    wait_until("the file is shipped", || count(&scratch.visible("out")) == 100);
    agent.stop().expect_code(0);
    assert_exact(&scratch.published("out"), 100);
}

#[test]
fn several_files_are_followed_without_banners() {
    let scratch = tailing("tail -F a.txt logs/*.log", "shell = '/bin/sh -c'");
    for (name, text) in [("a.txt", "a\n"), ("logs/b.log", "b\n"), ("logs/c.log", "c\n"), ("logs/d.txt", "d\n")] {
        scratch.write(name, text);
    }
    scratch.once();
    let text = String::from_utf8(scratch.published("out")).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    assert_eq!(lines, ["a", "b", "c"]);
}

#[test]
fn killing_the_agent_loses_and_repeats_nothing() {
    let scratch = tailing("tail -n +1 -F app.log", "");
    let writer = Writer::start(&scratch.path("app.log"), 20_000);
    for _ in 0..4 {
        let agent = scratch.start();
        writer.wait_for_more(5000);
        agent.kill();
    }
    let written = writer.finish();
    scratch.once();
    assert_exact(&scratch.published("out"), written);
}

#[test]
fn a_tail_in_a_pipe_runs_for_real_with_a_warning() {
    let scratch = tailing("tail -F app.log | grep --line-buffered keep", "shell = '/bin/sh -c'");
    scratch.write("app.log", "keep 1\ndrop\nkeep 2\n");
    let agent = scratch.start();
    wait_until("the lines are shipped", || scratch.visible("out") == b"keep 1\nkeep 2\n");
    agent.stop().expect_code(0).expect_log("The replayable equivalent is type = \"tail\" with paths = [\"app.log\"]");
}

#[test]
fn a_tail_of_a_named_pipe_runs_for_real() {
    let scratch = tailing("tail -n +1 -f queue", "");
    assert!(Command::new("mkfifo").arg(scratch.path("queue")).status().unwrap().success());
    let agent = scratch.start();
    agent.wait_for_log("is not a regular file");
    scratch.write("queue", "through the pipe\n");
    wait_until("the line is shipped", || scratch.visible("out") == b"through the pipe\n");
    agent.stop().expect_code(0);
}
