//! The control socket, and `stop`, `reload`, `tap` and `logs`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use rustix::process::Signal;

use crate::delivery::{CHANNELS, MEMORY, TAIL, TO_TODAY};
use crate::support::agent::{AGENT, Scratch, pipeline};
use crate::support::lines::{Writer, assert_exact, number_of, numbered};
use crate::support::wait_until;

fn connect(scratch: &Scratch) -> UnixStream {
    let state = fs::File::open(scratch.path("state")).unwrap();
    UnixStream::connect(format!("/proc/self/fd/{}/control.sock", state.as_raw_fd())).unwrap()
}

fn reply_to(stream: &UnixStream, request: &[u8]) -> String {
    let mut reply = String::new();
    (&*stream).write_all(request).unwrap();
    BufReader::new(stream).read_line(&mut reply).unwrap();
    reply
}

#[test]
fn stop_returns_once_all_is_published_and_the_folder_is_free() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    scratch.append("app.log", numbered(0..1000));
    let agent = scratch.start();
    scratch.wait_for_status("r1", |source| source["events"] == 1000);
    scratch.ask(&["stop"]).expect_code(0).expect_output("agent a1 has stopped");
    assert_exact(&scratch.published("out"), 1000);
    assert!(!scratch.path("state/control.sock").exists());
    agent.wait().expect_code(0).expect_log("shipper stop");

    scratch.ask(&["stop"]).expect_code(0).expect_output("is not running");
    scratch.ask(&["reload"]).expect_code(1).expect_log("is not running");
    scratch.ask(&["tap", "r1"]).expect_code(1).expect_log("is not running");
}

#[test]
fn the_socket_is_private_survives_a_kill_and_works_under_a_long_path() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    let state = ["long".repeat(50), "path".repeat(50)].join("/");
    for _ in 0..2 {
        let agent = scratch.spawn(&mut scratch.command(&[&AGENT[..4], &[&state]].concat()));
        agent.wait_for_log("is running");
        scratch.run(&["status", "--data-dir", &state]).expect_code(0);
        let socket = fs::metadata(scratch.path(&state).join("control.sock")).unwrap();
        assert_eq!(socket.permissions().mode() & 0o777, 0o600);
        agent.kill();
        scratch.run(&["status", "--data-dir", &state]).expect_code(1).expect_output("is not running");
    }
}

#[test]
fn reload_reports_its_outcome() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    scratch.append("app.log", numbered(0..10));
    let _agent = scratch.start();
    scratch.wait_for_status("k1", |sink| sink["events"] == 10);

    scratch.write("agent.toml", pipeline(TAIL, "type = 'memory'\ncapcity = 5", TO_TODAY));
    scratch.ask(&["reload"]).expect_code(1).expect_log("not reloaded").expect_log("capcity");
    scratch.ask(&["status"]).expect_code(0);

    scratch.write("agent.toml", pipeline(TAIL, MEMORY, "type = 'file'\npath = 'elsewhere'"));
    scratch.ask(&["reload"]).expect_code(0).expect_output("k1");
    scratch.append("app.log", numbered(10..30));
    scratch.wait_for_status("k1", |sink| sink["events"] == 30);
    assert_eq!(scratch.visible("elsewhere"), numbered(10..30));
}

#[test]
fn a_tap_shows_events_as_text_at_each_kind_of_component() {
    for channel in CHANNELS {
        let scratch = Scratch::with_agent(&pipeline(&format!("{TAIL}\nbasename_header = true"), channel, TO_TODAY));
        let _agent = scratch.start();
        let taps =
            ["r1", "channel:c1", "k1"].map(|name| scratch.start_asking(&["tap", name, "--count=2", "--headers"]));
        taps.iter().for_each(|tap| tap.wait_for_log("showing up to 10 events a second"));
        scratch.append("app.log", format!("\x1b[2Jred\x07 \u{202e}é\n{}\n", "x".repeat(5000)));
        for tap in taps {
            let shown = tap.wait().expect_code(0).expect_output("{basename=app.log} \\u{1b}[2Jred\\u{7} \\u{202e}é\n");
            shown.expect_output("xxx [and 904 bytes more]\n");
        }
        scratch.ask(&["tap", "k2"]).expect_code(2).expect_log("it has r1, c1, k1");
    }
}

#[test]
fn taps_are_limited_and_one_that_is_not_read_holds_up_nothing() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    let agent = scratch.start();
    let mut taps: Vec<_> = (0..8).map(|_| scratch.start_asking(&["tap", "r1", "--rate", "1000"])).collect();
    taps.iter().for_each(|tap| tap.wait_for_log("showing"));
    scratch.ask(&["tap", "r1"]).expect_code(1).expect_log("8 taps open");
    taps[1..].iter().for_each(|tap| tap.signal(Signal::STOP));

    let writer = Writer::start(&scratch.path("app.log"), 50_000);
    writer.wait_for_more(100_000);
    let written = writer.finish();
    scratch.wait_for_status("k1", |sink| sink["events"] == written);
    taps.truncate(1);
    wait_until("there is room for a tap", || scratch.ask(&["tap", "r1", "--count", "0"]).code == Some(0));
    agent.stop().expect_code(0);
    assert_exact(&scratch.published("out"), written);
    let sample = taps.remove(0).wait().expect_code(0).expect_log("the agent has stopped").stdout;
    assert!((1000..written as usize / 2).contains(&sample.lines().count()), "{}", sample.lines().count());
    assert!(sample.lines().all(|line| number_of(line.as_bytes()).is_some()));
}

#[test]
fn bad_and_stalled_clients_are_refused_and_hold_up_nothing() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    let agent = scratch.start();
    for (request, cause) in [
        (&b"status\n"[..], "not understood"),
        (b"\xff\0\n", "not understood"),
        (b"{\"command\": \"restart\"}\n", "unknown variant"),
        (b"{\"command\": \"tap\", \"component\": \"r1\", \"events_per_second\": 0}\n", "1 to 1000"),
        (&[b'['; 10_000], "limit of 4096 bytes"),
    ] {
        let reply = reply_to(&connect(&scratch), request);
        assert!(reply.contains("refused") && reply.contains(cause), "{reply}");
    }

    let before = agent.descriptors().len();
    let stalled: Vec<_> = (0..200).map(|_| connect(&scratch)).collect();
    scratch.ask(&["status"]).expect_code(0);
    assert!(agent.descriptors().len() <= before + 40);
    assert!(reply_to(&stalled[199], b"{\"comm").contains("within the limit of 5s"));
    agent.stop().expect_code(0);
}

#[test]
fn logs_shows_the_end_of_the_log_and_follows_it_across_a_rotation() {
    let scratch = Scratch::with_pipeline(TAIL, TO_TODAY);
    scratch.once();
    scratch.ask(&["logs"]).expect_code(1).expect_log("journalctl");

    scratch.write("own.txt", [&numbered(0..1000)[..], b"\x1b[2J\n"].concat());
    let agent = scratch.spawn(&mut scratch.command(&[&AGENT[..], &["--log-file", "own.txt"]].concat()));
    wait_until("the agent is up", || scratch.ask(&["logs"]).stdout.contains("is running"));
    let shown = scratch.ask(&["logs", "--lines", "500"]).expect_code(0).expect_output(";\n\\u{1b}[2J\n").stdout;
    assert_eq!(shown.lines().count(), 500);
    scratch.ask(&["logs", "-n", "5"]).expect_code(2).expect_log("belongs to agent a1").expect_log("write --lines 5");

    let follower = scratch.start_asking(&["logs", "--follow"]);
    wait_until("the end is shown", || follower.stdout().contains("is running"));
    fs::rename(scratch.path("own.txt"), scratch.path("own.txt.1")).unwrap();
    agent.signal(Signal::USR1);
    wait_until("the log is open again", || scratch.path("own.txt").exists());
    agent.stop().expect_code(0);
    wait_until("the new file is followed", || follower.stdout().contains("has stopped"));
    scratch.ask(&["logs", "--lines", "1"]).expect_code(0).expect_output("has stopped");
}
