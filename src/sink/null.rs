//! The `null` sink: counts events and keeps none.

use crate::event::{Batch, Marks};
use crate::flow::{Pace, Sink};

pub struct NullSink;

impl Sink for NullSink {
    fn committed_marks(&self) -> Marks {
        Marks::default()
    }

    fn recover(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &Batch) -> anyhow::Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: &Marks) -> anyhow::Result<()> {
        Ok(())
    }

    fn maintain(&mut self) -> anyhow::Result<Pace> {
        Ok(Pace::PROMPT)
    }

    fn close(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
