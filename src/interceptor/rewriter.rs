//! Collects the new bodies of a batch.

use std::ops::Range;

use crate::event::{BufferPool, Draft};

/// The most that a rewritten event may have, and all of a batch together.
pub const MAX_EVENT_BYTES: usize = 64 << 20;
const MAX_BATCH_BYTES: usize = 512 << 20;
pub const TOO_LONG: &str = "the result is longer than 64 MiB";
/// A larger buffer is not kept for the next batch.
const KEPT_BYTES: usize = 4 << 20;

pub struct Rewriter {
    /// The bodies so far, and then what there is of the next.
    pub text: Vec<u8>,
    /// By row.
    bodies: Vec<Range<u32>>,
    start: usize,
    buffers: BufferPool,
}

impl Rewriter {
    pub fn new(buffers: &BufferPool) -> Self {
        Self { text: Vec::new(), bodies: Vec::new(), start: 0, buffers: buffers.clone() }
    }

    /// The length of `text` at which the next body is too long.
    pub fn limit(&self) -> usize {
        MAX_BATCH_BYTES.min(self.start + MAX_EVENT_BYTES)
    }

    /// What has been added to `text` is the body of `row`, unless it is too long.
    #[inline]
    pub fn end_body(&mut self, row: u32) -> Result<(), &'static str> {
        if self.text.len() > self.limit() {
            self.take_back();
            return Err(TOO_LONG);
        }
        self.bodies.resize(row as usize, 0..0);
        self.bodies.push(self.start as u32..self.text.len() as u32);
        self.text.push(b'\n');
        self.start = self.text.len();
        Ok(())
    }

    /// Forgets what there is of the next body.
    pub fn take_back(&mut self) {
        self.text.truncate(self.start);
    }

    /// Gives the bodies to `draft`, or with `None` forgets them. Rows that got none must be removed from it.
    pub fn finish(&mut self, draft: Option<&mut Draft>) {
        let bodies = std::mem::take(&mut self.bodies);
        if let Some(draft) = draft {
            draft.replace_bodies(self.buffers.join(self.text.len(), [&self.text[..]]), bodies);
        }
        self.start = 0;
        self.text.clear();
        self.text.shrink_to(KEPT_BYTES);
    }
}
