//! Runs an opened agent: a thread for each source and sink, and the order in which they end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tokio::sync::mpsc;

use super::supervisor::{Ended, Supervisor, Wake};
use super::{Agent, Report, SourceTask};
use crate::event::BufferPool;
use crate::flow::{Ledger, Stop};
use crate::telemetry::Meter;

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

impl Agent {
    /// Ships until a signal says stop or, with `--once`, until all is delivered.
    pub fn run(self) -> Report {
        let Self { runtime, signals, stop, ledger, buffers, meters, sources, channels, runners, is_once, stop_timeout } =
            self;
        let started = Instant::now();
        let (ended, endings) = mpsc::unbounded_channel();
        let (mut running_sources, mut running_sinks) = (sources.len(), runners.len());
        for (meter, runner) in runners {
            spawn(meter, Ended::Sink, &ended, || Ok(runner.run()));
        }
        for SourceTask { mut source, mut outlet, meter } in sources {
            let stop = stop.clone();
            spawn(meter, Ended::Source, &ended, move || source.run(&mut outlet, &stop).map(|()| source));
        }
        let agent = meters[0].clone();
        keep_house(&ledger, buffers, &stop, &agent);
        tracing::info!("{agent} is running");

        let mut supervisor = Supervisor { signals, stop, stop_timeout, meters, is_once, endings, failures: Vec::new() };
        let mut finished_sources = Vec::new();
        runtime.block_on(async {
            while running_sources + running_sinks > 0 {
                // Without `--once`, the sinks keep their timers running although every command has ended.
                let input_has_ended = running_sources == 0 && (is_once || supervisor.stop.is_requested());
                if input_has_ended {
                    channels.iter().for_each(|(_, channel)| channel.end_input());
                }
                match supervisor.next().await {
                    Wake::Ended(Ended::Source(meter, outcome)) => {
                        running_sources -= 1;
                        finished_sources.extend(supervisor.check(&meter, outcome).map(|source| (meter, source)));
                    }
                    Wake::Ended(Ended::Sink(meter, outcome)) => {
                        running_sinks -= 1;
                        if supervisor.check(&meter, outcome) == Some(false) && is_once {
                            supervisor
                                .fail(format!("{meter}: not all was delivered; the rest is kept for the next run"));
                        }
                    }
                    Wake::StopRequested => {}
                    Wake::Stuck => return,
                }
            }
        });

        supervisor.stop.request(Duration::ZERO);
        for (meter, channel) in &channels {
            supervisor.check(meter, channel.close());
        }
        for (meter, source) in &mut finished_sources {
            supervisor.check(meter, source.finish());
        }
        supervisor.check(&agent, ledger.save_floors().map_err(Into::into));
        runtime.shutdown_background();
        tracing::info!("{agent} has stopped");
        let components = supervisor.meters.iter().map(|meter| (meter.to_string(), meter.read())).collect();
        Report { components, failures: supervisor.failures, elapsed: started.elapsed() }
    }
}

fn spawn<T: 'static>(
    meter: Meter,
    ending: fn(Meter, anyhow::Result<T>) -> Ended,
    ended: &mpsc::UnboundedSender<Ended>,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) {
    let (thread_meter, thread_ended) = (meter.clone(), ended.clone());
    // A send fails only once the supervisor has given up on the thread.
    let spawned = std::thread::Builder::new().name(meter.to_string()).spawn(move || {
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("its thread panicked")));
        let _ = thread_ended.send(ending(thread_meter, outcome));
    });
    if let Err(error) = spawned {
        let _ = ended.send(ending(meter, Err(anyhow!("cannot start its thread: {error}"))));
    }
}

/// Saves the floors and frees spare buffers, on a thread of its own, until the stop.
fn keep_house(ledger: &Ledger, buffers: BufferPool, stop: &Stop, meter: &Meter) {
    const SAVING: &str = "saving positions";
    let (ledger, stop, meter) = (ledger.clone(), stop.clone(), meter.clone());
    std::thread::spawn(move || {
        while !stop.is_requested() {
            match ledger.save_floors() {
                Ok(()) => meter.recover(SAVING),
                Err(error) => meter.fail(SAVING, error),
            }
            buffers.trim();
            stop.sleep_unless_requested(HOUSEKEEPING_INTERVAL);
        }
    });
}
