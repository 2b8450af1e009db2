//! Apache Avro, as far as files, Kafka records and RPC need it.

pub mod binary;
pub mod flume_event;
pub mod frames;
pub mod rpc;
pub mod schema;
