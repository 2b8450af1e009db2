//! Whole lines on their way to becoming records.

use std::ops::Range;

use super::lines::Framing;

/// A line, or several that have been joined.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its place in the text, where a line feed follows it.
    pub body: Range<u32>,
    /// Where in the raw bytes a reader would have to begin to get it again.
    pub raw_start: u32,
    /// Which of [`Records::stamps`] its container runtime gave it.
    pub stamp: u32,
    pub pipe: Pipe,
    pub partial: Option<Partial>,
    /// Nothing may be joined to it, nor it to anything.
    pub is_sealed: bool,
}

/// Where a container printed a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Stdout,
    Stderr,
    None,
}

/// Why a record is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partial {
    /// A limit was reached, and the next record goes on with it.
    Split,
    Unterminated,
}

/// Something to report once the line that has it is emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Replaced,
    NotInFormat,
    BareCarriageReturns,
    LongLine,
    LongRecord,
}

/// What a run of raw lines holds. Making it has no effects, so lines that must wait are simply scanned again.
#[derive(Debug, Default)]
pub struct Records {
    pub list: Vec<Record>,
    /// `None` if the text is the raw bytes, once they have lost the CR of each CRLF.
    pub text: Option<Vec<u8>>,
    pub stamps: Vec<Option<i64>>,
    /// By raw offset, with their amounts.
    pub flaws: Vec<(u32, Flaw, u64)>,
    /// How many raw bytes `list` accounts for.
    pub raw_bytes: usize,
    /// Something whole lies beyond those, and only waits to see whether more will follow.
    pub is_waiting: bool,
}

impl Record {
    #[inline]
    pub fn new(body: Range<usize>, raw_start: usize) -> Self {
        let (body, raw_start) = (body.start as u32..body.end as u32, raw_start as u32);
        Self { body, raw_start, stamp: u32::MAX, pipe: Pipe::None, partial: None, is_sealed: false }
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.body.start as usize..self.body.end as usize
    }
}

impl Partial {
    pub fn name(self) -> &'static str {
        match self {
            Self::Split => "split",
            Self::Unterminated => "unterminated",
        }
    }
}

impl Records {
    /// Ready for the text of `raw_bytes` to be copied in.
    pub fn for_copies(raw_bytes: usize) -> Self {
        Self { text: Some(Vec::with_capacity(raw_bytes + 1)), raw_bytes, ..Self::default() }
    }

    /// A record for each of these whole lines.
    pub fn of_lines(whole: &[u8], framing: &Framing) -> Self {
        if framing.charset.converts() {
            let (mut records, mut scratch) = (Self::for_copies(whole.len()), Vec::new());
            for body in framing.bodies(whole) {
                let line = records.convert(framing, whole, body.clone(), &mut scratch);
                records.push(line, body.start);
            }
            return records;
        }
        let mut list = Vec::with_capacity(whole.len() / 128);
        let mut next = 0;
        framing.bodies(whole).for_each(|body| {
            list.push(Record::new(next..next + body.len(), body.start));
            next += body.len() + 1;
        });
        Self { list, raw_bytes: whole.len(), ..Self::default() }
    }

    /// One record of bytes that no line feed ends.
    pub fn of_fragment(raw: &[u8], framing: &Framing, partial: Partial) -> Self {
        let (mut records, mut scratch) = (Self::for_copies(raw.len()), Vec::new());
        let line = records.convert(framing, raw, 0..raw.len(), &mut scratch);
        records.push(line, 0).partial = Some(partial);
        let returns = memchr::memchr_iter(b'\r', line.trim_ascii_end()).count();
        records.flaws.extend((returns > 0).then_some((0, Flaw::BareCarriageReturns, returns as u64)));
        if partial == Partial::Split {
            records.flaws.push((0, Flaw::LongLine, 1));
        }
        records
    }

    /// The line at `body` in UTF-8, if its encoding is known.
    pub fn convert<'a>(
        &mut self,
        framing: &Framing,
        raw: &'a [u8],
        body: Range<usize>,
        scratch: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let (line, replaced) = framing.charset.to_utf8(&raw[body.clone()], scratch);
        if replaced > 0 {
            self.flaws.push((body.start as u32, Flaw::Replaced, replaced));
        }
        line
    }

    /// Adds a copy of `line`.
    pub fn push(&mut self, line: &[u8], raw_start: usize) -> &mut Record {
        let text = self.text.get_or_insert_default();
        let record = Record::new(text.len()..text.len() + line.len(), raw_start);
        text.extend_from_slice(line);
        text.push(b'\n');
        self.list.push_mut(record)
    }

    /// Gives up the records that begin at or after `raw_offset`.
    pub fn keep_before(&mut self, raw_offset: usize) {
        let kept = self.list.partition_point(|record| (record.raw_start as usize) < raw_offset);
        if let Some(first) = self.list.get(kept) {
            self.raw_bytes = first.raw_start as usize;
            self.list.truncate(kept);
        }
    }

    pub fn text_bytes(&self) -> usize {
        self.list.last().map_or(0, |last| last.range().end + 1)
    }
}
