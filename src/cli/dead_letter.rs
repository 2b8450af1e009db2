//! `shipper dead-letter`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use bytesize::ByteSize;
use serde_json::json;

use super::locate::StateArgs;
use super::owner::as_owner_of;
use super::{Failure, Outcome, output, wording};
use crate::agent::data_dir::DataDir;
use crate::agent::dead_letters::{self, Letter, Shelf};
use crate::control::Client;
use crate::disk::RealDisk;
use crate::telemetry::{Meter, printable};

/// Look at, replay or delete the events that sinks or interceptors have rejected
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the dead letters of each sink and source
    List {
        #[command(flatten)]
        state: StateArgs,
    },
    /// Print a component's dead letters, oldest first, each with its reason
    Show {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Offer a sink, or a source's interceptors, its dead letters again; a stopped agent does so when it next starts
    Replay(Target),
    /// Delete a component's dead letters for good
    Purge(Target),
}

#[derive(clap::Args)]
struct Target {
    /// The sink, source or Kafka channel
    component: String,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args) -> Outcome {
    match args.action {
        Action::List { state } => list(&state.find()?),
        Action::Show { json, target } => target.open()?.2.map_or(Ok(ExitCode::SUCCESS), |shelf| show(&shelf, json)),
        Action::Replay(target) => target.change(replay),
        Action::Purge(target) => target.change(purge),
    }
}

impl Target {
    /// The data folder, the component with its kind, such as `sink k1`, and its shelf.
    fn open(&self) -> Result<(PathBuf, String, Option<Shelf>), Failure> {
        let (data_dir, wanted) = (self.state.find()?, &self.component);
        let shelves = Shelf::all(&RealDisk::shared(), &data_dir)?;
        let name_of = |component: &String| component.split_once(' ').unwrap_or_default().1.to_owned();
        let known = shelves.keys().map(name_of).collect::<Vec<_>>().join(", ");
        let mut named: Vec<_> = shelves
            .into_iter()
            .filter(|(one, _)| name_of(one) == *wanted || one.replace(' ', ":") == *wanted)
            .collect();
        named.sort_by_key(|(_, shelf)| shelf.is_some());
        let problem = match (named.pop(), named.pop()) {
            (_, Some((_, Some(_)))) => {
                anyhow!("a source and a sink have that name; write source:{wanted} or sink:{wanted}")
            }
            (Some((component, shelf)), _) => return Ok((data_dir, component, shelf)),
            (None, _) => {
                anyhow!("no sink or source {wanted:?} has state in {}; these have: {known}", data_dir.display())
            }
        };
        Err(Failure::Refused(problem))
    }

    fn change(&self, action: fn(&str, Shelf, &Path) -> Outcome) -> Outcome {
        let (data_dir, component, shelf) = self.open()?;
        let Some(shelf) = shelf else { return say(&component, "no dead letters", true) };
        let folder = shelf.dir().to_owned();
        as_owner_of(&folder, || action(&component, shelf, &data_dir))
    }
}

fn say(component: &str, text: &str, is_success: bool) -> Outcome {
    output::line(format_args!("{component}: {text}"))?;
    Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn for_each_bundle(shelf: &Shelf, mut visit: impl FnMut(&[Letter]) -> io::Result<()>) -> io::Result<()> {
    for bundle in shelf.read(shelf.kept()) {
        let bundle = bundle?;
        bundle.damaged().for_each(|gap| tracing::warn!("{gap}"));
        visit(&bundle.letters())?;
    }
    Ok(())
}

fn list(data_dir: &Path) -> Outcome {
    let mut shelves = Shelf::all(&RealDisk::shared(), data_dir)?;
    shelves.retain(|_, shelf| shelf.as_ref().is_some_and(|shelf| !shelf.kept().is_empty()));
    if shelves.is_empty() {
        output::print("no dead letters\n")?;
    }
    for (component, shelf) in shelves.iter().filter_map(|(component, shelf)| Some((component, shelf.as_ref()?))) {
        let (mut letters, mut bytes, mut reason) = (0, 0, String::new());
        for_each_bundle(shelf, |bundle| {
            letters += bundle.len();
            bytes += bundle.iter().map(|letter| letter.event.body.len() as u64).sum::<u64>();
            bundle.last().inspect(|last| last.reason().clone_into(&mut reason));
            Ok(())
        })?;
        let ordered = match shelf.ordered().count() {
            0 => String::new(),
            ordered => format!(", {ordered} waiting to be replayed"),
        };
        say(component, &format!("{} ({}){ordered}; the last: {reason}", counted(letters), ByteSize(bytes)), true)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show(shelf: &Shelf, json: bool) -> Outcome {
    let mut stdout = BufWriter::with_capacity(output::BUFFER_BYTES, io::stdout().lock());
    let print = if json { print_json } else { print_text };
    let are_alike = |one: &Letter, next: &Letter| one.event.time_ms == next.event.time_ms && one.has_headers_of(next);
    for_each_bundle(shelf, |bundle| bundle.chunk_by(are_alike).try_for_each(|alike| print(alike, &mut stdout)))?;
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// The letters differ only in their numbers and bodies.
fn print_text(alike: &[Letter], out: &mut impl Write) -> io::Result<()> {
    let about = wording::time_and_headers(alike[0].event.time_ms, alike[0].headers().iter());
    let (shared, mut digits) = (format!(" {about} {}\n  ", printable(alike[0].reason())), itoa::Buffer::new());
    alike.iter().try_for_each(|one| {
        let body = text_of(one);
        let parts = ["#", digits.format(one.number), &shared, &printable(&body), "\n"];
        parts.iter().try_for_each(|part| out.write_all(part.as_bytes()))
    })
}

fn print_json(alike: &[Letter], out: &mut impl Write) -> io::Result<()> {
    let (reason, time_ms, headers) = (alike[0].reason(), alike[0].event.time_ms, alike[0].headers());
    let mut object = json!({"reason": reason, "time_ms": time_ms, "headers": BTreeMap::from_iter(headers.iter())});
    alike.iter().try_for_each(|one| {
        (object["number"], object["body"]) = (one.number.into(), text_of(one).into());
        writeln!(out, "{object}")
    })
}

/// As `String::from_utf8_lossy`, which looks at one byte at a time.
fn text_of<'a>(letter: &Letter<'a>) -> Cow<'a, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(letter.event.body).0
}

/// Only waits: the agent does the work, and goes on if this command is interrupted.
fn replay(component: &str, mut shelf: Shelf, data_dir: &Path) -> Outcome {
    let numbers = shelf.order_replay()?;
    loop {
        // Asked first, so that an agent that finishes and then stops is not taken for one that left work.
        let status = Client::status(data_dir, false)?;
        shelf.refresh()?;
        let left = counted(shelf.ordered().count());
        if shelf.kept().start >= numbers.end {
            let replayed = format!("replayed {}", counted(numbers.count()));
            return match shelf.kept().count() {
                0 => say(component, &replayed, true),
                kept => say(component, &format!("{replayed}, but it has rejected {kept} since, which are kept"), false),
            };
        }
        let Some(status) = status else {
            return say(
                component,
                &format!("{left} will be replayed when the agent next starts, with --once too"),
                true,
            );
        };
        let obstacle = match status.components.iter().find(|running| running.to_string() == component) {
            Some(running) => running.faults.first().map(|fault| format!("it can go on: {}", fault.cause)),
            None => Some("a component of that name is configured again".into()),
        };
        if let Some(obstacle) = obstacle {
            return say(component, &format!("{left} will be replayed once {obstacle}"), false);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn purge(component: &str, mut shelf: Shelf, data_dir: &Path) -> Outcome {
    let purged = shelf.order_purge()?.count();
    // A running agent frees the space by itself.
    if !DataDir::is_in_use(data_dir)? {
        let _locked = DataDir::lock(data_dir).map_err(Failure::Failed)?;
        shelf.trim(&mut dead_letters::open_log(RealDisk::shared(), shelf.dir(), Meter::new(component))?)?;
    }
    say(component, &format!("purged {}", counted(purged)), true)
}

fn counted(letters: usize) -> String {
    wording::counted(letters, "dead letter")
}
