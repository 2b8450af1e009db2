//! Where a sink's files and their catalog lie on the local disk, and what the files are called.

use std::io;
use std::path::{Path, PathBuf};

use super::bucket::Bucket;
use super::{Catalog, FileRecord, Options};
use crate::disk::{Disk, PRIVATE_DIR, PRIVATE_FILE};
use crate::event::{as_file_name, host};
use crate::flow::Context;

const SPOOL: &str = "spool";
const MAX_HOST_NAME_BYTES: usize = 40;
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

    /// Names a new file: `<prefix>.<number>.<host>-<writer><suffix>`.
    pub(super) fn describe(
        self,
        bucket: &Bucket,
        number: u64,
        writer: u32,
        options: &Options,
        context: &Context,
    ) -> FileRecord {
        let (folder, prefix) = bucket.stem.rsplit_once('/').unwrap_or_default();
        let separator = if prefix.ends_with(char::is_alphanumeric) { "." } else { "" };
        let host = as_file_name(host::name().split('.').next().unwrap_or_default());
        let host = &host[..host.floor_char_boundary(MAX_HOST_NAME_BYTES)];
        let mut record = FileRecord {
            local: context.state_dir.join(SPOOL).join(number.to_string()),
            folder: folder.to_owned(),
            name_start: format!("{prefix}{separator}"),
            number,
            name_end: format!(".{host}-{writer:08x}{}", options.ending()),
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
