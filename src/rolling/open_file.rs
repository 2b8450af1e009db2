use std::time::Instant;

use super::Options;
use super::bucket::Bucket;
use super::format::Encoder;
use super::local_file::LocalFile;
use super::options::SizeCounts;

/// The file that a bucket's events go to at present.
pub(super) struct OpenFile {
    pub bucket: Bucket,
    pub encoder: Encoder,
    pub fill: Fill,
    /// `None` until the end of its first batch, so that the new files of a batch are recorded together.
    pub local: Option<LocalFile>,
    pub opened_at: Instant,
    pub written_at: Instant,
    /// The engine's turns at which it was opened and last written. They order files without a look at the clock.
    pub opened_turn: u64,
    pub written_turn: u64,
}

/// What a file has taken so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Fill {
    pub events: u64,
    /// Bodies and their line feeds, whatever the format makes of them.
    pub text_bytes: u64,
}

impl OpenFile {
    pub fn new(bucket: Bucket, encoder: Encoder, turn: u64) -> Self {
        let now = Instant::now();
        Self {
            bucket,
            encoder,
            fill: Fill::default(),
            local: None,
            opened_at: now,
            written_at: now,
            opened_turn: turn,
            written_turn: turn,
        }
    }

    /// The bytes that have gone to the disk.
    pub fn length(&self) -> u64 {
        self.local.as_ref().map_or(0, |local| local.appender.length())
    }

    pub fn has_uncommitted(&self) -> bool {
        self.encoder.has_pending() || self.local.as_ref().is_some_and(|local| local.committed_length < self.length())
    }
}

impl Fill {
    pub fn add(&mut self, text_bytes: usize, events: usize) {
        self.text_bytes += text_bytes as u64;
        self.events += events as u64;
    }

    /// Whether `roll_size` and `roll_count` surely allow this much more.
    pub fn has_room(self, text_bytes: usize, events: usize, options: &Options) -> bool {
        let mut after = self;
        after.add(text_bytes, events);
        let size = match options.roll_size_counts {
            SizeCounts::Lines => after.text_bytes,
            // Any one event is taken while the file is below the size.
            SizeCounts::Bodies if events == 1 => self.text_bytes - self.events + 1,
            SizeCounts::Bodies => after.text_bytes - after.events + 1,
        };
        let within = |total, limit| limit == 0 || total <= limit;
        within(size, options.roll_size.0) && within(after.events, options.roll_count)
    }
}
