use std::path::PathBuf;
use std::sync::Arc;

use super::Stop;
use crate::disk::Disk;
use crate::event::BufferPool;
use crate::telemetry::Meter;

/// What the agent lends to a component when it opens it.
#[derive(Clone)]
pub struct Context {
    /// The agent's name, such as `a1`.
    pub agent: String,
    /// The component's name in the agent file, such as `k2`.
    pub name: String,
    /// The component's own folder under the data folder. It is the component's to create.
    pub state_dir: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub meter: Meter,
    pub buffers: BufferPool,
    /// Runs network and process I/O. Components call `block_on` from their own threads.
    pub runtime: tokio::runtime::Handle,
    pub stop: Stop,
    /// Set with `--once`.
    pub once: Option<Once>,
    /// The agent's `min_free_space`, for a [`crate::disk::SpaceGuard`].
    pub min_free_bytes: Option<u64>,
}

/// Read what is there at the start, then end.
#[derive(Clone, Copy, Debug)]
pub struct Once {
    /// `--finish`: also ship a last line that has no line feed.
    pub finish: bool,
}
