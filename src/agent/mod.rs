//! A running agent: its wiring, the one sink runner, and the order in which all stops.

pub mod data_dir;
pub mod dead_letters;
mod leftovers;
mod lifecycle;
mod report;
mod runner;
mod signals;
mod supervisor;
mod wiring;

use std::sync::Arc;
use std::time::Duration;

pub use report::Report;
pub use runner::Runner;
pub use wiring::Downstream;

use crate::event::BufferPool;
use crate::flow::{Channel, Ledger, Outlet, Source, Stop};
use crate::telemetry::Meter;

/// An agent whose components are open and connected.
pub struct Agent {
    runtime: tokio::runtime::Runtime,
    signals: signals::Signals,
    stop: Stop,
    stop_timeout: Duration,
    is_once: bool,
    ledger: Ledger,
    buffers: BufferPool,
    /// The agent's own, then one for each component.
    meters: Vec<Meter>,
    sources: Vec<SourceTask>,
    channels: Vec<(Meter, Arc<dyn Channel>)>,
    runners: Vec<(Meter, Runner)>,
}

struct SourceTask {
    source: Box<dyn Source>,
    outlet: Outlet,
    meter: Meter,
}
