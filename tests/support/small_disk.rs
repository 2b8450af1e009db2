//! A real file system that is small enough to fill: a tmpfs in a mount namespace of the agent's own.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::agent::Scratch;
use super::wait_until;

/// A process that keeps the namespace alive until this is dropped.
pub struct SmallDisk {
    keeper: Child,
    root: PathBuf,
}

impl SmallDisk {
    /// Makes `name` in the scratch folder a link to a new file system of `mib` MiB.
    pub fn mount(scratch: &Scratch, name: &str, mib: u32) -> Self {
        let point = scratch.path(format!(".{name}.mount"));
        fs::create_dir(&point).unwrap();
        let script = format!("mount -t tmpfs -o size={mib}m tmpfs \"$0\" && touch \"$0/.mounted\" && exec cat");
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(&point).stdin(Stdio::piped());
        let mut keeper = unshare.spawn().expect("this test needs unshare, from util-linux");
        let root = PathBuf::from(format!("/proc/{}/root{}", keeper.id(), point.display()));
        wait_until("the small disk is mounted", || {
            assert!(keeper.try_wait().unwrap().is_none(), "this test needs root or unprivileged user namespaces");
            fs::remove_file(root.join(".mounted")).is_ok()
        });
        std::os::unix::fs::symlink(&root, scratch.path(name)).unwrap();
        Self { keeper, root }
    }

    /// Uses up all but `spare_bytes` of the disk, as another program would.
    pub fn fill(&self, spare_bytes: u64) {
        let mut ballast = fs::File::create(self.root.join("ballast")).unwrap();
        while ballast.write_all(&[0; 1 << 16]).is_ok() {}
        ballast.set_len(ballast.metadata().unwrap().len().saturating_sub(spare_bytes)).unwrap();
    }

    pub fn make_room(&self) {
        fs::remove_file(self.root.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        let _ = self.keeper.wait();
    }
}
