//! Bringing a partition back to its commit record, and mending what damage has done to it.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::active::ActiveSegment;
use super::batch::Flaw;
use super::check::{self, Bound};
use super::index::{self, Entry, Indexer, OffsetEntry, Seal, TimeEntry, Tip};
use super::partition::{Partition, Workspace};
use super::scanner::{Damage, Found, Scanner};
use super::segment::{LOG, Segment};
use super::{Role, Store, swap};
use crate::disk::if_found;
use crate::telemetry::Incident;

const INDEXES_REBUILT: Incident = Incident::warning("indexes_rebuilt");
const DAMAGE_SET_ASIDE: Incident = Incident::warning("damaged_bytes_set_aside");
const RECORDS_LOST: Incident = Incident::loss("records_damaged");
/// In a queue they may have been delivered already; its reader reports those that were not.
const QUEUED_RECORDS_DAMAGED: Incident = Incident::warning("queued_records_damaged");

/// A start reads this much of the end of a partition in full, where a failing disk leaves its marks.
const RECHECKED_BYTES: u64 = 16 << 20;

/// Cuts what was never committed. With no `tip`, all whole batches are kept.
pub fn recover(
    store: &Store,
    dir: &Arc<Path>,
    tip: Option<&Tip>,
    at_start: bool,
    work: &mut Workspace,
) -> io::Result<Partition> {
    let disk = &*store.disk;
    if at_start {
        swap::settle(store, dir, u64::MAX)?;
    }
    let mut segments = Segment::list(disk, dir)?;
    let base = tip.map(|tip| tip.base).or(segments.last().map(|last| last.base)).unwrap_or(0);
    while let Some(uncommitted) = segments.pop_if(|segment| segment.base > base) {
        uncommitted.remove(disk)?;
    }
    disk.sync_dir(dir)?;
    let segment = Segment { dir: dir.clone(), base };
    let budget = RECHECKED_BYTES.saturating_sub(disk.length(&segment.path(LOG))?.unwrap_or(0));
    let exists = segments.pop_if(|last| last.base == base).is_some();
    if at_start {
        check_closed(store, &segments, base, budget)?;
    }
    if !exists {
        let end_offset = tip.map_or(0, |tip| tip.end_offset);
        report_lost(store, base..end_offset, format_args!("{} is gone", segment.path(LOG).display()));
        disk.create(&segment.path(LOG), store.file_mode)?;
    }
    let records = disk.open(&segment.path(LOG))?;
    if let Some(tip) = tip {
        if records.length()? > tip.bytes {
            records.set_length(tip.bytes)?;
            records.sync()?;
        }
        if records.length()? == tip.bytes
            && let Some(indexer) = reload_indexes(store, &segment, tip)?
            && (!at_start || ends_whole(store, &segment, tip)?)
        {
            return Ok(Partition::new(ActiveSegment::resume(store, segment, records, indexer)?));
        }
    }
    let end_offset = tip.map(|tip| tip.end_offset);
    let (mut indexer, has_moved) = mend(store, &segment, end_offset.filter(|_| exists), true)?;
    let has_moved = has_moved || end_offset.is_some_and(|end| end != indexer.tip.end_offset);
    // Offsets that were committed are never used again, even if their records are lost.
    indexer.tip.end_offset = end_offset.unwrap_or(indexer.tip.end_offset);
    let records = disk.open(&segment.path(LOG))?;
    records.sync()?;
    let mut partition = Partition::new(ActiveSegment::resume(store, segment, records, indexer)?);
    if has_moved {
        partition.roll(store, work)?;
    }
    Ok(partition)
}

/// The committed part of the active segment's indexes, if it has survived.
fn reload_indexes(store: &Store, segment: &Segment, tip: &Tip) -> io::Result<Option<Indexer>> {
    fn reload<E: Entry>(store: &Store, segment: &Segment, seal: Seal) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = if_found(store.disk.open_read(&segment.path(E::KIND)))? else { return Ok(None) };
        let mut content = vec![0; seal.bytes.min(file.length()?) as usize];
        file.read_at(&mut content, 0)?;
        Ok((Seal::of::<E>(&content) == seal).then_some(content))
    }
    let offsets = reload::<OffsetEntry>(store, segment, tip.seals[0])?;
    let times = reload::<TimeEntry>(store, segment, tip.seals[1])?;
    Ok(offsets.zip(times).map(|unwritten| Indexer { tip: *tip, unwritten: unwritten.into() }))
}

fn ends_whole(store: &Store, segment: &Segment, tip: &Tip) -> io::Result<bool> {
    let mut scanner = Scanner::open_existing(&store.disk, segment)?;
    let is_early_enough = |entry: &OffsetEntry| entry.position + RECHECKED_BYTES <= tip.bytes;
    if let Some(entry) = index::search(&*store.disk, segment, is_early_enough)? {
        scanner.jump(entry)?;
    }
    loop {
        match scanner.scan()? {
            Found::Batch(_) => {}
            Found::End(None) => return Ok(scanner.next_offset() == tip.end_offset),
            _ => return Ok(false),
        }
    }
}

/// Mends the closed segments that need it. The newest `budget` bytes are read in full.
fn check_closed(store: &Store, segments: &[Segment], mut next_base: u64, mut budget: u64) -> io::Result<()> {
    let interval_bytes = store.settings.index_interval_bytes as u64;
    for segment in segments.iter().rev() {
        let mut is_sound = check::looks_sound(&*store.disk, segment, next_base, interval_bytes)?;
        if is_sound && budget > 0 {
            budget = budget.saturating_sub(store.disk.length(&segment.path(LOG))?.unwrap_or(0));
            if budget > 0 {
                check::verify(&store.disk, segment, Bound::Closed { next_base }, &mut |_| is_sound = false)?;
            }
        }
        if !is_sound {
            mend_closed(store, segment, next_base)?;
        }
        next_base = segment.base;
    }
    Ok(())
}

/// Sets the damage in a closed segment aside, and rebuilds its indexes.
pub fn mend_closed(store: &Store, segment: &Segment, next_base: u64) -> io::Result<()> {
    let (mut indexer, _) = mend(store, segment, Some(next_base), false)?;
    store.close_indexes(segment, &mut indexer)?;
    store.disk.sync_dir(&segment.dir)
}

/// Leaves only good batches below `end_offset` in a segment. Returns their index entries, and
/// whether anything had to go.
fn mend(store: &Store, segment: &Segment, end_offset: Option<u64>, is_active: bool) -> io::Result<(Indexer, bool)> {
    let mut scanner = Scanner::open_existing(&store.disk, segment)?;
    let (mut indexer, mut damaged) = (Indexer::new(Tip::empty(segment.base)), Vec::new());
    let (end, length) = (end_offset.unwrap_or(u64::MAX), scanner.window().length());
    loop {
        let (next_offset, position) = (indexer.tip.end_offset, scanner.position());
        let rest = match scanner.scan()? {
            Found::Batch(header) if header.last_offset() < end => {
                indexer.add(&header, store.settings.index_interval_bytes as u64);
                continue;
            }
            Found::Damage(damage, offset) => {
                damaged.push((damage, next_offset..offset.min(end)));
                continue;
            }
            Found::Batch(_) => Some(Damage { segment: segment.clone(), bytes: position..length, flaw: Flaw::Offsets }),
            Found::End(rest) => rest,
        };
        let next_offset = damaged.last().map_or(next_offset, |(_, offsets)| offsets.end.max(next_offset));
        let offsets = next_offset..end_offset.unwrap_or(next_offset);
        match rest {
            Some(damage) => damaged.push((damage, offsets)),
            None if is_active => {
                report_lost(store, offsets, format_args!("{} was cut short", segment.path(LOG).display()))
            }
            None => {}
        }
        break;
    }
    if damaged.is_empty() {
        if length > 0 {
            let message = format!("rebuilt the indexes of {}", segment.path(LOG).display());
            store.meter.report(INDEXES_REBUILT, 1, message);
        }
        return Ok((indexer, false));
    }
    for (damage, offsets) in &damaged {
        set_aside(store, damage, offsets.clone())?;
    }
    if damaged[0].0.bytes.start == indexer.tip.bytes {
        let records = store.disk.open(&segment.path(LOG))?;
        records.set_length(indexer.tip.bytes)?;
        records.sync()?;
    } else {
        let (rewrite, mut from, mut written) = (swap::begin(store, segment)?, 0, 0);
        for hole in damaged.iter().map(|(damage, _)| damage.bytes.clone()).chain(std::iter::once(length..length)) {
            scanner.window().copy(from..hole.start, &*rewrite, written)?;
            (from, written) = (hole.end, written + hole.start - from);
        }
        swap::commit(store, &*rewrite, segment, &[])?;
    }
    Ok((indexer, true))
}

/// Keeps a copy of damaged bytes that are about to leave the log, and reports the offsets that they held.
pub fn set_aside(store: &Store, damage: &Damage, offsets: Range<u64>) -> io::Result<()> {
    let copy = damage.set_aside(&*store.disk)?;
    let message = format_args!("{damage}; those bytes were moved to {}", copy.display());
    store.meter.report(DAMAGE_SET_ASIDE, damage.bytes.end - damage.bytes.start, message);
    report_lost(store, offsets, format_args!("{} was damaged", damage.segment.path(LOG).display()));
    Ok(())
}

fn report_lost(store: &Store, offsets: Range<u64>, cause: std::fmt::Arguments) {
    if !offsets.is_empty() {
        let incident = if store.role == Role::Queue { QUEUED_RECORDS_DAMAGED } else { RECORDS_LOST };
        let message = format_args!("the records at offsets {} to {} are lost: {cause}", offsets.start, offsets.end - 1);
        store.meter.report(incident, offsets.end - offsets.start, message);
    }
}
