//! `shipper check`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Failure, Outcome, locate, output};
use crate::config::Choice;

/// Show every mistake in an agent file, without starting anything
#[derive(clap::Args)]
pub struct Args {
    /// The agent file
    #[arg(short = 'f', long, value_name = "FILE")]
    conf_file: PathBuf,
    /// Check this agent only [default: every agent in the file]
    #[arg(short, long)]
    name: Option<String>,
    /// Also check shipper.toml in this folder
    #[arg(short, long, value_name = "DIR")]
    conf: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let choice = args.name.as_deref().map_or(Choice::All, Choice::Named);
    let (_, agents) = locate::load(args.conf.as_deref(), Some(&args.conf_file), choice).map_err(Failure::Refused)?;
    for agent in agents {
        output::print(format_args!("agent {} is valid\n", agent.name))?;
        for channel in agent.channels.iter().map(|channel| &channel.name) {
            let sources = agent.sources.iter().filter(|source| source.channels.contains(channel));
            let sinks = agent.sinks.iter().filter(|sink| sink.channel == *channel);
            let (sources, sinks) = (list(sources.map(|source| &*source.name)), list(sinks.map(|sink| &*sink.name)));
            output::print(format_args!("  {sources} -> {channel} -> {sinks}\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.collect();
    if names.is_empty() { "(none)".into() } else { names.join(", ") }
}
