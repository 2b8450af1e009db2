//! The hosts that take one log into one HDFS folder, and the faults that they meet in turn.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Plan;
use super::host::{Host, Outage};
use super::network::Cut;
use crate::support::hdfs::Folder;
use crate::support::soak::Application;
use crate::support::usage::assert_flat;
use crate::support::wait_until;

const LINES_PER_SECOND: u32 = 500;
const OUTAGES: [Outage; 3] = [Outage::Cut(Cut::BothWays), Outage::FullDisk, Outage::Cut(Cut::Replies)];
/// As parts of the whole time: when no agent is killed, so that a leak can show, and the two times that are compared.
const LONG_LIFE: Range<f64> = 0.25..0.9;
const COMPARED: [Range<f64>; 2] = [0.35..0.55, 0.7..0.9];

pub struct Route<'a> {
    /// The first has the log.
    pub hosts: Vec<Host>,
    pub folder: Folder<'a>,
    pub application: Application,
    started: Instant,
    plan: &'a Plan,
    /// The longest time from the end of a fault until HDFS had what was written by then.
    pub slowest_recovery: Cell<Duration>,
}

impl<'a> Route<'a> {
    pub fn new(hosts: Vec<Host>, folder: Folder<'a>, plan: &'a Plan) -> Self {
        let (application, slowest_recovery) = Default::default();
        Self { hosts, folder, application, started: Instant::now(), plan, slowest_recovery }
    }

    pub fn run(&self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let Plan { rotate_every, upsets, cut_seconds, full_disk_seconds, .. } = *self.plan;
        let mut cut_seconds = cut_seconds.iter().copied().cycle().skip(seed as usize);
        let round = OUTAGES.iter().flat_map(|&outage| self.hosts.iter().map(move |host| (host, outage)));
        let later_turns = round.clone().cycle().take_while(|_| self.part_done() < 1.0);
        self.application.run_during(&self.hosts[0].scratch, LINES_PER_SECOND, rotate_every, || {
            for (host, outage) in round.chain(later_turns) {
                for _ in 0..upsets {
                    self.upset(host, &mut random, "");
                    self.watch(Duration::from_millis(random.u64(100..3000)));
                }
                self.catch_up();
                let seconds = if outage == Outage::FullDisk { full_disk_seconds } else { cut_seconds.next().unwrap() };
                self.suffer(host, outage, Duration::from_secs(seconds), &mut random);
                self.catch_up();
            }
        });
        self.catch_up();
        self.hosts.iter().for_each(Host::finish);
    }

    fn part_done(&self) -> f64 {
        self.plan.duration.map_or(1.0, |duration| self.started.elapsed().div_duration_f64(duration))
    }

    fn tell(&self, host: &Host, what: &str) {
        println!("{:4} s  {}: {what}", self.started.elapsed().as_secs(), host.name);
    }

    /// A kill or a reload. A host's first two are one of each.
    fn upset(&self, host: &Host, random: &mut fastrand::Rng, when: &str) {
        let is_kill = host.counted("kills") == 0 || host.counted("reloads") > 0 && random.u8(..3) > 0;
        if is_kill && !LONG_LIFE.contains(&self.part_done()) {
            self.tell(host, &format!("kill -9{when}"));
            host.kill_and_start();
        } else {
            self.tell(host, &format!("reload{when}"));
            host.reload(random.usize(..3));
        }
    }

    /// A host's first outage, and half of the others, have a kill or a reload in their middle.
    fn suffer(&self, host: &Host, outage: Outage, length: Duration, random: &mut fastrand::Rng) {
        self.tell(host, &format!("{outage:?} for {length:?}"));
        let logged = host.log().len();
        let mut meanwhile = || {
            sleep(length / 2);
            self.expect_first_warning(host, outage, logged);
            if host.counted("kills and reloads in outages") == 0 || random.bool() {
                self.upset(host, random, " in the outage");
                host.count("kills and reloads in outages");
            }
            sleep(length / 2);
        };
        match outage {
            Outage::Cut(cut) => {
                let probe = self.folder.cluster.url().replacen("webhdfs", "http", 1);
                host.link.cut_during(cut, &probe, meanwhile);
            }
            Outage::FullDisk => {
                host.disk.fill(0);
                meanwhile();
                host.disk.make_room();
            }
        }
        host.count(format!("{outage:?}"));
    }

    /// A host's first cut lasts until its log tells of it, past `logged` bytes. So does the first full disk of the
    /// host with the spool; another may have nothing to write.
    fn expect_first_warning(&self, host: &Host, outage: Outage, logged: usize) {
        let has_spool = self.hosts.last().is_some_and(|last| last.name == host.name);
        let is_felt = outage == OUTAGES[0] || outage == Outage::FullDisk && has_spool;
        if is_felt && host.counted(&format!("{outage:?}")) == 0 {
            wait_until(&format!("{} warns of {outage:?}", host.name), || host.log()[logged..].contains("is held up"));
        }
    }

    /// Lets time pass, and notes what the agents use. That is not for an outage, in which a sink may have no client.
    fn watch(&self, length: Duration) {
        let end = Instant::now() + length;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            sleep(left.min(Duration::from_millis(500)));
            if let Some(time) = COMPARED.iter().position(|time| time.contains(&self.part_done())) {
                self.hosts.iter().for_each(|host| host.note_usage(time));
            }
        }
    }

    /// The agents must get over each fault unaided.
    fn catch_up(&self) {
        let (since, written) = (Instant::now(), self.application.bytes.load(Relaxed));
        wait_until(&format!("HDFS has what {} had", self.hosts[0].name), || {
            sleep(Duration::from_millis(500));
            self.folder.stored_bytes().0 as u64 >= written
        });
        self.tell(&self.hosts[0], &format!("HDFS has caught up in {:.1?}", since.elapsed()));
        self.slowest_recovery.update(|slowest| slowest.max(since.elapsed()));
    }

    /// Each kind of fault has happened to each host and, in a run with a duration, nothing has grown.
    pub fn assert_tried_and_flat(&self) {
        let rotations = self.application.rotations.load(Relaxed);
        assert!(rotations > 1, "no log has been compressed");
        let outages = OUTAGES.map(|outage| format!("{outage:?}"));
        for host in &self.hosts {
            for what in outages.iter().map(String::as_str).chain(["kills", "reloads", "kills and reloads in outages"]) {
                assert!(host.counted(what) > 0, "{} has had no {what}", host.name);
            }
        }
        if self.plan.duration.is_some() {
            assert!(rotations > 30, "no log has been rotated away");
            let usages: Vec<_> = self.hosts.iter().map(Host::report_usage).collect();
            usages.into_iter().for_each(assert_flat);
        }
    }
}
