//! What files are called.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::format::Format;
use super::{FileRecord, Options};
use crate::event::{Template, as_file_name, host, now_ms, random_id};

const MAX_HOST_NAME_BYTES: usize = 40;

/// Publishing never overwrites, so each of these is safe in a folder that others write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileNames {
    /// `prefix.1798761600000.host-5f3a9c01`, which no other writer chooses.
    Unique,
    /// `prefix.1798761600000`, as Flume's `hdfs` sink has it.
    Counter,
    /// `prefix1798761600000-1`: the time of the start, and a count from 1, as Flume's `file_roll` has it.
    Series,
    /// `prefix20270101000000-1`: the local time of opening, and a count within that second.
    RollTime,
}

/// Chooses the final names of one sink's files.
pub(super) struct Namer {
    started_ms: i64,
    /// The time in the last counted name, and its count.
    series: (String, u64),
}

impl Namer {
    pub fn new() -> Self {
        // Sinks start together, and may share a folder.
        static LAST_START_MS: AtomicI64 = AtomicI64::new(0);
        LAST_START_MS.fetch_max(now_ms(), Relaxed);
        Self { started_ms: LAST_START_MS.fetch_add(1, Relaxed), series: Default::default() }
    }

    /// The start, number and end of the next name. `number` is the catalog's next, and `writer` its id.
    pub fn next(&mut self, prefix: &str, number: u64, writer: u32, options: &Options) -> (String, u64, String) {
        let ending = options.ending();
        let time = match options.file_names {
            FileNames::Unique => {
                let separator = if prefix.ends_with(char::is_alphanumeric) { "." } else { "" };
                let host = as_file_name(host::name().split('.').next().unwrap_or_default());
                let host = &host[..host.floor_char_boundary(MAX_HOST_NAME_BYTES)];
                return (format!("{prefix}{separator}"), number, format!(".{host}-{writer:08x}{ending}"));
            }
            FileNames::Counter => return (format!("{prefix}."), number, ending),
            FileNames::Series => self.started_ms.to_string(),
            FileNames::RollTime => {
                options.time_zone.0.to_datetime(jiff::Timestamp::now()).strftime("%Y%m%d%H%M%S").to_string()
            }
        };
        let count = if time == self.series.0 { self.series.1 + 1 } else { 1 };
        let start = format!("{prefix}{time}-");
        self.series = (time, count);
        (start, count, ending)
    }
}

impl FileRecord {
    pub fn final_path(&self) -> String {
        format!("{}/{}{}{}", self.folder, self.name_start, self.number, self.name_end)
    }

    /// An in-use path that nobody has used or will use, so that it is always safe to delete.
    pub fn new_in_use_path(&self, options: &Options) -> String {
        let Self { folder, name_start, number, name_end, .. } = self;
        let ((before, after), id) = (options.in_use_affixes(), random_id());
        match options.file_names {
            FileNames::Unique => format!("{folder}/{before}{name_start}{number}{name_end}.{id:016x}{after}"),
            // As more digits, so that the patterns which match Flume's in-use names match ours.
            _ => format!("{folder}/{before}{name_start}{number}{id:020}{name_end}{after}"),
        }
    }
}

impl Options {
    /// Whether files are to have their final names while they grow.
    pub(super) fn has_no_in_use_marker(&self) -> bool {
        self.in_use_prefix.is_empty() && self.in_use_suffix.is_empty()
    }

    /// A name that will go away is always marked as such.
    fn in_use_affixes(&self) -> (&str, &str) {
        if self.has_no_in_use_marker() { (".", ".tmp") } else { (&self.in_use_prefix, &self.in_use_suffix) }
    }

    /// `file_suffix` and the extensions by which Hadoop knows the format and the compression.
    fn ending(&self) -> String {
        let compressed = self.compression.extension();
        if self.file_names != FileNames::Unique {
            return if self.file_suffix.is_empty() { compressed } else { &self.file_suffix }.to_owned();
        }
        let extensions = match self.format {
            Format::Text | Format::HeaderAndText => ["", compressed],
            // Its compression is inside, and named there.
            Format::SequenceFile | Format::SequenceFileText => [".seq", ""],
            Format::AvroEvent | Format::Avro => [".avro", compressed],
        };
        let own = extensions.iter().rfold(&*self.file_suffix, |rest, known| rest.strip_suffix(known).unwrap_or(rest));
        format!("{own}{}", extensions.concat())
    }

    /// Globs for the published and the in-use files under `path`.
    pub fn globs(&self, path: &Template) -> Vec<String> {
        let stem = path.join(&self.file_prefix).glob();
        let (folder, prefix) = stem.rsplit_once('/').unwrap_or_default();
        let (before, after) = self.in_use_affixes();
        let [ending, before, after] = [&*self.ending(), before, after].map(globset::escape);
        // Every name has digits before its ending, so `*.log` matches only if the suffix says so.
        let (id, time) = ("[0-9a-f]".repeat(8), "[0-9]".repeat(12));
        let (middle, in_use_id) = match self.file_names {
            FileNames::Unique => (format!("?*-{id}"), format!(".*{id}")),
            FileNames::Counter => (format!(".{time}*[0-9]"), String::new()),
            FileNames::Series | FileNames::RollTime => (format!("{time}*-*[0-9]"), String::new()),
        };
        vec![
            format!("{folder}/{prefix}{middle}{ending}"),
            format!("{folder}/{before}{prefix}{middle}{ending}{in_use_id}{after}"),
        ]
    }
}
