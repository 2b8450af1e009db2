//! Finds the threads whose heartbeat has stood still.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::telemetry::Meter;
use crate::units::Period;

const WORKING: &str = "all work";

pub struct Watchdog {
    limit: Duration,
    /// By component: its last pulse, and when that was first seen.
    pulses: HashMap<String, (u64, Instant)>,
}

impl Watchdog {
    pub fn new(limit: Duration) -> Self {
        Self { limit, pulses: HashMap::new() }
    }

    /// Whether none has been in one call for the limit. Those that have get a fault.
    pub fn are_alive(&mut self, meters: &[Meter]) -> bool {
        let (now, earlier) = (Instant::now(), std::mem::take(&mut self.pulses));
        let mut are_alive = true;
        for meter in meters {
            let (name, pulse) = (meter.to_string(), meter.heartbeat().pulse());
            let since = earlier.get(&name).filter(|(known, _)| Some(*known) == pulse).map_or(now, |(_, since)| *since);
            self.pulses.extend(pulse.map(|pulse| (name, (pulse, since))));
            if now - since < self.limit {
                meter.recover(WORKING);
            } else {
                are_alive = false;
                let limit = Period(self.limit);
                meter.fail(WORKING, format_args!("stuck in one call for over {limit}; systemd will restart the agent"));
            }
        }
        are_alive
    }
}
