//! Tests that run the real binary, against real servers where they need one.

#[path = "../support/mod.rs"]
mod support;

mod agent_file;
mod background;
mod command_line;
mod connect;
mod control;
mod data_dir;
mod dead_letters;
mod delivery;
mod done_marker;
mod exec;
mod exec_tail;
mod file_channel;
mod file_delivery;
mod file_sink;
#[cfg(feature = "kafka")]
mod fleet;
mod flume_file;
mod flume_ng;
mod flume_positions;
mod flume_sources;
mod formats;
mod hdfs;
mod interceptors;
mod kafka;
mod layers;
mod leftovers;
mod line_time;
mod log;
mod memory;
mod metrics;
mod mistakes;
mod net;
mod own_log;
mod packages;
mod records;
mod reference;
mod reload;
mod sink_groups;
mod status;
mod systemd;
mod tailing;
mod wiring;
