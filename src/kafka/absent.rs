//! Stands in for the client in a build without the `kafka` feature.

use super::{Consuming, Producing};
use crate::flow::{Context, Sink, Source, Streams, Trial};

fn absent<T>() -> anyhow::Result<T> {
    anyhow::bail!("this build of shipper has no Kafka client; install a package, or build with `--features kafka`")
}

pub fn open_producer(_: &Producing, _: Context) -> anyhow::Result<Box<dyn Sink>> {
    absent()
}

pub fn open_consumer(_: &Consuming, _: Context, _: Streams) -> anyhow::Result<Box<dyn Source>> {
    absent()
}

pub fn try_producer(_: &Producing, _: &mut Trial) -> anyhow::Result<()> {
    absent()
}

pub fn try_consumer(_: &Consuming, _: &mut Trial) -> anyhow::Result<()> {
    absent()
}

pub fn knows_property(_: &str) -> bool {
    true
}

pub fn check_property(_: &str, _: &str) -> Result<(), String> {
    Ok(())
}
