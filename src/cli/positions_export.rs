//! `shipper positions export`.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::locate::StateArgs;
use super::positions::chosen_sources;
use super::{Failure, Outcome, output};
use crate::agent::data_dir::DataDir;
use crate::agent::undelivered;
use crate::disk::RealDisk;
use crate::flow::{Ledger, Table};
use crate::tail::{FlumePosition, SourceAccount};

/// Flume may run as another user.
const FILE_MODE: u32 = 0o644;

/// Write the positions as Flume's taildir source reads them; the agent must be stopped, with nothing undelivered
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    state: StateArgs,
    /// Only this source
    #[arg(long)]
    source: Option<String>,
    /// Write to this file, such as the source's positionFile [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let data_dir = args.state.find()?;
    let _lock = DataDir::lock(&data_dir).map_err(Failure::Refused)?;
    let saved = Ledger::read(&RealDisk, &data_dir)?;
    let sources = chosen_sources(&saved, args.source.as_deref())?;
    let json = export(&sources, saved, &data_dir).map_err(Failure::Refused)?;
    let Some(path) = &args.output else { return Ok(output::print(json + "\n").map(|()| ExitCode::SUCCESS)?) };
    RealDisk::shared().write_atomically(&std::path::absolute(path)?, json.as_bytes(), FILE_MODE)?;
    output::print(format_args!(
        "wrote {}\nonce Flume has shipped from there, remove {} before shipper runs again, or it repeats those lines\n",
        path.display(),
        data_dir.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn export(sources: &[SourceAccount], saved: Table, data_dir: &Path) -> Result<String> {
    let held = undelivered(saved, &RealDisk::shared(), data_dir)?;
    ensure!(
        held.is_empty(),
        "Flume would go on behind events that shipper has not delivered: {}; deliver them first, with shipper agent \
         --once or shipper dead-letter",
        held.join(", ")
    );
    ensure!(!sources.is_empty(), "no source has followed files");
    let mut by_file = BTreeMap::<_, (FlumePosition, &str)>::new();
    for source in sources {
        let advice = || format!("source {}: run shipper agent --once first", source.name);
        for position in source.flume_positions().with_context(advice)? {
            let (other, name) = match by_file.entry(position.file.clone().into_os_string()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert((position, &source.name));
                    continue;
                }
            };
            if *other != position {
                bail!(
                    "{name} and {} are at different places in {}; choose with --source",
                    source.name,
                    other.file.display()
                );
            }
            *name = &source.name;
        }
    }
    let positions: Vec<_> = by_file.into_values().map(|(position, _)| position).collect();
    serde_json::to_string(&positions).context("Flume cannot name a file")
}
