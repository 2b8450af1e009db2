//! Counters and the agent's own log.

mod meter;
mod printable;

pub use meter::{Incident, Meter, Reading};
pub use printable::printable;
