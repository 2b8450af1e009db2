//! Whether a segment's records and indexes agree.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::batch::{Header, Inflater};
use super::index::{Entry, Index, OffsetEntry, TimeEntry, Tip};
use super::scanner::{Damage, Found, Scanner};
use super::segment::{LOG, Segment};
use super::window::Window;
use crate::disk::Disk;

/// Something wrong at one place in one file.
#[derive(Debug)]
pub struct Problem {
    pub path: PathBuf,
    pub position: u64,
    pub what: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at position {}: {}", self.path.display(), self.position, self.what)
    }
}

impl From<Damage> for Problem {
    fn from(Damage { segment, bytes, flaw }: Damage) -> Self {
        let what = format!("{flaw} ({} bytes)", bytes.end - bytes.start);
        Self { path: segment.path(LOG), position: bytes.start, what }
    }
}

/// Where a segment has to end.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// Below the base offset of the next one.
    Closed { next_base: u64 },
    /// Exactly here; what follows is not committed.
    Committed(Tip),
    /// Anywhere. A batch may be half written if `is_growing`.
    Open { is_growing: bool },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
}

/// Looks only at the indexes and the last batch headers of a closed segment.
pub fn looks_sound(disk: &dyn Disk, segment: &Segment, next_base: u64, interval_bytes: u64) -> io::Result<bool> {
    let indexes = (Index::<OffsetEntry>::load(disk, segment)?, Index::<TimeEntry>::load(disk, segment)?);
    let (Some(offsets), Some(times)) = indexes else { return Ok(false) };
    let (mut entry, latest) = (offsets.entries.last(), times.entries.last());
    if !offsets.is_tidy() || !times.is_tidy() || latest.is_some_and(|latest| latest.offset >= next_base) {
        return Ok(false);
    }
    let mut window = Window::new(disk.open_read(&segment.path(LOG))?)?;
    let indexed = entry.map_or(0, |entry| entry.position);
    let mut position = indexed;
    while position < window.length() {
        let Ok(header) = window.header(position)? else { return Ok(false) };
        if position - indexed > interval_bytes
            || entry.take().is_some_and(|entry| entry.offset != header.last_offset())
            || header.max_time_ms > latest.map_or(-1, |latest| latest.time_ms)
            || header.last_offset() >= next_base
        {
            return Ok(false);
        }
        position += header.size as u64;
    }
    Ok(entry.is_none())
}

/// Reads a whole segment: every CRC, record, offset and index entry. A segment that is gone passes.
pub fn verify(
    disk: &Arc<dyn Disk>,
    segment: &Segment,
    bound: Bound,
    report: &mut dyn FnMut(Problem),
) -> io::Result<Totals> {
    let mut totals = Totals::default();
    // Indexes first: a writer adds an entry only after its batch.
    let mut offsets = Entries::<OffsetEntry>::load(&**disk, segment)?;
    let mut times = Entries::<TimeEntry>::load(&**disk, segment)?;
    let Some(mut scanner) = Scanner::open(disk, segment)? else { return Ok(totals) };
    let (mut inflater, mut latest_ms, mut is_damaged) = (Inflater::default(), -1, false);
    let in_log = |position, what| Problem { path: segment.path(LOG), position, what };
    let (limit_bytes, limit_offset) = match bound {
        Bound::Closed { next_base } => (u64::MAX, next_base),
        Bound::Committed(tip) => (tip.bytes, tip.end_offset),
        Bound::Open { .. } => (u64::MAX, u64::MAX),
    };
    while scanner.position() < limit_bytes {
        let position = scanner.position();
        match scanner.scan()? {
            Found::Batch(header) => {
                if header.last_offset() >= limit_offset {
                    let what = format!("offset {} lies beyond the segment's end, {limit_offset}", header.last_offset());
                    report(in_log(position, what));
                }
                let records = inflater.records(&header, scanner.bytes(&header)?);
                match records.and_then(|mut records| records.try_fold(0, |count, record| record.map(|_| count + 1))) {
                    Ok(count) => totals.records += count,
                    Err(flaw) => report(scanner.blame(&header, flaw).into()),
                }
                (totals.batches, totals.bytes) = (totals.batches + 1, totals.bytes + header.size as u64);
                latest_ms = latest_ms.max(header.max_time_ms);
                offsets.check(|entry| entry.position <= position, |entry| points_at(entry, position, &header), report);
                let is_right = |entry: &TimeEntry| is_damaged || entry.time_ms == latest_ms;
                times.check(|entry| entry.offset <= header.last_offset(), is_right, report);
            }
            Found::Damage(damage, offset) => {
                is_damaged = true;
                offsets.check(|entry| entry.position < damage.bytes.end, |_| true, report);
                times.check(|entry| entry.offset < offset, |_| true, report);
                report(damage.into());
            }
            Found::End(Some(damage)) if !matches!(bound, Bound::Open { is_growing: true }) => {
                report(damage.into());
                return Ok(totals);
            }
            Found::End(_) if limit_bytes < u64::MAX => {
                report(in_log(position, format!("the file ends here, but {limit_bytes} bytes were committed")));
                return Ok(totals);
            }
            Found::End(_) => break,
        }
    }
    let is_closed = matches!(bound, Bound::Closed { .. });
    if is_closed && times.last().map_or(-1, |entry| entry.time_ms) < latest_ms && times.index.is_some() {
        report(times.problem(format!("the entry for the segment's largest time, {latest_ms}, is missing")));
    }
    if let Bound::Committed(tip) = bound {
        offsets.check_reaches(tip.seals[0].bytes, report);
        times.check_reaches(tip.seals[1].bytes, report);
    } else {
        offsets.check(|_| true, |_| false, report);
        times.check(|_| true, |_| false, report);
    }
    offsets.check_file(is_closed, report);
    times.check_file(is_closed, report);
    Ok(totals)
}

fn points_at(entry: &OffsetEntry, position: u64, header: &Header) -> bool {
    // Old brokers indexed several batches as one, so their entries may name a later offset.
    entry.position == position && (entry.offset == header.last_offset() || header.magic < 2)
}

/// The entries of one index, checked in step with the batches.
struct Entries<E> {
    path: PathBuf,
    index: Option<Index<E>>,
    checked: usize,
    /// One wrong entry can make all later ones look wrong, so only the first is reported.
    has_failed: bool,
}

impl<E: Entry + fmt::Display> Entries<E> {
    fn load(disk: &dyn Disk, segment: &Segment) -> io::Result<Self> {
        Ok(Self { path: segment.path(E::KIND), index: Index::load(disk, segment)?, checked: 0, has_failed: false })
    }

    fn entries(&self) -> &[E] {
        self.index.as_ref().map_or(&[], |index| &index.entries)
    }

    fn last(&self) -> Option<&E> {
        self.entries().last()
    }

    fn problem(&self, what: String) -> Problem {
        Problem { path: self.path.clone(), position: (self.checked * E::BYTES) as u64, what }
    }

    fn check(&mut self, is_due: impl Fn(&E) -> bool, is_right: impl Fn(&E) -> bool, report: &mut dyn FnMut(Problem)) {
        while let Some(entry) = self.entries().get(self.checked).filter(|entry| !self.has_failed && is_due(entry)) {
            if is_right(entry) && self.entries()[..self.checked].last().is_none_or(|earlier| entry.follows(earlier)) {
                self.checked += 1;
            } else {
                report(self.problem(format!("the entry ({entry}) does not match the records")));
                self.has_failed = true;
            }
        }
    }

    /// The entries that match the records must fill the committed part of the file.
    fn check_reaches(&self, committed_bytes: u64, report: &mut dyn FnMut(Problem)) {
        if self.index.is_some() && !self.has_failed && ((self.checked * E::BYTES) as u64) < committed_bytes {
            report(self.problem("a committed entry is missing, or does not match the records".into()));
        }
    }

    fn check_file(&self, is_closed: bool, report: &mut dyn FnMut(Problem)) {
        match &self.index {
            None => report(self.problem("the file is missing".into())),
            Some(index)
                if index.file_bytes % E::BYTES as u64 != 0 || (is_closed && !self.has_failed && !index.is_tidy()) =>
            {
                report(self.problem("the file does not end with a whole entry".into()));
            }
            Some(_) => {}
        }
    }
}
