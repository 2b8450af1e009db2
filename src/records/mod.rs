//! Bytes to batches, for files and pipes alike.
//!
//! A [`Decoder`] reads one input and emits its whole records. What it emits never depends on where
//! the reads end, and every batch of a replayable input is marked with the raw offset that it reaches.

mod decoder;
mod lines;
mod options;
mod window;

pub use decoder::{Decoder, Decoding, Origin};
pub use options::Options;
pub use window::{WINDOW_BYTES, Window};

/// The header of a record that is not a whole line. It is `split` on each piece of a long line but
/// the last, and `unterminated` on a last line that had no line feed.
pub const PARTIAL_HEADER: &str = "partial";

/// This many zero bytes or more at the start of a line are a hole in the file, not text.
pub const HOLE: [u8; 8] = [0; 8];
