//! Records back into events.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::KEY_HEADER;
use super::batch::{Flaw, Inflater, Record, Records};
use super::cursor::{Cause, Cursor, Gap, Step};
use super::reader::Reader;
use crate::event::{Batch, Buffer, BufferPool, Headers, now_ms};

/// A batch of this size is worth ending early, so that all its events share one time.
const LARGE_BYTES: usize = BufferPool::MIN_SHARED_BYTES;
/// Bounds the columns of a batch of very short events.
const MAX_EVENTS: usize = 32 << 10;

/// One read's worth of a log.
#[derive(Debug)]
pub struct Chunk {
    /// Has no mark, and may be empty.
    pub batch: Batch,
    /// All below this has now been read or passed over.
    pub next_offset: u64,
    pub gaps: Vec<Gap>,
}

/// Turns the committed records of a partition into batches of about 1 MiB.
pub struct EventReader {
    reader: Reader,
    inflater: Inflater,
    buffers: BufferPool,
    /// The log is never compacted, so an offset without a record is a loss.
    is_dense: bool,
}

impl EventReader {
    pub fn new(cursor: Cursor, buffers: BufferPool, is_dense: bool) -> Self {
        Self { reader: Reader::new(cursor), inflater: Inflater::default(), buffers, is_dense }
    }

    /// The offset of the next record to read.
    pub fn offset(&self) -> u64 {
        self.reader.cursor.offset()
    }

    pub fn seek(&mut self, offset: u64) {
        self.reader = Reader::new(self.reader.cursor.fork());
        self.reader.cursor.seek(offset);
    }

    pub fn set_end(&mut self, end: Option<u64>) -> io::Result<()> {
        self.reader.set_end(end)
    }

    /// Reads on, but not the offset `until` or any later. `None` means that there is nothing new.
    /// After an error the reader is where it was.
    pub fn read(&mut self, until: u64) -> io::Result<Option<Chunk>> {
        let start = self.offset();
        if start >= until {
            return Ok(None);
        }
        let chunk = self.gather(until).inspect_err(|_| self.seek(start))?;
        Ok(Some(chunk).filter(|chunk| chunk.next_offset > start))
    }

    fn gather(&mut self, until: u64) -> io::Result<Chunk> {
        let (mut events, mut gaps) = (Events::default(), Vec::new());
        while self.offset() < until && events.bodies.len() < MAX_EVENTS {
            let offset = self.offset();
            let step = self.reader.step()?;
            let reached = match &step {
                Step::Batch(header) => header.base_offset,
                Step::Gap(gap) => gap.offsets.start,
                Step::End => self.offset(),
            };
            if let Step::Batch(header) = &step
                && events.is_better_ended_before(header.base_time_ms)
            {
                self.reader.cursor.unread(header, offset);
                break;
            }
            let missing = Some(Gap { offsets: offset..reached, cause: Cause::Missing }).filter(|_| self.is_dense);
            let gap = match step {
                Step::Batch(header) => {
                    let records = self.inflater.records(&header, self.reader.cursor.scanner().bytes(&header)?);
                    match records.and_then(|records| events.add(records, offset..until, &self.buffers)) {
                        Ok(false) => {
                            self.reader.cursor.unread(&header, offset);
                            break;
                        }
                        Ok(true) if self.offset() > until => {
                            self.reader.cursor.unread(&header, until);
                            None
                        }
                        Ok(true) => None,
                        Err(flaw) => Some(self.reader.blame(&header, offset, flaw)),
                    }
                }
                Step::Gap(gap) => Some(gap),
                Step::End => {
                    gaps.extend(missing);
                    break;
                }
            };
            gaps.extend(missing.filter(|gap| !gap.offsets.is_empty()).into_iter().chain(gap));
        }
        gaps.retain_mut(|gap| {
            gap.offsets.end = gap.offsets.end.min(until);
            !gap.offsets.is_empty()
        });
        if self.offset() > until {
            self.seek(until);
        }
        Ok(Chunk { batch: events.finish(), next_offset: self.offset(), gaps })
    }
}

enum Text {
    Pooled(Buffer),
    Large(Vec<u8>),
}

/// Events on their way into a batch. Columns are filled only once the events differ.
#[derive(Default)]
struct Events {
    text: Option<Text>,
    text_bytes: usize,
    bodies: Vec<Range<u32>>,
    /// Each time and each set of headers, with the index of the first event that has it.
    times_ms: Vec<(usize, i64)>,
    headers: Vec<(usize, Headers)>,
}

impl Events {
    fn is_better_ended_before(&self, time_ms: i64) -> bool {
        self.text_bytes >= LARGE_BYTES && matches!(self.times_ms[..], [(_, shared)] if shared != time_ms)
    }

    /// Adds the records within `offsets`, or returns `false` if they may not fit.
    fn add(&mut self, records: Records, offsets: Range<u64>, buffers: &BufferPool) -> Result<bool, Flaw> {
        let needed = records.bytes_left();
        if self.text_bytes == 0 && needed > BufferPool::BUFFER_BYTES {
            self.text = Some(Text::Large(vec![0; needed]));
        }
        let text: &mut [u8] = match self.text.get_or_insert_with(|| Text::Pooled(buffers.take())) {
            Text::Pooled(buffer) => buffer,
            Text::Large(bytes) => bytes,
        };
        if self.text_bytes + needed > text.len() {
            return Ok(false);
        }
        let (count_before, mut at) = (self.bodies.len(), self.text_bytes);
        let (mut time_ms, mut key, mut stored_headers) = (None, None, &[][..]);
        for record in records {
            let record = match record {
                Ok(record) if offsets.contains(&record.offset) => record,
                Ok(_) => continue,
                Err(flaw) => {
                    self.bodies.truncate(count_before);
                    self.times_ms.retain(|(first, _)| *first < count_before);
                    self.headers.retain(|(first, _)| *first < count_before);
                    return Err(flaw);
                }
            };
            let fields = record.fields;
            if time_ms != Some(fields.time_ms) {
                time_ms = Some(fields.time_ms);
                let known = if fields.time_ms == -1 { now_ms() } else { fields.time_ms };
                start_run(&mut self.times_ms, self.bodies.len(), known);
            }
            let has_none = fields.headers.len() == 1 && stored_headers.len() == 1;
            if key != fields.key || !(has_none || stored_headers == fields.headers) {
                (key, stored_headers) = (fields.key, fields.headers);
                start_run(&mut self.headers, self.bodies.len(), headers_of(&record));
            }
            let body = fields.value.unwrap_or_default();
            let end = at + body.len();
            text[at..end].copy_from_slice(body);
            text[end] = b'\n';
            self.bodies.push(at as u32..end as u32);
            at = end + 1;
        }
        self.text_bytes = at;
        Ok(true)
    }

    fn finish(self) -> Batch {
        let (count, length) = (self.bodies.len(), self.text_bytes);
        let text = match self.text {
            Some(Text::Pooled(buffer)) => buffer.freeze(length),
            Some(Text::Large(bytes)) => Bytes::from(bytes).slice(..length),
            None => Bytes::new(),
        };
        let time_ms = self.times_ms.first().map_or(0, |(_, time_ms)| *time_ms);
        let shared = if let [(_, shared)] = &self.headers[..] { shared.clone() } else { Headers::default() };
        let (times_ms, headers) = (column(self.times_ms, count), column(self.headers, count));
        let batch = Batch::from_lines(text, shared, time_ms);
        if batch.len() == count && times_ms.is_empty() && headers.is_empty() {
            batch
        } else {
            batch.with_records(self.bodies, times_ms, headers)
        }
    }
}

fn start_run<T: PartialEq>(runs: &mut Vec<(usize, T)>, index: usize, value: T) {
    if runs.last().is_none_or(|(_, last)| *last != value) {
        runs.push((index, value));
    }
}

/// A value for each of `count` events, or none at all if they share one.
fn column<T: Clone>(runs: Vec<(usize, T)>, count: usize) -> Vec<T> {
    let mut column = Vec::new();
    if runs.len() > 1 {
        let ends = runs.iter().skip(1).map(|(first, _)| *first).chain([count]);
        ends.zip(&runs).for_each(|(end, (_, value))| column.resize(end, value.clone()));
    }
    column
}

fn headers_of(record: &Record) -> Headers {
    let key = record.fields.key.map(|key| (KEY_HEADER.as_bytes(), Some(key)));
    let text = String::from_utf8_lossy;
    record.headers().chain(key).map(|(name, value)| (text(name), text(value.unwrap_or_default()))).collect()
}
