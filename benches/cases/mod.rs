//! The cases. A new file of cases needs its `mod` line and its place in [`all`].

mod file;
mod flume_file;
mod formats;
mod hdfs;
mod intercepting;
#[cfg(feature = "kafka")]
mod kafka;
mod log;
mod network;
mod quiet;
mod service;
mod tailing;
mod watching;

use crate::bench::Bench;

pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    /// Adds rows and targets to the report. It panics if it cannot measure, or if lines go astray.
    pub run: fn(&Bench),
}

pub fn all() -> impl Iterator<Item = &'static Case> {
    [
        file::CASES,
        flume_file::CASES,
        formats::CASES,
        hdfs::CASES,
        intercepting::CASES,
        #[cfg(feature = "kafka")]
        kafka::CASES,
        log::CASES,
        network::CASES,
        quiet::CASES,
        service::CASES,
        tailing::CASES,
        watching::CASES,
    ]
    .into_iter()
    .flatten()
}
