use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use serde::{Deserialize, Serialize};

use super::Topic;
use super::index::Tip;
use crate::disk::{Disk, Journal, Recovery, State};
use crate::event::Marks;

const NAME: &str = "commit";

/// Who decides what is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Retention, compaction and operators.
    #[default]
    Topic,
    /// Only its agent, once the events are delivered.
    Queue,
}

/// The commit record of a topic: where each partition ends, and the marks of all that lies before.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Committed {
    /// Changes whenever offsets could be used again. It is 0 before the first commit.
    pub id: u64,
    pub role: Role,
    pub marks: Marks,
    /// By partition number.
    pub tips: Vec<Tip>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Commit {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<(u64, Role)>,
    pub marks: Marks,
    /// The partitions that have changed or are new, in order.
    pub tips: Vec<(usize, Tip)>,
}

impl State for Committed {
    type Change = Commit;
    const FORMAT: &'static str = "shipper segmented log";
    const VERSION: u32 = 1;

    fn apply(&mut self, commit: Commit) {
        (self.id, self.role) = commit.identity.unwrap_or((self.id, self.role));
        self.marks = commit.marks;
        for (number, tip) in commit.tips {
            match self.tips.get_mut(number) {
                Some(known) => *known = tip,
                None => self.tips.push(tip),
            }
        }
    }
}

impl Committed {
    pub(super) fn open(disk: &(dyn Disk + 'static), topic: &Topic) -> io::Result<(Journal<Self>, Recovery)> {
        Journal::open(disk, &topic.file(NAME))
    }

    /// Lets whoever may read the segments read the record too.
    pub fn share(topic: &Topic, file_mode: u32) {
        for copy in ["0", "1"] {
            // Some file systems have no modes.
            let _ = fs::set_permissions(topic.file(NAME).with_added_extension(copy), Permissions::from_mode(file_mode));
        }
    }

    /// The record of a topic that may be in use, or `None` if it has none. One that was copied to a
    /// broker along with the segments no longer says where they end.
    pub fn read(disk: &(dyn Disk + 'static), topic: &Topic) -> io::Result<Option<Self>> {
        if topic.is_a_brokers(disk)? {
            return Ok(None);
        }
        Ok(Journal::<Self>::read(disk, &topic.file(NAME))?.filter(|committed| committed.id != 0))
    }
}
