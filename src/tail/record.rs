//! What the tailer keeps in the ledger: a [`Record`] for each generation, and one [`Note`].
//! Both are JSON. A later release may add fields, and must keep reading these.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::identity::{FileId, Landmarks, Stamp};
use crate::event::Position;

/// How many losses the note lists one by one. Older ones remain in its totals.
const LISTED_LOSSES: usize = 100;

/// A path that is cheap to clone, is saved whatever bytes it has, and displays without control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<Path>);

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Orders the generations of a source by age, and is their key in memory.
    #[serde(rename = "n")]
    pub sequence: u64,
    /// Where it was last seen.
    pub path: Name,
    /// The log that it is part of, if that is not `path`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chain: Option<Name>,
    /// The name that headers give, if that is not `path`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Name>,
    /// What `path` leads to, if it is a symbolic link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<Name>,
    pub id: FileId,
    pub stamp: Stamp,
    #[serde(rename = "text")]
    pub landmarks: Landmarks,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: Form,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    #[serde(default, skip_serializing_if = "is_default")]
    pub presence: Presence,
    /// The patterns no longer ask for it. It keeps its position in case they do again.
    #[serde(default, rename = "left_out", skip_serializing_if = "is_default")]
    pub is_left_out: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: Option<Gap>,
    /// Bytes that follow all that can still be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: Option<Gap>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// The file that the application wrote, and may write again.
    #[default]
    Original,
    /// A copy that has outlived the original.
    Copy,
    Archive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Shipped,
    /// Left alone because of `ignore_older`.
    Aged,
    /// A copy of the generation with this sequence. It is recorded so as never to be taken for a new one.
    TwinOf(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// At `path`.
    #[default]
    Named,
    /// No longer at `path`. We have it only if we hold its descriptor.
    Unnamed,
    /// Its file now has other content.
    Truncated,
    /// Searched for in vain, or deleted and drained. It is remembered for a while in case it turns up.
    Gone { since_ms: i64, fate: Fate },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// We read it to its end after it was deleted.
    Drained,
    Truncated,
    Vanished,
}

/// Bytes that are not shipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub from: u64,
    pub bytes: u64,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    StartPosition,
    RotatedEarlier,
    Aged,
    Operator,
    Deleted,
    Truncated,
    AfterCopy,
    DeletedLimit,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bytes {} to {}: {}", self.from, self.from + self.bytes, self.reason)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StartPosition => "before the position of the first start",
            Self::RotatedEarlier => "rotated before the first start",
            Self::Aged => "older than ignore_older",
            Self::Operator => "skipped with shipper positions",
            Self::Deleted => "the file was deleted, or moved out of sight, before they were delivered",
            Self::Truncated => "the file was truncated, and no copy of it was found",
            Self::AfterCopy => "they were written between the file's copy and its end",
            Self::DeletedLimit => "deleted files held more than max_deleted_bytes",
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    /// When each pattern was first followed, in nanoseconds. What was rotated before that is not shipped.
    pub patterns: BTreeMap<String, i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub change: Option<Change>,
    /// The rest accounts for the generations that have been forgotten.
    pub files: u64,
    pub delivered_bytes: u64,
    #[serde(default)]
    pub filtered_bytes: u64,
    pub skipped_bytes: BTreeMap<Reason, u64>,
    pub lost_bytes: BTreeMap<Reason, u64>,
    pub losses: VecDeque<(Name, Gap)>,
    /// Files that were announced, and gone before they could be opened.
    pub vanished_files: u64,
}

/// The last change of the patterns. A log that was known before it does not begin anew under a new pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub at: i64,
    /// The generations from before it have lower sequences.
    pub next_key: u64,
    /// When the first pattern of all was first followed.
    pub earliest: i64,
}

impl Note {
    /// Adds a generation that is being forgotten, and whose floor is `floor`, to the totals.
    pub fn absorb(&mut self, record: &Record, floor: Position) {
        if record.is_twin() {
            return;
        }
        self.files += 1;
        let (delivered, filtered) = record.delivered_and_filtered(floor);
        self.delivered_bytes += delivered;
        self.filtered_bytes += filtered;
        if let Some(gap) = record.skipped() {
            *self.skipped_bytes.entry(gap.reason).or_default() += gap.bytes;
        }
        if let Some(gap) = record.lost {
            *self.lost_bytes.entry(gap.reason).or_default() += gap.bytes;
            self.losses.push_back((record.label().clone(), gap));
            self.losses.drain(..self.losses.len().saturating_sub(LISTED_LOSSES));
        }
    }
}

impl Record {
    pub fn chain(&self) -> &Name {
        self.chain.as_ref().unwrap_or(&self.path)
    }

    pub fn label(&self) -> &Name {
        self.label.as_ref().unwrap_or(&self.path)
    }

    pub fn set_names(&mut self, path: Name, chain: Name, label: Name) {
        self.chain = (chain != path).then_some(chain);
        self.label = (label != path).then_some(label);
        self.path = path;
    }

    /// The length of its text.
    pub fn length(&self) -> u64 {
        if self.form == Form::Archive { self.landmarks.tip.offset } else { self.stamp.length }
    }

    /// The most that it is known to have held.
    pub fn extent(&self) -> u64 {
        self.length().max(self.lost.map_or(0, |gap| gap.from + gap.bytes))
    }

    pub fn is_shipped(&self) -> bool {
        self.role == Role::Shipped && !self.is_left_out
    }

    pub fn is_twin(&self) -> bool {
        matches!(self.role, Role::TwinOf(_))
    }

    /// The sequence of the generation whose text it has: its own, unless it is a twin.
    pub fn original(&self) -> u64 {
        if let Role::TwinOf(original) = self.role { original } else { self.sequence }
    }

    pub fn was_truncated(&self) -> bool {
        matches!(self.presence, Presence::Truncated | Presence::Gone { fate: Fate::Truncated, .. })
    }

    /// Whether it was last seen under the name that the application writes to.
    pub fn has_live_name(&self) -> bool {
        self.chain.is_none()
    }

    pub fn skipped(&self) -> Option<Gap> {
        let aged = Gap { from: 0, bytes: self.length(), reason: Reason::Aged };
        if self.role == Role::Aged { Some(aged) } else { self.skipped }
    }

    /// What was read up to `floor`: the bytes that went on, and those that interceptors dropped.
    pub fn delivered_and_filtered(&self, floor: Position) -> (u64, u64) {
        let read = floor.offset.saturating_sub(self.skipped.map_or(0, |gap| gap.bytes));
        (read.saturating_sub(floor.filtered_bytes), floor.filtered_bytes.min(read))
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Name {
    fn from(path: &P) -> Self {
        Self(path.as_ref().into())
    }
}

impl Deref for Name {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for Name {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::telemetry::printable(&self.0.to_string_lossy()).fmt(f)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        serializer.collect_str(&percent_encode(self.0.as_os_str().as_bytes(), ESCAPED))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> = percent_decode_str(&String::deserialize(deserializer)?).collect();
        Ok(OsStr::from_bytes(&bytes).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_change_of_patterns_has_saved_is_read() {
        let record = r#"{"n":3,"path":"/a.log","id":[1,2,3],"stamp":[9,5,0],"text":[[],9,7],"left_out":true}"#;
        assert!(serde_json::from_str::<Record>(record).unwrap().is_left_out);
        let note = r#"{"patterns":{},"change":{"at":8,"next_key":4,"earliest":2},"files":0,"delivered_bytes":0,
            "skipped_bytes":{},"lost_bytes":{},"losses":[],"vanished_files":0}"#;
        let change = serde_json::from_str::<Note>(note).unwrap().change;
        assert_eq!(change, Some(Change { at: 8, next_key: 4, earliest: 2 }));
    }
}
