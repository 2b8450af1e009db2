//! An agent that tails `logs/` into `out/`, and the things that happen to logs.

use std::fs::{self, File};
use std::io::Write;
use std::ops::{Deref, Range};
use std::time::{Duration, SystemTime};

use rustix::process::{Signal, WaitId, WaitIdOptions, geteuid, waitid};
use serde::Deserialize;

use super::agent::{AGENT, Outcome, Process, Scratch, pipeline};
use super::lines::{assert_exact, numbered};
use super::net::gzip;
use super::wait_until;

pub const LOG: &str = "logs/app.log";
/// More lines than an agent with a blocked sink takes in.
pub const BACKLOG: u64 = 170_000;

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub channel: &'static str,
    pub events: bool,
}

pub const WAYS: [Way; 4] = [
    Way { channel: "memory", events: true },
    Way { channel: "memory", events: false },
    Way { channel: "file", events: true },
    Way { channel: "file", events: false },
];

pub struct Case {
    scratch: Scratch,
    pub way: Way,
}

/// A line of `shipper positions --json`.
#[derive(Debug, Deserialize)]
pub struct Position {
    pub file: String,
    pub offset: u64,
    pub behind: u64,
    pub state: String,
}

/// Runs `test` on a source of `logs/app.log`, through each channel, with change events and without.
pub fn each_way(test: impl Fn(&Case) + Sync) {
    each_way_with("paths = ['logs/app.log']", test);
}

/// The same for a source with these keys, which is a `tail` unless they say otherwise.
pub fn each_way_with(keys: &str, test: impl Fn(&Case) + Sync) {
    std::thread::scope(|scope| {
        for way in WAYS {
            let (test, thread) = (&test, std::thread::Builder::new().name(format!("{way:?}")));
            thread.spawn_scoped(scope, move || test(&Case::new(way, keys))).unwrap();
        }
    });
}

impl Deref for Case {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Case {
    pub fn new(way: Way, keys: &str) -> Self {
        let case = Self { scratch: Scratch::new(), way };
        fs::create_dir(case.path("logs")).unwrap();
        case.configure(keys);
        case
    }

    pub fn configure(&self, keys: &str) {
        let kind = if keys.contains("type =") { "" } else { "type = 'tail'" };
        let source = format!("{kind}\nchange_events = {}\n{keys}", self.way.events);
        // A small channel, so that a blocked sink soon blocks the source.
        let channel = format!("type = '{}'\ncapacity = 1000", self.way.channel);
        self.write("agent.toml", pipeline(&source, &channel, "type = 'file'\npath = 'out'"));
    }

    pub fn edit_agent(&self, from: &str, to: &str) {
        self.write("agent.toml", fs::read_to_string(self.path("agent.toml")).unwrap().replace(from, to));
    }

    pub fn log(&self, path: &str, numbers: Range<u64>) {
        self.append(path, numbered(numbers));
    }

    /// Appends to the log once the clock that stamps files has moved on.
    pub fn append_in_a_later_tick(&self, text: &[u8]) {
        let stamped = || {
            self.write("clock", "tick");
            self.path("clock").metadata().unwrap().modified().unwrap()
        };
        let before = stamped();
        wait_until("the clock has moved", || stamped() > before);
        self.append(LOG, text);
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap();
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    /// Makes room for `app.log.1`, as logrotate does.
    pub fn shift(&self) {
        for (number, ending) in (1..100).rev().flat_map(|number| ["", ".gz", ".zst"].map(|ending| (number, ending))) {
            let _ = fs::rename(
                self.path(format!("{LOG}.{number}{ending}")),
                self.path(format!("{LOG}.{}{ending}", number + 1)),
            );
        }
    }

    pub fn rotate(&self) {
        self.shift();
        self.rename(LOG, "logs/app.log.1");
    }

    pub fn copy_and_truncate(&self) {
        self.shift();
        self.write("logs/app.log.1", self.read(LOG));
        self.write(LOG, "");
    }

    /// Replaces a file with `<path>.gz` or `<path>.zst`, which keeps its time.
    pub fn compress(&self, path: &str, extension: &str) {
        let mut archive = File::create(self.path(format!("{path}.{extension}"))).unwrap();
        archive.write_all(&pack(&self.read(path), extension)).unwrap();
        archive.set_modified(self.path(path).metadata().unwrap().modified().unwrap()).unwrap();
        self.remove(path);
    }

    pub fn backdate(&self, path: &str, by: Duration) {
        File::open(self.path(path)).unwrap().set_modified(SystemTime::now() - by).unwrap();
    }

    /// Starts the agent with a file where its output folder should be.
    pub fn start_blocked(&self) -> Process {
        self.write("out", "");
        self.start()
    }

    pub fn unblock(&self) {
        self.remove("out");
    }

    pub fn start_under(&self, wrapper: &[&str]) -> Process {
        let agent = self.spawn(&mut self.command_under(wrapper, &AGENT));
        agent.wait_for_log("is running");
        agent
    }

    /// Starts the agent in user and mount namespaces of its own, once `script` has set them up.
    pub fn start_in_namespace(&self, script: &str) -> Process {
        let script = format!("{script} && exec \"$@\"");
        self.start_under(&["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "sh"])
    }

    /// Starts the agent so that file permissions bind it, even if the tests run as root.
    pub fn start_unprivileged(&self) -> Process {
        let drop_rights = ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"];
        self.start_under(if geteuid().is_root() { &drop_rights } else { &[] })
    }

    pub fn positions(&self) -> Vec<Position> {
        let listed = self.ask(&["positions", "--json"]).expect_code(0).stdout;
        listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until the agent has recorded this many generations.
    #[track_caller]
    pub fn wait_for_files(&self, count: usize) {
        wait_until(&format!("{count} files are known"), || self.positions().len() >= count);
    }

    /// Waits until the output has grown to the size of `text`, and expects it to be that.
    #[track_caller]
    pub fn wait_for_text(&self, text: &[u8]) {
        self.wait_for_bytes(text.len());
        assert_same(&self.visible("out"), text);
    }

    #[track_caller]
    pub fn wait_for_bytes(&self, bytes: usize) {
        let size = || self.files("out").iter().flat_map(fs::metadata).map(|file| file.len()).sum::<u64>();
        wait_until(&format!("{bytes} bytes are out"), || size() >= bytes as u64 && self.visible("out").len() >= bytes);
    }

    #[track_caller]
    pub fn wait_for_lines(&self, count: u64) {
        self.wait_for_text(&numbered(0..count));
    }

    /// Expects the lines `0..count` to arrive in order, and nothing more after a stop and another run.
    #[track_caller]
    pub fn finish(&self, agent: Process, count: u64) -> Outcome {
        self.wait_for_lines(count);
        let outcome = agent.stop().expect_code(0);
        self.expect_after_once(count);
        outcome
    }

    #[track_caller]
    pub fn expect_after_once(&self, count: u64) {
        self.once();
        assert_exact(&self.published("out"), count);
    }

    #[track_caller]
    pub fn finish_with_text(&self, agent: Process, text: &[u8]) -> Outcome {
        self.wait_for_text(text);
        let outcome = agent.stop().expect_code(0);
        self.once();
        assert_same(&self.published("out"), text);
        outcome
    }
}

#[track_caller]
pub fn assert_same(output: &[u8], expected: &[u8]) {
    if output != expected {
        let at = output.iter().zip(expected).take_while(|(a, b)| a == b).count();
        let around = |text: &[u8]| text[at.saturating_sub(60)..text.len().min(at + 120)].escape_ascii().to_string();
        let (got, wanted) = (around(output), around(expected));
        panic!("{} bytes for {} differ at {at}:\n   got {got}\nwanted {wanted}", output.len(), expected.len());
    }
}

pub fn pack(text: &[u8], extension: &str) -> Vec<u8> {
    if extension == "zst" { zstd::encode_all(text, 1).unwrap() } else { gzip(text) }
}

/// Does `action` between two looks of the agent.
pub fn while_frozen(agent: &Process, action: impl FnOnce()) {
    agent.signal(Signal::STOP);
    waitid(WaitId::Pid(agent.pid()), WaitIdOptions::STOPPED).unwrap();
    action();
    agent.signal(Signal::CONT);
}

/// A long beginning for files to share.
pub fn banner() -> Vec<u8> {
    b"# This system is for authorised use only, and all that happens on it is logged.\n".repeat(40)
}
