//! Reading one generation: raw bytes from its content into its decoder.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::content::{self, Content};
use super::identity::age;
use super::record::{Form, Record};
use crate::event::{Batch, Position};
use crate::records::{Decoder, Decoding, Origin, Window};

/// For how long zeros at the end of a file that is being written are read again.
const ZERO_WAIT: Duration = Duration::from_secs(2);
/// How far from that end they may lie.
const ZERO_REACH: u64 = 4 << 20;
/// How much of an archive one turn passes over on its way to the saved offset.
const SKIP_BYTES: u64 = 8 << 20;

/// How a turn ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    /// There may be more.
    Read,
    End,
    /// What comes next is zeros that may yet become data.
    Zeros,
    /// The file no longer holds what was read from it. Nothing was emitted.
    Changed,
}

pub struct Reader {
    pub decoder: Decoder,
    offset: u64,
    before: Window,
    /// The offsets at which a record and a batch must end, last first.
    cuts: Vec<u64>,
    /// An archive's text from `offset` on.
    inflating: Option<Box<dyn Read + Send>>,
    /// Zeros before this offset are taken as they are from that time on.
    zeros: Option<(u64, Instant)>,
}

/// The way into an archive: its text up to the position to resume at.
pub struct Approach {
    text: Box<dyn Read + Send>,
    offset: u64,
    before: Window,
}

impl Approach {
    pub fn new(content: &Content) -> io::Result<Self> {
        Ok(Self { text: content.text()?, offset: 0, before: Window::default() })
    }

    /// Goes one turn towards `goal`, and says whether it has arrived or the text has ended.
    pub fn step(&mut self, goal: u64) -> io::Result<bool> {
        let stop = goal.min(self.offset + SKIP_BYTES);
        while self.offset < stop {
            match content::skip(&mut self.text, stop - self.offset, &mut self.before)? {
                0 => return Ok(true),
                skipped => self.offset += skipped,
            }
        }
        Ok(self.offset == goal)
    }

    pub fn before(&self) -> &Window {
        &self.before
    }
}

impl Reader {
    /// `origin` has the position and the bytes before it.
    pub fn new(decoding: &Arc<Decoding>, origin: Origin, cuts: &[Position]) -> Self {
        Self {
            offset: origin.position.offset,
            before: origin.before.clone(),
            cuts: cuts.iter().rev().map(|cut| cut.offset).collect(),
            decoder: decoding.decoder(origin),
            inflating: None,
            zeros: None,
        }
    }

    /// How far it has read.
    pub fn position(&self) -> Position {
        content::position(self.offset, &self.before)
    }

    /// Whether the held bytes end in mid-line. The second form of a line feed is that of UTF-16.
    pub fn has_half_line(&self) -> bool {
        self.decoder.held_bytes() > 0 && !matches!(self.before.bytes(), [.., b'\n'] | [.., b'\n', 0])
    }

    pub fn has_cuts(&self) -> bool {
        !self.cuts.is_empty()
    }

    pub fn is_inflating(&self) -> bool {
        self.inflating.is_some()
    }

    /// Goes on in an archive from where `approach` has arrived, or with `None` in a plain file.
    pub fn inflate(&mut self, approach: Option<Approach>) {
        self.inflating = approach.map(|approach| approach.text);
    }

    /// Reads at most one buffer, and no further than `limit`.
    pub fn turn(
        &mut self,
        content: &Content,
        record: &Record,
        limit: u64,
        emit: &mut impl FnMut(Batch),
    ) -> io::Result<Turn> {
        let most = self.cuts.last().map_or(limit, |&cut| cut.min(limit)).saturating_sub(self.offset);
        if most == 0 {
            return Ok(Turn::End);
        }
        let Self { decoder, offset, before, inflating, zeros, .. } = self;
        let mut turn = Turn::Read;
        let mut input = ReadWith(|buffer: &mut [u8]| {
            let room = buffer.len().min(most.try_into().unwrap_or(usize::MAX));
            let buffer = &mut buffer[..room];
            let read = match inflating {
                Some(text) => fill(text, buffer)?,
                None => content.read_at(buffer, *offset)?,
            };
            // Checked after the read, so that no truncation can slip in between the two.
            let is_same = inflating.is_some()
                || content.has(record.landmarks.vouchers(content::position(*offset, before).into()))?;
            if read == 0 || !is_same {
                turn = Turn::Changed;
                return Ok(0);
            }
            let usable = usable_bytes(&buffer[..read], *offset, record, zeros);
            if usable < read {
                turn = Turn::Zeros;
            }
            before.slide(&buffer[..usable]);
            *offset += usable as u64;
            Ok(usable)
        });
        decoder.set_modified(record.stamp.modified / 1_000_000);
        decoder.read(&mut input, emit)?;
        if self.cuts.pop_if(|cut| *cut == self.offset).is_some() {
            self.decoder.flush(emit);
        }
        Ok(if turn == Turn::Read && self.offset >= limit { Turn::End } else { turn })
    }
}

/// How many of `bytes`, which were read at `offset`, come before any zeros that are still in doubt.
fn usable_bytes(bytes: &[u8], offset: u64, record: &Record, zeros: &mut Option<(u64, Instant)>) -> usize {
    let end = offset + bytes.len() as u64;
    let is_fresh = age(record.stamp.modified) < ZERO_WAIT * 2;
    if record.form != Form::Original || !is_fresh || end + ZERO_REACH < record.stamp.length {
        return bytes.len();
    }
    let now = Instant::now();
    let trusted = zeros.filter(|&(_, from)| from <= now).map_or(0, |(to, _)| to.clamp(offset, end) - offset) as usize;
    let Some(found) = content::find_suspect_zeros(&bytes[trusted..]).map(|at| trusted + at) else { return bytes.len() };
    if zeros.is_none_or(|(to, _)| to <= offset + found as u64) {
        *zeros = Some((record.stamp.length, now + ZERO_WAIT));
    }
    found
}

/// Decompressors return little at a time, and full buffers make the best batches.
fn fill(text: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match text.read(&mut buffer[filled..])? {
            0 => break,
            read => filled += read,
        }
    }
    Ok(filled)
}

struct ReadWith<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ReadWith<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::BufferPool;
    use crate::tail::identity::Landmarks;
    use crate::telemetry::Meter;

    /// The first turn on a file that held `seen` when it was last inspected, and holds `now` when it is read.
    fn first_turn(seen: &str, now: &str) -> (Turn, usize) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, seen).unwrap();
        let (content, status) = Content::open(file.path()).unwrap();
        let landmarks = content.landmarks(&Landmarks::default(), status.stamp.length, 0).unwrap();
        let record =
            serde_json::json!({ "n": 0, "path": "app.log", "id": status.id, "stamp": status.stamp, "text": landmarks });
        let record: Record = serde_json::from_value(record).unwrap();
        std::fs::write(&file, now).unwrap();

        let decoding = Decoding::new(&Default::default(), None, BufferPool::default(), Meter::new("test"));
        let (mut reader, mut lines) = (Reader::new(&decoding, Origin::default(), &[]), 0);
        let turn = reader.turn(&content, &record, record.length(), &mut |batch| lines += batch.len());
        (turn.unwrap(), lines)
    }

    #[test]
    fn a_file_that_is_refilled_behind_the_same_banner_just_before_a_read_gives_nothing() {
        let with_banner = |lines: &str| "# a banner\n".repeat(300) + lines;
        let seen = with_banner("one\ntwo\n");
        assert_eq!(first_turn(&seen, &with_banner("one\ntwo\nthree\n")), (Turn::End, 302));
        for refill in ["", "six\n", "six\nten\n", "six\nten\neleven\n"] {
            assert_eq!(first_turn(&seen, &with_banner(refill)), (Turn::Changed, 0), "{refill:?}");
        }
    }
}
