//! One librdkafka producer, and what has become of the records that it was given.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use parking_lot::Mutex;
use rdkafka::bindings::rd_kafka_flush;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, Message};

use super::records::Record;
use super::voice::{Voice, speaks_through_voice};
use crate::flow::Context;

const DELIVERING: &str = "delivering";
/// A wait that ends sooner is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(3);
const POLL: (Duration, Duration) = (Duration::from_micros(250), Duration::from_millis(50));
/// How long a wait with no report goes on before it pushes again, at the least.
const PUSH_INTERVAL: Duration = Duration::from_millis(10);
const MAX_LINGER_MS: u32 = 900_000;

/// A record that no broker has confirmed.
pub struct Failure {
    pub number: usize,
    pub topic: String,
    pub code: RDKafkaErrorCode,
    /// It never left this process, so the failure is its own and not that of its batch.
    pub is_local: bool,
}

#[derive(Default)]
struct Reports {
    voice: Voice,
    count: AtomicUsize,
    failures: Mutex<Vec<Failure>>,
}

speaks_through_voice!(Reports);

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        if let Err((error, record)) = result {
            self.fail(number, record.topic(), error, false);
        }
        self.count.fetch_add(1, Relaxed);
    }
}

impl Reports {
    fn fail(&self, number: usize, topic: &str, error: &KafkaError, is_local: bool) {
        let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
        self.failures.lock().push(Failure { number, topic: topic.to_owned(), code, is_local });
    }
}

pub struct Deliveries {
    producer: BaseProducer<Reports>,
    context: Context,
    /// Whether it fails soon when the brokers are silent, because other sinks can deliver in its place.
    gives_way: bool,
    sent: usize,
}

impl Deliveries {
    /// A batch goes out when it is full or waited for, and never because it has lingered. An idempotent librdkafka has
    /// one batch of a partition on its way at a time, and spins for as long as the next one is due.
    pub fn open(config: &ClientConfig, context: &Context, gives_way: bool) -> anyhow::Result<Self> {
        let timeout_ms = config.get("message.timeout.ms").and_then(|ms| ms.parse::<u32>().ok()).filter(|&ms| ms > 0);
        let mut config = config.clone();
        config.set("linger.ms", (timeout_ms.unwrap_or(u32::MAX) / 2).min(MAX_LINGER_MS).to_string());
        let reports = Reports { voice: Voice::new(&context.meter), ..Reports::default() };
        let producer = config.create_with_context(reports).context("cannot set up the producer")?;
        Ok(Self { producer, context: context.clone(), gives_way, sent: 0 })
    }

    pub fn voice(&self) -> &Voice {
        &self.producer.context().voice
    }

    fn reported(&self) -> usize {
        self.producer.context().count.load(Relaxed)
    }

    /// Queues a record, waiting for room if need be. After an error, the fate of the others is unknown.
    pub fn send(&mut self, mut record: Record) -> anyhow::Result<()> {
        loop {
            match self.producer.send(record) {
                Ok(()) => self.sent += 1,
                // With nothing else in the queue, the record is larger than the queue.
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), again))
                    if self.reported() < self.sent =>
                {
                    self.wait_for(self.reported() + 1)?;
                    record = again;
                    continue;
                }
                Err((error, record)) => {
                    self.producer.context().fail(record.delivery_opaque, record.topic, &error, true)
                }
            }
            return Ok(());
        }
    }

    /// Takes in the reports and messages that are waiting.
    pub fn serve(&self) {
        let progress = || self.reported() + self.voice().heard();
        loop {
            let before = progress();
            self.producer.poll(Duration::ZERO);
            if progress() == before {
                return;
            }
        }
    }

    /// Waits until the fate of each record is known, and returns those that were not delivered, in order.
    pub fn settle(&mut self) -> anyhow::Result<Vec<Failure>> {
        self.wait_for(self.sent)?;
        let mut failures = std::mem::take(&mut *self.producer.context().failures.lock());
        failures.sort_by_key(|failure| failure.number);
        if failures.is_empty() {
            self.voice().forget();
            self.context.meter.recover(DELIVERING);
        }
        Ok(failures)
    }

    /// Has the batches that are not full go out.
    #[allow(unsafe_code, reason = "the crate's flush is over before librdkafka's threads can notice it")]
    fn push(&self) {
        // SAFETY: the producer is alive.
        unsafe { rd_kafka_flush(self.producer.client().native_ptr(), 1) };
    }

    /// librdkafka gives up on a record after `message.timeout.ms`, so this ends.
    fn wait_for(&self, reports: usize) -> anyhow::Result<()> {
        let Context { meter, stop, .. } = &self.context;
        let (mut last_report, mut pushed_at) = ((self.reported(), Instant::now()), None::<Instant>);
        loop {
            self.serve();
            if self.reported() >= reports {
                return Ok(());
            }
            if self.reported() > last_report.0 {
                (last_report, pushed_at) = ((self.reported(), Instant::now()), None);
            }
            let cause = || self.voice().explain("Kafka has not confirmed the records");
            ensure!(!stop.is_overdue(), cause());
            if last_report.1.elapsed() >= QUIET_WAIT {
                ensure!(!self.gives_way || self.voice().complaint().is_none(), cause());
                meter.fail(DELIVERING, cause());
            }
            meter.heartbeat().beat();
            if pushed_at.is_none_or(|at| at.elapsed() >= PUSH_INTERVAL) {
                self.push();
                pushed_at = Some(Instant::now());
            } else {
                std::thread::sleep((last_report.1.elapsed() / 10).clamp(POLL.0, POLL.1));
            }
        }
    }
}

/// From here on the runner reports the trouble, and a sink group would never come back to a sink with a fault.
impl Drop for Deliveries {
    fn drop(&mut self) {
        self.context.meter.set_fault(DELIVERING, None);
    }
}
