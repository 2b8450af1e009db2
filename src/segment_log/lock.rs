use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use super::Topic;
use crate::disk::PRIVATE_FILE;

/// What a lock entitles its holder to.
#[derive(Clone, Copy, Debug)]
pub enum Right {
    /// The active segments and the commit record.
    Write,
    /// The closed segments.
    Clean,
    /// The start offsets and the topic's settings.
    Configure,
}

/// One right over one topic, among all processes. It ends with its holder, and is not on the disk seam.
pub struct Lock(File);

impl Lock {
    /// `None` if another has it. The folder of the topic's first partition must exist.
    pub fn try_take(topic: &Topic, right: Right) -> io::Result<Option<Self>> {
        let file = open(topic, right)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// `None` if another still has it after `patience`.
    pub fn take_within(topic: &Topic, right: Right, patience: Duration) -> io::Result<Option<Self>> {
        let start = Instant::now();
        loop {
            match Self::try_take(topic, right)? {
                None if start.elapsed() < patience => std::thread::sleep(patience / 100),
                outcome => return Ok(outcome),
            }
        }
    }

    /// Waits for as long as another has it.
    pub fn take(topic: &Topic, right: Right) -> io::Result<Self> {
        let file = open(topic, right)?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Whether the lock's file has been removed, as it is with the whole topic.
    pub fn is_void(&self) -> io::Result<bool> {
        Ok(self.0.metadata()?.nlink() == 0)
    }
}

fn open(topic: &Topic, right: Right) -> io::Result<File> {
    let path = topic.file(match right {
        Right::Write => "write.lock",
        Right::Clean => "clean.lock",
        Right::Configure => "configure.lock",
    });
    let file = File::options().write(true).create(true).truncate(false).mode(PRIVATE_FILE).open(&path);
    file.map_err(|error| io::Error::new(error.kind(), format!("cannot open {}: {error}", path.display())))
}
