//! Under our systemd unit, an error for a path that the unit blocks says which drop-in opens it.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::Access;

/// The unit sets it to its own name.
const UNIT_VARIABLE: &str = "SHIPPER_UNIT";
const READ_ALL: &str = "`CapabilityBoundingSet=CAP_DAC_READ_SEARCH` and `AmbientCapabilities=CAP_DAC_READ_SEARCH`";

/// What to append to the text of `error`, which `path` has caused. Mostly that is nothing.
pub fn unit_advice(error: &io::Error, path: &Path) -> String {
    advise(error.kind(), path).unwrap_or_default()
}

fn advise(kind: ErrorKind, path: &Path) -> Option<String> {
    if !matches!(kind, ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied) {
        return None;
    }
    let (unit, path) = (std::env::var(UNIT_VARIABLE).ok()?, std::path::absolute(path).ok()?);
    let to_read = if kind == ErrorKind::PermissionDenied { lines_to_read(&path) } else { None };
    let lines = to_read.or_else(|| lines_to_write(&path))?;
    Some(format!(
        "; to let the unit in, run `systemctl edit {unit}`, add `[Service]` and below it {lines}, and restart"
    ))
}

/// `None` if nothing keeps us from reading `path`.
fn lines_to_read(path: &Path) -> Option<String> {
    // A link is no obstacle itself, but the way to its target may be.
    let target = std::fs::read_link(path).ok().and_then(|target| Some(path.parent()?.join(target)));
    let path = target.as_deref().unwrap_or(path);
    let (closed, metadata) = path.ancestors().find_map(|step| Some((step, step.metadata().ok()?)))?;
    let (access, group_bit) = if closed == path { (Access::READ_OK, 0o040) } else { (Access::EXEC_OK, 0o010) };
    rustix::fs::access(closed, access).err()?;
    Some(match metadata.gid() {
        group @ 1.. if metadata.mode() & group_bit != 0 => format!("`SupplementaryGroups={group}`"),
        _ => format!("{READ_ALL} (which open every file to reading)"),
    })
}

fn lines_to_write(path: &Path) -> Option<String> {
    // Not a missing folder, which may be only today's; but never all of `/`.
    let is_fit = |folder: &&Path| folder.is_dir() || folder.parent() == Some(Path::new("/"));
    let folder = path.ancestors().find(is_fit)?.to_string_lossy().replace('%', "%%");
    let folder = if folder.contains([' ', '"', '\'', '\\']) { format!("{folder:?}") } else { folder };
    Some(format!("`ReadWritePaths={folder}` (a folder that exists, and that the unit's user may write to)"))
}
