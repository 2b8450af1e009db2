//! The Kafka source, channel and sink, against a real broker.

mod mistakes;
#[cfg(feature = "kafka")]
mod real;
