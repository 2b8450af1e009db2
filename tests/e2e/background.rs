//! An agent that outlives its terminal: `nohup`, `--daemon` and `--pid-file`.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, getsid, kill_process};
use shipper::agent::data_dir::DataDir;

use crate::support::agent::{AGENT, Scratch};
use crate::support::{lines, wait_until};

/// An agent that ships `app.log` into `out`.
pub fn tailing() -> Scratch {
    let scratch = Scratch::with_pipeline("type = 'tail'\npaths = ['app.log']", "type = 'file'\npath = 'out'");
    scratch.write("app.log", "");
    scratch
}

pub fn agent_with<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&AGENT, args].concat()
}

/// Appends ten lines, and waits until they have arrived.
#[track_caller]
pub fn expect_shipping(scratch: &Scratch) {
    let written = lines::count(&fs::read(scratch.path("app.log")).unwrap());
    scratch.append("app.log", lines::numbered(written..written + 10));
    wait_until("the lines have arrived", || scratch.visible("out") == lines::numbered(0..written + 10));
}

pub fn text_of(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.path(name)).unwrap_or_default()
}

/// An agent that `--daemon` has started. Dropping it stops the agent.
struct Detached<'a> {
    scratch: &'a Scratch,
    pid: Pid,
    greeting: String,
}

impl<'a> Detached<'a> {
    fn start(scratch: &'a Scratch, args: &[&str]) -> Self {
        // Through pipes, as under ssh: this returns only when the agent has let go of both.
        let output = scratch.command(&agent_with(args)).arg("--daemon").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let greeting = String::from_utf8(output.stdout).unwrap();
        let pid = greeting.split([' ', ',']).find_map(|word| Pid::from_raw(word.parse().ok()?)).unwrap();
        Self { scratch, pid, greeting }
    }
}

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        let is_running = || DataDir::is_in_use(&self.scratch.path("state")).unwrap();
        if is_running() {
            kill_process(self.pid, Signal::TERM).unwrap();
            wait_until("the agent has ended", || !is_running());
        }
    }
}

#[test]
fn under_nohup_a_hang_up_neither_ends_nor_reloads_it() {
    let scratch = tailing();
    let agent = scratch.spawn(&mut scratch.command_under(&["nohup"], &AGENT));
    agent.wait_for_log("is running");
    agent.signal(Signal::HUP);
    expect_shipping(&scratch);
    let log = agent.stop().expect_code(0).stderr;
    assert!(!log.contains("reload"), "{log}");
}

#[test]
fn closed_output_streams_never_end_it() {
    let scratch = tailing();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    scratch.write("app.log", lines::numbered(0..10));
    let mut command = scratch.command(&agent_with(&["--once"]));
    assert!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    lines::assert_exact(&scratch.published("out"), 10);

    let agent = scratch.spawn(&mut scratch.command_under(&["sh", "-c", "exec \"$@\" <&- >&- 2>&-", "sh"], &AGENT));
    expect_shipping(&scratch);
    agent.stop().expect_code(0);
    lines::assert_exact(&scratch.published("out"), 20);
}

#[test]
fn a_daemon_is_up_in_its_own_session_when_the_command_returns() {
    let scratch = tailing();
    let agent = Detached::start(&scratch, &["--pid-file", "run/a1.pid"]);
    let log = scratch.path("state/agent.log");
    assert!(agent.greeting.ends_with(&format!("logs to {}\n", log.display())), "{}", agent.greeting);
    assert_eq!(shipper::service::log::location(&scratch.path("state")).unwrap(), Some(log));
    assert_eq!(text_of(&scratch, "run/a1.pid"), format!("{}\n", agent.pid));
    assert_eq!(getsid(Some(agent.pid)).unwrap(), agent.pid);
    expect_shipping(&scratch);

    drop(agent);
    wait_until("the pid file is gone", || !scratch.path("run/a1.pid").exists());
    assert!(text_of(&scratch, "state/agent.log").contains("has stopped"));
    lines::assert_exact(&scratch.published("out"), 10);
}

#[test]
fn a_daemon_rotates_the_log_in_its_data_folder() {
    let scratch = tailing();
    scratch.write("state/agent.log", vec![b'\n'; 16 << 20]);
    drop(Detached::start(&scratch, &[]));
    assert_eq!(text_of(&scratch, "state/agent.log.1").len(), 16 << 20);
    assert!(text_of(&scratch, "state/agent.log").contains("is running"));
}

#[test]
fn a_daemon_that_cannot_start_returns_with_its_error() {
    let scratch = tailing();
    let daemon = |args: &[&str]| scratch.run(&agent_with(&[&["--daemon"], args].concat())).expect_code(2);
    daemon(&["--log-file", "app.log/own.log"]).expect_log("cannot open the log file");
    daemon(&["--once"]).expect_log("cannot be used with");
    let running = scratch.start();
    daemon(&[]).expect_log(&format!("in use by process {}", running.pid()));
    scratch.append("agent.toml", "colour = 'red'\n");
    daemon(&[]).expect_log("colour");
}

#[test]
fn a_pid_file_keeps_out_a_second_agent_and_a_stale_one_does_no_harm() {
    let scratch = tailing();
    let mut stranger = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    scratch.write("a1.pid", format!("{}\n", stranger.id()));
    let start = || {
        let agent = scratch.spawn(&mut scratch.command(&agent_with(&["--pid-file", "a1.pid"])));
        agent.wait_for_log("is running");
        agent
    };
    start().kill();
    let agent = start();

    let second = scratch.run(&["agent", "-f", "agent.toml", "--data-dir", "other", "--pid-file", "a1.pid"]);
    second.expect_code(2).expect_log(&format!("process {} is running with it", agent.pid()));
    assert_eq!(text_of(&scratch, "a1.pid"), format!("{}\n", agent.pid()));
    assert!(stranger.wait().unwrap().success());
}

#[test]
fn a_file_that_is_no_pid_file_is_left_alone() {
    let scratch = tailing();
    let before = text_of(&scratch, "agent.toml");
    std::os::unix::fs::symlink("app.log", scratch.path("link.pid")).unwrap();
    for name in ["agent.toml", "link.pid"] {
        scratch.run(&agent_with(&["--pid-file", name])).expect_code(2).expect_log("cannot use the pid file");
    }
    assert_eq!([text_of(&scratch, "agent.toml"), text_of(&scratch, "app.log")], [before, String::new()]);
}
