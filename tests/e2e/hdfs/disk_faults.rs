//! A fault at each disk call of the sink, with a fake disk under it and a real HDFS behind it.

use std::sync::LazyLock;
use std::time::Duration;

use shipper::config::{self, Choice};
use shipper::event::{Batch, BufferPool, Headers, Mark, Position, StreamId};
use shipper::flow::{Context, Stop};
use shipper::sink::SinkOptions;
use shipper::telemetry::Meter;
use tokio::runtime::{Builder, Handle};

use super::at_each_call;
use crate::support::agent::Scratch;
use crate::support::fake_disk::{FakeDisk, Fault};
use crate::support::hdfs::{Folder, Hadoop, shared};
use crate::support::{lines, wait_until};

const LINES: u64 = 300;
const STREAM: StreamId = StreamId(1);

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// One life of the sink, which ends at its first error or when all is published.
fn live(options: &SinkOptions, disk: &FakeDisk) -> anyhow::Result<()> {
    let (stop, meter) = (Stop::default(), Meter::new("sink"));
    let context = Context {
        agent: "a1".into(),
        name: "k1".into(),
        state_dir: "/state".into(),
        disk: disk.shared(),
        meter: meter.clone(),
        buffers: BufferPool::default(),
        runtime: RUNTIME.clone(),
        stop: stop.clone(),
        once: None,
        min_free_bytes: Some(0),
    };
    let deliver = || {
        let mut sink = options.open(context)?;
        sink.recover()?;
        let committed = sink.committed_marks().get(STREAM).map_or(0, |position| position.offset);
        for start in (committed..LINES).step_by(100) {
            let mark = Mark { stream: STREAM, position: Position::at(start + 100) };
            sink.write(&Batch::from_lines(lines::numbered(start..start + 100).into(), Headers::default(), 0))?;
            sink.commit(&[mark].into_iter().collect())?;
        }
        sink.close()
    };
    let outcome = std::thread::scope(|scope| {
        let life = scope.spawn(deliver);
        wait_until("the sink has ended or its machine has", || life.is_finished() || disk.has_crashed());
        stop.request(Duration::ZERO);
        life.join().unwrap()
    });
    let incidents = meter.read().incidents;
    assert!(incidents.keys().all(|incident| incident.name == "state_files_damaged"), "{incidents:?}");
    outcome
}

fn hit_each_disk_call(compression: &str, fault: Fault, restart: fn(&FakeDisk)) {
    let hit = at_each_call(|call| {
        let (folder, disk) = (Folder::new(shared(Hadoop::V3)), FakeDisk::new(call));
        let sink = folder.sink(&format!("roll_count = 150\ncompression = '{compression}'"));
        let scratch =
            Scratch::with_agent(&format!("[a1.channels.c1]\ntype = 'memory'\n[a1.sinks.k1]\nchannel = 'c1'\n{sink}"));
        let agent = config::load(&scratch.path("agent.toml"), Choice::Only).0.remove(0);
        let options = &agent.sinks[0].options;

        disk.fail_after(call, fault);
        let outcome = live(options, &disk);
        let was_hit = !disk.disarm();
        assert!(was_hit || outcome.is_ok(), "{outcome:?}");
        restart(&disk);
        live(options, &disk).unwrap();

        folder.assert_holds(LINES);
        assert_eq!(disk.files("/state/spool"), []);
        was_hit
    });
    assert!(hit >= 50, "only {hit} calls were made");
}

#[test]
fn a_kill_at_each_call() {
    hit_each_disk_call("gzip", Fault::Crash, FakeDisk::restart);
}

#[test]
fn a_power_loss_at_each_call() {
    hit_each_disk_call("none", Fault::Crash, FakeDisk::lose_power);
}

#[test]
fn an_error_at_each_call_and_then_a_power_loss() {
    hit_each_disk_call("none", Fault::Error, FakeDisk::lose_power);
}
