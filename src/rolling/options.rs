use rustix::process::{Resource, getrlimit};
use schemars::JsonSchema;
use serde::Deserialize;

use super::bucket::Buckets;
use super::codec::Compression;
use crate::event::{Clock, Round, Template, Zone, now_ms};
use crate::flow::Keys;
use crate::telemetry::Meter;
use crate::units::{Mode, Period, Size};

/// With the longest prefix, host name and numbers, this keeps an in-use name within 255 bytes.
const MAX_AFFIX_BYTES: usize = 64;
const DEFAULT_LOCAL_MODE: u32 = 0o640;
const MAX_OPEN_FILES: usize = 100_000;

/// The keys that the `file` and `hdfs` sinks share, but for `path`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// The start of each file's name. It may hold `/`.
    pub file_prefix: Template,
    /// The end of each file's name. `.gz` or `.zst` is added if the compression needs it. With `in_use_prefix` and
    /// `in_use_suffix` it may have 64 bytes, and none of the three may hold `/` or `%`.
    pub file_suffix: String,
    /// Before the name until the file is published. Hive and Spark skip names that start with `.` or `_`.
    pub in_use_prefix: String,
    /// After the name until the file is published.
    pub in_use_suffix: String,
    /// The permissions of new files, whatever the umask. New local folders can be entered by whoever can read the
    /// files, so they are 0750 by default; HDFS chooses those of its own. Default: `"0640"` on local disk, `"0644"` in
    /// HDFS.
    pub file_mode: Option<Mode>,
    /// The zone of the times in escapes. It is logged at start. Default: the system's.
    pub time_zone: Zone,
    /// Floors the time in escapes, in whole seconds up to `"24h"`. It is counted within the minute, hour or day: `"7m"`
    /// gives :00, :07 ... :56, :00. Default: no rounding.
    pub round: Round,
    /// A file rolls this long after it was opened. 0 turns this off.
    pub roll_interval: Period,
    /// A file rolls before its text, uncompressed, would pass this size. A larger event gets a file of its own. 0 turns
    /// this off.
    pub roll_size: Size,
    /// A file rolls when it holds this many events. 0 turns this off.
    pub roll_count: u64,
    /// A file rolls after this long without an event. 0 turns this off.
    pub idle_timeout: Period,
    /// At this many open files, the largest rolls early.
    #[schemars(range(min = 1, max = MAX_OPEN_FILES))]
    pub max_open_files: usize,
    /// A compressed file is a series of complete members, which `gzip -d`, `zstd -d` and Hadoop read as one.
    pub compression: Compression,
    /// Writes an empty `_DONE` file into each folder of `path` once its time is over, the sources have read
    /// that far, and all its files are published. `shipper wait` looks for these.
    pub done_marker: bool,
    /// How long after a folder's end its done marker waits for lines that are still on their way.
    pub grace: Period,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            file_prefix: "events".parse().expect("plain text is a template"),
            file_suffix: String::new(),
            in_use_prefix: ".".into(),
            in_use_suffix: ".tmp".into(),
            file_mode: None,
            time_zone: Zone::default(),
            round: Round::default(),
            roll_interval: Period::seconds(600),
            roll_size: Size::mib(128),
            roll_count: 0,
            idle_timeout: Period::seconds(0),
            max_open_files: 256,
            compression: Compression::None,
            done_marker: false,
            grace: Period::seconds(60),
        }
    }
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let options: Self = keys.read()?;
        let affixes = [
            ("file_suffix", &options.file_suffix),
            ("in_use_prefix", &options.in_use_prefix),
            ("in_use_suffix", &options.in_use_suffix),
        ];
        for (key, affix) in affixes {
            if affix.contains(|c: char| c.is_control() || c == '/' || c == '%') {
                keys.error(key, format!("{key} is plain text with no / or %; escapes work in path and file_prefix"));
            }
        }
        if affixes.iter().map(|(_, affix)| affix.len()).sum::<usize>() > MAX_AFFIX_BYTES {
            let (longest, _) = affixes.into_iter().max_by_key(|(_, affix)| affix.len())?;
            let all = "file_suffix, in_use_prefix and in_use_suffix";
            keys.error(longest, format!("{all} may have {MAX_AFFIX_BYTES} bytes together"));
        }
        if !(1..=MAX_OPEN_FILES).contains(&options.max_open_files) {
            keys.error("max_open_files", format!("max_open_files must be from 1 to {MAX_OPEN_FILES}"));
        }
        if keys.has("grace") && !options.done_marker {
            keys.warn("grace", "grace has no effect without done_marker = true");
        }
        Some(options)
    }

    /// A copy whose open files take at most a quarter of the process's descriptors. Were they to run
    /// out within a batch, every try at that batch would fail.
    pub(super) fn within_descriptor_limit(&self, meter: &Meter) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_open_files = (limit / 4).clamp(1, self.max_open_files as u64) as usize;
        if max_open_files < self.max_open_files {
            tracing::warn!(
                "{meter}: max_open_files is cut from {} to {max_open_files}, a quarter of the limit on open files; \
                 raise that with `ulimit -n` or LimitNOFILE",
                self.max_open_files
            );
        }
        Self { max_open_files, ..self.clone() }
    }

    /// Refuses a `path` that these options cannot work with.
    pub fn check_path(&self, path: &Template, keys: &mut impl Keys) {
        if self.done_marker
            && let Err(why) = super::done::marked_part(path)
        {
            keys.error("done_marker", why);
        }
    }

    pub fn clock(&self) -> Clock {
        Clock { zone: self.time_zone.clone(), round: self.round }
    }

    /// The folder below `path`, and the start of the name, for an event of this moment that has no headers.
    pub fn place_now(&self, path: &Template) -> anyhow::Result<(String, String)> {
        let template = path.join(&self.file_prefix);
        template.check_host().map_err(anyhow::Error::msg)?;
        let stem = Buckets::new(template, self.clock()).at(now_ms(), Vec::new()).stem;
        let (folder, prefix) = stem.rsplit_once('/').unwrap_or_default();
        Ok((folder.to_owned(), prefix.to_owned()))
    }

    /// The permissions of files in local folders.
    pub fn local_mode(&self) -> u32 {
        self.file_mode.map_or(DEFAULT_LOCAL_MODE, |mode| mode.0)
    }

    /// `file_suffix` and the extension by which Hadoop knows the compression.
    pub(super) fn ending(&self) -> String {
        let extension = self.compression.extension();
        format!("{}{extension}", self.file_suffix.strip_suffix(extension).unwrap_or(&self.file_suffix))
    }

    /// Globs for the published and the in-use files under `path`.
    pub fn globs(&self, path: &Template) -> Vec<String> {
        let stem = path.join(&self.file_prefix).glob();
        let (folder, prefix) = stem.rsplit_once('/').unwrap_or_default();
        let [ending, in_use_prefix, in_use_suffix] =
            [&self.ending(), &self.in_use_prefix, &self.in_use_suffix].map(|text| globset::escape(text));
        // Every name has the writer's id before its ending, so `*.log` matches only if the suffix says so.
        let id = "[0-9a-f]".repeat(8);
        vec![
            format!("{folder}/{prefix}?*-{id}{ending}"),
            format!("{folder}/{in_use_prefix}{prefix}?*-{id}{ending}.*{id}{in_use_suffix}"),
        ]
    }
}
