//! `shipper log dump`. Standard output is that of Kafka 4.2's DumpLogSegments, oddities included.

mod indexes;
mod records;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::printer::Printer;
use crate::cli::{Outcome, output};
use crate::disk::{Disk, RealDisk};
use crate::segment_log::Window;

/// Print segment files as Kafka's kafka-dump-log does
#[derive(clap::Args)]
pub struct Args {
    /// Files that end in .log, .index, .timeindex or .txnindex
    #[arg(long, required = true, value_name = "FILE,...", value_delimiter = ',', num_args = 1..)]
    files: Vec<String>,
    /// Print each record with its key and value
    #[arg(long)]
    print_data_log: bool,
    /// Print each record, not only each batch
    #[arg(long)]
    deep_iteration: bool,
    /// Only check the length and the ends of an index
    #[arg(long)]
    index_sanity_check: bool,
    /// Compare an index with its log without printing it
    #[arg(long)]
    verify_index_only: bool,
}

/// A file to dump, which need not lie in a partition.
struct SegmentFile {
    path: PathBuf,
    name: String,
}

impl SegmentFile {
    fn stem(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    fn base_offset(&self) -> io::Result<u64> {
        let base = self.stem().parse::<i64>().ok().and_then(|base| base.try_into().ok());
        base.ok_or_else(|| {
            self.invalid(0, "a segment's name starts with its base offset, as in 00000000000000000000.log")
        })
    }

    fn sibling(&self, kind: &str) -> PathBuf {
        self.path.with_file_name(format!("{}.{kind}", self.stem()))
    }

    fn invalid(&self, position: u64, why: impl std::fmt::Display) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("{} at position {position}: {why}", self.path.display()))
    }
}

fn open(path: &Path) -> io::Result<Window> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::other(format!("{} is not a regular file", path.display())));
    }
    Window::new(RealDisk.open_read(path)?)
}

pub fn run(args: Args) -> Outcome {
    let (mut printer, mut code) = (Printer::new(), ExitCode::SUCCESS);
    for given in args.files.iter().filter(|given| !given.is_empty()) {
        // Java drops doubled and final slashes from a path.
        let parts: Vec<_> = given.split('/').filter(|part| !part.is_empty()).collect();
        let shown = format!("{}{}", if given.starts_with('/') { "/" } else { "" }, parts.join("/"));
        printer.line(format_args!("Dumping {shown}"))?;
        let file = SegmentFile { name: parts.last().copied().unwrap_or_default().to_owned(), path: shown.into() };
        let dumped = match file.name.rsplit_once('.').map(|(_, kind)| kind) {
            Some("log") => records::dump(&file, &args, &mut printer),
            Some("index") => indexes::dump_offsets(&file, &args, &mut printer),
            Some("timeindex") => indexes::dump_times(&file, &args, &mut printer),
            Some("txnindex") => indexes::dump_transactions(&file, &mut printer),
            _ => printer.complain(format_args!("Ignoring unknown file {}", file.path.display())),
        };
        match dumped {
            Err(error) if output::is_closed_pipe(&error) => return Err(error.into()),
            Err(error) => {
                printer.complain(format_args!("error: {error}"))?;
                code = ExitCode::FAILURE;
            }
            Ok(()) => {}
        }
    }
    printer.flush()?;
    Ok(code)
}
