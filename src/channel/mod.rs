//! The channel types, one module each.

mod file;
mod kafka;
mod memory;
mod stored;

use std::sync::Arc;

pub use stored::undelivered;

use crate::flow::{Capacity, Channel, Context, Keys, Ledger, Sink, Stage, Trial};
use crate::units::Size;

/// The options of one channel.
#[derive(Clone, Debug)]
pub enum ChannelOptions {
    Memory(memory::Options),
    File(file::Options),
    Kafka(Box<kafka::Options>),
}

/// A channel that is ready for use.
pub struct OpenChannel {
    pub channel: Arc<dyn Channel>,
    /// The stage that the channel's sources feed.
    pub inlet: Stage,
    /// For a channel that stores what is put: the sink that does so, and the queue that it drains.
    pub intake: Option<(Box<dyn Sink>, Arc<dyn Channel>)>,
}

impl ChannelOptions {
    pub const TYPES: &[&str] = &["memory", "file", "kafka"];

    /// `kind` is one of [`Self::TYPES`]. `None` means that `keys` has recorded an error.
    pub fn read(kind: &str, keys: &mut impl Keys) -> Option<Self> {
        match kind {
            "memory" => memory::Options::read(keys).map(Self::Memory),
            "file" => file::Options::read(keys).map(Self::File),
            "kafka" => kafka::Options::read(keys).map(Box::new).map(Self::Kafka),
            _ => None,
        }
    }

    pub fn capacity(&self) -> Capacity {
        match self {
            Self::Memory(options) => options.capacity(),
            Self::File(options) => options.capacity(),
            Self::Kafka(_) => kafka::CAPACITY,
        }
    }

    pub fn uses_disk(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// Whether other agents may fill it and drain it too.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Kafka(_))
    }

    /// Whether the two differ in their capacity at most.
    pub fn is_same_store(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Memory(_), Self::Memory(_)) => true,
            (Self::File(one), Self::File(other)) => one.dir == other.dir,
            _ => false,
        }
    }

    /// The globs of the files that the channel writes outside the data folder.
    pub fn local_outputs(&self) -> Vec<String> {
        match self {
            Self::Memory(_) | Self::Kafka(_) => Vec::new(),
            Self::File(options) => options.local_outputs(),
        }
    }

    /// Tries it for `check --connect`.
    pub fn try_out(&self, trial: &mut Trial) -> anyhow::Result<()> {
        match self {
            Self::Memory(_) => Ok(()),
            Self::File(options) => options.dir.iter().try_for_each(|dir| trial.try_local_folder(dir)),
            Self::Kafka(options) => options.try_out(trial),
        }
    }

    /// `sinks` is the stage of the sinks that drain the channel.
    pub fn open(&self, context: &Context, ledger: &Ledger, sinks: Stage) -> anyhow::Result<OpenChannel> {
        match self {
            Self::Memory(options) => {
                let channel = Arc::new(
                    memory::MemoryChannel::open(options.capacity(), context, ledger, sinks.clone())?.metered(),
                );
                Ok(OpenChannel { channel, inlet: sinks, intake: None })
            }
            Self::File(options) => options.open(context, ledger, sinks),
            Self::Kafka(options) => options.open(context, ledger, sinks),
        }
    }
}

fn refuse_zero(keys: &mut impl Keys, capacity: u64, byte_capacity: Size) {
    for (key, value) in [("capacity", capacity), ("byte_capacity", byte_capacity.0)] {
        if value == 0 {
            keys.error(key, format!("{key} must be more than 0; leave it out to get the default"));
        }
    }
}
