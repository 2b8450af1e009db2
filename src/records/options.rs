use serde::Deserialize;

use crate::flow::Keys;
use crate::units::Size;

const LINE_LIMITS: std::ops::RangeInclusive<u64> = 64..=1 << 30;

/// The keys that every source of text shares.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Options {
    /// A longer line goes out in pieces.
    pub(super) max_line_bytes: Size,
}

impl Default for Options {
    fn default() -> Self {
        Self { max_line_bytes: Size::mib(16) }
    }
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let options: Self = keys.read()?;
        if !LINE_LIMITS.contains(&options.max_line_bytes.0) {
            keys.error("max_line_bytes", "max_line_bytes must be between 64 bytes and 1GiB");
        }
        Some(options)
    }
}
