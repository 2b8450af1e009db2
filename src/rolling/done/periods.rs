//! The folders that get a marker, and when each one's time is over.

use crate::event::{Clock, Template, now_ms};
use crate::rolling::bucket::Buckets;

/// The units of a date from the largest down, each with the fields that show it.
const UNITS: [(&str, &[&str]); 7] = [
    ("the year (%Y)", &["%Y", "%y", "%s"]),
    ("the month (%m)", &["%m", "%-m", "%b", "%B", "%j", "%s"]),
    ("the day (%d)", &["%d", "%-d", "%j", "%s"]),
    ("the hour (%H)", &["%p", "%H", "%-H", "%s"]),
    ("the hour (%H)", &["%I", "%-I", "%H", "%-H", "%s"]),
    ("the minute (%M)", &["%M", "%s"]),
    ("the second (%S)", &["%S", "%s"]),
];
/// These change from day to day, but tell no date.
const DAILY_FIELDS: [&str; 3] = ["%a", "%A", "%z"];

/// The part of `path` that takes the markers: all that comes before the first folder named by a header.
/// Each of its expansions must stand for one stretch of time that never comes back.
pub fn marked_part(path: &Template) -> Result<Template, String> {
    let text = path.to_string();
    let names_header = |name: &str| name.parse::<Template>().is_ok_and(|name| name.header_names().next().is_some());
    let part: Template =
        text.split('/').take_while(|name| !names_header(name)).collect::<Vec<_>>().join("/").parse()?;
    let fields: Vec<_> = part.time_fields().collect();
    if fields.len() < path.time_fields().count() {
        return Err("done_marker needs the time escapes of path in folders above any %{header}, as in \
                    /logs/%Y%m%d/%H/%{app}: nobody can know which headers an hour should have had"
            .into());
    }
    if fields.is_empty() || fields.contains(&"%t") {
        return Err("done_marker needs a path whose folders each hold a stretch of time, such as .../%Y%m%d/%H".into());
    }
    let shows = |wanted: &[&str]| fields.iter().any(|field| wanted.contains(field));
    let finest = UNITS.iter().rposition(|(_, wanted)| shows(wanted)).max(shows(&DAILY_FIELDS).then_some(2));
    match UNITS[..=finest.unwrap_or(0)].iter().find(|(_, wanted)| !shows(wanted)) {
        Some((unit, _)) => Err(format!(
            "done_marker needs {unit} in path: without it a folder is used again, with the old marker still in it"
        )),
        None => Ok(part),
    }
}

/// Folders that ended before this get no marker, whatever a line says, or a clock that was wrong for a while.
pub fn oldest_ms() -> i64 {
    const MAX_AGE_MS: i64 = 31 * 24 * 3_600_000;
    now_ms() - MAX_AGE_MS
}

pub struct Periods {
    buckets: Buckets,
    clock: Clock,
}

impl Periods {
    /// `part` comes from [`marked_part`].
    pub fn new(part: &Template, clock: Clock) -> Self {
        Self { buckets: Buckets::new(part.join(&Template::literal("")), clock.clone()), clock }
    }

    /// The first folder whose time is over after `time_ms`, and that moment.
    pub fn next_to_end(&self, mut time_ms: i64) -> (String, i64) {
        loop {
            let (folder, end_ms) = self.buckets.folder_at(time_ms);
            let again = std::iter::once(end_ms).chain(self.second_pass(end_ms - 1));
            if again.map(|time_ms| self.buckets.folder_at(time_ms).0).all(|later| later != folder) {
                return (folder, end_ms);
            }
            time_ms = end_ms;
        }
    }

    /// When the wall clock will show the same again, if it is about to be put back.
    fn second_pass(&self, time_ms: i64) -> Option<i64> {
        let (zone, time) = (&self.clock.zone.0, jiff::Timestamp::from_millisecond(time_ms).ok()?);
        let change = zone.following(time).next()?;
        let again_ms = time_ms + i64::from(zone.to_offset(time).seconds() - change.offset().seconds()) * 1000;
        (again_ms >= change.timestamp().as_millisecond()).then_some(again_ms)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::units::Period;

    #[test]
    fn each_folder_ends_once_and_at_its_last_instant() {
        const MINUTE_MS: i64 = 60_000;
        let changes = [
            ("America/New_York", "2024-11-03T06:00:00Z"),
            ("America/New_York", "2024-03-10T07:00:00Z"),
            ("Australia/Lord_Howe", "2024-04-06T15:00:00Z"),
            ("America/Santiago", "2024-04-07T03:00:00Z"),
        ];
        let paths = ["/%Y%m%d", "/%Y%m%d/%H", "/%Y%m%d/%H%z", "/%Y%m%d/%H%M", "/%Y%m%d%p", "/%s"];
        for (zone, change) in changes {
            for (path, round) in paths.iter().flat_map(|path| ["1m", "10m", "1h", "90m"].map(|round| (path, round))) {
                let round = round.parse::<Period>().unwrap().try_into().unwrap();
                let periods = Periods::new(&path.parse().unwrap(), Clock { zone: zone.parse().unwrap(), round });
                let change_ms = change.parse::<jiff::Timestamp>().unwrap().as_millisecond();
                let (from_ms, to_ms) = (change_ms - 180 * MINUTE_MS, change_ms + 180 * MINUTE_MS);
                let minutes = (from_ms..change_ms + 1600 * MINUTE_MS).step_by(MINUTE_MS as usize);
                let ends: HashMap<_, _> = minutes.map(|ms| (periods.buckets.folder_at(ms).0, ms + MINUTE_MS)).collect();
                let mut expected: Vec<_> = ends.into_iter().filter(|(_, end_ms)| *end_ms <= to_ms).collect();
                expected.sort_by_key(|(_, end_ms)| *end_ms);

                let first = periods.next_to_end(from_ms);
                let found = std::iter::successors(Some(first), |(_, end_ms)| Some(periods.next_to_end(*end_ms)));
                let found: Vec<_> = found.take_while(|(_, end_ms)| *end_ms <= to_ms).collect();
                assert_eq!(found, expected, "{path} with {round:?} in {zone} around {change}");
            }
        }
    }

    #[test]
    fn a_month_ends_with_its_last_day() {
        let clock = Clock { zone: "UTC".parse().unwrap(), round: Default::default() };
        let ms = |time: &str| time.parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let next = Periods::new(&"/logs//%Y-%m/".parse().unwrap(), clock).next_to_end(ms("2024-02-03T04:05:06Z"));
        assert_eq!(next, ("/logs/2024-02".to_owned(), ms("2024-03-01T00:00:00Z")));
    }
}
