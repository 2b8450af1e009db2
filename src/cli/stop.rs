//! `shipper stop`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::locate::StateArgs;
use super::{Outcome, output, remote, wording};
use crate::agent::data_dir::DataDir;
use crate::control::{Client, Request};

/// Stop a running agent as SIGTERM would, and wait until it has ended
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args) -> Outcome {
    let data_dir = args.state.find()?;
    let Some(mut client) = Client::ask(&data_dir, &Request::Stop)? else {
        output::line(wording::not_running(&data_dir))?;
        return Ok(ExitCode::SUCCESS);
    };
    let name = remote::answer(&mut client)?;
    let asked = Instant::now();
    // The agent's own `stop_timeout` bounds this.
    while DataDir::is_in_use(&data_dir)? {
        // A quick stop is seen at once, and a slow one is not polled hard.
        std::thread::sleep((asked.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
    output::print(format_args!("agent {name} has stopped\n"))?;
    Ok(ExitCode::SUCCESS)
}
