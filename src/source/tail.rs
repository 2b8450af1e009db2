//! The `tail` source: log files that grow and rotate.

use std::time::Duration;

use serde::Deserialize;

use crate::flow::{Context, Keys, Source, Streams};
use crate::records;
use crate::tail::{Exclusions, Pattern, Settings, Start, Tailer};
use crate::units::{Period, Size};

#[derive(Clone, Debug)]
pub struct Options(pub(super) Box<Settings>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnKeys {
    paths: Vec<String>,
    rotated_paths: Vec<String>,
    start_at: StartAt,
    flush_unterminated_after: Option<Period>,
    max_deleted_bytes: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StartAt {
    #[default]
    Beginning,
    End,
}

/// The keys that `tail` and `spooldir` share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FileKeys {
    exclude: Vec<String>,
    ignore_older: Option<Period>,
    poll_interval: Option<Period>,
    change_events: Option<bool>,
    file_header: bool,
    file_header_key: Option<String>,
    basename_header: bool,
    basename_header_key: Option<String>,
    byte_offset_header: bool,
    byte_offset_header_key: Option<String>,
}

impl FileKeys {
    pub(super) fn settings(self, keys: &mut impl Keys, paths: Vec<Pattern>, records: records::Options) -> Settings {
        let mut exclude = Exclusions::default();
        for glob in &self.exclude {
            exclude.add(glob).unwrap_or_else(|why| keys.error("exclude", why));
        }
        let poll_interval = self.poll_interval.map_or(Settings::POLL_INTERVAL, |period| period.0);
        if !(Duration::from_millis(1)..=Duration::from_secs(60)).contains(&poll_interval) {
            keys.error("poll_interval", "poll_interval must be between \"1ms\" and \"1m\"");
        }
        let mut header = |switch: &str, is_on: bool, name: Option<String>, default: &str| {
            let key = format!("{switch}_key");
            match &name {
                Some(name) if name.is_empty() => keys.error(&key, format!("{key} must not be empty")),
                Some(_) if !is_on => keys.warn(&key, format!("{key} has no effect without {switch} = true")),
                _ => {}
            }
            is_on.then(|| name.unwrap_or_else(|| default.to_owned()))
        };
        Settings {
            exclude,
            ignore_older: self.ignore_older.and_then(Period::enabled),
            poll_interval,
            change_events: self.change_events.unwrap_or(true),
            file_header: header("file_header", self.file_header, self.file_header_key, "file"),
            basename_header: header("basename_header", self.basename_header, self.basename_header_key, "basename"),
            offset_header: header(
                "byte_offset_header",
                self.byte_offset_header,
                self.byte_offset_header_key,
                "byteoffset",
            ),
            records,
            ..Settings::new(paths)
        }
    }
}

fn patterns(keys: &mut impl Keys, key: &str, globs: &[String]) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for glob in globs {
        if glob.trim() != glob {
            keys.error(key, format!("{glob:?} begins or ends with a blank; write it as ? if it is part of the name"));
        }
        match Pattern::glob(glob) {
            Ok(pattern) => patterns.push(pattern),
            Err(why) => keys.error(key, why),
        }
    }
    patterns
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let (own, shared, records) = (keys.read::<OwnKeys>(), keys.read::<FileKeys>(), records::Options::read(keys));
        let own = own?;
        if own.paths.is_empty() {
            keys.error("paths", "paths must name the files to follow, as in paths = [\"/var/log/app/*.log\"]");
        }
        let paths = patterns(keys, "paths", &own.paths);
        Some(Self(Box::new(Settings {
            rotated_paths: patterns(keys, "rotated_paths", &own.rotated_paths),
            start: match own.start_at {
                StartAt::Beginning => Start::Beginning,
                StartAt::End => Start::End,
            },
            flush_unterminated_after: own.flush_unterminated_after.and_then(Period::enabled),
            max_deleted_bytes: own.max_deleted_bytes.map(|size| size.0),
            ..shared?.settings(keys, paths, records?)
        })))
    }

    pub fn patterns(&self) -> Vec<String> {
        self.0.paths.iter().map(Pattern::text).collect()
    }

    pub fn open(&self, context: Context, streams: Streams) -> anyhow::Result<Box<dyn Source>> {
        Ok(Box::new(Tailer::open(Settings::clone(&self.0), context, streams)?))
    }
}
