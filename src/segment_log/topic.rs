use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::segment::{LOG, Segment};
use crate::disk::{Disk, if_found};

const MAX_NAME_BYTES: usize = 249;

/// A topic in a folder of logs. What concerns the whole topic is kept in its first partition, under
/// names that a broker ignores.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic {
    pub log_dir: PathBuf,
    pub name: String,
}

impl Topic {
    /// What is wrong with the `dir` and `topic` of an agent file, by key.
    pub fn mistakes(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let dir = self.log_dir.to_string_lossy();
        let not_local = dir.trim().is_empty() || dir.contains("://") || dir.starts_with('~');
        let dir = not_local.then(|| ("dir", format!("{dir:?} is not a local folder, such as /var/lib/shipper/logs")));
        dir.into_iter().chain(Self::check_name(&self.name).err().map(|why| ("topic", why)))
    }

    pub fn check_name(name: &str) -> Result<(), String> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if name.chars().all(is_legal) && name.len() <= MAX_NAME_BYTES && !["", ".", ".."].contains(&name) {
            return Ok(());
        }
        Err(format!("{name:?} is not a topic name: use 1 to {MAX_NAME_BYTES} of the characters A-Z a-z 0-9 . _ -"))
    }

    /// The topic and partition number that a folder's name stands for.
    pub fn parse_dir_name(name: &str) -> Option<(&str, u32)> {
        let (topic, digits) = name.rsplit_once('-')?;
        let number = digits.parse::<u32>().ok().filter(|number| number.to_string() == digits)?;
        Self::check_name(topic).ok().map(|()| (topic, number))
    }

    pub fn partition_dir(&self, number: u32) -> Arc<Path> {
        self.log_dir.join(format!("{}-{number}", self.name)).into()
    }

    /// Matches the segments of a partition.
    pub fn glob(&self, number: u32) -> String {
        format!("{}/*.log", globset::escape(&self.partition_dir(number).to_string_lossy()))
    }

    /// Whether the topic lies among a broker's data.
    pub fn is_a_brokers(&self, disk: &dyn Disk) -> io::Result<bool> {
        Ok(disk.length(&self.log_dir.join("meta.properties"))?.is_some())
    }

    /// A running broker holds a POSIX lock on this file.
    pub fn is_broker_running(&self) -> io::Result<bool> {
        let Some(file) = if_found(std::fs::File::open(self.log_dir.join(".lock")))? else { return Ok(false) };
        Ok(fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))?.is_some())
    }

    /// For a topic without a commit record: whether a writer is about to give it one.
    pub fn is_being_created(&self, disk: &dyn Disk) -> io::Result<bool> {
        let first = Segment { dir: self.partition_dir(0), base: 0 };
        let is_blank = disk.length(&first.dir)?.is_some() && disk.length(&first.path(LOG))?.unwrap_or(0) == 0;
        Ok(is_blank
            && !self.is_a_brokers(disk)?
            && Segment::list(disk, &first.dir)?.iter().all(|segment| *segment == first))
    }

    /// The path of one of our own files.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.partition_dir(0).join(format!("shipper-{name}"))
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {} in {}", self.name, self.log_dir.display())
    }
}
