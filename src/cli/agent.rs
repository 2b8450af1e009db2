//! `shipper agent`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::{Failure, Outcome, locate, output};
use crate::agent::Agent;
use crate::agent::data_dir::{DataDir, Roots};
use crate::config::{AgentConfig, Choice, Settings};
use crate::flow::Once;

/// Run an agent until SIGTERM or SIGINT
#[derive(clap::Args)]
pub struct Args {
    /// The agent file
    #[arg(short = 'f', long, value_name = "FILE")]
    conf_file: PathBuf,
    /// The agent to run; may be left out when the file holds only one
    #[arg(short, long)]
    name: Option<String>,
    /// The folder that holds shipper.toml, the settings for every agent on this host
    #[arg(short, long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// Keep positions and spools here [default: the file's data_dir, or else a folder under the state root]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Start with a new data folder although this agent has state for the same files elsewhere
    #[arg(long)]
    fresh: bool,
    /// Ship what is there now, publish every file, print a summary and exit
    #[arg(long)]
    once: bool,
    /// With --once, also ship a last line that has no line feed
    #[arg(long, requires = "once")]
    finish: bool,
}

pub fn run(args: Args) -> Outcome {
    let (agent, _locked) = open(&args).map_err(Failure::Refused)?;
    let report = agent.run(|| Ok(load(&args)?.1));
    if args.once {
        output::print(format_args!("{report}\n"))?;
    }
    Ok(if report.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn load(args: &Args) -> anyhow::Result<(Settings, AgentConfig)> {
    let choice = args.name.as_deref().map_or(Choice::Only, Choice::Named);
    let (settings, mut agents) = locate::load(args.conf.as_deref(), Some(&args.conf_file), choice)?;
    Ok((settings, agents.swap_remove(0)))
}

fn open(args: &Args) -> anyhow::Result<(Agent, DataDir)> {
    let (settings, config) = &load(args)?;
    let roots = Roots::new(settings);
    let path = args.data_dir.clone().map_or_else(|| roots.folder_for(config, &args.conf_file), Ok)?;
    let data_dir = DataDir::claim(&path, config, &args.conf_file, &roots, args.fresh)?;
    let once = args.once.then_some(Once { finish: args.finish });
    Ok((Agent::open(config, data_dir.path(), once)?, data_dir))
}
