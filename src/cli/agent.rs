//! `shipper agent`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};

use super::agent_file::FileArgs;
use super::flume_args::{FlumeArgs, Wishes};
use super::{Failure, Outcome, output, progress};
use crate::agent::Agent;
use crate::agent::data_dir::{DataDir, Roots};
use crate::config::{AgentConfig, Choice, Findings, Settings};
use crate::control::{self, Control};
use crate::flow::Once;
use crate::service::daemon::{self, Launch, Launcher};
use crate::service::log::{self, AgentLog, Target};
use crate::service::{FileWatch, PidFile, Signals, is_under_systemd, notify_systemd};

const JVM_HELP: &str =
    "The other options of flume-ng agent, such as -Xmx, --classpath and --plugins-path, are accepted too.";

/// Run an agent until SIGTERM or SIGINT
#[derive(clap::Args)]
#[command(mut_arg("conf_file", |file| file.required(true)), after_help = JVM_HELP)]
pub struct Args {
    #[command(flatten)]
    pub files: FileArgs,
    #[command(flatten)]
    pub flume: FlumeArgs,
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
    /// Go into the background, and return once the agent is up or has failed
    #[arg(long, conflicts_with = "once")]
    daemon: bool,
    /// Keep the process id in this file, which is locked while the agent runs
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
    /// Append the agent's own log to this file [default: standard error, or with --daemon agent.log in the data folder]
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// Load the configuration, show what is wrong with it, and start nothing
    #[arg(short, long, conflicts_with = "daemon")]
    dryrun: bool,
}

/// An agent that is ready to run, with the locks that it holds until the end.
struct Opened {
    agent: Agent,
    /// Says that it is up, and where it logs.
    greeting: String,
    metrics_address: Option<String>,
    _control: Control,
    _data_dir: DataDir,
    _pid_file: Option<PidFile>,
}

pub fn run(args: Args) -> Outcome {
    if args.dryrun {
        return dry_run(&args);
    }
    if args.daemon && !daemon::is_launched() {
        return launch();
    }
    let launcher = args.daemon.then(Launcher::detach).transpose().map_err(Failure::Failed)?;
    let signals = Signals::listen()?;
    let mut log = AgentLog::hold();
    let wishes = args.flume.wishes(&args.files).map_err(Failure::Refused)?;
    let watch =
        wishes.poll_interval.filter(|_| !args.once).map(|interval| FileWatch::begin(&args.files.conf_file, interval));
    let opened =
        open(&args, &wishes, &mut log).inspect_err(|error| log.note_refusal(error)).map_err(Failure::Refused)?;
    let handle = opened.agent.handle();
    signals.serve(handle.clone())?;
    watch.map(|watch| watch.serve(handle.clone())).transpose()?;
    if let Some(launcher) = launcher {
        launcher.release_when_running(&handle, opened.greeting);
    } else if is_under_systemd() {
        notify_systemd(&handle);
        // The journal is where an operator looks first, but the agent runs without it.
        let _ = output::print(format_args!("{}\n", opened.greeting));
    }
    let progress = args.once.then(|| progress::show(&handle, &log));
    let report = opened.agent.run(|| reload(&args, &wishes, opened.metrics_address.as_deref()));
    drop(progress);
    drop(log);
    if args.once {
        output::print(format_args!("{report}\n"))?;
    }
    match args.log_file.or(wishes.log_file) {
        _ if report.succeeded() => Ok(ExitCode::SUCCESS),
        Some(path) => Err(Failure::Failed(anyhow!("the agent has failed or lost something; see {}", path.display()))),
        None => Ok(ExitCode::FAILURE),
    }
}

fn dry_run(args: &Args) -> Outcome {
    let (_, agents) =
        args.flume.wishes(&args.files).and_then(|_| args.files.load(Choice::Only)).map_err(Failure::Refused)?;
    output::print(format_args!("agent {} is valid, and would start without --dryrun\n", agents[0].name))?;
    Ok(ExitCode::SUCCESS)
}

fn launch() -> Outcome {
    match daemon::launch().map_err(Failure::Failed)? {
        Launch::Up(greeting) => Ok(output::print(greeting).map(|()| ExitCode::SUCCESS)?),
        Launch::Ended(status) => match status.code() {
            Some(code @ 1..=2) => Ok(ExitCode::from(code as u8)),
            _ => Err(Failure::Failed(anyhow!("the agent ended before it was up ({status})"))),
        },
    }
}

fn configure_log(settings: &Settings, wishes: &Wishes) {
    log::configure(&Settings { log_level: wishes.log_level.unwrap_or(settings.log_level), ..settings.clone() });
}

fn open(args: &Args, wishes: &Wishes, log: &mut AgentLog) -> anyhow::Result<Opened> {
    let (settings, agents) = args.files.load(Choice::Only)?;
    configure_log(&settings, wishes);
    let (config, roots) = (&agents[0], Roots::new(&settings));
    let pid_file = args.pid_file.as_deref().map(PidFile::claim).transpose()?;
    let path = args.data_dir.clone().map_or_else(|| roots.folder_for(config, args.files.own_file()), Ok)?;
    let data_dir = DataDir::claim(&path, config, args.files.own_file(), &roots, args.fresh)?;

    let target = match (&args.log_file, &wishes.log_file) {
        (Some(path), _) => Target::file(path, config.min_free_bytes)?,
        (None, Some(path)) => Target::rotating(path, config.min_free_bytes)?,
        (None, None) if args.daemon => Target::fallback(data_dir.path(), config.min_free_bytes)?,
        (None, None) => Target::standard_error(),
    };
    let greeting = format!("agent {} is running as process {}, and logs to {target}", config.name, std::process::id());
    if let Err(error) = target.record_in(data_dir.path()) {
        tracing::warn!("`shipper logs` will not find this log: {error}");
    }
    log.write_to(target)?;

    let agent = Agent::open(config, data_dir.path(), args.once.then_some(Once { finish: args.finish }))?;
    let metrics_address = settings.metrics_address_of(&config.name).map(String::from);
    // A batch run must not fail for a port that the host's service holds.
    if metrics_address.is_some() && args.once {
        tracing::info!("metrics_address has no effect with --once");
    }
    let served = metrics_address.as_deref().filter(|_| !args.once);
    if wishes.monitoring_port.is_some() && args.once {
        tracing::info!("-Dflume.monitoring.type has no effect with --once");
    }
    let flume_port = wishes.monitoring_port.filter(|_| !args.once);
    let control = control::start(&agent.handle(), &config.name, data_dir.path(), served, flume_port)?;
    Ok(Opened { agent, greeting, metrics_address, _control: control, _data_dir: data_dir, _pid_file: pid_file })
}

/// Nobody may be reading standard error by now, so the findings go into the error and the log.
fn reload(args: &Args, wishes: &Wishes, metrics_address: Option<&str>) -> anyhow::Result<AgentConfig> {
    log::reopen();
    let (settings, mut agents, findings) = args.files.read(Choice::Only);
    let mistakes: Vec<_> = findings.iter().flat_map(Findings::error_lines).collect();
    ensure!(mistakes.is_empty(), "{}", mistakes.join("; "));
    configure_log(&settings, wishes);
    findings.iter().flat_map(Findings::warning_lines).for_each(|warning| tracing::warn!("{warning}"));
    if settings.metrics_address_of(&agents[0].name) != metrics_address {
        tracing::warn!("the change of metrics_address takes effect at the next start");
    }
    Ok(agents.swap_remove(0))
}
