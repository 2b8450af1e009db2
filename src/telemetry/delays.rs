//! How long events take from read to commit.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

/// Recent delays are those of the last one or two windows, so that an old outage does not hide the present.
const WINDOW: Duration = Duration::from_secs(60);

pub(super) struct Delays {
    all_us: Histogram<u64>,
    sum_seconds: f64,
    window_us: Histogram<u64>,
    previous_window_us: Histogram<u64>,
    window_start: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct RecentDelays {
    pub median: Duration,
    pub p99: Duration,
    pub max: Duration,
}

/// All delays since the start.
#[derive(Clone, Debug)]
pub struct DelayBuckets {
    /// For each bound that was asked for, the number of events that took no longer.
    pub within: Vec<u64>,
    pub count: u64,
    pub sum_seconds: f64,
}

impl Delays {
    pub fn new(now: Instant) -> Self {
        let new = || Histogram::new(2).expect("2 digits are within range");
        Self { all_us: new(), sum_seconds: 0.0, window_us: new(), previous_window_us: new(), window_start: now }
    }

    pub fn record(&mut self, delay: Duration, events: u64, now: Instant) {
        let age = now - self.window_start;
        if age >= WINDOW {
            std::mem::swap(&mut self.window_us, &mut self.previous_window_us);
            self.window_us.reset();
            self.window_start = now;
        }
        if age >= 2 * WINDOW {
            self.previous_window_us.reset();
        }
        self.sum_seconds += delay.as_secs_f64() * events as f64;
        for histogram in [&mut self.all_us, &mut self.window_us] {
            // It grows to fit any value.
            let _ = histogram.record_n(delay.as_micros() as u64, events);
        }
    }

    /// The median and the 99th percentile since the start.
    pub fn overall(&self) -> (Duration, Duration) {
        (quantile(&self.all_us, 0.5), quantile(&self.all_us, 0.99))
    }

    pub fn recent(&self) -> RecentDelays {
        let both = self.window_us.clone() + &self.previous_window_us;
        RecentDelays { median: quantile(&both, 0.5), p99: quantile(&both, 0.99), max: quantile(&both, 1.0) }
    }

    pub fn buckets(&self, bounds_seconds: &[f64]) -> DelayBuckets {
        let within = bounds_seconds.iter().map(|bound| self.all_us.count_between(0, (bound * 1e6) as u64)).collect();
        DelayBuckets { within, count: self.all_us.len(), sum_seconds: self.sum_seconds }
    }
}

fn quantile(delays_us: &Histogram<u64>, quantile: f64) -> Duration {
    Duration::from_micros(delays_us.value_at_quantile(quantile))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_leaves_the_recent_delays_and_stays_in_the_buckets() {
        let start = Instant::now();
        let mut delays = Delays::new(start);
        delays.record(Duration::from_secs(100), 10, start);
        delays.record(Duration::from_micros(200), 30, start + WINDOW);
        assert_eq!((delays.recent().median.as_micros(), delays.recent().max.as_secs()), (200, 100));

        delays.record(Duration::from_micros(200), 1, start + 2 * WINDOW);
        assert_eq!(delays.recent().max.as_micros(), 200);
        assert_eq!(delays.buckets(&[0.0001, 0.001, 60.0, 3600.0]).within, [0, 31, 31, 41]);
    }
}
