//! A disk in memory that forgets what was not synced, fails any chosen call, and runs out of space.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use shipper::disk::{Disk, File, Space};

/// Paths are absolute, and only `/` exists at first. Clones are the same disk.
#[derive(Clone)]
pub struct FakeDisk(Arc<Mutex<Machine>>);

/// What happens at the chosen call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails, maybe after a part of its work. A failed sync loses what it should have saved.
    Error,
    /// The process dies in the call: it and all later calls fail until the restart.
    Crash,
    /// The call fails, and the process dies this many calls into dealing with that.
    ErrorThenCrash(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Node {
    Folder,
    File(usize),
}

/// Changes to names that happen together or not at all: one, or the two of a rename.
type NameChange = Vec<(PathBuf, Option<Node>)>;

struct Machine {
    rng: fastrand::Rng,
    names: BTreeMap<PathBuf, Node>,
    durable_names: BTreeMap<PathBuf, Node>,
    unsynced_names: Vec<NameChange>,
    inodes: Vec<Inode>,
    capacity: u64,
    calls: u64,
    fault: Option<(u64, Fault)>,
    crashed: bool,
    now_ms: i64,
    boot: u64,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty: Vec<Range<usize>>,
    modified_ms: i64,
}

struct Handle {
    disk: FakeDisk,
    inode: usize,
    boot: u64,
}

fn error(kind: ErrorKind, path: &Path) -> io::Error {
    io::Error::new(kind, format!("{kind}: {}", path.display()))
}

fn injected() -> io::Error {
    io::Error::other("injected disk fault")
}

fn apply(names: &mut BTreeMap<PathBuf, Node>, change: &NameChange) {
    for (path, node) in change {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl FakeDisk {
    pub fn new(seed: u64) -> Self {
        let names = BTreeMap::from([(PathBuf::from("/"), Node::Folder)]);
        Self(Arc::new(Mutex::new(Machine {
            rng: fastrand::Rng::with_seed(seed),
            durable_names: names.clone(),
            names,
            unsynced_names: Vec::new(),
            inodes: Vec::new(),
            capacity: 1 << 40,
            calls: 0,
            fault: None,
            crashed: false,
            now_ms: 0,
            boot: 0,
        })))
    }

    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    /// How many calls that change or sync something have been made.
    pub fn calls(&self) -> u64 {
        self.0.lock().calls
    }

    /// Lets `calls` more such calls pass, and hits the next with `fault`.
    pub fn fail_after(&self, calls: u64, fault: Fault) {
        let mut machine = self.0.lock();
        machine.fault = Some((machine.calls + calls, fault));
    }

    /// Withdraws the fault, and says whether it was still to come.
    pub fn disarm(&self) -> bool {
        self.0.lock().fault.take().is_some()
    }

    pub fn has_crashed(&self) -> bool {
        self.0.lock().crashed
    }

    /// The process dies now: every call fails until the restart.
    pub fn crash(&self) {
        self.0.lock().crashed = true;
    }

    /// Sets the time that written files get.
    pub fn set_clock(&self, now_ms: i64) {
        self.0.lock().now_ms = now_ms;
    }

    /// Makes the disk so large that `bytes` more fit.
    pub fn set_free_bytes(&self, bytes: u64) {
        let mut machine = self.0.lock();
        machine.capacity = machine.used() + bytes;
    }

    /// A new process starts, as after `kill -9`: the page cache is kept, and old handles are dead.
    pub fn restart(&self) {
        let mut machine = self.0.lock();
        (machine.crashed, machine.fault) = (false, None);
        machine.boot += 1;
    }

    /// The machine starts again, having kept a random part of what was not synced.
    pub fn lose_power(&self) {
        self.restart();
        let machine = &mut *self.0.lock();
        let keep_percent = [0, 50, 90][machine.rng.usize(..3)];
        for change in std::mem::take(&mut machine.unsynced_names) {
            if machine.rng.u8(..100) < keep_percent {
                apply(&mut machine.durable_names, &change);
            }
        }
        let names = machine.durable_names.clone();
        machine.durable_names.retain(|path, _| path.ancestors().all(|ancestor| names.contains_key(ancestor)));
        machine.names = machine.durable_names.clone();
        for inode in &mut machine.inodes {
            if machine.rng.u8(..100) < keep_percent {
                inode.durable.resize(inode.cached.len(), 0);
            }
            for written in std::mem::take(&mut inode.dirty) {
                if machine.rng.u8(..100) < keep_percent {
                    let end =
                        if machine.rng.bool() { written.end } else { machine.rng.usize(written.start..=written.end) };
                    inode.persist(written.start..end);
                }
            }
            inode.cached = inode.durable.clone();
        }
    }

    /// Every file below `folder` with its content, ordered by path.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<(PathBuf, Vec<u8>)> {
        let machine = self.0.lock();
        let below = machine.names.iter().filter(|(path, _)| path.starts_with(&folder));
        below
            .filter_map(|(path, node)| match node {
                Node::File(inode) => Some((path.clone(), machine.inodes[*inode].cached.clone())),
                Node::Folder => None,
            })
            .collect()
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, Machine>> {
        Some(self.0.lock()).filter(|machine| !machine.crashed).ok_or_else(injected)
    }

    /// Runs one change to names. A crash in it comes before or after the change.
    fn change_names(&self, plan: impl FnOnce(&mut Machine) -> io::Result<NameChange>) -> io::Result<()> {
        let mut machine = self.alive()?;
        let fault = machine.count_call();
        if fault.is_none() || (fault == Some(Fault::Crash) && machine.rng.bool()) {
            let change = plan(&mut machine)?;
            apply(&mut machine.names, &change);
            machine.unsynced_names.push(change);
        }
        fault.map_or(Ok(()), |_| Err(injected()))
    }
}

impl Inode {
    fn persist(&mut self, range: Range<usize>) {
        let end = range.end.min(self.cached.len()).min(self.durable.len());
        let start = range.start.min(end);
        self.durable[start..end].copy_from_slice(&self.cached[start..end]);
    }
}

impl Machine {
    fn count_call(&mut self) -> Option<Fault> {
        let calls = self.calls;
        self.calls += 1;
        let (_, fault) = self.fault.take_if(|(at, _)| *at <= calls)?;
        if let Fault::ErrorThenCrash(later) = fault {
            self.fault = Some((self.calls + later, Fault::Crash));
            return Some(Fault::Error);
        }
        self.crashed = fault == Fault::Crash;
        Some(fault)
    }

    fn used(&self) -> u64 {
        let length =
            |node: &Node| if let Node::File(inode) = node { self.inodes[*inode].cached.len() as u64 } else { 0 };
        self.names.values().map(length).sum()
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        self.names.get(path).copied().ok_or_else(|| error(ErrorKind::NotFound, path))
    }

    fn expect_free(&self, path: &Path) -> io::Result<()> {
        self.find(path.parent().unwrap_or(path))?;
        self.find(path).map_or(Ok(()), |_| Err(error(ErrorKind::AlreadyExists, path)))
    }
}

impl Disk for FakeDisk {
    fn create(&self, path: &Path, _mode: u32) -> io::Result<Arc<dyn File>> {
        self.change_names(|machine| {
            machine.expect_free(path)?;
            machine.inodes.push(Inode::default());
            Ok(vec![(path.to_owned(), Some(Node::File(machine.inodes.len() - 1)))])
        })?;
        self.open(path)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let machine = self.alive()?;
        match machine.find(path)? {
            Node::File(inode) => Ok(Arc::new(Handle { disk: self.clone(), inode, boot: machine.boot })),
            Node::Folder => Err(error(ErrorKind::IsADirectory, path)),
        }
    }

    fn open_read(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open(path)
    }

    fn create_dir(&self, path: &Path, _mode: u32) -> io::Result<()> {
        self.change_names(|machine| machine.expect_free(path).map(|()| vec![(path.to_owned(), Some(Node::Folder))]))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change_names(|machine| {
            let node = machine.find(from)?;
            machine.expect_free(to)?;
            Ok(vec![(from.to_owned(), None), (to.to_owned(), Some(node))])
        })
    }

    fn replace(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change_names(|machine| Ok(vec![(from.to_owned(), None), (to.to_owned(), Some(machine.find(from)?))]))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change_names(|machine| machine.find(path).map(|_| vec![(path.to_owned(), None)]))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let machine = &mut *self.alive()?;
        machine.find(path)?;
        if machine.count_call().is_some() {
            return Err(injected());
        }
        let in_folder = |change: &mut NameChange| change.iter().any(|(name, _)| name.parent() == Some(path));
        for change in machine.unsynced_names.extract_if(.., in_folder) {
            apply(&mut machine.durable_names, &change);
        }
        Ok(())
    }

    fn length(&self, path: &Path) -> io::Result<Option<u64>> {
        let machine = self.alive()?;
        Ok(machine.names.get(path).map(|node| match node {
            Node::File(inode) => machine.inodes[*inode].cached.len() as u64,
            Node::Folder => 0,
        }))
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let machine = self.alive()?;
        machine.find(path)?;
        let children = machine.names.keys().filter(|name| name.parent() == Some(path));
        Ok(children.filter_map(|name| name.file_name().map(OsString::from)).collect())
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let machine = self.alive()?;
        machine.find(path)?;
        Ok(Space { free_bytes: machine.capacity.saturating_sub(machine.used()), total_bytes: machine.capacity })
    }
}

impl Handle {
    fn alive(&self) -> io::Result<MutexGuard<'_, Machine>> {
        Some(self.disk.alive()?).filter(|machine| machine.boot == self.boot).ok_or_else(injected)
    }
}

impl File for Handle {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let machine = self.alive()?;
        let rest = machine.inodes[self.inode].cached.get(offset as usize..).unwrap_or_default();
        let read = rest.len().min(buffer.len());
        buffer[..read].copy_from_slice(&rest[..read]);
        Ok(read)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let machine = &mut *self.alive()?;
        let fault = machine.count_call();
        let largest = machine.inodes[self.inode].cached.len() as u64 + machine.capacity.saturating_sub(machine.used());
        let room = largest.saturating_sub(offset) as usize;
        let length =
            if fault.is_some() && machine.rng.bool() { machine.rng.usize(..=bytes.len()) } else { bytes.len() }
                .min(room);
        if length > 0 {
            let (inode, range) = (&mut machine.inodes[self.inode], offset as usize..offset as usize + length);
            inode.cached.resize(inode.cached.len().max(range.end), 0);
            inode.cached[range.clone()].copy_from_slice(&bytes[..length]);
            inode.dirty.push(range);
            inode.modified_ms = machine.now_ms;
        }
        match fault {
            Some(_) => Err(injected()),
            None if length < bytes.len() => Err(ErrorKind::StorageFull.into()),
            None => Ok(()),
        }
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.alive()?.inodes[self.inode].cached.len() as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        let mut machine = self.alive()?;
        if machine.count_call().is_some() {
            return Err(injected());
        }
        machine.inodes[self.inode].cached.resize(length as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let machine = &mut *self.alive()?;
        let fault = machine.count_call();
        let inode = &mut machine.inodes[self.inode];
        match fault {
            Some(Fault::Crash) => {}
            // As in Linux: the pages count as clean, so no later sync saves them.
            Some(Fault::Error) if machine.rng.bool() => inode.dirty.clear(),
            _ => {
                inode.durable.resize(inode.cached.len(), 0);
                std::mem::take(&mut inode.dirty).into_iter().for_each(|written| inode.persist(written));
            }
        }
        fault.map_or(Ok(()), |_| Err(injected()))
    }

    fn modified_ms(&self) -> io::Result<i64> {
        Ok(self.alive()?.inodes[self.inode].modified_ms)
    }

    fn set_modified_ms(&self, time_ms: i64) -> io::Result<()> {
        self.alive()?.inodes[self.inode].modified_ms = time_ms;
        Ok(())
    }

    fn is_deleted(&self) -> io::Result<bool> {
        Ok(!self.alive()?.names.values().any(|node| *node == Node::File(self.inode)))
    }
}
