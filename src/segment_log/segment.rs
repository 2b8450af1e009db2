//! The names of a partition's files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{Disk, File, if_found};

pub const LOG: &str = "log";
pub const INDEX: &str = "index";
pub const TIME_INDEX: &str = "timeindex";
/// Only brokers write these.
pub const TRANSACTION_INDEX: &str = "txnindex";
/// A rewritten segment: unfinished, then finished and about to take its place.
pub const CLEANED: &str = "log.cleaned";
pub const SWAP: &str = "log.swap";
/// Added to the name of a file that awaits removal.
pub const DELETED: &str = "deleted";

/// The files of one partition that share a base offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub dir: Arc<Path>,
    pub base: u64,
}

impl Segment {
    /// The segments in `dir`, oldest first.
    pub fn list(disk: &dyn Disk, dir: &Arc<Path>) -> io::Result<Vec<Self>> {
        let names = disk.list(dir)?;
        let files = names.iter().filter_map(|name| parse_name(name.to_str()?));
        let mut bases: Vec<u64> = files.filter(|(_, kind)| [LOG, SWAP].contains(kind)).map(|(base, _)| base).collect();
        bases.sort_unstable();
        bases.dedup();
        Ok(bases.into_iter().map(|base| Self { dir: dir.clone(), base }).collect())
    }

    /// The segment of the same partition that starts at `base`.
    pub fn sibling(&self, base: u64) -> Self {
        Self { dir: self.dir.clone(), base }
    }

    pub fn path(&self, kind: &str) -> PathBuf {
        self.dir.join(format!("{:020}.{kind}", self.base))
    }

    /// The records, and the kind of file that they are in. A finished rewrite comes first, because
    /// the segments that it has absorbed may be gone already.
    pub fn open_records(&self, disk: &dyn Disk) -> io::Result<Option<(Arc<dyn File>, &'static str)>> {
        for kind in [SWAP, LOG] {
            if let Some(file) = if_found(disk.open_read(&self.path(kind)))? {
                return Ok(Some((file, kind)));
            }
        }
        Ok(None)
    }

    pub fn gone(&self) -> io::Error {
        io::Error::new(io::ErrorKind::NotFound, format!("{} is gone", self.path(LOG).display()))
    }

    /// Removes the files, records first. The caller syncs the folder.
    pub fn remove(&self, disk: &(dyn Disk + 'static)) -> io::Result<()> {
        [LOG, INDEX, TIME_INDEX, TRANSACTION_INDEX].iter().try_for_each(|kind| disk.discard(&self.path(kind)))
    }
}

/// The base offset in a segment file's name, and all that follows its first dot.
pub fn parse_name(name: &str) -> Option<(u64, &str)> {
    let (digits, kind) = name.split_once('.')?;
    let base = digits.parse::<u64>().ok().filter(|&base| i64::try_from(base).is_ok())?;
    (digits.len() == 20 && !digits.starts_with('+')).then_some((base, kind))
}
