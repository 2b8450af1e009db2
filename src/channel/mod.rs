//! The channel types, one module each.

mod memory;

use std::sync::Arc;

use crate::flow::{Channel, Context, Keys, Stage};

/// The options of one channel.
#[derive(Clone, Debug)]
pub enum ChannelOptions {
    Memory(memory::Options),
}

/// A channel that is ready for use.
pub struct OpenChannel {
    pub channel: Arc<dyn Channel>,
    /// The stage that the channel's sources feed.
    pub inlet: Stage,
}

impl ChannelOptions {
    pub const TYPES: &[&str] = &["memory"];

    /// `kind` is one of [`Self::TYPES`]. `None` means that `keys` has recorded an error.
    pub fn read(kind: &str, keys: &mut impl Keys) -> Option<Self> {
        match kind {
            "memory" => memory::Options::read(keys).map(Self::Memory),
            _ => None,
        }
    }

    /// `sinks` is the stage of the sinks that drain the channel.
    pub fn open(&self, _context: Context, sinks: Stage) -> anyhow::Result<OpenChannel> {
        match self {
            Self::Memory(options) => {
                Ok(OpenChannel { channel: Arc::new(memory::MemoryChannel::new(options, sinks.clone())), inlet: sinks })
            }
        }
    }
}
