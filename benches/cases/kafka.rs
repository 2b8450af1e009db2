//! Into and out of a real broker that shares the machine's cores.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};

use super::Case;
use crate::bench::{Bench, Figures};
use crate::contenders::{PATIENCE, Shipper};
use crate::input::{Digest, bytes_below};
use crate::process::{Measured, Usage};
use crate::report::Goal;
use crate::support::flume::{self, Conf};
use crate::support::kafka::{Broker, Setup, jars};
use crate::support::wait_until;

pub const CASES: &[Case] =
    &[Case { name: "kafka", about: "tail to Kafka and Kafka to file, beside Flume and Kafka's perf tests", run }];

const PARTITIONS: i32 = 3;
const HEAP: &[&str] = &["-Xmx1g"];
const BIG_BATCHES: [&str; 3] = ["acks=all", "batch.size=1000000", "linger.ms=5"];

fn flume(source: &str, sink: &str, dir: &Path) -> Measured {
    fs::write(dir.join(flume::CONF), Conf::default().chain("x", source, sink).text()).unwrap();
    let mut command = flume::command(HEAP, dir);
    command.args(["--name", "a1", "--conf-file", flume::CONF]);
    Measured::start(command, dir)
}

fn perf_test(class: &str, address: &str, args: &str) -> Command {
    let mut command = jars().java(HEAP, None, &format!("org.apache.kafka.tools.{class}"));
    command.args(["--bootstrap-server", address]).args(args.split(' '));
    command
}

fn judge(bench: &Bench, path: &str, shipper: Figures, flume: Figures, tool: Figures) {
    let goal = f64::min(2.0 * flume.rate, tool.rate);
    bench.report.rate_target(&format!("{path}: 2x Flume, or Kafka's perf test if that is less"), shipper, goal);
    bench.report.target(&format!("{path}: a third of Flume's CPU"), shipper.cpu, Goal::AtMost(flume.cpu / 3.0), "s/M");
}

fn run(bench: &Bench) {
    // Each run leaves a copy of the input with the broker.
    let (input, home) = (&bench.mixed_input(bench.lines() * 2 / 5, 1), bench.scratch());
    let properties = format!("num.partitions={PARTITIONS}");
    let broker =
        Broker::start_with(home.path(), Setup { jvm_flags: HEAP, properties: &properties, ..Setup::default() });
    let (address, Digest { lines, bytes, .. }) = (broker.address(), input.digest);
    let client: BaseProducer = ClientConfig::new().set("bootstrap.servers", address).create().unwrap();
    let count = |topic: &str| -> Option<u64> {
        let end = |number| client.client().fetch_watermarks(topic, number, PATIENCE).ok();
        (0..PARTITIONS).map(|number| Some(end(number)?.1.cast_unsigned())).sum()
    };
    let names = Cell::new(0);
    let new_name = || format!("n{}", names.replace(names.get() + 1));
    let new_topic = || {
        let topic = new_name();
        wait_until("the topic is made", || {
            client.client().fetch_metadata(Some(&topic), PATIENCE).is_ok() && count(&topic).is_some()
        });
        topic
    };

    let produce = |topic: &str, dir: &Path| {
        let sink = format!("type = 'kafka'\nbootstrap_servers = '{address}'\ntopic = '{topic}'");
        let usage = Shipper { sink, ..Shipper::default() }.once(input, dir);
        assert_eq!(count(topic), Some(lines));
        usage
    };
    // This also has the broker compile its paths.
    let filled = new_topic();
    produce(&filled, bench.scratch().path());

    let tool = bench.measure("Limit: kafka-producer-perf-test", input, |dir| {
        let args = format!(
            "--topic {} --num-records {lines} --record-size {} --throughput -1 --command-property {}",
            new_topic(),
            bytes / lines - 1,
            BIG_BATCHES.join(" "),
        );
        Measured::start(perf_test("ProducerPerformance", address, &args), dir).finish()
    });
    let peer = bench.measure("Flume 1.11: taildir, memory, Kafka", input, |dir| {
        let source = format!(
            "type = TAILDIR\nfilegroups = f1\nfilegroups.f1 = {}\npositionFile = {}\nbatchSize = 10000",
            input.files[0].display(),
            dir.join("positions.json").display(),
        );
        let (topic, tuning) = (new_topic(), BIG_BATCHES.map(|pair| format!("kafka.producer.{pair}\n")).concat());
        let sink = format!(
            "type = org.apache.flume.sink.kafka.KafkaSink\nkafka.bootstrap.servers = {address}\n\
             kafka.topic = {topic}\nflumeBatchSize = 10000\n{tuning}"
        );
        flume(&source, &sink, dir).follow(lines, PATIENCE, || {
            std::thread::sleep(Duration::from_millis(30));
            count(&topic).unwrap_or(0)
        })
    });
    let ours = bench.measure("shipper: tail, memory, kafka", input, |dir| produce(&new_topic(), dir));
    judge(bench, "tail to Kafka", ours, peer, tool);

    let checked = |usage: Usage, dir: &Path| {
        if usage.share == 1.0 {
            Digest::of_folder(&dir.join("out")).assert_same(input.digest);
        }
        usage
    };
    let tool = bench.measure("Limit: kafka-consumer-perf-test", input, |dir| {
        let args = format!("--topic {filled} --num-records {lines} --group {}", new_name());
        Measured::start(perf_test("ConsumerPerformance", address, &args), dir).finish()
    });
    let peer = bench.measure("Flume 1.11: Kafka, memory, file_roll", input, |dir| {
        let source = format!(
            "type = org.apache.flume.source.kafka.KafkaSource\nkafka.bootstrap.servers = {address}\n\
             kafka.topics = {filled}\nkafka.consumer.group.id = {}\nkafka.consumer.auto.offset.reset = earliest\n\
             kafka.consumer.max.poll.records = 10000\nbatchSize = 10000\nbatchDurationMillis = 200",
            new_name(),
        );
        fs::create_dir(dir.join("out")).unwrap();
        let sink = "type = file_roll\nsink.directory = out\nsink.rollInterval = 0\nsink.batchSize = 10000";
        checked(flume(&source, sink, dir).follow(bytes, PATIENCE, || bytes_below(&dir.join("out"))), dir)
    });
    let ours = bench.measure("shipper: kafka, memory, file", input, |dir| {
        let group = new_name();
        let source =
            format!("type = 'kafka'\nbootstrap_servers = '{address}'\ntopics = '{filled}'\ngroup_id = '{group}'");
        checked(Shipper { source, ..Shipper::default() }.once(input, dir), dir)
    });
    judge(bench, "Kafka to file", ours, peer, tool);
}
