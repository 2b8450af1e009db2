//! Real HDFS clusters for the tests.

mod cluster;
mod files;

pub use cluster::{Cluster, FS_SHELL, Hadoop, SUPERUSER, Setup};
