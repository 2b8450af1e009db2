//! `shipper positions`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use serde_json::json;

use super::locate::StateArgs;
use super::{Failure, Outcome, output, positions_export};
use crate::agent::data_dir::DataDir;
use crate::disk::RealDisk;
use crate::flow::{Ledger, Table};
use crate::tail::SourceAccount;
use crate::telemetry::Meter;

/// List how far each file has been shipped, rewind or skip one, or export the positions to Flume
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    state: StateArgs,
    /// Only this source
    #[arg(long)]
    source: Option<String>,
    /// Ship this file again from its beginning; the agent must be stopped
    #[arg(long, value_name = "FILE", group = "action")]
    rewind: Option<PathBuf>,
    /// Give up the lines of this file that have not been shipped; the agent must be stopped
    #[arg(long, value_name = "FILE", group = "action")]
    skip: Option<PathBuf>,
    /// Print one JSON object for each file
    #[arg(long, group = "action")]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    Export(positions_export::Args),
}

pub fn run(args: Args) -> Outcome {
    if let Some(Command::Export(args)) = args.command {
        return positions_export::run(args);
    }
    let data_dir = args.state.find()?;
    let target = args.rewind.as_deref().or(args.skip.as_deref());
    let _lock = target.map(|_| DataDir::lock(&data_dir)).transpose().map_err(Failure::Refused)?;
    let sources = chosen_sources(&Ledger::read(&RealDisk, &data_dir)?, args.source.as_deref())?;
    match target {
        Some(path) => change(&sources, path, args.rewind.is_some(), &data_dir),
        None => Ok(output::print(list(&sources, args.json)).map(|()| ExitCode::SUCCESS)?),
    }
}

pub(super) fn chosen_sources(saved: &Table, name: Option<&str>) -> Result<Vec<SourceAccount>, Failure> {
    let mut sources = SourceAccount::all_in(saved)?;
    if let Some(name) = name {
        sources.retain(|source| source.name == name);
        if sources.is_empty() {
            return Err(Failure::Refused(anyhow!("no source named {name:?} has followed files")));
        }
    }
    Ok(sources)
}

fn list(sources: &[SourceAccount], as_json: bool) -> String {
    let width = sources.iter().map(|source| source.name.len()).fold("SOURCE".len(), usize::max);
    let mut text = String::new();
    if !as_json {
        text = format!("{:width$} {:>14} {:>14}  {:9}  FILE\n", "SOURCE", "OFFSET", "BEHIND", "STATE");
    }
    for (source, file) in sources.iter().flat_map(|source| source.files.iter().map(|file| (&source.name, file))) {
        let (offset, behind, state, path) = (file.offset, file.waiting(), file.state(), file.path());
        let _ = if as_json {
            let (path, state) = (path.to_string_lossy(), state.to_string());
            writeln!(
                text,
                "{}",
                json!({"source": source, "file": path, "offset": offset, "behind": behind, "state": state})
            )
        } else {
            writeln!(text, "{source:width$} {offset:>14} {behind:>14}  {state:9}  {path}")
        };
    }
    text
}

fn change(sources: &[SourceAccount], path: &Path, is_rewind: bool, data_dir: &Path) -> Outcome {
    let found: Vec<_> = sources.iter().filter_map(|source| Some((source, source.find(path)?))).collect();
    let (source, file) = match found[..] {
        [only] => only,
        [] => {
            let why = anyhow!("{} is not a file that has a position; `shipper positions` lists them", path.display());
            return Err(Failure::Refused(why));
        }
        _ => return Err(Failure::Refused(anyhow!("several sources read {}; choose with --source", path.display()))),
    };
    let ledger = Ledger::open(&RealDisk, data_dir, &Meter::new("positions"))?;
    let done = if is_rewind {
        source.rewind(file, &ledger).map(|()| format!("will be shipped again from its beginning, not {}", file.offset))
    } else {
        source.skip(file, path, &ledger).map(|bytes| format!("has {bytes} bytes skipped"))
    };
    let (done, proviso) = (
        done.map_err(Failure::Failed)?,
        if file.is_left_out() { "; it is not read until paths names it again" } else { "" },
    );
    output::print(format_args!("source {}: {} {done}{proviso}\n", source.name, file.path()))?;
    Ok(ExitCode::SUCCESS)
}
