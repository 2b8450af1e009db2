//! `shipper audit`.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::io;
use std::path::Path;
use std::process::ExitCode;

use super::locate::StateArgs;
use super::{Outcome, output};
use crate::agent::dead_letters::Shelf;
use crate::channel;
use crate::disk::RealDisk;
use crate::flow::Ledger;
use crate::tail::SourceAccount;

const COLUMNS: [&str; 6] = ["SIZE", "DELIVERED", "WAITING", "FILTERED", "DEAD-LETTER", "LOST"];
const LOST: usize = 5;

/// Account for every byte of every file; exits 1 if any was lost
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    state: StateArgs,
}

#[derive(Default)]
struct Report {
    text: String,
    totals: [u64; COLUMNS.len()],
    /// Losses of unknown size.
    vanished_files: u64,
}

pub fn run(args: Args) -> Outcome {
    let data_dir = args.state.find()?;
    let mut dead = dead_bytes(&data_dir)?;
    let mut report = Report::default();
    report.line(COLUMNS, "FILE");
    let saved = Ledger::read(&RealDisk, &data_dir)?;
    for source in SourceAccount::all_in(&saved)? {
        report.add_source(&source, &mut dead);
    }
    report.line(report.totals, "in all");
    for (dir, events) in channel::undelivered(saved.streams.into_values(), &RealDisk)? {
        report
            .remark(format_args!("of what was delivered, {events} events still wait in the channel {}", dir.display()));
    }
    if let bytes @ 1.. = dead.values().sum::<u64>() {
        report.remark(format_args!("of what was delivered, {bytes} more bytes are dead letters"));
    }
    output::print(&report.text)?;
    Ok(if report.totals[LOST] > 0 || report.vanished_files > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Report {
    fn line(&mut self, cells: [impl Display; COLUMNS.len()], subject: impl Display) {
        let _ = cells.iter().try_for_each(|cell| write!(self.text, "{cell:>13}"));
        let _ = writeln!(self.text, "  {subject}");
    }

    fn remark(&mut self, remark: impl Display) {
        let _ = writeln!(self.text, "    {remark}");
    }

    fn note_intercepted(&mut self, bytes: u64) {
        if bytes > 0 {
            self.remark(format_args!("filtered {bytes} bytes: dropped by an interceptor or the selector"));
        }
    }

    /// `parts` are the columns after the size, which is their sum.
    fn row(&mut self, parts: [u64; COLUMNS.len() - 1], subject: impl Display) {
        let cells = std::array::from_fn(|column| if column == 0 { parts.iter().sum() } else { parts[column - 1] });
        self.totals.iter_mut().zip(cells).for_each(|(total, cell)| *total += cell);
        self.line(cells, subject);
    }

    fn add_source(&mut self, source: &SourceAccount, dead: &mut BTreeMap<String, u64>) {
        let name = &source.name;
        for file in &source.files {
            let dead = dead.remove(&file.stream.to_string()).unwrap_or(0).min(file.delivered());
            let [skipped, lost] = [file.skipped(), file.lost()].map(|gap| gap.map_or(0, |gap| gap.bytes));
            let subject = format_args!("{name}: {} ({})", file.path(), file.state());
            let left_out = file.unread() - file.waiting();
            self.row(
                [file.delivered() - dead, file.waiting(), skipped + left_out + file.filtered(), dead, lost],
                subject,
            );
            self.note_intercepted(file.filtered());
            if left_out > 0 {
                self.remark(format_args!("filtered {left_out} bytes: the source's patterns no longer name the file"));
            }
            if let Some(gap) = file.skipped() {
                self.remark(format_args!("filtered {} bytes: {}", gap.bytes, gap.reason));
            }
            if let Some(gap) = file.lost() {
                self.remark(format_args!("lost {gap}"));
            }
        }
        let past = &source.past;
        if past.files > 0 {
            let [skipped, lost]: [u64; 2] = [&past.skipped_bytes, &past.lost_bytes].map(|bytes| bytes.values().sum());
            let parts = [past.delivered_bytes, 0, past.filtered_bytes + skipped, 0, lost];
            self.row(parts, format_args!("{name}: {} earlier files", past.files));
            self.note_intercepted(past.filtered_bytes);
            for (what, totals) in [("filtered", &past.skipped_bytes), ("lost", &past.lost_bytes)] {
                totals.iter().for_each(|(reason, bytes)| self.remark(format_args!("{what} {bytes} bytes: {reason}")));
            }
            past.losses.iter().for_each(|(path, gap)| self.remark(format_args!("{path}: lost {gap}")));
        }
        if past.vanished_files > 0 {
            let files = past.vanished_files;
            self.vanished_files += files;
            self.remark(format_args!(
                "{name}: lost {files} files of unknown size, deleted before they could be opened"
            ));
        }
    }
}

/// The bytes of the dead letters of all sinks and sources, line feeds included, by stream.
fn dead_bytes(data_dir: &Path) -> io::Result<BTreeMap<String, u64>> {
    let mut bytes = BTreeMap::new();
    for shelf in Shelf::all(&RealDisk::shared(), data_dir)?.into_values().flatten() {
        for (stream, size) in shelf.undelivered_bytes()? {
            *bytes.entry(stream).or_default() += size;
        }
    }
    Ok(bytes)
}
