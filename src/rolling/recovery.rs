//! Takes a sink's files back to its last commit, at start and after any failure.

use std::collections::BTreeSet;
use std::io;

use super::catalog::Edit;
use super::{Catalog, FileRecord};
use crate::disk::{if_found, parent_of};
use crate::flow::Context;
use crate::telemetry::Incident;

const DAMAGED: Incident = Incident::loss("bytes_damaged_before_publishing");

/// Cuts the uncommitted end off each file that was open, and closes it.
pub(super) fn close_open_files(catalog: &Catalog, context: &Context) -> io::Result<()> {
    let disk = &*context.disk;
    catalog.settle()?;
    let open: Vec<_> = catalog.with_files(|files| {
        files.iter().filter(|(_, file)| !file.closed).map(|(&id, file)| (id, file.clone())).collect()
    });
    let mut edits = Vec::new();
    let mut changed_folders = BTreeSet::new();
    for (id, record) in &open {
        match disk.length(&record.local)? {
            Some(found) if record.length > 0 && found >= record.length => {
                let file = disk.open(&record.local)?;
                file.set_length(record.length)?;
                file.sync()?;
                edits.push(Edit::Close(*id, record.length));
                continue;
            }
            Some(_) if record.length == 0 => disk.remove(&record.local)?,
            None if record.length == 0 => {}
            found => set_aside(record, found, context)?,
        }
        changed_folders.insert(parent_of(&record.local));
        edits.push(Edit::Forget(*id));
    }
    for folder in changed_folders {
        if disk.length(folder)?.is_some() {
            if_found(disk.sync_dir(folder))?;
        }
    }
    catalog.commit(edits)
}

/// Reports a local file that was `found` with another length than was committed, or not at all,
/// and keeps what there is of it under a name that says so.
pub fn set_aside(record: &FileRecord, found: Option<u64>, context: &Context) -> io::Result<()> {
    let (path, committed) = (record.local.display(), record.length);
    let message = match found {
        Some(found) => {
            let kept = record.local.with_added_extension("damaged");
            context.disk.rename(&record.local, &kept)?;
            format!("{path} has {found} bytes, but {committed} were committed; it is kept as {}", kept.display())
        }
        None => format!("{path} was deleted or moved with {committed} bytes that were not yet published"),
    };
    context.meter.report(DAMAGED, committed, message);
    Ok(())
}
