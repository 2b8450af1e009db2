//! Tests that run the real binary, against real servers where they need one.

mod background;
mod exec;
mod exec_tail;
mod line_time;
mod log;
mod own_log;
mod packages;
mod records;
#[path = "../support/mod.rs"]
mod support;
mod systemd;

mod agent_file;
mod command_line;
mod connect;
mod control;
mod data_dir;
mod dead_letters;
mod delivery;
mod done_marker;
mod file_channel;
mod file_delivery;
mod file_sink;
mod flume_file;
mod flume_ng;
mod flume_positions;
mod flume_sources;
mod formats;
mod hdfs;
mod interceptors;
mod kafka;
mod layers;
mod metrics;
mod mistakes;
mod net;
mod reference;
mod reload;
mod sink_groups;
mod status;
mod tailing;
mod wiring;
