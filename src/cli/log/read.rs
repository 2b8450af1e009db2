//! `shipper log read`.

use std::io;
use std::ops::Range;
use std::process::ExitCode;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::json_line::JsonLine;
use super::printer::Printer;
use super::target::Target;
use crate::cli::Outcome;
use crate::event::now_ms;
use crate::segment_log::batch::{Flaw, Inflater, Record, Records};
use crate::segment_log::{Committed, Moment, PartitionDir, Reader, Step};

const FOLLOW_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Print the committed records of a topic, one partition after another
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Start at this offset [default: the start of the log]
    #[arg(long, value_name = "N")]
    from_offset: Option<u64>,
    /// Only records of this time or later: 2026-03-01T12:00:00Z, "2026-03-01 12:00" (local), 2h (ago), or milliseconds
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<Moment>,
    /// Only records before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<Moment>,
    /// End after this many records
    #[arg(long, value_name = "N")]
    max: Option<u64>,
    /// Wait for new records
    #[arg(short, long)]
    follow: bool,
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Each value and a line feed
    Text,
    /// An object a line, with topic, partition, offset, timestamp, key, value and headers
    Json,
}

struct Reading {
    printer: Printer,
    format: Format,
    times_ms: Range<i64>,
    records_left: u64,
    has_skipped: bool,
}

pub fn run(args: Args) -> Outcome {
    let partitions = args.target.partitions_of_one_topic()?;
    let read_commit = || Committed::read(&*partitions[0].disk, &partitions[0].topic);
    let mut reading = Reading {
        printer: Printer::new(),
        format: args.format,
        times_ms: args.since.as_ref().map_or(i64::MIN, |since| since.ms)..args.until.map_or(i64::MAX, |until| until.ms),
        records_left: args.max.unwrap_or(u64::MAX),
        has_skipped: false,
    };
    let mut committed = read_commit()?;
    let log_id = committed.as_ref().map(|committed| committed.id);
    let mut readers = Vec::new();
    for partition in &partitions {
        let view = partition.view_at(committed.as_ref())?;
        let start =
            args.since.as_ref().map_or(Ok(view.start_offset), |since| partition.offset_before(&view, since.ms))?;
        match args.from_offset {
            Some(offset) if offset < view.start_offset => {
                reading.printer.complain(format_args!("{partition} starts at offset {}", view.start_offset))?;
            }
            Some(offset) if offset > view.end_offset && !args.follow => {
                reading.printer.complain(format_args!("{partition} ends at offset {}", view.end_offset))?;
            }
            _ => {}
        }
        readers.push(Reader::new(partition.cursor(start.max(args.from_offset.unwrap_or(0)), view.tip)));
    }
    let (mut is_last_round, mut inflater) = (!args.follow, Inflater::default());
    loop {
        for (partition, reader) in partitions.iter().zip(&mut readers) {
            reader.set_end(partition.tip(committed.as_ref()).map(|tip| tip.end_offset))?;
            reading.catch_up(partition, reader, &mut inflater)?;
            if !args.follow {
                // Frees its file and buffer.
                reader.cursor.seek(u64::MAX);
            }
        }
        reading.printer.flush()?;
        if is_last_round || reading.records_left == 0 || has_reader_left()? {
            return Ok(if reading.has_skipped { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        is_last_round = now_ms() >= reading.times_ms.end;
        committed = read_commit()?;
        if log_id.is_some() && committed.as_ref().map(|committed| committed.id) != log_id {
            return Err(io::Error::other(format!("{} was removed or replaced", partitions[0].topic)).into());
        }
    }
}

/// Waits a moment, and says whether the other end of standard output has closed.
fn has_reader_left() -> io::Result<bool> {
    let stdout = io::stdout();
    match poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&FOLLOW_POLL)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        polled => Ok(polled? > 0),
    }
}

impl Reading {
    fn catch_up(&mut self, partition: &PartitionDir, reader: &mut Reader, inflater: &mut Inflater) -> io::Result<()> {
        let mut json = matches!(self.format, Format::Json).then(|| JsonLine::new(partition));
        while self.records_left > 0 {
            let start = reader.cursor.offset();
            let gap = match reader.step()? {
                Step::End => break,
                Step::Gap(gap) => gap,
                Step::Batch(header) if header.max_time_ms < self.times_ms.start => continue,
                Step::Batch(header) => {
                    let flaw = match inflater.records(&header, reader.cursor.scanner().bytes(&header)?) {
                        Ok(records) => self.print_from(start, records, json.as_mut())?,
                        Err(flaw) => Some(flaw),
                    };
                    let Some(flaw) = flaw else { continue };
                    reader.blame(&header, start, flaw)
                }
            };
            self.has_skipped = true;
            self.printer.complain(format_args!("{partition}: {gap}"))?;
        }
        Ok(())
    }

    /// Returns the flaw at which the records end, if any.
    fn print_from(
        &mut self,
        start: u64,
        records: Records,
        mut json: Option<&mut JsonLine>,
    ) -> io::Result<Option<Flaw>> {
        for record in records {
            match record {
                Ok(record) if record.offset < start || !self.times_ms.contains(&record.fields.time_ms) => {}
                Ok(_) if self.records_left == 0 => break,
                Ok(record) => self.records_left -= print(&mut self.printer, json.as_deref_mut(), &record)?,
                Err(flaw) => return Ok(Some(flaw)),
            }
        }
        Ok(None)
    }
}

/// Returns how many records it has printed: as text, a tombstone has no value to show.
#[inline]
fn print(printer: &mut Printer, json: Option<&mut JsonLine>, record: &Record) -> io::Result<u64> {
    match (json, record.fields.value) {
        (None, None) => return Ok(0),
        (None, Some(value)) => printer.data(value),
        (Some(json), _) => printer.data_from(|line| json.push(record, line))?,
    };
    printer.end_line().map(|()| 1)
}
