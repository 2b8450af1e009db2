//! What the network sources and sinks share.

mod keystore;

pub use keystore::Store;
