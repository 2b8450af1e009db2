//! `shipper top`.

mod view;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::locate::StateArgs;
use super::{Failure, Outcome, remote};
use crate::control::Client;

const REFRESH: Duration = Duration::from_secs(1);

/// Watch a running agent's pipeline, live
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args) -> Outcome {
    let data_dir = args.state.find()?;
    if !io::stdout().is_terminal() {
        return Err(Failure::Refused(anyhow!("top needs a terminal; shipper status prints the same figures once")));
    }
    let status = Client::status(&data_dir, true)?.ok_or_else(|| remote::not_running(&data_dir))?;
    let view = view::View { status, silence: None, first_row: 0 };
    let watched = ratatui::try_init().and_then(|mut terminal| watch(&mut terminal, view, &data_dir));
    ratatui::restore();
    watched?;
    Ok(ExitCode::SUCCESS)
}

/// Outlasts a restart of the agent, since that is when one watches most.
fn watch(terminal: &mut DefaultTerminal, mut view: view::View, data_dir: &Path) -> io::Result<()> {
    let mut next_refresh = Instant::now() + REFRESH;
    loop {
        terminal.draw(|frame| view.draw(frame))?;
        if !event::poll(next_refresh.saturating_duration_since(Instant::now()))? {
            match Client::status(data_dir, true) {
                Ok(Some(status)) => (view.status, view.silence) = (status, None),
                Ok(None) => view.silence = Some(format!("agent {} is not running", view.status.agent)),
                Err(error) => view.silence = Some(error.to_string()),
            }
            next_refresh = Instant::now() + REFRESH;
        } else if let Event::Key(key) = event::read()? {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                KeyCode::Down | KeyCode::Char('j') => view.first_row += 1,
                KeyCode::Up | KeyCode::Char('k') => view.first_row = view.first_row.saturating_sub(1),
                _ => {}
            }
        }
    }
}
