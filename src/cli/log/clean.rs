//! `shipper log clean`.

use std::process::ExitCode;

use super::target::{Target, topics};
use super::upkeep::Upkeep;
use crate::cli::{Outcome, output};
use crate::segment_log::{Layer, Scope};

/// Apply retention and compaction now, by the settings that are kept with each topic
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> Outcome {
    let partitions = args.target.partitions()?;
    // A refusal comes before any change.
    let upkeeps = topics(&partitions).map(|partitions| Upkeep::open(&partitions[0])).collect::<Result<Vec<_>, _>>()?;
    for (upkeep, partitions) in upkeeps.iter().zip(topics(&partitions)) {
        if upkeep.as_owner(|| upkeep.clean(partitions, Scope::All, args.dry_run))? == 0 {
            let is_unknown = Layer::AgentFile.read(&*upkeep.store.disk, &upkeep.topic)?.is_none();
            let why =
                if is_unknown { "; no agent has written it, so only `shipper log config` sets its limits" } else { "" };
            output::print(format_args!("topic {}: nothing to clean{why}\n", upkeep.topic.name))?;
        }
    }
    Ok(if upkeeps.iter().any(Upkeep::has_lost_records) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
