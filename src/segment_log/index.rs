//! The two sparse indexes of a segment. Offsets are relative to its base; there is no header.
//!
//! ```text
//! .index       i32 last offset of a batch | i32 position where that batch starts
//! .timeindex   i64 largest time so far    | i32 last offset of the first batch that reached it
//! ```
//!
//! A broker pads the files of its active segment with zeros. We never do.

use std::{fmt, io};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::batch::Header;
use super::segment::{INDEX, Segment, TIME_INDEX};
use crate::disk::{Disk, if_found};

/// Kafka's default is 10 MiB. This is also the most of an index file that we load.
pub const MAX_INDEX_BYTES: u64 = 256 << 20;

pub trait Entry: Copy {
    const KIND: &'static str;
    const BYTES: usize;

    fn parse(bytes: &[u8], base: u64) -> Self;
    /// Whether both fields are greater than those of `earlier`.
    fn follows(&self, earlier: &Self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetEntry {
    pub offset: u64,
    pub position: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeEntry {
    pub time_ms: i64,
    pub offset: u64,
}

impl fmt::Display for OffsetEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset: {} position: {}", self.offset, self.position)
    }
}

impl fmt::Display for TimeEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "timestamp: {} offset: {}", self.time_ms, self.offset)
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Entry for OffsetEntry {
    const KIND: &'static str = INDEX;
    const BYTES: usize = 8;

    fn parse(bytes: &[u8], base: u64) -> Self {
        Self { offset: base + number(&bytes[..4]), position: number(&bytes[4..]) }
    }

    fn follows(&self, earlier: &Self) -> bool {
        self.offset > earlier.offset && self.position > earlier.position
    }
}

impl Entry for TimeEntry {
    const KIND: &'static str = TIME_INDEX;
    const BYTES: usize = 12;

    fn parse(bytes: &[u8], base: u64) -> Self {
        Self { time_ms: number(&bytes[..8]) as i64, offset: base + number(&bytes[8..]) }
    }

    fn follows(&self, earlier: &Self) -> bool {
        self.time_ms > earlier.time_ms && self.offset > earlier.offset
    }
}

fn is_padding(entry: &[u8]) -> bool {
    entry.iter().all(|&byte| byte == 0)
}

/// A whole index file.
pub struct Index<E> {
    pub entries: Vec<E>,
    pub file_bytes: u64,
}

impl<E: Entry> Index<E> {
    /// Reads the entries before any padding; `None` if there is no such file.
    pub fn load(disk: &dyn Disk, segment: &Segment) -> io::Result<Option<Self>> {
        let Some(file) = if_found(disk.open_read(&segment.path(E::KIND)))? else { return Ok(None) };
        let file_bytes = file.length()?;
        let mut bytes = vec![0; file_bytes.min(MAX_INDEX_BYTES) as usize];
        let read = file.read_at(&mut bytes, 0)?;
        let slots = bytes[..read].chunks_exact(E::BYTES);
        // A lone entry of zeros is real: a first record with the time 0.
        let is_lone = slots.len() == 1;
        let used = slots.clone().rposition(|entry| is_lone || !is_padding(entry)).map_or(0, |last| last + 1);
        Ok(Some(Self { entries: slots.take(used).map(|entry| E::parse(entry, segment.base)).collect(), file_bytes }))
    }

    /// Whether the file holds entries in order, and nothing else.
    pub fn is_tidy(&self) -> bool {
        self.file_bytes == (self.entries.len() * E::BYTES) as u64
            && self.entries.is_sorted_by(|earlier, later| later.follows(earlier))
    }
}

/// The last entry that `is_early_enough`, found without reading the file whole. Like all that comes
/// from an index, it is a hint until it has been compared with the records.
pub fn search<E: Entry>(
    disk: &dyn Disk,
    segment: &Segment,
    is_early_enough: impl Fn(&E) -> bool,
) -> io::Result<Option<E>> {
    let Some(file) = if_found(disk.open_read(&segment.path(E::KIND)))? else { return Ok(None) };
    let (mut slots, mut found) = (0..file.length()? / E::BYTES as u64, None);
    let mut bytes = vec![0; E::BYTES];
    while !slots.is_empty() {
        let middle = slots.start.midpoint(slots.end);
        let is_entry = file.read_at(&mut bytes, middle * E::BYTES as u64)? == E::BYTES && !is_padding(&bytes);
        match Some(E::parse(&bytes, segment.base)).filter(|entry| is_entry && is_early_enough(entry)) {
            Some(entry) => (slots.start, found) = (middle + 1, Some(entry)),
            None => slots.end = middle,
        }
    }
    Ok(found)
}

/// The length and hash of an index file, by which recovery knows that unsynced entries have survived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub bytes: u64,
    hash: u64,
}

impl Seal {
    pub fn of<E: Entry>(content: &[u8]) -> Self {
        content.chunks(E::BYTES).fold(Self::default(), Self::with)
    }

    fn with(self, entry: &[u8]) -> Self {
        Self { bytes: self.bytes + entry.len() as u64, hash: xxh3_64_with_seed(entry, self.hash) }
    }
}

/// How far a segment has been written and indexed: all that is needed to go on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tip {
    pub base: u64,
    pub bytes: u64,
    pub end_offset: u64,
    /// The largest time of the first batch, from which a roll by time counts.
    pub first_time_ms: Option<i64>,
    /// Of `.index` and `.timeindex`.
    pub seals: [Seal; 2],
    indexed_position: u64,
    indexed_time_ms: Option<i64>,
    latest: Option<TimeEntry>,
}

impl Tip {
    pub fn empty(base: u64) -> Self {
        Self { base, end_offset: base, ..Self::default() }
    }

    /// The largest time of a record.
    pub fn latest_ms(&self) -> Option<i64> {
        self.latest.map(|latest| latest.time_ms)
    }
}

/// Follows the batches of one segment, and makes index entries by Kafka's rules.
pub struct Indexer {
    pub tip: Tip,
    /// The ends of `.index` and `.timeindex` that are not in the files yet.
    pub unwritten: [Vec<u8>; 2],
}

impl Indexer {
    pub const KINDS: [&str; 2] = [INDEX, TIME_INDEX];

    pub fn new(tip: Tip) -> Self {
        Self { tip, unwritten: Default::default() }
    }

    pub fn add(&mut self, header: &Header, interval_bytes: u64) {
        let (tip, offset) = (&mut self.tip, header.last_offset());
        let position = tip.bytes;
        (tip.bytes, tip.end_offset) = (position + header.size as u64, header.next_offset());
        tip.first_time_ms.get_or_insert(header.max_time_ms);
        if header.max_time_ms > tip.latest.map_or(-1, |latest| latest.time_ms) {
            tip.latest = Some(TimeEntry { time_ms: header.max_time_ms, offset });
        }
        if position - tip.indexed_position > interval_bytes {
            tip.indexed_position = position;
            self.push(0, &self.relative(offset), &(position as u32).to_be_bytes());
            self.note_latest_time();
        }
    }

    /// Also called when a segment is closed: retention takes its age from the last entry.
    pub fn note_latest_time(&mut self) {
        if let Some(latest) = self.tip.latest.filter(|latest| Some(latest.time_ms) > self.tip.indexed_time_ms) {
            self.tip.indexed_time_ms = Some(latest.time_ms);
            self.push(1, &latest.time_ms.to_be_bytes(), &self.relative(latest.offset));
        }
    }

    /// The time index keeps one slot for its closing entry.
    pub fn is_full(&self, max_bytes: u64) -> bool {
        let [offsets, times] = self.tip.seals;
        offsets.bytes + OffsetEntry::BYTES as u64 > max_bytes || times.bytes + 2 * TimeEntry::BYTES as u64 > max_bytes
    }

    fn relative(&self, offset: u64) -> [u8; 4] {
        ((offset - self.tip.base) as u32).to_be_bytes()
    }

    fn push(&mut self, file: usize, first: &[u8], second: &[u8]) {
        let unwritten = &mut self.unwritten[file];
        let start = unwritten.len();
        unwritten.extend(first.iter().chain(second));
        self.tip.seals[file] = self.tip.seals[file].with(&unwritten[start..]);
    }
}
