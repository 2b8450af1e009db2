//! `shipper tap`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::locate::StateArgs;
use super::{Outcome, remote, wording};
use crate::control::{MAX_TAP_RATE, Request};
use crate::telemetry::{Sample, printable};

/// Show a sample of the events that pass a component of a running agent
#[derive(clap::Args)]
pub struct Args {
    /// A source, channel or sink; `sink:NAME` if several have the name
    component: String,
    /// The most events to show in a second
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_TAP_RATE)))]
    rate: u32,
    /// End after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Also show each event's time and headers
    #[arg(long)]
    headers: bool,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args) -> Outcome {
    let request = Request::Tap { component: args.component, events_per_second: args.rate };
    let mut client = remote::ask(&args.state.find()?, &request)?;
    tracing::info!("showing up to {} events a second of {}", args.rate, remote::answer(&mut client)?);
    for _ in 0..args.count.unwrap_or(u64::MAX) {
        let Some(sample) = client.reply::<Sample>()? else {
            tracing::info!("the agent has stopped");
            break;
        };
        let headers = sample.headers.iter().map(|(name, value)| (&**name, &**value));
        let front = if args.headers { wording::time_and_headers(sample.time_ms, headers) + " " } else { String::new() };
        let cut = if sample.cut_bytes > 0 { format!(" [and {} bytes more]", sample.cut_bytes) } else { String::new() };
        writeln!(io::stdout(), "{front}{}{cut}", printable(&sample.body))?;
    }
    Ok(ExitCode::SUCCESS)
}
