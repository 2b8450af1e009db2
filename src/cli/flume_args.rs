//! The options that `flume-ng agent` has beyond its files, and what of them applies without a JVM.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tracing::{info, warn};

use super::agent_file::FileArgs;
use crate::config::{Defines, LogLevel};
use crate::event::Zone;

const MONITORING_PORT: u16 = 41414;
const POLL_SECONDS: u32 = 30;
const HTTP_SERVER: &str = "org.apache.flume.instrumentation.http.HTTPMetricsServer";
/// The system properties that mean what these variables do.
const VARIABLES: [(&str, &str); 3] = [
    ("HADOOP_USER_NAME", "HADOOP_USER_NAME"),
    ("HADOOP_PROXY_USER", "HADOOP_PROXY_USER"),
    ("java.security.krb5.conf", "KRB5_CONFIG"),
];
/// What the properties of the JVM and its libraries begin with. Any other may be one for `${sys:NAME}`.
const JAVA_PREFIXES: [&str; 8] = ["com.sun.", "file.", "flume.", "java.", "javax.", "log4j", "org.apache.", "sun."];

/// Use with `#[command(flatten)]`.
#[derive(clap::Args)]
pub struct FlumeArgs {
    /// Reload the agent file when it has changed, looking this often [default: 30 for a Flume file, never for TOML]
    #[arg(short = 'i', long, value_name = "SECONDS")]
    poll_interval: Option<u32>,
    /// Reload the agent file only when told to
    #[arg(long)]
    no_reload_conf: bool,
    #[arg(long, hide = true)]
    jvm_option: Vec<String>,
    #[arg(short = 'C', long, hide = true)]
    classpath: Vec<OsString>,
    #[arg(long, hide = true)]
    plugins_path: Vec<OsString>,
    /// Flume ignores words that belong to no option.
    #[arg(hide = true)]
    stray: Vec<OsString>,
}

/// What these options and the system properties ask of a running agent.
pub struct Wishes {
    pub log_level: Option<LogLevel>,
    pub log_file: Option<PathBuf>,
    pub monitoring_port: Option<u16>,
    pub poll_interval: Option<Duration>,
}

impl FlumeArgs {
    /// Puts into the environment what belongs there. No other thread may have started, and nothing may have asked
    /// for the time zone.
    pub fn set_environment(&self, files: &FileArgs) -> Result<()> {
        let mut defines = files.defines();
        let zone = take(&mut defines, "user.timezone").map(|zone| posix_zone(&zone)).transpose()?;
        let variables = VARIABLES.map(|(property, name)| (name, take(&mut defines, property).map(OsString::from)));
        let others =
            [("TZ", zone.map(OsString::from)), ("HADOOP_CONF_DIR", self.hadoop_conf_dir().map(OsString::from))];
        for (name, value) in variables.into_iter().chain(others).filter_map(|(name, value)| Some((name, value?))) {
            #[allow(unsafe_code, reason = "libraries read these from the environment alone")]
            // SAFETY: the process has only this thread.
            unsafe {
                std::env::set_var(name, value);
            }
        }
        Ok(())
    }

    fn hadoop_conf_dir(&self) -> Option<PathBuf> {
        self.classpath.iter().flat_map(std::env::split_paths).find(|dir| dir.join("core-site.xml").exists())
    }

    /// Also names what has no effect.
    pub fn wishes(&self, files: &FileArgs) -> Result<Wishes> {
        for word in &self.stray {
            ensure!(files.is_flume(), "unexpected argument {word:?}");
            warn!("the argument {word:?} belongs to no option, and is ignored as in Flume");
        }
        let mut defines = files.defines();
        defines.retain(|name, _| VARIABLES.iter().all(|(property, _)| property != name));
        let (log_level, log_file) = logging(&mut defines);
        let monitoring_port = monitoring(&mut defines)?;

        // Names alone, since a value may be a password.
        let options = self.jvm_option.iter().map(|option| option.split('=').next().unwrap_or(option).to_owned());
        let unused = defines.keys().filter(|name| JAVA_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let paths = [
            ("--classpath", self.classpath.is_empty() || self.hadoop_conf_dir().is_some()),
            ("--plugins-path", self.plugins_path.is_empty()),
        ];
        let paths = paths.into_iter().filter(|(_, is_fine)| !is_fine).map(|(option, _)| option.to_owned());
        let idle: Vec<_> = options.chain(unused.map(|name| format!("-D{name}"))).chain(paths).collect();
        if !idle.is_empty() {
            info!("shipper runs no JVM, so these have no effect: {}", idle.join(" "));
        }
        let script = files.conf.as_ref().map(|conf| conf.join("flume-env.sh"));
        if let Some(script) = script.filter(|path| files.is_flume() && path.exists()) {
            info!("{} is not run; give shipper itself the variables and -D options that it needs", script.display());
        }
        let seconds = self.poll_interval.or(files.is_flume().then_some(POLL_SECONDS));
        let poll_interval = seconds
            .filter(|&seconds| seconds > 0 && !self.no_reload_conf)
            .map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Wishes { log_level, log_file, monitoring_port, poll_interval })
    }
}

/// Tutorials have spread `-Dname==value`.
fn take(defines: &mut Defines, name: &str) -> Option<String> {
    defines.remove(name).map(|value| value.trim_start_matches('=').trim().to_owned()).filter(|value| !value.is_empty())
}

/// The zone as `TZ` names it, where the sign of an offset is the other way round.
fn posix_zone(text: &str) -> Result<String> {
    let Zone(zone) = text.parse().map_err(|why| anyhow!("-Duser.timezone: {why}"))?;
    let seconds = zone.to_offset(jiff::Timestamp::now()).seconds();
    let (minutes, sign) = (seconds.abs() / 60, if seconds > 0 { '-' } else { '+' });
    Ok(zone.iana_name().map_or_else(|| format!("LOC{sign}{}:{:02}", minutes / 60, minutes % 60), str::to_owned))
}

/// Flume's own log4j settings define the appenders `console`, `LOGFILE` and `DAILY`.
fn logging(defines: &mut Defines) -> (Option<LogLevel>, Option<PathBuf>) {
    let root = take(defines, "flume.root.logger").unwrap_or_default().to_ascii_lowercase();
    let words: Vec<_> = root.split([',', '，']).map(str::trim).filter(|word| !word.is_empty()).collect();
    let (mut level, mut is_on_console, mut is_in_file) = (None, false, false);
    for word in words {
        match word {
            "all" | "trace" | "debug" => level = Some(LogLevel::Debug),
            "info" => level = Some(LogLevel::Info),
            "warn" => level = Some(LogLevel::Warn),
            "error" | "fatal" | "off" => level = Some(LogLevel::Error),
            "console" => is_on_console = true,
            "logfile" | "daily" => is_in_file = true,
            _ => warn!("-Dflume.root.logger: {word:?} has no effect; it is not a level, console, LOGFILE or DAILY"),
        }
    }
    let is_placed = ["flume.log.dir", "flume.log.file"].iter().any(|name| defines.contains_key(*name));
    let file = (is_in_file || (is_placed && !is_on_console)).then(|| {
        let [dir, name] = ["flume.log.dir", "flume.log.file"].map(|name| take(defines, name));
        Path::new(dir.as_deref().unwrap_or("logs")).join(name.as_deref().unwrap_or("flume.log"))
    });
    if let Some(path) = file.as_ref().filter(|_| is_on_console) {
        info!("-Dflume.root.logger: the log goes to one place, {}", path.display());
    }
    (level, file)
}

fn monitoring(defines: &mut Defines) -> Result<Option<u16>> {
    let Some(kind) = take(defines, "flume.monitoring.type") else { return Ok(None) };
    if !kind.eq_ignore_ascii_case("http") && kind != HTTP_SERVER {
        warn!("-Dflume.monitoring.type={kind} has no effect; shipper has http, and metrics_address for Prometheus");
        return Ok(None);
    }
    let Some(port) = take(defines, "flume.monitoring.port") else { return Ok(Some(MONITORING_PORT)) };
    port.parse().ok().map(Some).with_context(|| format!("-Dflume.monitoring.port: {port:?} is not a port"))
}
