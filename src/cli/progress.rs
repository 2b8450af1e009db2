//! The progress bar of `--once`.

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::agent::{Handle, Kind};
use crate::service::log::AgentLog;
use crate::telemetry::Gauge;

const REFRESH: Duration = Duration::from_millis(100);
const WITH_END: &str = "{wide_bar} {bytes} of {total_bytes}, {binary_bytes_per_sec}, {eta} left{msg}";
/// A command does not say how much is to come.
const WITHOUT_END: &str = "{spinner} {bytes}, {binary_bytes_per_sec}{msg}";

/// Takes the bar off the screen when it is dropped.
pub struct Progress(ProgressBar);

/// Draws on standard error, if that is a terminal.
pub fn show(agent: &Handle, log: &AgentLog) -> Option<Progress> {
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
    if bar.is_hidden() {
        return None;
    }
    log.share_terminal();
    let (drawn, watched) = (bar.clone(), agent.clone());
    agent.runtime().spawn(async move {
        while !drawn.is_finished() {
            update(&drawn, &watched);
            tokio::time::sleep(REFRESH).await;
        }
    });
    Some(Progress(bar))
}

fn update(bar: &ProgressBar, agent: &Handle) {
    let components = agent.components();
    let meters = |kind| components.iter().filter(move |one| one.kind == kind).map(|one| &one.meter);
    let backlog = |kind| meters(kind).filter_map(|meter| meter.gauge(Gauge::BacklogBytes)).reduce(|a, b| a + b);
    let read: u64 = meters(Kind::Source).map(|meter| meter.totals().1).sum();
    let unread = backlog(Kind::Source);
    let style = ProgressStyle::with_template(if unread.is_some() { WITH_END } else { WITHOUT_END });
    bar.set_style(style.expect("the templates are valid"));
    bar.update(|state| {
        state.set_len(read + unread.unwrap_or(0));
        state.set_pos(read);
    });
    let spooled = backlog(Kind::Sink).filter(|&bytes| bytes > 0);
    bar.set_message(spooled.map(|bytes| format!("; {} in the spool", ByteSize(bytes))).unwrap_or_default());
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
