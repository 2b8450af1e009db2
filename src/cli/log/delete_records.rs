//! `shipper log delete-records`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail};
use serde::Deserialize;

use super::target::Target;
use super::upkeep::Upkeep;
use crate::cli::{Failure, Outcome, output};
use crate::segment_log::{PartitionDir, Right, Scope, Settings};
use crate::telemetry::printable;

/// Raise the start offset of partitions, for good, and remove the segments below it
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("offsets").required(true))]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The first offset to keep; -1 keeps nothing
    #[arg(long, value_name = "N", group = "offsets", allow_negative_numbers = true)]
    offset: Option<i64>,
    /// As for Kafka's tool: {"partitions": [{"topic": "t", "partition": 0, "offset": 100}]}
    #[arg(long, value_name = "FILE", group = "offsets")]
    offset_json_file: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Requests {
    version: Option<u32>,
    partitions: Vec<Request>,
}

#[derive(Deserialize)]
struct Request {
    topic: String,
    partition: u32,
    offset: i64,
}

pub fn run(args: Args) -> Outcome {
    let partitions = args.target.partitions()?;
    let requests = match (args.offset_json_file, args.offset, &partitions[..]) {
        (Some(path), ..) => {
            read_requests(&path).with_context(|| format!("cannot use {}", path.display())).map_err(Failure::Refused)?
        }
        (None, Some(offset), [only]) => {
            vec![Request { topic: only.topic.name.clone(), partition: only.number, offset }]
        }
        _ => {
            let why = "--offset is for one partition; name its folder, or choose with --topic and --partition";
            return Err(Failure::Refused(anyhow!(why)));
        }
    };
    // A refusal comes before any change.
    let mut jobs = Vec::new();
    for request in &requests {
        let found =
            partitions.iter().find(|found| (&found.topic.name, found.number) == (&request.topic, request.partition));
        jobs.push(found.map(|partition| Upkeep::open(partition).map(|upkeep| (upkeep, partition))).transpose()?);
    }
    output::print("Executing records delete operation\nRecords delete operation completed:\n")?;
    let mut code = ExitCode::SUCCESS;
    for (request, job) in requests.iter().zip(jobs) {
        let outcome = job
            .context("there is no such partition here")
            .and_then(|(upkeep, partition)| upkeep.as_owner(|| delete(&upkeep, partition, request.offset)));
        let result = match outcome {
            Ok(start_offset) => format!("low_watermark: {start_offset}"),
            Err(error) => {
                code = ExitCode::FAILURE;
                format!("error: {error:#}")
            }
        };
        let (topic, result) = (printable(&request.topic), printable(&result));
        output::print(format_args!("partition: {topic}-{}\t{result}\n", request.partition))?;
    }
    Ok(code)
}

fn read_requests(path: &Path) -> anyhow::Result<Vec<Request>> {
    let content = std::fs::read(path)?;
    let Requests { version, partitions } = serde_json::from_str(&encoding_rs::UTF_8.decode(&content).0)?;
    if version.is_some_and(|version| version != 1) {
        bail!("its version must be 1");
    }
    let mut seen = BTreeSet::new();
    if let Some(again) = partitions.iter().find(|request| !seen.insert((&request.topic, request.partition))) {
        bail!("it names {}-{} twice", again.topic, again.partition);
    }
    Ok(partitions)
}

/// Returns the start offset that the partition has afterwards.
fn delete(upkeep: &Upkeep, partition: &PartitionDir, offset: i64) -> anyhow::Result<u64> {
    let settings = Settings::load(&*partition.disk, &partition.topic)?;
    if settings.compacts && !settings.deletes {
        bail!("records cannot be deleted by offset while cleanup.policy is compact alone");
    }
    let configuring = upkeep.lock(Right::Configure)?;
    let view = partition.view()?;
    let wanted = if offset == -1 { Some(view.end_offset) } else { u64::try_from(offset).ok() };
    let Some(wanted) = wanted.filter(|&wanted| wanted <= view.end_offset) else {
        bail!("offset {offset} is out of range: the log ends at {}", view.end_offset);
    };
    if wanted > view.start_offset {
        partition.request_start(wanted, upkeep.store.file_mode)?;
    }
    drop(configuring);
    let start_offset = wanted.max(view.start_offset);
    upkeep.clean(std::slice::from_ref(partition), Scope::StartOffset, false).with_context(|| {
        format!("the start offset is now {start_offset}, but the segments below it are still there")
    })?;
    Ok(start_offset)
}
