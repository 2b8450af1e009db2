//! The real ledger, channels, runners and sinks on a fake disk, fed by a scripted source and driven
//! one step at a time.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use shipper::agent::{Ending, Runner, WiredChannel};
use shipper::config::{self, AgentConfig, Choice};
use shipper::event::{Batch, BufferPool, Headers, Mark, Position, StreamId};
use shipper::flow::{Channel, Context, Ledger, Outlet, Stop, Streams};
use shipper::telemetry::Meter;

use crate::support::agent::Scratch;
use crate::support::fake_disk::FakeDisk;
use crate::support::lines;

/// The source has this many streams. Stream `s` holds the numbered lines from `s * STREAM_SPACING` on.
pub const STREAMS: usize = 2;
pub const STREAM_SPACING: u64 = 1_000_000;

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().build().unwrap());

/// An agent of channels and sinks. The scripted source feeds every channel.
pub fn load(components: &str) -> AgentConfig {
    let scratch = Scratch::with_agent(components);
    scratch.run(&["check", "--conf-file", "agent.toml"]).expect_code(0);
    config::load(&scratch.path("agent.toml"), Choice::Only).0.remove(0)
}

/// One life of the agent, from a start to a crash or a stop.
pub struct Pipeline {
    pub ledger: Ledger,
    pub runners: Vec<Runner>,
    pub meters: Vec<Meter>,
    channels: Vec<Arc<dyn Channel>>,
    outlet: Outlet,
    streams: Streams,
    /// Each stream's id, and how many of its lines have been sent.
    cursors: Vec<(StreamId, u64)>,
}

impl Pipeline {
    pub fn start(config: &AgentConfig, disk: &FakeDisk) -> anyhow::Result<Self> {
        let mut meters = Vec::new();
        let mut context = |name: &str| {
            meters.push(Meter::new(name));
            Context {
                agent: config.name.clone(),
                name: name.to_owned(),
                state_dir: Path::new("/state").join(name),
                disk: disk.shared(),
                meter: meters[meters.len() - 1].clone(),
                buffers: BufferPool::default(),
                runtime: RUNTIME.handle().clone(),
                stop: Stop::default(),
                once: None,
                min_free_bytes: Some(0),
            }
        };
        let source = context("source");
        let ledger = Ledger::open(disk, Path::new("/"), &source.meter)?;
        let (mut runners, mut channels, mut inlets) = (Vec::new(), Vec::new(), Vec::new());
        for channel in &config.channels {
            let mut sinks = Vec::new();
            for sink in config.sinks.iter().filter(|sink| sink.channel == channel.name) {
                let context = context(&sink.name);
                sinks.push((sink.options.open(context.clone())?, context));
            }
            let (wired, intake) = WiredChannel::open(&channel.options, &sinks, &context(&channel.name), &ledger)?;
            let is_alone = sinks.len() == 1;
            runners.extend(intake);
            runners.extend(sinks.into_iter().map(|(sink, context)| wired.runner(sink, is_alone, context)));
            channels.push(wired.channel);
            inlets.push(wired.inlet);
        }

        let mut streams = ledger.streams("source", &inlets);
        if streams.load::<usize>()?.is_empty() {
            (0..STREAMS).try_for_each(|index| streams.add(Position::at(0), &index).map(drop))?;
            streams.save()?;
        }
        let mut known = streams.load::<usize>()?;
        known.sort_by_key(|(_, index)| *index);
        let cursors = known.iter().map(|&(id, _)| (id, streams.floor(id).unwrap().offset)).collect();
        let outlet = Outlet::new(channels.clone(), source.meter);
        Ok(Self { ledger, runners, meters, channels, outlet, streams, cursors })
    }

    /// Sends up to `most` lines of a stream that has `available` in all, and says whether it has sent them all.
    pub fn emit(&mut self, stream: usize, most: u64, available: u64, time_ms: i64) -> bool {
        let (id, sent) = self.cursors[stream];
        if !self.outlet.ready(Duration::ZERO) {
            return false;
        }
        if sent < available {
            let cut = self.streams.cuts_after(id, sent).first().map_or(u64::MAX, |cut| cut.offset);
            let end = (sent + most).min(available).min(cut);
            let batch = Batch::from_lines(kept_lines(stream, sent..end).into(), Headers::default(), time_ms);
            self.outlet.send(batch.with_mark(Mark { stream: id, position: Position::at(end) }));
            self.cursors[stream].1 = end;
        }
        sent == available
    }

    /// Sends all that is left, and runs the sinks to their end. False if the disk crashed first.
    pub fn drain(mut self, available: [u64; STREAMS], disk: &FakeDisk) -> bool {
        for _ in 0..100_000 {
            if (0..STREAMS).all(|stream| self.emit(stream, 9, available[stream], 0)) {
                self.channels.iter().for_each(|channel| channel.end_input());
            }
            self.runners.retain_mut(|runner| !matches!(runner.step(Duration::ZERO), Ok(Some(Ending::Complete))));
            let _ = self.ledger.save_floors();
            if disk.has_crashed() {
                return false;
            }
            if self.runners.is_empty() {
                self.assert_nothing_reported_lost();
                return self.channels.iter().all(|channel| channel.close().is_ok());
            }
        }
        panic!("the pipeline does not drain");
    }

    pub fn assert_nothing_reported_lost(&self) {
        const HARMLESS: [&str; 2] = ["state_files_damaged", "indexes_rebuilt"];
        for meter in &self.meters {
            let incidents = meter.read().incidents;
            assert!(incidents.keys().all(|incident| HARMLESS.contains(&incident.name)), "{meter}: {incidents:?}");
        }
    }
}

/// The lines of a stream that reach the channels. A filter drops long stretches, so that some
/// batches carry only their mark.
pub fn kept_lines(stream: usize, range: Range<u64>) -> Vec<u8> {
    let base = stream as u64 * STREAM_SPACING;
    range.filter(|line| line % 100 < 70).flat_map(|line| lines::numbered(base + line..base + line + 1)).collect()
}
