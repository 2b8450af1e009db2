//! The `seq` source: the numbers 0, 1, 2 and so on, as fast as they are taken, for trying things out.

use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::{Batch, Headers, now_ms};
use crate::flow::{Context, Outlet, Source, Stop};

const BATCH_EVENTS: u64 = 10_000;
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Options {
    /// How many events each start makes, counting from 0. Default: no limit.
    total_events: Option<u64>,
}

struct Seq {
    total: u64,
    is_once: bool,
}

impl Options {
    pub fn open(&self, context: &Context) -> anyhow::Result<Box<dyn Source>> {
        let is_once = context.once.is_some();
        ensure!(!is_once || self.total_events.is_some(), "with --once, a seq source needs total_events to end");
        Ok(Box::new(Seq { total: self.total_events.unwrap_or(u64::MAX), is_once }))
    }
}

impl Source for Seq {
    fn run(&mut self, outlet: &mut Outlet, stop: &Stop) -> anyhow::Result<()> {
        let mut next = 0;
        while !stop.is_requested() {
            if !outlet.ready(POLL) {
                continue;
            }
            let time_ms = now_ms();
            if outlet.question().is_some() {
                outlet.has_read(time_ms);
            }
            if next < self.total {
                let end = self.total.min(next.saturating_add(BATCH_EVENTS));
                outlet.send(Batch::from_lines(lines(next..end).into(), Headers::default(), time_ms));
                next = end;
            } else if self.is_once {
                outlet.has_read(time_ms);
                break;
            } else {
                stop.sleep_unless_requested(POLL);
            }
        }
        Ok(())
    }
}

fn lines(numbers: std::ops::Range<u64>) -> Vec<u8> {
    let (mut text, mut digits) = (Vec::new(), itoa::Buffer::new());
    for number in numbers {
        text.extend_from_slice(digits.format(number).as_bytes());
        text.push(b'\n');
    }
    text
}
