//! The source types, one module each.

use crate::flow::{Context, Keys, Source, Streams};

/// The options of one source.
#[derive(Clone, Debug)]
pub enum SourceOptions {}

impl SourceOptions {
    pub const TYPES: &[&str] = &[];

    /// `kind` is one of [`Self::TYPES`]. `None` means that `keys` has recorded an error.
    pub fn read(_kind: &str, _keys: &mut impl Keys) -> Option<Self> {
        None
    }

    /// The globs of the local files that the source reads.
    pub fn patterns(&self) -> Vec<String> {
        match *self {}
    }

    /// Loads the source's state. It reads nothing until it runs.
    pub fn open(&self, _context: Context, _streams: Streams) -> anyhow::Result<Box<dyn Source>> {
        match *self {}
    }
}
