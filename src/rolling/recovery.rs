//! Takes a sink's files back to its last commit, at start and after any failure.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::catalog::Edit;
use super::publish::note_named;
use super::{Catalog, FileRecord};
use crate::disk::{if_found, parent_of};
use crate::flow::Context;
use crate::telemetry::Incident;

const DAMAGED: Incident = Incident::loss("bytes_damaged_before_publishing");

/// Cuts the uncommitted end off each file that was open, and closes it.
pub(super) fn close_open_files(catalog: &Catalog, context: &Context) -> io::Result<()> {
    let disk = &*context.disk;
    catalog.settle()?;
    let mut open: Vec<_> = catalog.with_files(|files| {
        files.iter().filter(|(_, file)| !file.closed).map(|(&id, file)| (id, file.clone())).collect()
    });
    for (id, record) in open.iter_mut().filter(|(_, record)| record.ready) {
        let named = PathBuf::from(record.final_path());
        if disk.length(&record.local)?.is_none() && disk.length(&named)?.is_some() {
            note_named(catalog, *id, &named, disk)?;
            record.local = named;
        }
    }
    let mut edits = Vec::new();
    let mut changed_folders = BTreeSet::new();
    for (id, record) in &open {
        let found = disk.length(&record.local);
        if record.length == 0 && found.as_ref().is_err_and(is_out_of_reach) {
            // Most likely it was never created. Its record must not hold up a sink whose path has been put right.
            edits.push(Edit::Forget(*id));
            continue;
        }
        match found? {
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
            if_found(disk.sync_dir(folder))
                .or_else(|error| if is_out_of_reach(&error) { Ok(None) } else { Err(error) })?;
        }
    }
    catalog.commit(edits)
}

/// Whether the path itself is at fault, so that trying again does not help.
fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidFilename)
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
