//! One agent, with a network link and a small disk of its own, and what can happen to it.

use std::collections::BTreeMap;
use std::fs;

use super::network::{Cut, Link, Network};
use crate::support::agent::{AGENT, Process, Scratch, pipeline};
use crate::support::small_disk::SmallDisk;
use crate::support::wait_until;

/// The source, the channel and the sink.
const COMPONENTS: [&str; 3] = ["r1", "c1", "k1"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    Cut(Cut),
    FullDisk,
}

pub struct Host {
    pub name: String,
    /// The keys of each component. They end with the name of a number that reloads change, and its first digits.
    keys: [String; 3],
    agent: parking_lot::Mutex<Life>,
    pub link: Link,
    pub disk: SmallDisk,
    pub scratch: Scratch,
}

#[derive(Default)]
struct Life {
    process: Option<Process>,
    revisions: [u32; 3],
    counts: BTreeMap<String, u32>,
    /// The least memory in KiB, descriptors and bytes of state, in an earlier and a later time.
    usage: [Option<[u64; 3]>; 2],
}

impl Host {
    pub fn start(name: String, network: &Network, keys: [String; 3]) -> Self {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("logs")).unwrap();
        let disk = SmallDisk::mount(&scratch, "state", 64);
        let host = Self { name, keys, agent: Default::default(), link: network.add_host(), disk, scratch };
        host.configure();
        host.start_agent();
        host
    }

    fn configure(&self) {
        let revisions = self.agent.lock().revisions;
        let [source, channel, sink] = [0, 1, 2].map(|index| format!("{}{}", self.keys[index], revisions[index] % 2));
        self.scratch.write("agent.toml", pipeline(&source, &channel, &sink));
    }

    fn spawn(&self, more: &[&str]) -> Process {
        self.scratch.spawn(&mut self.scratch.command_under(&self.link.wrapper(), &[&AGENT, more].concat()))
    }

    fn start_agent(&self) {
        let mut process = self.spawn(&[]);
        wait_until("the agent runs", || process.has_ended() || process.log().contains("is running"));
        self.agent.lock().process = Some(process);
        self.log();
    }

    /// The log of the present process, which must be running and must not have reported a loss.
    #[track_caller]
    pub fn log(&self) -> String {
        let mut life = self.agent.lock();
        let process = life.process.as_mut().unwrap();
        let log = process.log();
        assert!(!process.has_ended() && !log.contains("lost bytes"), "{} has failed", self.name);
        log
    }

    pub fn count(&self, what: impl Into<String>) {
        *self.agent.lock().counts.entry(what.into()).or_default() += 1;
    }

    pub fn counted(&self, what: &str) -> u32 {
        self.agent.lock().counts.get(what).copied().unwrap_or(0)
    }

    pub fn kill_and_start(&self) {
        self.log();
        self.agent.lock().process.take().unwrap().kill();
        self.start_agent();
        self.count("kills");
    }

    /// Changes a key of one component.
    pub fn reload(&self, component: usize) {
        self.agent.lock().revisions[component] += 1;
        self.configure();
        self.scratch.ask(&["reload"]).expect_code(0).expect_output(COMPONENTS[component]);
        self.count("reloads");
    }

    /// Takes a sample for the earlier (0) or the later (1) time. A backlog comes and goes, but a leak raises the least.
    pub fn note_usage(&self, time: usize) {
        let mut life = self.agent.lock();
        let process = life.process.as_ref().unwrap();
        let state = self.scratch.files("state").iter().flat_map(fs::metadata).map(|file| file.len()).sum();
        let now = [process.memory_kib("RssAnon:"), process.descriptors().len() as u64, state];
        let least = life.usage[time].get_or_insert(now);
        least.iter_mut().zip(now).for_each(|(least, now)| *least = now.min(*least));
    }

    /// Stops the agent, and has another run ship whatever it may not have seen.
    pub fn finish(&self) {
        self.agent.lock().process.take().unwrap().stop().expect_code(0);
        self.spawn(&["--once"]).wait().expect_code(0);
        self.scratch.ask(&["audit"]).expect_code(0);
        println!("{}: {:?}", self.name, self.agent.lock().counts);
    }

    /// What was noted of the earlier and the later time.
    pub fn report_usage(&self) -> [[u64; 3]; 2] {
        let usage = self.agent.lock().usage.map(Option::unwrap);
        println!("{}: KiB, descriptors, state bytes: {usage:?}", self.name);
        usage
    }
}
