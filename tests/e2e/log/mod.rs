//! The segmented log through the binary: its sink, its source and `shipper log`.

mod commands;
mod damage;
mod fixture;
mod kafka;
mod old_formats;
mod retention;
mod sink;
mod source;

use std::ops::Range;

use crate::delivery::TAIL;
use crate::support::agent::Scratch;
use crate::support::lines;
use crate::support::topic::SINK;

fn text(numbers: Range<u64>) -> String {
    String::from_utf8(lines::numbered(numbers)).unwrap()
}

/// An agent that tails `app.log` into the topic, with more keys for its sink.
fn writing(keys: &str) -> Scratch {
    Scratch::with_pipeline(TAIL, &format!("{SINK}\n{keys}"))
}

fn ship(scratch: &Scratch, numbers: Range<u64>) {
    scratch.append("app.log", text(numbers));
    scratch.once();
}

/// Segments 0, 36 and 136, with 150 lines in all.
fn three_segments(keys: &str) -> Scratch {
    let scratch = writing(&format!("log.roll.ms = 1\n{keys}"));
    [0..36, 36..136, 136..150].into_iter().for_each(|numbers| ship(&scratch, numbers));
    scratch
}
