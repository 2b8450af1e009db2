//! `shipper logs`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow};

use super::locate::StateArgs;
use super::{Failure, Outcome};
use crate::service::log;
use crate::telemetry::printable;

/// Show the end of an agent's own log file
#[derive(clap::Args)]
pub struct Args {
    /// Go on with new lines, across rotations
    #[arg(short = 'F', long)]
    follow: bool,
    /// How many of the last lines to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    lines: usize,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args) -> Outcome {
    let data_dir = args.state.find().map_err(|failure| match (failure, args.state.name()) {
        // As `tail` takes it.
        (Failure::Refused(cause), Some(count)) if count.parse::<usize>().is_ok() => {
            Failure::Refused(anyhow!("{cause:#} (-n names an agent; for so many lines, write --lines {count})"))
        }
        (failure, _) => failure,
    })?;
    let path = log::location(&data_dir)?.ok_or_else(|| {
        Failure::Failed(anyhow!(
            "this agent logs to its standard error, not to a file; under systemd, read that with \
             journalctl -u shipper@NAME, and elsewhere start it with --log-file"
        ))
    })?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let shown = runtime.block_on(show(&path, args.lines, args.follow));
    shown.with_context(|| format!("cannot show {}", path.display())).map_err(Failure::Failed)?;
    Ok(ExitCode::SUCCESS)
}

async fn show(path: &Path, lines: usize, follow: bool) -> io::Result<()> {
    // Followed first, so that a line that is written just now may come twice but is not left out.
    let mut followed = follow.then(linemux::MuxedLines::new).transpose()?;
    if let Some(followed) = &mut followed {
        followed.add_file(path).await?;
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start_of_last(lines, &file)?))?;
    for line in BufReader::new(file).split(b'\n') {
        print(&String::from_utf8_lossy(&line?))?;
    }
    while let Some(followed) = &mut followed
        && let Some(line) = followed.next_line().await?
    {
        print(line.line())?;
    }
    Ok(())
}

fn print(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(line))
}

/// Searches backwards, since the file may be large.
fn start_of_last(lines: usize, file: &File) -> io::Result<u64> {
    let (mut block, mut end, mut line_feeds) = ([0; 8192], file.metadata()?.len(), 0);
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        for index in memchr::memrchr_iter(b'\n', block) {
            if line_feeds == lines {
                return Ok(start + index as u64 + 1);
            }
            line_feeds += 1;
        }
        end = start;
    }
    Ok(0)
}
