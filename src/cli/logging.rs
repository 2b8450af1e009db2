//! The agent's own log: one line an event, on standard error.

use std::fmt;
use std::sync::OnceLock;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::output;
use crate::config::LogLevel;
use crate::telemetry::printable;

static LEVEL: OnceLock<Level> = OnceLock::new();

pub fn start() {
    let fields = debug_fn(|writer, field, value| match field.name() {
        "message" => write!(writer, "{value:?}"),
        name => write!(writer, "{name}={value:?}"),
    });
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        // It would report a closed stream with `eprintln!`, which panics on that same stream.
        .log_internal_errors(false)
        .fmt_fields(fields.delimited(" "))
        .event_format(Line { zone: TimeZone::system(), colour: output::has_colour() });
    tracing_subscriber::registry().with(dynamic_filter_fn(|metadata, _| is_wanted(metadata))).with(lines).init();
}

/// Takes effect once; until then the level is `info`.
pub fn set_level(level: LogLevel) {
    LEVEL.get_or_init(|| match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    });
}

/// Libraries get a word in only for warnings: their details may hold URLs with tokens in them.
fn is_wanted(metadata: &Metadata) -> bool {
    let (level, is_ours) = (metadata.level(), metadata.target().starts_with("shipper"));
    metadata.is_event() && level <= LEVEL.get().unwrap_or(&Level::INFO) && (is_ours || *level <= Level::WARN)
}

struct Line {
    zone: TimeZone,
    colour: bool,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;

        let level = *event.metadata().level();
        let (on, off) = match level {
            _ if !self.colour => ("", ""),
            Level::ERROR => ("\x1b[1;31m", "\x1b[0m"),
            Level::WARN => ("\x1b[33m", "\x1b[0m"),
            _ => ("\x1b[2m", "\x1b[0m"),
        };
        let now = ZonedDateTime::new(Timestamp::now(), self.zone.clone());
        writeln!(writer, "{} {on}{level:<5}{off} {}", now.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z"), printable(&text))
    }
}
