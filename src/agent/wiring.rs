//! Opens the components of an agent file and connects them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;

use super::{Agent, Runner, SourceTask, leftovers};
use crate::channel::OpenChannel;
use crate::config::AgentConfig;
use crate::disk::{Disk, RealDisk};
use crate::event::{BufferPool, Marks};
use crate::flow::{Context, Ledger, Once, Outlet, Stop};
use crate::telemetry::Meter;

impl Agent {
    /// Loads all state from `data_dir`, which the caller has locked. Nothing is read or shipped yet.
    pub fn open(config: &AgentConfig, data_dir: &Path, once: Option<Once>) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let signals = super::signals::Signals::listen()?;
        let data_dir = std::path::absolute(data_dir)?;
        let (disk, buffers, stop) = (Arc::new(RealDisk) as Arc<dyn Disk>, BufferPool::default(), Stop::default());
        let meter = Meter::new(format!("agent {}", config.name));
        let ledger = Ledger::open(&*disk, &data_dir, &meter)?;
        leftovers::hand_over_renamed_sources(config, &ledger, &*disk, &data_dir)?;

        let mut meters = vec![meter];
        let mut context_of = |kind: &str, name: &str| {
            let meter = Meter::new(format!("{kind} {name}"));
            meters.push(meter.clone());
            Context {
                name: name.to_owned(),
                state_dir: data_dir.join(format!("{kind}s")).join(name),
                disk: disk.clone(),
                meter,
                buffers: buffers.clone(),
                runtime: runtime.handle().clone(),
                stop: stop.clone(),
                once,
                min_free_bytes: config.min_free_bytes,
            }
        };

        let source_contexts: Vec<_> = config.sources.iter().map(|source| context_of("source", &source.name)).collect();
        let Downstream { channels, runners } = Downstream::open(config, &ledger, context_of)?;
        let mut sources = Vec::new();
        for (source, context) in config.sources.iter().zip(source_contexts) {
            let meter = context.meter.clone();
            let fed = source.channels.iter().map(|name| &channels[name].1);
            let (fed, stages): (Vec<_>, Vec<_>) = fed.map(|open| (open.channel.clone(), open.inlet.clone())).unzip();
            let streams = ledger.streams(&meter.to_string(), &stages);
            let source = source.options.open(context, streams).with_context(|| meter.to_string())?;
            sources.push(SourceTask { source, outlet: Outlet::new(fed, meter.clone()), meter });
        }

        leftovers::report_undelivered(config, &ledger, &*disk, &data_dir, &meters[0])?;
        drop(entered);
        Ok(Self {
            channels: channels.into_values().map(|(meter, open)| (meter, open.channel)).collect(),
            stop_timeout: config.stop_timeout,
            is_once: once.is_some(),
            runtime,
            signals,
            stop,
            ledger,
            buffers,
            meters,
            sources,
            runners,
        })
    }
}

/// An agent's channels, by name, and the runners of the sinks that drain them.
pub struct Downstream {
    pub channels: BTreeMap<String, (Meter, OpenChannel)>,
    pub runners: Vec<(Meter, Runner)>,
}

impl Downstream {
    /// `context_of` is given each component's kind and name.
    pub fn open(
        config: &AgentConfig,
        ledger: &Ledger,
        mut context_of: impl FnMut(&str, &str) -> Context,
    ) -> anyhow::Result<Self> {
        let mut channels = BTreeMap::new();
        let mut runners = Vec::new();
        for channel in &config.channels {
            let channel_context = context_of("channel", &channel.name);
            let mut sinks = Vec::new();
            for sink in config.sinks.iter().filter(|sink| sink.channel == channel.name) {
                let context = context_of("sink", &sink.name);
                sinks.push((sink.options.open(context.clone()).with_context(|| context.meter.to_string())?, context));
            }
            let is_exact = sinks.len() == 1;
            let stage = ledger.stage(if is_exact { sinks[0].0.committed_marks() } else { Marks::default() });
            let name = channel_context.meter.clone();
            let mut open =
                channel.options.open(&channel_context, ledger, stage.clone()).with_context(|| name.to_string())?;
            if let Some((intake, front)) = open.intake.take() {
                runners.push((name.clone(), Runner::new(intake, front, Some(open.inlet.clone()), channel_context)));
            }
            for (sink, context) in sinks {
                let meter = context.meter.clone();
                runners
                    .push((meter, Runner::new(sink, open.channel.clone(), is_exact.then(|| stage.clone()), context)));
            }
            channels.insert(channel.name.clone(), (name, open));
        }

        Ok(Self { channels, runners })
    }
}
