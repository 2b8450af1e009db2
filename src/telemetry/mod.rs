//! Counters and the agent's own log.

mod meter;

pub use meter::{Incident, Meter, Reading};
