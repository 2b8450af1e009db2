use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{HOLE, Options, PARTIAL_HEADER, Window, lines};
use crate::event::{Batch, BufferPool, Headers, Mark, Position, StreamId, now_ms};
use crate::telemetry::{Incident, Meter};

const LINES_SPLIT: Incident = Incident::warning("long_line_pieces");
const ZEROS_SKIPPED: Incident = Incident::warning("zero_bytes_skipped");

/// Up to this much of a half line is copied ahead of the next read; more grows in its own buffer.
const CARRY_BYTES: usize = BufferPool::BUFFER_BYTES / 2;

/// What all decoders of one source share.
pub struct Decoding {
    options: Options,
    offset_header: Option<String>,
    buffers: BufferPool,
    meter: Meter,
}

/// An input, and the place in it at which reading begins. The default suits a pipe.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Names the input in warnings.
    pub name: String,
    pub headers: Headers,
    /// Batches carry marks only if this is set.
    pub stream: Option<StreamId>,
    pub position: Position,
    /// The raw bytes before `position`.
    pub before: Window,
    /// The first raw bytes of the input, up to [`super::WINDOW_BYTES`] and no further than `position`.
    pub head: Vec<u8>,
}

/// Turns the bytes of one input into batches.
pub struct Decoder {
    shared: Arc<Decoding>,
    /// Its position follows what has been emitted.
    origin: Origin,
    /// The raw bytes after that position.
    held: Vec<u8>,
}

/// A part of the raw bytes that makes one batch.
struct Cut {
    text: Range<usize>,
    /// Set if `text` is one record that lacks its line feed.
    partial: Option<&'static str>,
    /// The raw offset of each record, if a header wants it.
    offsets: Vec<u64>,
    end: Position,
}

impl Decoding {
    /// `offset_header` names the header, if any, that gets each record's raw offset.
    pub fn new(options: &Options, offset_header: Option<String>, buffers: BufferPool, meter: Meter) -> Arc<Self> {
        Arc::new(Self { options: options.clone(), offset_header, buffers, meter })
    }

    pub fn decoder(self: &Arc<Self>, origin: Origin) -> Decoder {
        Decoder { shared: self.clone(), origin, held: Vec::new() }
    }

    /// The bytes that end a line in an input that begins with `head`. They lie at a multiple of their length.
    pub fn line_feed(&self, _head: &[u8]) -> &'static [u8] {
        b"\n"
    }
}

impl Decoder {
    /// Reads once from `input`, emits the records that are now whole, and returns the number of
    /// bytes read. After an error the decoder is as it was.
    pub fn read(&mut self, input: &mut impl Read, emit: &mut impl FnMut(Batch)) -> io::Result<usize> {
        let mut buffer = self.shared.buffers.take();
        let carried = if self.held.len() <= CARRY_BYTES { self.held.len() } else { 0 };
        let read = input.read(&mut buffer[carried..])?;
        if read == 0 {
            return Ok(0);
        }
        if carried == self.held.len() {
            buffer[..carried].copy_from_slice(&self.held);
            let cuts = self.divide(&mut buffer[..carried + read], false);
            self.emit(cuts, buffer, |buffer, length| buffer.freeze(length), emit);
        } else {
            self.held.extend_from_slice(&buffer[..read]);
            if self.held.len() > self.max_line_bytes() || memchr::memchr(b'\n', &buffer[..read]).is_some() {
                self.emit_held(false, emit);
            }
        }
        Ok(read)
    }

    /// Emits all that is held, a half line too, so that [`Decoder::emitted`] reaches all that was
    /// read. For the end of the input, and for each mark at which a resuming source must cut.
    pub fn flush(&mut self, emit: &mut impl FnMut(Batch)) {
        self.emit_held(true, emit);
    }

    /// Set while a record of whole lines waits for more: how long the input may stay at its end
    /// before the caller owes a call to [`Decoder::flush_pending`].
    pub fn pending_timeout(&self) -> Option<Duration> {
        None
    }

    /// Emits the record that waits for more lines. A half line stays held.
    pub fn flush_pending(&mut self, _emit: &mut impl FnMut(Batch)) {}

    /// This input is drained and `next`, which has read nothing yet, goes on from it. A waiting record
    /// moves there, and will carry the marks of both inputs. A half line stays here. Should this input
    /// grow after all, the caller first calls [`Decoder::flush_pending`] on `next`.
    pub fn hand_over(&mut self, next: &mut Self) {
        next.origin.position.time_ms = next.origin.position.time_ms.or(self.origin.position.time_ms);
    }

    /// The raw position up to which records have been emitted or handed over. While no record is
    /// pending, a new decoder that begins there gives the same output as this one.
    pub fn emitted(&self) -> Position {
        self.origin.position
    }

    /// How many raw bytes have been read beyond [`Decoder::emitted`].
    pub fn held_bytes(&self) -> usize {
        self.held.len()
    }

    fn max_line_bytes(&self) -> usize {
        self.shared.options.max_line_bytes.0 as usize
    }

    fn emit_held(&mut self, to_the_end: bool, emit: &mut impl FnMut(Batch)) {
        let mut raw = std::mem::take(&mut self.held);
        let cuts = self.divide(&mut raw, to_the_end);
        let share = |mut raw: Vec<u8>, length| {
            raw.truncate(length);
            raw.into_boxed_slice().into()
        };
        self.emit(cuts, raw, share, emit);
    }

    /// Cleans `raw` in place and says which parts make batches. The rest becomes the held bytes.
    fn divide(&mut self, raw: &mut [u8], to_the_end: bool) -> Vec<Cut> {
        let max_bytes = self.max_line_bytes();
        let mut cuts = Vec::new();
        let mut done = 0;
        while done < raw.len() {
            let rest = &mut raw[done..];
            let has_bom = self.origin.position.offset == 0 && rest.starts_with(lines::UTF8_BOM);
            let bom = if has_bom { lines::UTF8_BOM.len() } else { 0 };
            let hole = lines::hole_length(&rest[bom..]);
            let start = bom + hole;
            let whole = lines::whole_lines(&rest[start..], max_bytes);
            let left = rest.len() - start;
            let (end, partial) = if whole > 0 {
                (start + whole, None)
            } else if let Some(piece) = lines::piece_length(&rest[start..], max_bytes) {
                (start + piece, Some("split"))
            } else if to_the_end {
                (rest.len(), (left > 0).then_some(if left + 3 < max_bytes { "unterminated" } else { "split" }))
            } else if hole > HOLE.len() {
                // Enough zeros stay held for the rest of the hole to be known as one, after a restart too.
                (start - HOLE.len(), None)
            } else {
                break;
            };
            let mut cut = self.cut(&mut rest[..end], bom, start.min(end), partial);
            cut.text = done + cut.text.start..done + cut.text.end;
            cuts.push(cut);
            done += end;
        }
        self.held = raw[done..].to_vec();
        cuts
    }

    /// Moves the position past `raw`, whose text begins at `start`, after `bom` bytes and a hole.
    fn cut(&mut self, raw: &mut [u8], bom: usize, start: usize, partial: Option<&'static str>) -> Cut {
        let Origin { name, position, before, .. } = &mut self.origin;
        let Decoding { meter, offset_header, options, .. } = &*self.shared;
        let offset = position.offset;
        before.slide(raw);
        (position.offset, position.fingerprint) = (offset + raw.len() as u64, before.fingerprint());

        let text = &mut raw[start..];
        let offsets = match offset_header {
            Some(_) => lines::body_starts(text).map(|body| offset + (start + body) as u64).collect(),
            None => Vec::new(),
        };
        let cleaned = match partial {
            None => lines::clean(text),
            Some(_) => lines::Cleaned { length: text.len(), hole_bytes: 0 },
        };
        let zeros = start - bom + cleaned.hole_bytes;
        if zeros > 0 {
            let message = format_args!("{name}: skipped {zeros} zero bytes between {offset} and {}", position.offset);
            meter.report(ZEROS_SKIPPED, zeros as u64, message);
        }
        if partial == Some("split") {
            let limit = options.max_line_bytes.0;
            let message = format_args!(
                "{name}: a line is longer than max_line_bytes ({limit}); bytes {offset} to {} go out as a piece",
                position.offset
            );
            meter.report(LINES_SPLIT, 1, message);
        }
        Cut { text: start..start + cleaned.length, partial, offsets, end: *position }
    }

    /// `share` gives up the start of `raw` without a copy, which serves the usual case of one cut.
    fn emit<R: AsRef<[u8]>>(
        &self,
        cuts: Vec<Cut>,
        raw: R,
        share: impl FnOnce(R, usize) -> Bytes,
        emit: &mut impl FnMut(Batch),
    ) {
        if let [cut @ Cut { text: Range { start: 0, end }, partial: None, .. }] = &cuts[..] {
            return emit(self.batch(cut, share(raw, *end)));
        }
        for cut in &cuts {
            let line_feed: &[u8] = if cut.partial.is_some() { b"\n" } else { b"" };
            emit(self.batch(cut, [&raw.as_ref()[cut.text.clone()], line_feed].concat().into()));
        }
    }

    fn batch(&self, cut: &Cut, text: Bytes) -> Batch {
        let shared = &self.origin.headers;
        let headers = cut.partial.map_or_else(|| shared.clone(), |why| shared.with(PARTIAL_HEADER, why));
        let mut batch = Batch::from_lines(text, headers, now_ms());
        if let Some(name) = &self.shared.offset_header {
            let bodies = batch.spans().map(|(span, _)| span.start as u32..span.end as u32 - 1).collect();
            let own = cut.offsets.iter().map(|offset| Headers::from_iter([(&**name, offset.to_string())]));
            batch = batch.with_records(bodies, Vec::new(), own.collect());
        }
        match self.origin.stream {
            Some(stream) => batch.with_mark(Mark { stream, position: cut.end }),
            None => batch,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Size;

    /// Each record as its offset, its `partial` header and its body.
    fn decode(raw: &[u8], max_line_bytes: u64, mut read_size: impl FnMut() -> usize) -> Vec<(u64, String, Vec<u8>)> {
        let options = Options { max_line_bytes: Size(max_line_bytes) };
        let decoding = Decoding::new(&options, Some("offset".into()), BufferPool::default(), Meter::new("test"));
        let mut decoder = decoding.decoder(Origin { stream: Some(StreamId(1)), ..Origin::default() });
        let mut records = Vec::new();
        let mut emit = |batch: Batch| {
            let end = batch.marks().get(StreamId(1)).unwrap();
            assert_eq!(end.fingerprint, Window::after(&raw[..end.offset as usize]).fingerprint());
            records.extend(batch.events().map(|event| {
                let partial = event.header(PARTIAL_HEADER).unwrap_or_default().to_owned();
                (event.header("offset").unwrap().parse().unwrap(), partial, event.body.to_vec())
            }));
        };
        let mut input = raw;
        while decoder.read(&mut (&mut input).take(read_size() as u64), &mut emit).unwrap() > 0 {}
        decoder.flush(&mut emit);
        assert_eq!((decoder.emitted().offset, decoder.held_bytes()), (raw.len() as u64, 0));
        records
    }

    #[test]
    fn removes_the_bom_line_ends_and_holes_and_nothing_else() {
        let raw = b"\xEF\xBB\xBFone\r\n\r\na\rb\0\0\0\0\0\0\0\0c\n\0\0\0\0\0\0\0\0\0after\n\0\xEF\xBB\xBF\nlast";
        let expected: [(u64, &str, &[u8]); 6] = [
            (3, "", b"one"),
            (8, "", b""),
            (10, "", b"a\rb\0\0\0\0\0\0\0\0c"),
            (32, "", b"after"),
            (38, "", b"\0\xEF\xBB\xBF"),
            (43, "unterminated", b"last"),
        ];
        for size in 1..=raw.len() {
            assert_eq!(decode(raw, 64, || size), expected.map(|(at, why, body)| (at, why.into(), body.into())));
        }
    }

    #[test]
    fn a_long_line_goes_out_in_marked_pieces_between_untouched_neighbours() {
        let raw = [b"before\n", &vec![b'x'; 5 << 20][..], b"\r\nafter\n"].concat();
        let records = decode(&raw, 2 << 20, || usize::MAX);
        let shapes: Vec<_> = records.iter().map(|(_, why, body)| (why.as_str(), body.len())).collect();
        assert_eq!(shapes, [("", 6), ("split", 2 << 20), ("split", 2 << 20), ("", 1 << 20), ("", 5)]);
    }

    #[test]
    fn the_output_does_not_depend_on_where_reads_end() {
        let parts: [&[u8]; 8] = [b"\n", b"\r\n", b"\r", b"\0", &[0; 7], &[b'x'; 31], b"y", "é€".as_bytes()];
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let raw: Vec<u8> = (0..80).flat_map(|_| parts[random.usize(..parts.len())]).copied().collect();
            assert_eq!(decode(&raw, 64, || random.usize(1..20)), decode(&raw, 64, || usize::MAX), "seed {seed}");
        }
    }
}
