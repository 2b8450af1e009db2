use std::io;
use std::sync::Arc;

use super::batch::{Flaw, HEADER_BYTES, Header};
use crate::disk::File;

const MIN_READ_BYTES: usize = 16 << 10;
/// A larger batch is checked piece by piece before memory is spent on it.
pub const MAX_UNCHECKED_BYTES: usize = 2 << 20;

/// A buffered view of a file of batches.
pub struct Window {
    file: Arc<dyn File>,
    length: u64,
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
}

impl Window {
    pub fn new(file: Arc<dyn File>) -> io::Result<Self> {
        Ok(Self { length: file.length()?, file, buffer: Vec::new(), start: 0, filled: 0 })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Forgets what was read ahead, and looks at the length again. Says whether the file has grown.
    pub fn refresh(&mut self) -> io::Result<bool> {
        self.filled = 0;
        let known = std::mem::replace(&mut self.length, self.file.length()?);
        Ok(self.length > known)
    }

    /// The `wanted` bytes at `position`, or fewer at the end of the file.
    pub fn read(&mut self, position: u64, wanted: usize) -> io::Result<&[u8]> {
        let left = self.length.saturating_sub(position) as usize;
        let wanted = wanted.min(left);
        if position < self.start || position + wanted as u64 > self.start + self.filled as u64 {
            // With the next header in hand, a large batch is read once and never moved.
            let size = (wanted + HEADER_BYTES).max(MIN_READ_BYTES).min(left);
            if self.buffer.len() < size || self.buffer.len() > size.max(MAX_UNCHECKED_BYTES) * 2 {
                self.buffer = vec![0; size.next_multiple_of(MIN_READ_BYTES)];
            }
            (self.start, self.filled) = (position, 0);
            self.filled = self.file.read_at(&mut self.buffer[..size], position)?;
        }
        let held = &self.buffer[(position - self.start) as usize..self.filled];
        Ok(&held[..wanted.min(held.len())])
    }

    /// The header at `position`, if the file is long enough for its batch.
    pub fn header(&mut self, position: u64) -> io::Result<Result<Header, Flaw>> {
        let header = Header::parse(self.read(position, HEADER_BYTES)?);
        let fits = |header: &Header| position + header.size as u64 <= self.length;
        Ok(header.and_then(|header| if fits(&header) { Ok(header) } else { Err(Flaw::CutShort) }))
    }

    pub fn matches_crc(&mut self, position: u64, header: &Header) -> io::Result<bool> {
        if header.size <= MAX_UNCHECKED_BYTES {
            let batch = self.read(position, header.size)?;
            return Ok(batch.len() == header.size && header.matches_crc(batch));
        }
        let (mut digest, start) = header.digest();
        for at in (start..header.size).step_by(MAX_UNCHECKED_BYTES) {
            digest.update(self.read(position + at as u64, MAX_UNCHECKED_BYTES.min(header.size - at))?);
        }
        Ok(digest.finalize() == u64::from(header.crc))
    }

    /// The header at `position`, if its batch is whole and matches its CRC.
    pub fn checked_header(&mut self, position: u64) -> io::Result<Result<Header, Flaw>> {
        Ok(match self.header(position)? {
            Ok(header) if !self.matches_crc(position, &header)? => Err(Flaw::Checksum),
            header => header,
        })
    }

    /// The whole batch at `position`.
    pub fn batch(&mut self, position: u64, header: &Header) -> io::Result<&[u8]> {
        let batch = self.read(position, header.size)?;
        if batch.len() < header.size {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a segment was cut while it was being read"));
        }
        Ok(batch)
    }

    /// Copies part of the file to `target`, from position `at` on.
    pub fn copy(&mut self, part: std::ops::Range<u64>, target: &dyn File, at: u64) -> io::Result<()> {
        for position in part.clone().step_by(MAX_UNCHECKED_BYTES) {
            let piece = self.read(position, MAX_UNCHECKED_BYTES.min((part.end - position) as usize))?;
            target.write_at(piece, at + position - part.start)?;
        }
        Ok(())
    }
}
