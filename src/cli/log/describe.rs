//! `shipper log describe`.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Serialize;

use super::printer::Printer;
use super::target::{Target, topics};
use crate::cli::Outcome;
use crate::event::now_ms;
use crate::segment_log::{Committed, PartitionDir, Role, SegmentFacts, Settings, Values, retention};
use crate::units::Period;

const SHOWN_SETTINGS: [&str; 4] = ["cleanup.policy", "retention.ms", "retention.bytes", "segment.bytes"];

/// Show topics, partitions, offsets and segments, and what retention removes next
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    topics: Vec<TopicReport>,
}

#[derive(Serialize)]
struct TopicReport {
    topic: String,
    /// `sink`, `channel`, `broker` or `unknown`.
    owner: &'static str,
    settings: Values,
    partitions: Vec<PartitionReport>,
}

#[derive(Serialize)]
struct PartitionReport {
    partition: u32,
    dir: String,
    start_offset: u64,
    end_offset: u64,
    bytes: u64,
    segments: Vec<SegmentReport>,
    next_removal: Option<Removal>,
}

#[derive(Serialize)]
struct SegmentReport {
    base_offset: u64,
    end_offset: u64,
    bytes: u64,
    /// Since the later of the last write and the largest record time.
    age_ms: u64,
    largest_timestamp: Option<i64>,
    active: bool,
}

#[derive(Serialize)]
struct Removal {
    base_offsets: Vec<u64>,
    /// 0 if the next check will do it.
    in_ms: u64,
    rule: String,
}

pub fn run(args: Args) -> Outcome {
    let partitions = args.target.partitions()?;
    let report = Report { topics: topics(&partitions).map(describe_topic).collect::<io::Result<_>>()? };
    let mut printer = Printer::new();
    if args.json {
        printer.json(&report)?.end_line()?;
    } else {
        report.topics.iter().try_for_each(|topic| print_topic(&mut printer, topic))?;
    }
    printer.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn describe_topic(partitions: &[PartitionDir]) -> io::Result<TopicReport> {
    let (disk, topic) = (&*partitions[0].disk, &partitions[0].topic);
    let (committed, settings) = (Committed::read(disk, topic)?, Settings::load(disk, topic)?);
    let owner = match committed.as_ref().map(|committed| committed.role) {
        Some(Role::Topic) => "sink",
        Some(Role::Queue) => "channel",
        None if topic.is_a_brokers(disk)? => "broker",
        None => "unknown",
    };
    let describe = |partition: &PartitionDir| {
        let (view, now_ms) = (partition.view_at(committed.as_ref())?, now_ms());
        let segments = partition.facts(&view)?;
        let segment_report = |facts: &SegmentFacts| SegmentReport {
            base_offset: facts.segment.base,
            end_offset: facts.end_offset,
            bytes: facts.bytes,
            age_ms: now_ms.saturating_sub(facts.newest_ms()).max(0) as u64,
            largest_timestamp: facts.latest_ms,
            active: facts.is_active,
        };
        Ok(PartitionReport {
            partition: partition.number,
            dir: partition.dir.display().to_string(),
            start_offset: view.start_offset,
            end_offset: view.end_offset,
            bytes: segments.iter().map(|facts| facts.bytes).sum(),
            segments: segments.iter().map(segment_report).collect(),
            next_removal: next_removal(&segments, view.start_offset, &settings, now_ms),
        })
    };
    let names = SHOWN_SETTINGS.iter().filter(|_| owner == "sink");
    Ok(TopicReport {
        topic: topic.name.clone(),
        owner,
        settings: names.filter_map(|&name| Some((name.to_owned(), settings.get(name)?))).collect(),
        partitions: partitions.iter().map(describe).collect::<io::Result<_>>()?,
    })
}

fn next_removal(segments: &[SegmentFacts], start_offset: u64, settings: &Settings, now_ms: i64) -> Option<Removal> {
    let expiry_ms = segments.first()?.expires_at_ms(settings).map(|last_kept| last_kept.saturating_add(1));
    [now_ms].into_iter().chain(expiry_ms).find_map(|time_ms| {
        let plan = retention::plan(segments, start_offset, settings, time_ms);
        Some(Removal {
            rule: plan.first()?.1.to_string(),
            base_offsets: plan.iter().map(|(facts, _)| facts.segment.base).collect(),
            in_ms: time_ms.saturating_sub(now_ms).max(0) as u64,
        })
    })
}

fn print_topic(printer: &mut Printer, topic: &TopicReport) -> io::Result<()> {
    let note = match topic.owner {
        "sink" => topic.settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", "),
        "channel" => "a channel's, emptied as its events are delivered".into(),
        "broker" => "a broker's, whose own retention settings are not in this folder".into(),
        _ => "no agent has written it".into(),
    };
    printer.line(format_args!("topic {}: {note}", topic.topic))?;
    let span = |ms: u64| Period(Duration::from_secs(ms / 1000));
    for partition in &topic.partitions {
        let PartitionReport { partition: number, start_offset, end_offset, bytes, .. } = *partition;
        let size = ByteSize(bytes);
        printer
            .line(format_args!("  partition {number}: start offset {start_offset}, end offset {end_offset}, {size}"))?;
        printer.line(format_args!("    {:<24}  {:>10}  {:>14}", "SEGMENT", "SIZE", "AGE"))?;
        for segment in &partition.segments {
            let (size, age) = (ByteSize(segment.bytes).to_string(), span(segment.age_ms).to_string());
            let state = if segment.active { "  active" } else { "" };
            printer.line(format_args!("    {:020}.log  {size:>10}  {age:>14}{state}", segment.base_offset))?;
        }
        match &partition.next_removal {
            Some(Removal { base_offsets, in_ms, rule }) => {
                let when =
                    if *in_ms == 0 { "at its next check, as".into() } else { format!("in {}, when", span(*in_ms)) };
                let more = Some(base_offsets.len() - 1).filter(|&more| more > 0);
                let more = more.map(|more| format!("; {more} more go with it")).unwrap_or_default();
                printer.line(format_args!("    retention removes {:020}.log {when} {rule}{more}", base_offsets[0]))?;
            }
            None if topic.owner == "sink" => printer.line("    retention removes nothing for now")?,
            None => {}
        }
    }
    Ok(())
}
