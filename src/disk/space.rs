use std::io::{self, ErrorKind::NotADirectory, ErrorKind::NotFound};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;

use super::{Disk, parent_of};
use crate::telemetry::{Gauge, Meter};

const DEFAULT_RESERVE_BYTES: u64 = 500 << 20;

/// The room on one file system.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

/// Tells a writer to pause before the disk fills, since the disk is the application's.
pub struct SpaceGuard {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    min_free_bytes: Option<u64>,
    meter: Option<Meter>,
}

impl SpaceGuard {
    /// With no `min_free_bytes` it keeps 500 MiB free, or 5% of a smaller disk. `path` need not exist yet.
    pub fn new(disk: Arc<dyn Disk>, path: &Path, min_free_bytes: Option<u64>) -> Self {
        Self { disk, path: path.to_owned(), min_free_bytes, meter: None }
    }

    /// Has each check tell `meter` how much room is left.
    pub fn metered(self, meter: &Meter) -> Self {
        Self { meter: Some(meter.clone()), ..self }
    }

    /// Why nothing should be written now, if so.
    pub fn shortage(&self) -> io::Result<Option<String>> {
        let mut path = self.path.as_path();
        let space = loop {
            match self.disk.space(path) {
                Err(error) if matches!(error.kind(), NotFound | NotADirectory) && parent_of(path) != path => {
                    path = parent_of(path);
                }
                space => break space?,
            }
        };
        let reserve = self.min_free_bytes.unwrap_or(DEFAULT_RESERVE_BYTES.min(space.total_bytes / 20));
        if let Some(meter) = &self.meter {
            meter.set(Gauge::DiskRoomBytes, space.free_bytes.saturating_sub(reserve));
        }
        Ok((space.free_bytes < reserve).then(|| {
            format!(
                "the disk of {} has less than min_free_space ({}) free; writing resumes when there is room",
                self.path.display(),
                ByteSize(reserve),
            )
        }))
    }
}
