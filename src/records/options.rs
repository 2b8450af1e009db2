use serde::Deserialize;

use super::charset::Charset;
use super::container::Format;
use super::multiline::Multiline;
use super::time::TimeFormat;
use crate::event::Zone;
use crate::flow::Keys;
use crate::units::{Period, Size};

/// The keys that every source of text shares.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Options {
    /// A longer line goes out in pieces.
    pub(super) max_line_bytes: Size,
    pub(super) encoding: Charset,
    pub(super) format: Option<Format>,
    pub(super) multiline: Option<Multiline>,
    /// How long the input may stay at its end before a record that could still grow goes out.
    pub(super) multiline_timeout: Period,
    pub(super) multiline_max_lines: usize,
    pub(super) multiline_max_bytes: Size,
    pub(super) time: Option<TimeFormat>,
    pub(super) time_zone: Zone,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_line_bytes: Size::mib(16),
            encoding: Charset::default(),
            format: None,
            multiline: None,
            multiline_timeout: Period::seconds(2),
            multiline_max_lines: 10_000,
            multiline_max_bytes: Size::mib(1),
            time: None,
            time_zone: Zone::default(),
        }
    }
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let options: Self = keys.read()?;
        if !(64..=1 << 30).contains(&options.max_line_bytes.0) {
            keys.error("max_line_bytes", "max_line_bytes must be between 64 bytes and 1GiB");
        }
        if !(64..=64 << 20).contains(&options.multiline_max_bytes.0) {
            keys.error("multiline_max_bytes", "multiline_max_bytes must be between 64 bytes and 64MiB");
        }
        if !(2..=1_000_000).contains(&options.multiline_max_lines) {
            keys.error("multiline_max_lines", "multiline_max_lines must be between 2 and 1000000");
        }
        if options.multiline_timeout.enabled().is_none() {
            keys.error("multiline_timeout", "multiline_timeout must be more than 0, such as \"500ms\"");
        }
        let joins = options.multiline.is_some();
        for (key, needed, is_there) in [
            ("multiline_timeout", "multiline", joins || options.format.is_some()),
            ("multiline_max_lines", "multiline", joins),
            ("multiline_max_bytes", "multiline", joins),
            ("time_zone", "time", options.time.is_some()),
        ] {
            if keys.has(key) && !is_there {
                keys.warn(key, format_args!("{key} has no effect without {needed}"));
            }
        }
        Some(options)
    }

    /// Whether events take their time from their lines, rather than from the moment of reading.
    pub fn reads_time(&self) -> bool {
        self.time.is_some()
    }
}
