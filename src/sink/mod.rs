//! The sink types, one module each.

use crate::flow::{Context, Keys, Sink};

/// The options of one sink.
#[derive(Clone, Debug)]
pub enum SinkOptions {}

impl SinkOptions {
    pub const TYPES: &[&str] = &[];

    /// `kind` is one of [`Self::TYPES`]. `None` means that `keys` has recorded an error.
    pub fn read(_kind: &str, _keys: &mut impl Keys) -> Option<Self> {
        None
    }

    /// The globs of the local files that the sink writes, in-use names included.
    pub fn local_outputs(&self) -> Vec<String> {
        match *self {}
    }

    /// Loads the sink's state. The destination need not be reachable.
    pub fn open(&self, _context: Context) -> anyhow::Result<Box<dyn Sink>> {
        match *self {}
    }
}
