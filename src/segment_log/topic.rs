use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_NAME_BYTES: usize = 249;

/// A topic in a folder of logs. What concerns the whole topic is kept in its first partition, under
/// names that a broker ignores.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic {
    pub log_dir: PathBuf,
    pub name: String,
}

impl Topic {
    /// Says why Kafka would refuse `name`.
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
