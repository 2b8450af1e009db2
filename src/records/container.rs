//! The `format` key: the envelopes in which container runtimes store lines, and the parts they cut long ones into.

use schemars::JsonSchema;
use serde::Deserialize;

use super::lines::Framing;
use super::record::{Flaw, Partial, Pipe, Records};
use super::{Closing, json, time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// `2016-10-06T00:17:09.669794202Z stdout F text`, with `P` for a part that is not the last.
    Cri,
    /// `{"log":"text\n","stream":"stdout","time":"..."}`, with no `\n` in a part that is not the last.
    Docker,
}

struct Part<'a> {
    time: &'a [u8],
    pipe: Pipe,
    text: &'a [u8],
    is_last: bool,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cri => "cri",
            Self::Docker => "docker",
        }
    }

    fn parse<'a>(self, line: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<Part<'a>> {
        let pipe_named = |name: &[u8]| match name {
            b"stdout" => Some(Pipe::Stdout),
            b"stderr" => Some(Pipe::Stderr),
            _ => None,
        };
        if self == Self::Cri {
            let mut fields = line.splitn(4, |&byte| byte == b' ');
            let (time, pipe) = (fields.next()?, pipe_named(fields.next()?)?);
            let [tag @ (b'P' | b'F')] = fields.next()?.split(|&byte| byte == b':').next()? else { return None };
            return Some(Part { time, pipe, text: fields.next().unwrap_or_default(), is_last: *tag == b'F' });
        }
        let (mut log, mut pipe, mut time) = (None, None, None);
        for (name, value) in json::members(line) {
            match name {
                b"log" => log = json::unquoted(value),
                b"stream" => pipe = json::unquoted(value).and_then(pipe_named),
                b"time" => time = json::unquoted(value),
                _ => {}
            }
        }
        scratch.clear();
        json::unescape(log?, scratch);
        let ended = scratch.strip_suffix(b"\n");
        Some(Part {
            time: time.unwrap_or_default(),
            pipe: pipe?,
            text: ended.unwrap_or(scratch),
            is_last: ended.is_some(),
        })
    }

    /// The lines that these whole raw lines hold. `wants_stamps` keeps the runtime's times.
    pub fn unwrap(
        self,
        whole: &[u8],
        framing: &Framing,
        max_bytes: usize,
        wants_stamps: bool,
        closing: Closing,
    ) -> Records {
        let mut joiner = Joiner { records: Records::for_copies(whole.len()), open: Default::default(), group: None };
        let (mut converted, mut unescaped) = (Vec::new(), Vec::new());
        let mut stamps = wants_stamps.then(time::Stamps::default);
        for body in framing.bodies(whole) {
            let at = body.start;
            let line = joiner.records.convert(framing, whole, body, &mut converted);
            let part = self.parse(line, &mut unescaped).unwrap_or_else(|| {
                joiner.records.flaws.push((at as u32, Flaw::NotInFormat, 1));
                Part { time: b"", pipe: Pipe::None, text: line, is_last: true }
            });
            let stamp = joiner.records.stamps.len() as u32;
            joiner.records.stamps.extend(stamps.as_mut().map(|stamps| stamps.read(part.time)));
            joiner.add(part, at, stamp, max_bytes);
        }
        joiner.finish(closing)
    }
}

/// Joins parts. The two pipes interleave, and no mark may pass the start of an unfinished line, so
/// all that comes from there until no line is unfinished is a *group*, emitted together or not at all.
struct Joiner {
    records: Records,
    /// For each pipe, the text and the stamp of its unfinished line.
    open: [Option<(Vec<u8>, u32)>; 3],
    group: Option<Group>,
}

#[derive(Clone, Copy)]
struct Group {
    raw_start: usize,
    first_record: usize,
}

impl Joiner {
    fn add(&mut self, part: Part, at: usize, stamp: u32, max_bytes: usize) {
        if let Some(group) = self.group {
            let joined = self.open[part.pipe as usize].as_ref().map(|(text, _)| text.len() + part.text.len());
            // Envelopes and escapes make the raw bytes more than the text.
            if joined.is_some_and(|bytes| bytes > max_bytes)
                || at - group.raw_start > (2 * max_bytes).clamp(1 << 20, 1 << 30)
            {
                self.records.flaws.push((group.raw_start as u32, Flaw::LongLine, 1));
                self.close_group(Partial::Split);
            }
        }
        if self.group.is_none() && part.is_last {
            return self.push(part.text, part.pipe, at, stamp, None);
        }
        let group = *self.group.get_or_insert(Group { raw_start: at, first_record: self.records.list.len() });
        let open = &mut self.open[part.pipe as usize];
        if let Some((text, _)) = open {
            text.extend_from_slice(part.text);
        } else if !part.is_last {
            *open = Some((part.text.to_vec(), stamp));
        }
        if part.is_last {
            match open.take() {
                Some((text, stamp)) => self.push(&text, part.pipe, group.raw_start, stamp, None),
                None => self.push(part.text, part.pipe, group.raw_start, stamp, None),
            }
        }
        if self.open.iter().all(Option::is_none) {
            self.close_group(Partial::Split);
        }
    }

    fn push(&mut self, text: &[u8], pipe: Pipe, raw_start: usize, stamp: u32, partial: Option<Partial>) {
        let text = if partial.is_none() { text.strip_suffix(b"\r").unwrap_or(text) } else { text };
        let record = self.records.push(text, raw_start);
        (record.pipe, record.stamp, record.partial, record.is_sealed) = (pipe, stamp, partial, partial.is_some());
    }

    /// Lines that are still unfinished go out marked with `why`.
    fn close_group(&mut self, why: Partial) {
        let Some(group) = self.group.take() else { return };
        for pipe in [Pipe::Stdout, Pipe::Stderr] {
            if let Some((text, stamp)) = self.open[pipe as usize].take() {
                self.push(&text, pipe, group.raw_start, stamp, Some(why));
            }
        }
        // No mark can fall between these, so none of them can be left waiting for more lines.
        if let members @ [_, _, ..] = &mut self.records.list[group.first_record..] {
            members.iter_mut().for_each(|record| record.is_sealed = true);
        }
    }

    fn finish(mut self, closing: Closing) -> Records {
        let Some(group) = self.group else { return self.records };
        // A lone unfinished line waits like any half line, but it must not hold up whole ones for long.
        let holds_up_others = self.records.list.len() > group.first_record;
        match closing {
            Closing::All => self.close_group(Partial::Unterminated),
            Closing::Waiting if holds_up_others => self.close_group(Partial::Split),
            Closing::Waiting | Closing::Nothing => {
                self.records.list.truncate(group.first_record);
                (self.records.raw_bytes, self.records.is_waiting) = (group.raw_start, holds_up_others);
            }
        }
        self.records
    }
}
