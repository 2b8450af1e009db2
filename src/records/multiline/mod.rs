//! The `multiline` key: lines that belong together become one record.
//!
//! Whether a line goes on with a record depends only on that record's lines, so reading can resume at any record.

mod traces;

use std::sync::Arc;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use self::traces::{Go, Java, Python, Trace};
use super::Closing;
use super::name_or_table::{self, NameOrTable};
use super::record::{Flaw, Partial, Record, Records};
use crate::units::written_as;

/// The value of `multiline`.
#[derive(Clone, Debug)]
pub enum Multiline {
    Java,
    Python,
    Go,
    /// A record begins at each line that matches.
    Start(Arc<Regex>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// A regular expression. An event begins at each line that matches it.
    start: String,
}

impl NameOrTable for Multiline {
    type Table = Table;

    const EXPECTED: &str = "\"java\", \"python\", \"go\" or { start = 'regex' }";

    fn from_name(name: &str) -> Option<Self> {
        match name {
            "java" => Some(Self::Java),
            "python" => Some(Self::Python),
            "go" => Some(Self::Go),
            _ => None,
        }
    }

    fn from_table(table: Table) -> Result<Self, String> {
        super::compile(&table.start).map(Self::Start)
    }
}

written_as!(Multiline, |generator| {
    "anyOf": [{ "enum": ["java", "python", "go"] }, generator.subschema_for::<Table>()]
});

impl<'de> Deserialize<'de> for Multiline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        name_or_table::deserialize(deserializer)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Caps {
    pub lines: usize,
    pub bytes: usize,
}

impl Multiline {
    /// Joins the lines in `records`, which were found in `raw`. The last record waits unless `closing` ends it.
    pub fn join(&self, records: &mut Records, raw: &[u8], caps: Caps, closing: Closing) {
        match self {
            Self::Java => join(records, raw, caps, Java::begin, Java::goes_on),
            Self::Python => join(records, raw, caps, Python::begin, Python::goes_on),
            Self::Go => join(records, raw, caps, Go::begin, Go::goes_on),
            Self::Start(start) => join(records, raw, caps, |_| (), |(), line| !start.is_match(line)),
        }
        if closing == Closing::Nothing
            && let Some(last) = records.list.pop_if(|last| !last.is_sealed)
        {
            (records.raw_bytes, records.is_waiting) = (last.raw_start as usize, true);
        }
    }
}

fn join<S>(
    records: &mut Records,
    raw: &[u8],
    caps: Caps,
    begin: impl Fn(&[u8]) -> S,
    goes_on: impl Fn(&mut S, &[u8]) -> bool,
) {
    let Records { list, text, flaws, .. } = records;
    let body = |line: &Record| match text.as_deref() {
        Some(text) => &text[line.range()],
        None => &raw[line.raw_start as usize..][..line.body.len()],
    };
    let Some(first) = list.first() else { return };
    let (mut state, mut lines) = (begin(body(first)), 1);
    list.dedup_by(|line, record| {
        let text = body(line);
        if goes_on(&mut state, text) && line.pipe == record.pipe && !line.is_sealed && !record.is_sealed {
            if lines < caps.lines && (line.body.end - record.body.start) as usize <= caps.bytes {
                (record.body.end, lines) = (line.body.end, lines + 1);
                return true;
            }
            record.partial = Some(Partial::Split);
            flaws.push((record.raw_start, Flaw::LongRecord, 1));
        }
        (state, lines) = (begin(text), 1);
        false
    });
}
