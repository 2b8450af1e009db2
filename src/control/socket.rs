//! The control socket's place in the data folder.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};

use tokio::net::UnixListener;

use crate::disk::{PRIVATE_FILE, if_found};

const NAME: &str = "control.sock";

/// The socket's name, which is removed when this is dropped.
pub struct Bound(PathBuf);

/// Takes over the name from an agent that was killed. The folder must be locked.
pub fn bind(data_dir: &Path) -> io::Result<(UnixListener, Bound)> {
    let path = data_dir.join(NAME);
    if_found(fs::remove_file(&path))?;
    let listener = with_address(data_dir, |address| UnixListener::bind(address))?;
    fs::set_permissions(&path, Permissions::from_mode(PRIVATE_FILE))?;
    Ok((listener, Bound(path)))
}

pub fn connect(data_dir: &Path) -> io::Result<UnixStream> {
    with_address(data_dir, |address| UnixStream::connect(address))
}

/// An address holds about 100 bytes, so a longer path is reached through a descriptor of the folder.
fn with_address<T>(data_dir: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = data_dir.join(NAME);
    if SocketAddr::from_pathname(&path).is_ok() {
        return act(&path);
    }
    let folder = File::open(data_dir)?;
    act(Path::new(&format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd())))
}

impl Drop for Bound {
    fn drop(&mut self) {
        // A name that stays does no harm.
        let _ = fs::remove_file(&self.0);
    }
}
