//! What each component tells of itself: counters, gauges, faults, delays and samples of its events.

mod delays;
mod gauge;
mod meter;
mod printable;
mod tap;

pub use delays::{DelayBuckets, RecentDelays};
pub use gauge::Gauge;
pub use meter::{Fault, Incident, Meter, Reading};
pub use printable::printable;
pub use tap::{Sample, Tap};
