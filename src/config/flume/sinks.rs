//! Flume's sink types.

use super::hdfs;
use super::types::Type;

pub const TYPES: &[Type] = &[
    // One line a type.
    Type { alias: "hdfs", class: "sink.hdfs.HDFSEventSink", translate: hdfs::translate },
];
