//! Standard output in bulk.

use std::io::{self, IsTerminal, Write};

use crate::cli::output::{self, BUFFER_BYTES};
use crate::telemetry::printable;

/// Gathers lines. A closed pipe is an error here, so that the command ends.
pub struct Printer {
    buffer: Vec<u8>,
    is_terminal: bool,
}

impl Printer {
    pub fn new() -> Self {
        Self { buffer: Vec::with_capacity(2 * BUFFER_BYTES), is_terminal: io::stdout().is_terminal() }
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn number(&mut self, label: &str, number: impl itoa::Integer) -> &mut Self {
        self.text(label).text(itoa::Buffer::new().format(number))
    }

    /// Bytes from a log: unchanged, except that a terminal gets nothing that it would obey.
    #[inline]
    pub fn data(&mut self, bytes: &[u8]) -> &mut Self {
        if !self.is_terminal {
            self.buffer.extend_from_slice(bytes);
            return self;
        }
        for piece in String::from_utf8_lossy(bytes).split_inclusive(['\n', '\t']) {
            let text = piece.trim_end_matches(['\n', '\t']);
            self.text(&printable(text)).text(&piece[text.len()..]);
        }
        self
    }

    /// The same for what `push` appends to its argument.
    #[inline]
    pub fn data_from(&mut self, push: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<&mut Self> {
        let start = self.buffer.len();
        push(&mut self.buffer)?;
        if self.is_terminal {
            let pushed = self.buffer.split_off(start);
            self.data(&pushed);
        }
        Ok(self)
    }

    pub fn json(&mut self, value: &impl serde::Serialize) -> io::Result<&mut Self> {
        self.data_from(|buffer| Ok(serde_json::to_writer(buffer, value)?))
    }

    #[inline]
    pub fn end_line(&mut self) -> io::Result<()> {
        self.buffer.push(b'\n');
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn line(&mut self, text: impl std::fmt::Display) -> io::Result<()> {
        self.data(text.to_string().as_bytes()).end_line()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = io::stdout().write_all(&self.buffer).and_then(|()| io::stdout().flush());
        self.buffer.clear();
        written.map_err(output::unwritten)
    }

    /// Writes a line to standard error, after all that came before it.
    pub fn complain(&mut self, text: impl std::fmt::Display) -> io::Result<()> {
        self.flush()?;
        output::tell(&format!("{}\n", printable(&text.to_string())));
        Ok(())
    }
}
