//! A command's error stream, on its way into the agent's log.

use std::time::{Duration, Instant};

use crate::telemetry::{Incident, Meter};

const LINE_BYTES: usize = 1000;
const LINES_PER_WINDOW: u32 = 100;
const WINDOW: Duration = Duration::from_secs(60);

const NOT_LOGGED: Incident = Incident::warning("stderr_lines_not_logged");

/// Lasts through restarts, so that a command that fails in a loop cannot flood the log.
pub struct ErrorLog {
    meter: Meter,
    is_enabled: bool,
    line: Vec<u8>,
    last_line: Vec<u8>,
    window_start: Instant,
    logged: u32,
    left_out: u64,
}

impl ErrorLog {
    pub fn new(meter: Meter, is_enabled: bool) -> Self {
        let (line, last_line) = Default::default();
        Self { meter, is_enabled, line, last_line, window_start: Instant::now(), logged: 0, left_out: 0 }
    }

    pub fn write(&mut self, mut bytes: &[u8]) {
        if !self.is_enabled {
            return;
        }
        if self.window_start.elapsed() > WINDOW {
            self.report_left_out();
            (self.window_start, self.logged) = (Instant::now(), 0);
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.extend_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    /// The command has ended. Returns its last line, which often says why.
    pub fn finish(&mut self) -> Option<String> {
        self.end_line();
        self.report_left_out();
        let last_line = std::mem::take(&mut self.last_line);
        (!last_line.is_empty()).then(|| printable(&last_line))
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        self.line.extend_from_slice(&bytes[..bytes.len().min(LINE_BYTES - self.line.len())]);
    }

    fn end_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        if self.logged < LINES_PER_WINDOW {
            self.logged += 1;
            let note =
                if self.logged == LINES_PER_WINDOW { " (for up to a minute, more are only counted)" } else { "" };
            tracing::warn!("{}: stderr: {}{note}", self.meter, printable(&self.line));
        } else {
            self.left_out += 1;
        }
        std::mem::swap(&mut self.line, &mut self.last_line);
        self.line.clear();
    }

    fn report_left_out(&mut self) {
        let lines = std::mem::take(&mut self.left_out);
        if lines > 0 {
            self.meter.report(NOT_LOGGED, lines, format_args!("{lines} more lines of stderr were not logged"));
        }
    }
}

fn printable(line: &[u8]) -> String {
    crate::telemetry::printable(&String::from_utf8_lossy(line)).to_string()
}
