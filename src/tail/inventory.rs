//! The saved state of the tailers, for the commands that show and change it.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use anyhow::{bail, ensure};

use super::content::{self, Content};
use super::identity::Status;
use super::record::{Form, Gap, Name, Note, Presence, Reason, Record, Role};
use super::start::Lines;
use super::{FlumePosition, Start};
use crate::disk::{crew_size, if_found, map_on_threads};
use crate::event::{Position, StreamId};
use crate::flow::{Ledger, Table};

/// Looking up fewer files is not worth another thread.
const FILES_FOR_A_THREAD: usize = 256;

/// What one source has saved.
pub struct SourceAccount {
    pub name: String,
    /// Chain by chain, oldest first.
    pub files: Vec<FileAccount>,
    /// The totals of the files that it has forgotten.
    pub past: Note,
    owner: String,
}

/// One generation of a file.
pub struct FileAccount {
    pub stream: StreamId,
    /// Everything before this is committed or skipped.
    pub offset: u64,
    /// The most that it is known to have held.
    pub size: u64,
    floor: Position,
    record: Record,
    /// Its file is at its path, and has not changed since the record was saved.
    is_untouched: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Current,
    Behind,
    /// All that is left is a last line with no line feed.
    HalfLine,
    Rotated,
    Ignored,
    /// It has no name, and only a running agent can hold it open.
    Deleted,
    Truncated,
    Gone,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Current => "current",
            Self::Behind => "behind",
            Self::HalfLine => "half_line",
            Self::Rotated => "rotated",
            Self::Ignored => "ignored",
            Self::Deleted => "deleted",
            Self::Truncated => "truncated",
            Self::Gone => "gone",
        })
    }
}

impl SourceAccount {
    /// The sources that follow files. The agent may be running.
    pub fn all_in(table: &Table) -> io::Result<Vec<Self>> {
        let mut sources = BTreeMap::new();
        for (owner, note) in &table.notes {
            if let (Some(name), Ok(past)) = (owner.strip_prefix("source "), serde_json::from_str(note.get())) {
                sources.insert(owner, Self { name: name.into(), files: Vec::new(), past, owner: owner.to_string() });
            }
        }
        let mut streams: Vec<_> =
            table.streams.iter().filter(|(_, saved)| sources.contains_key(&saved.owner)).collect();
        let threads = crew_size().min(1 + streams.len() / FILES_FOR_A_THREAD);
        let files = map_on_threads(&mut streams, threads, |&mut (&stream, saved)| {
            Ok((&saved.owner, FileAccount::new(stream, serde_json::from_str(saved.detail.get())?, saved.floor)))
        })?;
        for (owner, file) in files.into_iter().filter(|(_, file)| !file.record.is_twin()) {
            sources.entry(owner).and_modify(|source| source.files.push(file));
        }
        for source in sources.values_mut() {
            source.files.sort_by_cached_key(|file| (file.record.chain().as_os_str().to_owned(), file.record.sequence));
        }
        Ok(sources.into_values().collect())
    }

    /// The generation that is at `path`.
    pub fn find(&self, path: &Path) -> Option<&FileAccount> {
        let id = Status::of(path).ok()??.id;
        self.files.iter().find(|file| file.record.presence == Presence::Named && file.record.id.survives_as(id))
    }

    /// The positions as Flume keeps them. It follows only plain files under the names that they have now, so this
    /// fails if lines are left anywhere else, or a file has moved unseen.
    pub fn flume_positions(&self) -> anyhow::Result<Vec<FlumePosition>> {
        let mut positions = Vec::new();
        for file in self.files.iter().filter(|file| !file.is_left_out()) {
            let (record, path) = (&file.record, file.path());
            let (is_named, is_archive) = (record.presence == Presence::Named, record.form == Form::Archive);
            let (is_followed, left) = (is_named && record.label.is_none(), file.waiting());
            ensure!(
                left == 0 || (is_followed && !is_archive),
                "{path} has {left} bytes left that Flume would not read"
            );
            if !is_named {
                continue;
            }
            if !file.is_untouched {
                let found = if_found(Content::open(path))?;
                if found.is_none() && !is_followed {
                    continue;
                }
                let is_same = match found.filter(|(_, status)| record.id.survives_as(status.id)) {
                    Some((content, _)) => is_archive || content.has(record.landmarks.samples())?,
                    None => false,
                };
                ensure!(is_same, "{path} has been rotated or deleted since the agent last saw it");
            }
            // Flume would ship an archive's compressed bytes.
            let pos = if is_archive || record.role == Role::Aged { record.stamp.length } else { file.offset };
            positions.push(FlumePosition { inode: record.id.inode(), pos, file: path.to_path_buf() });
        }
        Ok(positions)
    }

    /// Has `file` shipped again from its beginning.
    pub fn rewind(&self, file: &FileAccount, ledger: &Ledger) -> anyhow::Result<()> {
        let record = Record { skipped: None, role: Role::Shipped, ..file.record.clone() };
        self.replace(file, &record, Position::default(), ledger)
    }

    /// Gives up the whole lines of `file` that have not been shipped, and returns their size.
    pub fn skip(&self, file: &FileAccount, path: &Path, ledger: &Ledger) -> anyhow::Result<u64> {
        let mut record = Record { role: Role::Shipped, ..file.record.clone() };
        let mut end = Position::from(record.landmarks.tip);
        if record.form != Form::Archive {
            let (content, status) = Content::open(path)?;
            let why = "has been truncated since the agent last saw it, and counts as a new file at the next start";
            ensure!(content.has(record.landmarks.samples())?, "{} {why}", record.path);
            record.stamp = status.stamp;
            end = last_line_end(&content, status.stamp.length)?;
        }
        let Some(bytes) = end.offset.checked_sub(file.offset).filter(|&bytes| bytes > 0) else { return Ok(0) };
        let earlier = record.skipped.map_or(0, |gap| gap.bytes);
        record.skipped = Some(Gap { from: file.offset, bytes: earlier + bytes, reason: Reason::Operator });
        self.replace(file, &record, Position { filtered_bytes: file.floor.filtered_bytes, ..end }, ledger)
            .map(|()| bytes)
    }

    /// The stream is a new one, because stages drop what they have had of the old.
    fn replace(&self, file: &FileAccount, record: &Record, floor: Position, ledger: &Ledger) -> anyhow::Result<()> {
        let mut streams = ledger.streams(&self.owner, &[]);
        streams.retire(file.stream);
        streams.add(floor, record)?;
        if let Err(error) = streams.save() {
            bail!("cannot save the position: {error}");
        }
        Ok(())
    }
}

/// Where the last whole line ends, in text of one byte a unit or in UTF-16.
fn last_line_end(content: &Content, length: u64) -> io::Result<Position> {
    let end = Start::End.position(&Lines { content, length, line_feed: b"\n" })?;
    let wider =
        content.window(end.offset + 1)?.filter(|window| end.offset % 2 == 1 && window.bytes().ends_with(b"\n\0"));
    Ok(wider.map_or(end, |window| content::position(end.offset + 1, &window)))
}

impl FileAccount {
    fn new(stream: StreamId, mut record: Record, floor: Position) -> Self {
        let mut is_untouched = false;
        if record.presence == Presence::Named
            && record.form == Form::Original
            && let Ok(Some(status)) = Status::of(&record.path)
            && record.id.survives_as(status.id)
        {
            is_untouched = status.stamp == record.stamp;
            record.stamp.length = record.stamp.length.max(status.stamp.length);
        }
        Self { stream, offset: floor.offset, size: record.extent().max(floor.offset), floor, record, is_untouched }
    }

    pub fn path(&self) -> &Name {
        &self.record.path
    }

    pub fn delivered(&self) -> u64 {
        self.record.delivered_and_filtered(self.floor).0
    }

    /// What interceptors and the selector have dropped.
    pub fn filtered(&self) -> u64 {
        self.record.delivered_and_filtered(self.floor).1
    }

    pub fn skipped(&self) -> Option<Gap> {
        self.record.skipped()
    }

    pub fn lost(&self) -> Option<Gap> {
        self.record.lost
    }

    pub fn is_left_out(&self) -> bool {
        self.record.is_left_out
    }

    pub fn waiting(&self) -> u64 {
        if self.is_left_out() { 0 } else { self.unread() }
    }

    pub fn unread(&self) -> u64 {
        let gaps: u64 = self.skipped().iter().chain(&self.lost()).map(|gap| gap.bytes).sum();
        self.size.saturating_sub(self.delivered() + self.filtered() + gaps)
    }

    pub fn state(&self) -> State {
        let record = &self.record;
        match record.presence {
            _ if record.was_truncated() => State::Truncated,
            Presence::Gone { .. } => State::Gone,
            Presence::Unnamed | Presence::Truncated => State::Deleted,
            Presence::Named if record.role == Role::Aged || record.is_left_out => State::Ignored,
            Presence::Named if self.waiting() > 0 && self.has_only_a_half_line() => State::HalfLine,
            Presence::Named if self.waiting() > 0 => State::Behind,
            Presence::Named if record.label.is_some() => State::Rotated,
            Presence::Named => State::Current,
        }
    }

    fn has_only_a_half_line(&self) -> bool {
        let end = || last_line_end(&Content::open(&self.record.path)?.0, self.size);
        self.record.form != Form::Archive && end().is_ok_and(|end| end.offset <= self.offset)
    }
}
