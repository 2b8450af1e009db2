use std::io;
use std::path::Path;

use super::super::printer::Printer;
use super::{Args, SegmentFile, open};
use crate::segment_log::Window;
use crate::segment_log::batch::Header;
use crate::segment_log::index::{Entry, MAX_INDEX_BYTES, OffsetEntry, TimeEntry};

const ABORTED_TRANSACTION_BYTES: usize = 34;

fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let mut window = open(path)?;
    if window.length() > MAX_INDEX_BYTES {
        return Err(io::Error::other(format!("{} is larger than the limit of 256 MiB for an index", path.display())));
    }
    Ok(window.read(0, window.length() as usize)?.to_vec())
}

/// Every slot, padding included.
fn slots<E: Entry>(content: &[u8], base: u64) -> impl DoubleEndedIterator<Item = E> + Clone {
    content.chunks_exact(E::BYTES).map(move |bytes| E::parse(bytes, base))
}

/// What a broker looks at when it starts. `last_offset` is that of the last slot.
fn check_sanity<E: Entry>(
    file: &SegmentFile,
    content: &[u8],
    last_offset: Option<u64>,
    printer: &mut Printer,
) -> io::Result<()> {
    let whole = (content.len() - content.len() % E::BYTES) as u64;
    let base = file.base_offset()?;
    if last_offset.is_some_and(|offset| offset - base > i32::MAX as u64) {
        return Err(file.invalid(whole - E::BYTES as u64, "the last offset is below the segment's base offset"));
    }
    if whole < content.len() as u64 {
        return Err(file.invalid(whole, "the file does not end with a whole entry"));
    }
    printer.line(format_args!("{} passed sanity check.", file.path.display()))
}

pub fn dump_offsets(file: &SegmentFile, args: &Args, printer: &mut Printer) -> io::Result<()> {
    let (base, content, mut log) = (file.base_offset()?, read_whole(&file.path)?, open(&file.sibling("log"))?);
    let entries = slots::<OffsetEntry>(&content, base);
    let Some(last) = entries.clone().next_back() else {
        return printer.line(format_args!("{} is empty.", file.path.display()));
    };
    if args.index_sanity_check {
        return check_sanity::<OffsetEntry>(file, &content, Some(last.offset), printer);
    }
    let mut mismatches = Vec::new();
    for (slot, entry) in entries.enumerate().take_while(|(slot, entry)| *slot == 0 || entry.offset != base) {
        let nowhere =
            |_| file.invalid((slot * OffsetEntry::BYTES) as u64, format!("the entry ({entry}) points at no batch"));
        let header = log.header(entry.position)?.map_err(nowhere)?;
        if header.last_offset() != entry.offset {
            mismatches.push(format!("  Index offset: {}, log offset: {}", entry.offset, header.last_offset()));
        }
        if !args.verify_index_only {
            printer.line(entry)?;
        }
    }
    complain("Mismatches in :", file, &mismatches, printer)
}

pub fn dump_times(file: &SegmentFile, args: &Args, printer: &mut Printer) -> io::Result<()> {
    let (base, content, mut log) = (file.base_offset()?, read_whole(&file.path)?, open(&file.sibling("log"))?);
    let entries = slots::<TimeEntry>(&content, base);
    if args.index_sanity_check {
        let (first, last) = (entries.clone().next(), entries.clone().next_back());
        if first.zip(last).is_some_and(|(first, last)| last.time_ms < first.time_ms) {
            let position = (content.len() / TimeEntry::BYTES - 1) * TimeEntry::BYTES;
            return Err(file.invalid(position as u64, "the last time is before the first"));
        }
        return check_sanity::<TimeEntry>(file, &content, last.map(|last| last.offset), printer);
    }
    let offsets = read_whole(&file.sibling("index"))?;
    let offsets: Vec<OffsetEntry> =
        slots(&offsets, base).take_while(|entry: &OffsetEntry| entry.position > 0).collect();
    let (mut mismatches, mut disordered, mut not_found, mut previous_ms) = (Vec::new(), Vec::new(), Vec::new(), -1);
    for (_, entry) in entries.enumerate().take_while(|(slot, entry)| *slot == 0 || entry.offset != base) {
        let TimeEntry { time_ms, offset } = entry;
        let start = offsets[..offsets.partition_point(|indexed| indexed.offset <= offset)].last();
        match find_batch(&mut log, start.map_or(0, |start| start.position), offset)? {
            Some(header) if header.last_offset() == offset => {
                if header.max_time_ms != time_ms {
                    mismatches.push(format!("  Index timestamp: {time_ms}, log timestamp: {}", header.max_time_ms));
                }
                if previous_ms >= time_ms {
                    disordered
                        .push(format!("  Index timestamp: {time_ms}, Previously indexed timestamp: {previous_ms}"));
                }
            }
            found => {
                let found = found.map_or(-1, |header| header.last_offset() as i64);
                not_found.push(format!("  Indexed offset: {offset}, found log offset: {found}"));
            }
        }
        if !args.verify_index_only {
            printer.line(entry)?;
        }
        previous_ms = time_ms;
    }
    complain("Found timestamp mismatch in :", file, &mismatches, printer)?;
    complain("Found out of order timestamp in :", file, &disordered, printer)?;
    complain("The following indexed offsets are not found in the log of ", file, &not_found, printer)
}

/// The first batch from `position` on that reaches `offset`.
fn find_batch(log: &mut Window, mut position: u64, offset: u64) -> io::Result<Option<Header>> {
    while let Ok(header) = log.header(position)? {
        if header.last_offset() >= offset {
            return Ok(Some(header));
        }
        position += header.size as u64;
    }
    Ok(None)
}

fn complain(title: &str, file: &SegmentFile, lines: &[String], printer: &mut Printer) -> io::Result<()> {
    if !lines.is_empty() {
        printer.complain(format_args!("{title}{}", file.path.display()))?;
    }
    lines.iter().try_for_each(|line| printer.complain(line))
}

pub fn dump_transactions(file: &SegmentFile, printer: &mut Printer) -> io::Result<()> {
    for entry in read_whole(&file.path)?.as_chunks::<ABORTED_TRANSACTION_BYTES>().0 {
        printer.number("version: ", i16::from_be_bytes([entry[0], entry[1]]));
        let labels = [" producerId: ", " firstOffset: ", " lastOffset: ", " lastStableOffset: "];
        for (label, field) in labels.into_iter().zip(entry[2..].as_chunks().0) {
            printer.number(label, i64::from_be_bytes(*field));
        }
        printer.end_line()?;
    }
    Ok(())
}
