//! The last minute of one component, from which its rates and forecasts follow.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::telemetry::{Gauge, Meter};

pub const INTERVAL: Duration = Duration::from_secs(1);
const POINTS: usize = 61;
/// Rates are averages over this many intervals, since sinks commit in bursts.
const RATE_POINTS: usize = 5;
/// A shorter trend is noise.
const SHORTEST_TREND: Duration = Duration::from_secs(3);
/// A minute says nothing about a time further off.
const HORIZON: Duration = Duration::from_secs(7 * 24 * 3600);

/// A meter's values at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub at: Instant,
    pub events: u64,
    pub bytes: u64,
    pub steps: u64,
    pub fill: Option<f64>,
    pub disk_room_bytes: Option<u64>,
}

impl Point {
    pub fn of(meter: &Meter) -> Self {
        let share = |backlog, capacity| Some((meter.gauge(backlog)? as f64 / meter.gauge(capacity)? as f64).min(1.0));
        let shares =
            [share(Gauge::BacklogEvents, Gauge::CapacityEvents), share(Gauge::BacklogBytes, Gauge::CapacityBytes)];
        let (events, bytes) = meter.totals();
        Self {
            at: Instant::now(),
            events,
            bytes,
            steps: meter.steps(),
            fill: shares.into_iter().flatten().reduce(f64::max),
            disk_room_bytes: meter.gauge(Gauge::DiskRoomBytes),
        }
    }

    fn per_second(&self, earlier: &Self, total: fn(&Self) -> u64) -> f64 {
        total(self).saturating_sub(total(earlier)) as f64 / (self.at - earlier.at).max(INTERVAL / 10).as_secs_f64()
    }
}

#[derive(Default)]
pub struct History {
    points: VecDeque<Point>,
    /// Since when it has had work and got nothing done.
    stuck_since: Option<Instant>,
}

impl History {
    pub fn add(&mut self, point: Point, has_work: bool) {
        let is_stuck = has_work && self.points.back().is_some_and(|last| last.steps == point.steps);
        self.stuck_since = is_stuck.then(|| self.stuck_since.unwrap_or(point.at));
        if self.points.len() == POINTS {
            self.points.pop_front();
        }
        self.points.push_back(point);
    }

    pub fn stuck_for(&self, now: &Point) -> Duration {
        let since = self.stuck_since.filter(|_| self.points.back().is_some_and(|last| last.steps == now.steps));
        since.map_or(Duration::ZERO, |since| now.at - since)
    }

    /// By how much `total` has lately grown in a second.
    pub fn rate(&self, now: &Point, total: fn(&Point) -> u64) -> f64 {
        let earlier = self.points.get(self.points.len().saturating_sub(RATE_POINTS));
        earlier.map_or(0.0, |earlier| now.per_second(earlier, total))
    }

    /// Events a second in each interval, oldest first.
    pub fn event_rates(&self) -> Vec<u64> {
        let pairs = self.points.iter().zip(self.points.iter().skip(1));
        pairs.map(|(earlier, later)| later.per_second(earlier, |point| point.events).ceil() as u64).collect()
    }

    /// When the fill reaches 1, if it goes on growing as it has since it last fell.
    pub fn full_in(&self, now: &Point) -> Option<Duration> {
        let mut start = now;
        for point in self.points.iter().rev() {
            if point.fill.is_none() || point.fill > start.fill || start.fill == Some(0.0) {
                break;
            }
            start = point;
        }
        forecast(1.0 - now.fill?, now.fill? - start.fill?, now.at - start.at)
    }

    /// When the room on the disk runs out, if it goes on shrinking as it has.
    pub fn disk_full_in(&self, now: &Point) -> Option<Duration> {
        let start = self.points.iter().find(|point| point.disk_room_bytes.is_some())?;
        let room = now.disk_room_bytes? as f64;
        forecast(room, start.disk_room_bytes? as f64 - room, now.at - start.at)
    }
}

fn forecast(left: f64, used: f64, during: Duration) -> Option<Duration> {
    let is_trend = left > 0.0 && used > 0.0 && during >= SHORTEST_TREND;
    Duration::try_from_secs_f64(left / used * during.as_secs_f64()).ok().filter(|time| is_trend && *time < HORIZON)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One point a second, of which the last is the present.
    fn history_of(fills: &[f64]) -> (History, Point) {
        let start = Instant::now();
        let points = fills.iter().zip(0..).map(|(&fill, second)| Point {
            at: start + Duration::from_secs(second),
            events: 100 * second,
            bytes: 0,
            steps: second.min(2),
            fill: Some(fill),
            disk_room_bytes: Some(1000 - 10 * second),
        });
        let mut points: Vec<_> = points.collect();
        let (now, mut history) = (points.pop().unwrap(), History::default());
        points.into_iter().for_each(|point| history.add(point, true));
        (history, now)
    }

    #[test]
    fn forecasts_count_from_where_the_growth_began() {
        let (history, now) = history_of(&[0.5, 0.0, 0.0, 0.0, 0.125, 0.25, 0.25, 0.5]);
        assert_eq!(history.full_in(&now), Some(Duration::from_secs(4)));
        assert_eq!(history.disk_full_in(&now), Some(Duration::from_secs(93)));
        assert_eq!(history.rate(&now, |point| point.events), 100.0);
        assert_eq!(history.stuck_for(&now), Duration::from_secs(4));
    }

    #[test]
    fn a_fill_that_is_level_or_has_just_fallen_has_no_forecast() {
        for fills in [[0.2; 6], [0.1, 0.2, 0.3, 0.4, 0.1, 0.5], [0.1, 0.2, 0.3, 0.4, 0.5, 1.0]] {
            let (history, now) = history_of(&fills);
            assert_eq!(history.full_in(&now), None, "{fills:?}");
        }
    }
}
