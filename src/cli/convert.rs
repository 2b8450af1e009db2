//! `shipper convert`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Failure, Outcome, agent_file, output};
use crate::config::{self, Choice};

/// Print a Flume file as TOML that means the same
#[derive(clap::Args)]
pub struct Args {
    /// The Flume file; the keys of a later one replace those of an earlier one
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Convert this agent only [default: every agent in the file]
    #[arg(short, long)]
    name: Option<String>,
    /// A system property, for ${sys:NAME}
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = agent_file::define)]
    defines: Vec<(String, String)>,
}

pub fn run(args: Args) -> Outcome {
    let choice = args.name.as_deref().map_or(Choice::All, Choice::Named);
    let (toml, findings) = config::convert(&args.files, &args.defines.into_iter().collect(), choice);
    agent_file::judge(&[findings]).map_err(Failure::Refused)?;
    output::print(toml)?;
    Ok(ExitCode::SUCCESS)
}
