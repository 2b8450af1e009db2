use std::io;

use super::content::{self, Content};
use crate::event::Position;
use crate::records::WINDOW_BYTES;

const BLOCK_BYTES: u64 = 64 << 10;

/// Where to begin in the files that are there at a source's very first start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Beginning,
    /// After the last whole line.
    End,
    LastLines(u64),
    LastBytes(u64),
    /// The first line is 1.
    FromLine(u64),
    /// The first byte is 1.
    FromByte(u64),
}

/// The line ends of a plain file.
pub(super) struct Lines<'a> {
    pub content: &'a Content,
    pub length: u64,
    pub line_feed: &'static [u8],
}

impl Start {
    pub(super) fn position(self, lines: &Lines<'_>) -> io::Result<Position> {
        let length = lines.length;
        let offset = match self {
            Self::Beginning | Self::FromLine(0 | 1) => 0,
            Self::End | Self::LastLines(0) => lines.end_from_back(length, 0)?,
            // The line feed that ends the file does not begin another line.
            Self::LastLines(count) => lines.end_from_back(length.saturating_sub(1), count - 1)?,
            Self::LastBytes(count) => length.saturating_sub(count),
            Self::FromByte(number) => number.saturating_sub(1).min(length),
            Self::FromLine(number) => match lines.end_from_front(number - 2)? {
                Some(end) => end,
                None => lines.end_from_back(length, 0)?,
            },
        };
        let offset = offset - offset % lines.line_feed.len() as u64;
        Ok(lines.content.window(offset)?.map_or_else(Position::default, |window| content::position(offset, &window)))
    }
}

impl Lines<'_> {
    /// The offsets after the line feeds in a range that begins on a character.
    fn ends(&self, from: u64, to: u64) -> io::Result<Vec<u64>> {
        let mut block = vec![0; (to - from) as usize];
        let read = self.content.read_at(&mut block, from)?;
        let units = block[..read].chunks_exact(self.line_feed.len()).zip(1..);
        let ends = units.filter(|(unit, _)| *unit == self.line_feed);
        Ok(ends.map(|(unit, number)| from + number * unit.len() as u64).collect())
    }

    /// The end of a line up to `to`, passing over `skipped` later ones; 0 if there are too few.
    fn end_from_back(&self, mut to: u64, mut skipped: u64) -> io::Result<u64> {
        // Most files need only their last line, and there may be very many of them.
        let mut block_bytes = WINDOW_BYTES as u64;
        while to > 0 {
            let from = to.saturating_sub(block_bytes) & !1;
            let ends = self.ends(from, to)?;
            if let Some(&end) = ends.iter().nth_back(skipped as usize) {
                return Ok(end);
            }
            (to, skipped, block_bytes) = (from, skipped - ends.len() as u64, BLOCK_BYTES);
        }
        Ok(0)
    }

    fn end_from_front(&self, mut skipped: u64) -> io::Result<Option<u64>> {
        for from in (0..self.length).step_by(BLOCK_BYTES as usize) {
            let ends = self.ends(from, self.length.min(from + BLOCK_BYTES))?;
            if let Some(&end) = ends.get(skipped as usize) {
                return Ok(Some(end));
            }
            skipped -= ends.len() as u64;
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offset(text: &[u8], line_feed: &'static [u8], start: Start) -> u64 {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let (content, _) = Content::open(file.path()).unwrap();
        start.position(&Lines { content: &content, length: text.len() as u64, line_feed }).unwrap().offset
    }

    #[test]
    fn counts_as_tail_does() {
        use Start::*;
        let starts =
            [End, LastLines(1), LastLines(2), LastLines(9), FromLine(2), FromLine(9), LastBytes(3), FromByte(3)];
        assert_eq!(starts.map(|start| offset(b"a\nbb\nc\n", b"\n", start)), [7, 5, 2, 0, 2, 7, 4, 2]);
        assert_eq!(starts.map(|start| offset(b"a\nbb\nc", b"\n", start)), [5, 5, 2, 0, 2, 5, 3, 2]);
        assert_eq!(offset(&b"123456789\n".repeat(20_000), b"\n", LastLines(15_000)), 50_000);
        assert_eq!(offset(&b"123456789\n".repeat(20_000), b"\n", FromLine(15_001)), 150_000);
        assert_eq!(offset(b"a\0\n\0\x01\n\0\x01", b"\n\0", End), 4);
    }
}
