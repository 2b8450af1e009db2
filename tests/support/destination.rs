//! The far end of a sink, as the delivery tests see it.

use super::agent::{Scratch, is_in_use};

/// Makes time buckets and rolls come every second, for the sinks with rolling files.
pub const EVERY_SECOND: &str = "%Y%m%d/%H%M%S";

pub trait Destination {
    /// The sink's keys, less `channel`. It should roll about once a second.
    fn keys(&self) -> String;

    /// All that is published or committed there, as lines, in the order of its files.
    fn delivered(&self, scratch: &Scratch) -> Vec<u8>;

    /// What a stopped agent should not have left there, such as in-use files.
    fn leftovers(&self, scratch: &Scratch) -> Vec<String>;

    /// Called between the kills of the kill test, counted from 0, to do harm of its own.
    fn disrupt(&mut self, _round: u32) {}
}

/// A `file` sink below `out`, with this compression.
pub struct LocalFiles(pub &'static str);

impl Destination for LocalFiles {
    fn keys(&self) -> String {
        format!("type = 'file'\npath = 'out/{EVERY_SECOND}'\nroll_interval = 1\ncompression = '{}'", self.0)
    }

    fn delivered(&self, scratch: &Scratch) -> Vec<u8> {
        scratch.published("out")
    }

    fn leftovers(&self, scratch: &Scratch) -> Vec<String> {
        scratch.files("out").iter().filter(|path| is_in_use(path)).map(|path| path.display().to_string()).collect()
    }
}
