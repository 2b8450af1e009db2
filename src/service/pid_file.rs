//! `--pid-file`. The lock on it, not its content, says whether an agent runs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;

use crate::agent::data_dir::lock_patiently;
use crate::disk::{Disk, RealDisk, dir_mode_for, parent_of};

const MODE: u32 = 0o644;
/// A longer file holds something other than a process id.
const MAX_BYTES: u64 = 32;

/// A locked file that names this process. Dropping it removes the file.
pub struct PidFile {
    path: PathBuf,
    file: File,
}

impl PidFile {
    pub fn claim(path: &Path) -> Result<Self> {
        Self::try_claim(path).with_context(|| format!("cannot use the pid file {}", path.display()))
    }

    fn try_claim(path: &Path) -> Result<Self> {
        let disk: &dyn Disk = &RealDisk;
        if !parent_of(path).exists() {
            disk.create_dirs(parent_of(path), dir_mode_for(MODE))?;
        }
        let mut options = File::options();
        // In a shared folder, a link may have been planted to have another file overwritten.
        options.create(true).read(true).append(true).mode(MODE).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        loop {
            let mut file = options.open(path)?;
            let metadata = file.metadata()?;
            ensure!(metadata.is_file() && metadata.len() <= MAX_BYTES, "it holds something other than a process id");
            if !lock_patiently(&file)? {
                bail!("process {} is running with it; stop that first", io::read_to_string(file)?.trim());
            }
            // Otherwise its last holder has removed it while we waited.
            if is_named(&file, path) {
                file.set_len(0)?;
                file.write_all(format!("{}\n", std::process::id()).as_bytes())?;
                return Ok(Self { path: path.to_owned(), file });
            }
        }
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if is_named(&self.file, &self.path) {
            // One that stays behind does no harm.
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn is_named(file: &File, path: &Path) -> bool {
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    fs::metadata(path).is_ok_and(|named| file.metadata().is_ok_and(|open| identity(open) == identity(named)))
}
