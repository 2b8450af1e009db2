//! `shipper generate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use super::{Command, Failure, Outcome, output};

/// Make shell completions or man pages
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print the completion script for a shell
    Completions {
        /// The shell that is to read it
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each subcommand
    Man {
        /// The folder to write them into
        dir: PathBuf,
    },
}

pub fn run(args: Args) -> Outcome {
    match args.what {
        What::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "shipper", &mut script);
            output::print(String::from_utf8_lossy(&script))?;
        }
        What::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Command::command(), &dir))
            .with_context(|| format!("cannot write man pages into {}", dir.display()))
            .map_err(Failure::Failed)?,
    }
    Ok(ExitCode::SUCCESS)
}
