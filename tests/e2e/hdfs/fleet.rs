//! Several agents, each with its own way into one cluster, that ship while the test does the cluster harm.

use std::process::Command;

use super::TAIL;
use crate::support::agent::{AGENT, Process, Scratch};
use crate::support::hdfs::{Cluster, Folder};
use crate::support::lines::Writer;
use crate::support::wait_until;

pub struct Shipping<'a> {
    pub folder: Folder<'a>,
    pub agent: Process,
    writer: Writer,
    _scratch: Scratch,
}

impl<'a> Shipping<'a> {
    /// Starts an agent that writes by way of `url`. `prepare` may add to its environment.
    pub fn start(cluster: &'a Cluster, url: &str, keys: &str, prepare: impl FnOnce(&mut Command)) -> Self {
        let folder = Folder::new(cluster);
        let sink = format!("type = 'hdfs'\npath = '{url}{}'\n{keys}", folder.path);
        let scratch = Scratch::with_pipeline(TAIL, &sink);
        let writer = Writer::start(&scratch.path("app.log"), 500);
        let mut command = scratch.command(&AGENT);
        prepare(&mut command);
        Self { folder, agent: scratch.spawn(&mut command), writer, _scratch: scratch }
    }

    /// Stops the agent, and expects each line once. Returns the agent's log.
    #[track_caller]
    pub fn finish(self) -> String {
        let written = self.writer.finish();
        let bytes = crate::support::lines::numbered(0..written).len();
        wait_until("the last line is in HDFS", || self.folder.stored_bytes().0 >= bytes);
        let log = self.agent.stop().expect_code(0).stderr;
        self.folder.assert_holds(written);
        assert!(self.folder.files().iter().all(|path| self.folder.cluster.is_closed(path)));
        assert!(!log.contains("may repeat") && !log.contains("delegation="), "{log}");
        log
    }
}

/// Waits until each agent has got a line into HDFS that is written from now on.
#[track_caller]
pub fn wait_for_progress(fleet: &[Shipping]) {
    let written: Vec<_> = fleet.iter().map(|shipping| shipping.writer.written() + 10).collect();
    for (shipping, written) in fleet.iter().zip(written) {
        let bytes = crate::support::lines::numbered(0..written).len();
        wait_until(&format!("new lines arrive in {}", shipping.folder.path), || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            shipping.folder.stored_bytes().0 >= bytes
        });
    }
}
