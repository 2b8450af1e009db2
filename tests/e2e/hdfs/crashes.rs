//! A fault at each request to a real HDFS, timed by a proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{at_each_call, tailing};
use crate::support::agent::{AGENT, Process, Scratch};
use crate::support::hdfs::{Folder, Hadoop, Proxy, Request, Treatment, shared};
use crate::support::{lines, wait_until};

#[derive(Clone, Copy)]
enum Fault {
    /// `kill -9` before HDFS sees the request.
    KillBefore,
    /// `kill -9` once HDFS has carried it out.
    KillAfter,
    /// HDFS carries it out, with half of any body, and the agent lives on without a reply.
    Cut,
    /// The agent gets no reply, and HDFS sees the request only once the agent has got past it.
    Late,
}

/// What the test and its proxy share.
#[derive(Default)]
struct Stage {
    agent: Mutex<Option<Process>>,
    /// How many requests there will have been with the one that is hit.
    countdown: AtomicU64,
    delayed: Mutex<Option<Request>>,
}

impl Stage {
    fn treat(&self, mut request: Request, fault: Fault) -> Treatment {
        if self.countdown.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) != Ok(1) {
            return request.forward();
        }
        match fault {
            Fault::KillBefore => drop(self.agent.lock().take()),
            Fault::KillAfter => {
                request.forward();
                self.agent.lock().take();
            }
            Fault::Cut => {
                request.body.truncate(request.body.len() / 2);
                request.forward();
            }
            Fault::Late => *self.delayed.lock() = Some(request),
        }
        Treatment::HangUp
    }

    /// Waits, and meanwhile starts the agent whenever there is none.
    fn keep_running_until(&self, scratch: &Scratch, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            self.agent.lock().get_or_insert_with(|| scratch.spawn(&mut scratch.command(&AGENT)));
            // Eight runs poll at once, and the NameNode has their agents to serve too.
            std::thread::sleep(std::time::Duration::from_millis(100));
            condition()
        });
    }
}

/// The requests are those of clearing up after a kill, then of a create, an append and a publish.
fn hit_each_request(version: Hadoop, fault: Fault) {
    let hit = at_each_call(|call| {
        let (folder, stage) = (Folder::new(shared(version)), Arc::new(Stage::default()));
        let proxy = Proxy::start(folder.cluster, {
            let stage = stage.clone();
            move |request| stage.treat(request, fault)
        });
        let scratch = tailing(100, &folder.sink_at(&proxy.url(), "", "roll_count = 200"));
        scratch.start().wait_for_log("opened");

        stage.countdown.store(call + 1, Relaxed);
        let bytes = |written| lines::numbered(0..written).len();
        stage.keep_running_until(&scratch, "the first file is published", || folder.stored_bytes().1 >= bytes(100));
        scratch.append("app.log", lines::numbered(100..200));
        stage.keep_running_until(&scratch, "the second file is there", || folder.stored_bytes().0 >= bytes(200));
        scratch.append("app.log", lines::numbered(200..300));
        stage.keep_running_until(&scratch, "the second file is published", || {
            let (all, published) = folder.stored_bytes();
            // After a kill, the last lines may be in a third file, which stays open.
            published >= bytes(300) || all >= bytes(300) && published >= bytes(200)
        });
        let was_hit = stage.countdown.swap(0, Relaxed) == 0;
        stage.delayed.lock().take().map(Request::forward);
        stage.agent.lock().take();
        let log = scratch.once().stderr;

        assert!(!log.contains("may repeat"), "{log}");
        folder.assert_holds(300);
        was_hit
    });
    assert!(hit >= 18, "only {hit} requests were made");
}

#[test]
fn a_kill_before_each_request() {
    hit_each_request(Hadoop::V3, Fault::KillBefore);
}

#[test]
fn a_kill_after_each_request() {
    hit_each_request(Hadoop::V3, Fault::KillAfter);
}

#[test]
fn a_kill_after_each_request_to_hadoop_2() {
    hit_each_request(Hadoop::V2, Fault::KillAfter);
}

#[test]
fn each_request_cut_short() {
    hit_each_request(Hadoop::V3, Fault::Cut);
}

#[test]
fn each_request_arriving_late() {
    hit_each_request(Hadoop::V3, Fault::Late);
}

#[test]
fn a_file_that_is_taken_away_before_its_publishing_is_confirmed_goes_up_again() {
    let folder = Folder::new(shared(Hadoop::V3));
    let proxy = Proxy::start(folder.cluster, {
        let (path, renames) = (folder.path.clone(), AtomicU64::new(0));
        move |request| {
            if request.operation != "RENAME" || renames.fetch_add(1, Relaxed) > 0 {
                return request.forward();
            }
            request.forward();
            shared(Hadoop::V3).delete(&shared(Hadoop::V3).files(&path)[0]);
            Treatment::HangUp
        }
    });
    tailing(100, &folder.sink_at(&proxy.url(), "", "")).once().expect_log("it goes up again, and may repeat");
    folder.assert_holds(100);
}
