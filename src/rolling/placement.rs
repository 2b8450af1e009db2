//! Where a sink's files and their catalog lie on the local disk.

use std::io;
use std::path::{Path, PathBuf};

use super::{Catalog, FileRecord, Options};
use crate::disk::{Disk, PRIVATE_DIR, PRIVATE_FILE};
use crate::flow::Context;

const SPOOL: &str = "spool";
/// Each placement has its own, so that a sink whose type changes does not misread the other's files.
const CATALOGS: [&str; 2] = ["files", "spooled"];

/// Where the engine writes its files.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// Under their in-use names, in the folders in which they will be published.
    InPlace,
    /// In the sink's own folder, to be copied elsewhere. Writing pauses at `max_bytes`.
    Spool { max_bytes: u64 },
}

impl Placement {
    /// The bytes in unpublished files of the sink whose folder is `state_dir`, changing nothing:
    /// those written in place, and those in the spool.
    pub fn unpublished_bytes(disk: &(dyn Disk + 'static), state_dir: &Path) -> [io::Result<u64>; 2] {
        CATALOGS.map(|name| Ok(Catalog::read(disk, &state_dir.join(name))?.iter().map(|file| file.length).sum()))
    }

    pub(super) fn open_catalog(self, context: &Context) -> io::Result<Catalog> {
        let is_spool = matches!(self, Self::Spool { .. });
        context.disk.create_dirs(&context.state_dir, PRIVATE_DIR)?;
        let path = context.state_dir.join(CATALOGS[usize::from(is_spool)]);
        let (catalog, recovery) = Catalog::open(&*context.disk, &path)?;
        recovery.report(&path, &context.meter);
        if is_spool {
            catalog.relocate(&context.state_dir.join(SPOOL))?;
        }
        Ok(catalog)
    }

    pub(super) fn mode(self, options: &Options) -> u32 {
        match self {
            Self::InPlace => options.local_mode(),
            Self::Spool { .. } => PRIVATE_FILE,
        }
    }

    /// The record of a new file, from the parts of its name and the number of its id.
    pub(super) fn describe(
        self,
        folder: &str,
        (name_start, number, name_end): (String, u64, String),
        id: u64,
        options: &Options,
        context: &Context,
    ) -> FileRecord {
        let mut record = FileRecord {
            local: context.state_dir.join(SPOOL).join(id.to_string()),
            folder: folder.to_owned(),
            name_start,
            number,
            name_end,
            length: 0,
            closed: false,
            in_use: None,
            abandoned: Vec::new(),
            ready: false,
        };
        if let Self::InPlace = self {
            let in_use = record.new_in_use_path(options);
            (record.local, record.in_use) = (PathBuf::from(&in_use), Some(in_use));
        }
        record
    }
}
