//! The network sources and sinks.

mod avro;
mod flume;
mod http_sink;
mod http_source;
mod listeners;
mod syslog;
mod tls;

use crate::support::agent::{Process, Scratch};
use crate::support::{lines, wait_until};

const PLAIN: &str = "type = 'file'\npath = 'out'";
const WITH_HEADERS: &str = "type = 'file'\npath = 'out'\nformat = 'header_and_text'";

/// An agent whose source has these keys and a port of the system's choice.
fn listening(source: &str, sink: &str) -> (Scratch, Process) {
    let scratch = Scratch::with_pipeline(&format!("port = 0\n{source}"), sink);
    let agent = scratch.start();
    (scratch, agent)
}

#[track_caller]
fn wait_for_lines(scratch: &Scratch, folder: &str, count: u64) {
    wait_until(&format!("{folder} has {count} lines"), || lines::count(&scratch.visible(folder)) >= count);
}

/// The lines that `header_and_text` wrote, each with its headers in order.
fn events(text: &[u8]) -> Vec<String> {
    let tidy = |line: &str| match line.strip_prefix('{').and_then(|rest| rest.split_once("} ")) {
        Some((headers, body)) => {
            let mut headers: Vec<_> = headers.split(", ").collect();
            headers.sort();
            format!("{{{}}} {body}", headers.join(", "))
        }
        None => line.to_owned(),
    };
    String::from_utf8_lossy(text).split_terminator('\n').map(tidy).collect()
}

#[track_caller]
fn stop_and_read(scratch: &Scratch, agent: Process) -> Vec<String> {
    agent.stop().expect_code(0);
    events(&scratch.published("out"))
}
