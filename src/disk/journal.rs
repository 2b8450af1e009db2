//! A small state that changes by atomic, durable commits.
//!
//! # Format
//!
//! Two files, `<name>.0` and `<name>.1`, hold the same frames, followed by unused space:
//!
//! ```text
//! u32 CRC-32C of the rest | u32 payload length | u64 sequence | JSON payload      (big-endian)
//! ```
//!
//! The first payload is `{"format", "version", "state"}`. Each later one is a change, and its
//! sequence is one more than the one before. Reading ends at the first frame that does not fit.
//!
//! # Order of writes
//!
//! A commit appends to copy 0, syncs it, then appends to copy 1 without a sync. The copy with the
//! higher sequence wins, so damage to either loses nothing. When the space is used up, both are
//! rewritten from the state, one after the other, so that one is always whole and durable. The
//! space is written in advance: a commit needs none from a full disk, and syncs no metadata.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Disk, File, PRIVATE_FILE, if_found};
use crate::telemetry::{Incident, Meter};

const HEADER_BYTES: usize = 16;
const END_MARKER: [u8; HEADER_BYTES] = [0; HEADER_BYTES];
const MIN_CAPACITY: usize = 64 << 10;
const PART_BYTES: usize = 256 << 10;

/// What a [`Journal`] keeps.
pub trait State: Default + Serialize + DeserializeOwned {
    type Change: Serialize + DeserializeOwned;
    const FORMAT: &'static str;
    const VERSION: u32;

    fn apply(&mut self, change: Self::Change);
}

/// What opening found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    New,
    Whole,
    /// One copy was unreadable, and the other was used.
    Repaired,
    /// Neither copy was readable. They were renamed to `*.damaged`, and the state is empty.
    Lost,
}

impl Recovery {
    /// Tells the operator if the journal `path` was damaged.
    pub fn report(self, path: &Path, meter: &Meter) {
        const DAMAGED: Incident = Incident::warning("state_files_damaged");
        let outcome = match self {
            Self::New | Self::Whole => return,
            Self::Repaired => "one copy was damaged or missing and has been restored from the other",
            Self::Lost => {
                "both copies are damaged and were kept as *.damaged; starting afresh, so lines may be repeated"
            }
        };
        meter.report(DAMAGED, 1, format!("the state in {}.0 and .1: {outcome}", path.display()));
    }
}

pub struct Journal<S> {
    state: S,
    copies: [Arc<dyn File>; 2],
    sequence: u64,
    end: usize,
    capacity: usize,
    /// After a failed write: the copy that is known to be whole and durable.
    only_good_copy: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Snapshot<'a, S> {
    format: &'a str,
    version: u32,
    state: S,
}

/// The readable frames of one copy.
#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    sequence: u64,
    exists: bool,
}

impl<S: State> Journal<S> {
    /// Opens or creates the journal `path`, whose folder must exist.
    pub fn open(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<(Self, Recovery)> {
        let paths = copy_paths(path);
        let contents = [read_copy(disk, &paths[0])?, read_copy(disk, &paths[1])?];
        let best = usize::from(contents[1].sequence > contents[0].sequence);
        let recovery = match contents.iter().filter(|copy| copy.sequence > 0).count() {
            2 => Recovery::Whole,
            1 => Recovery::Repaired,
            _ if contents.iter().any(|copy| copy.exists) => Recovery::Lost,
            _ => Recovery::New,
        };
        let Contents { mut bytes, mut sequence, .. } = contents.into_iter().nth(best).unwrap_or_default();
        if sequence == 0 {
            for path in &paths {
                if_found(disk.replace(path, &path.with_added_extension("damaged")))?;
            }
            sequence = 1;
            bytes = snapshot_frame(&S::default(), sequence)?;
        }
        let state = replay(&bytes, path)?;
        let end = bytes.len();
        bytes.extend(END_MARKER);
        // Only a rewrite adds room. Were each start to, an agent that restarts often would never come to one.
        let capacity = MIN_CAPACITY.max(bytes.len());

        // What was just read may have lived only in the page cache, so it is written again before
        // anything rests on it. The best copy goes first; rewriting its own bytes cannot harm it.
        let restore = |path: &Path| match if_found(disk.open(path))? {
            Some(file) if recovery != Recovery::Lost => {
                file.write_at(&bytes, 0).and_then(|()| grow_and_sync(&*file, capacity)).map(|()| file)
            }
            _ => {
                let padded = [&bytes[..], &vec![0; capacity - bytes.len()]].concat();
                disk.write_atomically(path, &padded, PRIVATE_FILE).and_then(|()| disk.open(path))
            }
        };
        let mut copies = [restore(&paths[best])?, restore(&paths[1 - best])?];
        copies.rotate_left(best);
        disk.sync_dir(super::parent_of(path))?;
        let capacity = copies[0].length()?.min(copies[1].length()?) as usize;
        Ok((Self { state, copies, sequence, end, capacity, only_good_copy: None }, recovery))
    }

    /// The last committed state, changing nothing on disk; safe while another process commits.
    pub fn read(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<Option<S>> {
        let paths = copy_paths(path);
        let (first, second) = (read_copy(disk, &paths[0])?, read_copy(disk, &paths[1])?);
        let best = if second.sequence > first.sequence { second } else { first };
        (best.sequence > 0).then(|| replay(&best.bytes, path)).transpose()
    }

    pub fn state(&self) -> &S {
        &self.state
    }

    /// Makes `change` durable, then applies it.
    ///
    /// After an error the state is as before, but a crash could still bring the change back until
    /// [`Journal::settle`] or another commit has succeeded.
    pub fn commit(&mut self, change: S::Change) -> io::Result<()> {
        self.settle()?;
        let mut frame = new_frame(&change)?;
        if self.end + frame.len() > self.capacity {
            self.rewrite(0, frame.len())?;
        }
        self.sequence += 1;
        seal(&mut frame, self.sequence);
        self.only_good_copy = Some(0);
        self.copies[0].write_at(&frame, self.end as u64)?;
        self.copies[0].sync()?;
        self.state.apply(change);
        // The commit stands even if the spare copy fails; the next one repairs it.
        if self.copies[1].write_at(&frame, self.end as u64).is_ok() {
            self.only_good_copy = None;
        }
        self.end += frame.len();
        Ok(())
    }

    /// Makes sure that a commit that failed stays failed.
    pub fn settle(&mut self) -> io::Result<()> {
        self.only_good_copy.map_or(Ok(()), |good| self.rewrite(good, 0))
    }

    /// Replaces both copies with a snapshot, `good` last, leaving at least `room` bytes after it.
    fn rewrite(&mut self, good: usize, room: usize) -> io::Result<()> {
        self.sequence += 1;
        let (mut end, mut capacity) = (0, 0);
        for (safe, rewritten) in [(good, 1 - good), (1 - good, good)] {
            self.only_good_copy = Some(safe);
            end = write_snapshot(&*self.copies[rewritten], &self.state, self.sequence)?;
            capacity = self.capacity.max((end + room) * 2);
            grow_and_sync(&*self.copies[rewritten], capacity)?;
        }
        (self.end, self.capacity, self.only_good_copy) = (end, capacity, None);
        Ok(())
    }
}

/// A payload on its way into the first frame of a file.
struct Payload<'a> {
    file: &'a dyn File,
    length: usize,
    crc: Digest,
}

impl Write for Payload<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, (HEADER_BYTES + self.length) as u64)?;
        self.crc.update(bytes);
        self.length += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes `state` the only frame, a part at a time since it may be large, and returns where that ends.
fn write_snapshot<S: State>(file: &dyn File, state: &S, sequence: u64) -> io::Result<usize> {
    let payload = Payload { file, length: 0, crc: Digest::new(CrcAlgorithm::Crc32Iscsi) };
    let mut parts = BufWriter::with_capacity(PART_BYTES, payload);
    serde_json::to_writer(&mut parts, &Snapshot { format: S::FORMAT, version: S::VERSION, state })?;
    let Payload { length, crc, .. } = parts.into_inner().map_err(|error| error.into_error())?;
    file.write_at(&END_MARKER, (HEADER_BYTES + length) as u64)?;
    let fields = header_fields(length, sequence);
    let first = crc_fast::crc32_iscsi(&fields).into();
    let crc = crc_fast::checksum_combine(CrcAlgorithm::Crc32Iscsi, first, crc.finalize(), length as u64) as u32;
    file.write_at(&[&crc.to_be_bytes()[..], &fields].concat(), 0)?;
    Ok(HEADER_BYTES + length)
}

/// Grows the file with zeros, a part at a time, to at least `capacity`.
fn grow_and_sync(file: &dyn File, capacity: usize) -> io::Result<()> {
    let written = file.length()? as usize;
    let zeros = vec![0; capacity.saturating_sub(written).min(PART_BYTES)];
    for at in (written..capacity).step_by(PART_BYTES) {
        file.write_at(&zeros[..zeros.len().min(capacity - at)], at as u64)?;
    }
    file.sync()
}

fn copy_paths(path: &Path) -> [PathBuf; 2] {
    ["0", "1"].map(|copy| path.with_added_extension(copy))
}

fn read_copy(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<Contents> {
    let Some(mut bytes) = disk.read(path)? else { return Ok(Contents::default()) };
    let (length, sequence) = frames(&bytes)
        .fold((0, 0), |(length, _), (sequence, payload)| (length + HEADER_BYTES + payload.len(), sequence));
    bytes.truncate(length);
    bytes.shrink_to_fit();
    Ok(Contents { bytes, sequence, exists: true })
}

/// The sequence and payload of each frame, up to the first that is damaged or left over from earlier.
fn frames(mut bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut expected = None;
    std::iter::from_fn(move || {
        let (crc, checked) = bytes.split_first_chunk::<4>()?;
        let (length, rest) = checked.split_first_chunk::<4>()?;
        let (sequence, rest) = rest.split_first_chunk::<8>()?;
        let (payload, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let sequence = u64::from_be_bytes(*sequence);
        let intact = crc_fast::crc32_iscsi(&checked[..checked.len() - rest.len()]) == u32::from_be_bytes(*crc);
        if !intact || expected.is_some_and(|expected| expected != sequence) {
            return None;
        }
        (bytes, expected) = (rest, sequence.checked_add(1));
        Some((sequence, payload))
    })
}

fn replay<S: State>(bytes: &[u8], path: &Path) -> io::Result<S> {
    let unreadable =
        |why: String| io::Error::new(ErrorKind::InvalidData, format!("cannot read {}: {why}", path.display()));
    let mut payloads = frames(bytes).map(|(_, payload)| payload);
    let first = payloads.next().unwrap_or_default();
    let snapshot = serde_json::from_slice::<Snapshot<S>>(first);
    let (format, version) = match &snapshot {
        Ok(snapshot) => (snapshot.format, snapshot.version),
        // Another version's state may have any shape.
        Err(_) => serde_json::from_slice::<Snapshot<IgnoredAny>>(first)
            .map(|head| (head.format, head.version))
            .map_err(|error| unreadable(error.to_string()))?,
    };
    if (format, version) != (S::FORMAT, S::VERSION) {
        return Err(unreadable(format!(
            "it holds {format:?} version {version}, and this release of shipper reads {:?} version {}",
            S::FORMAT,
            S::VERSION
        )));
    }
    let mut state = snapshot.map_err(|error| unreadable(error.to_string()))?.state;
    for payload in payloads {
        state.apply(serde_json::from_slice(payload).map_err(|error| unreadable(error.to_string()))?);
    }
    Ok(state)
}

fn snapshot_frame<S: State>(state: &S, sequence: u64) -> io::Result<Vec<u8>> {
    let mut frame = new_frame(&Snapshot { format: S::FORMAT, version: S::VERSION, state })?;
    seal(&mut frame, sequence);
    Ok(frame)
}

fn new_frame(payload: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; HEADER_BYTES];
    serde_json::to_writer(&mut frame, payload)?;
    Ok(frame)
}

fn seal(frame: &mut [u8], sequence: u64) {
    let fields = header_fields(frame.len() - HEADER_BYTES, sequence);
    frame[4..HEADER_BYTES].copy_from_slice(&fields);
    let crc = crc_fast::crc32_iscsi(&frame[4..]);
    frame[..4].copy_from_slice(&crc.to_be_bytes());
}

/// What follows the checksum in a header.
fn header_fields(length: usize, sequence: u64) -> Vec<u8> {
    let length = u32::try_from(length).expect("a state is far below 4 GiB");
    [&length.to_be_bytes()[..], &sequence.to_be_bytes()].concat()
}
