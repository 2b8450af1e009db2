//! `json`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Interceptor, NO_TIME, OnInvalid, Verdicts, json_text};
use crate::event::{Column, Draft, Headers, Zone, now_ms};
use crate::flow::Keys;
use crate::records::{Clock, json};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Written {
    /// Headers, each with the member that gives its value, like `{ user = "client.id" }`. A dot leads into an object.
    headers: BTreeMap<Arc<str>, String>,
    /// The member that gives the event its time and its `timestamp` header.
    time_field: Option<String>,
    /// The form of that time, in the notation of strptime. Default: ISO 8601, the usual forms of logs, or seconds to
    /// nanoseconds since 1970.
    time_format: Option<String>,
    /// The zone of times that name none. Default: the system's.
    time_zone: Zone,
    /// What becomes of an event that is not a JSON object or list.
    on_invalid: OnInvalid,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Each header with the path of its member. With a clock, the last is the time.
    fields: Vec<(Arc<str>, String)>,
    clock: Option<Clock>,
    on_invalid: OnInvalid,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let Written { headers, time_field, time_format, time_zone, on_invalid } = keys.read()?;
        for key in ["time_format", "time_zone"] {
            if keys.has(key) && !keys.has("time_field") {
                keys.error(key, format_args!("{key} needs time_field"));
            }
        }
        let clock = time_field.is_some().then(|| Clock::of_values(time_format, time_zone.0));
        let clock = clock.transpose().map_err(|why| keys.error("time_format", why)).ok()?;
        let fields = headers.into_iter().chain(time_field.map(|path| (Headers::TIMESTAMP.into(), path))).collect();
        Some(Self { fields, clock, on_invalid })
    }
}

impl Interceptor for Options {
    fn apply(&mut self, draft: &mut Draft, verdicts: &mut Verdicts) {
        let Self { fields, clock, on_invalid } = self;
        let mut columns: Vec<_> = fields.iter().map(|(name, _)| Column::new(name)).collect();
        let (mut values, mut scratch) = (vec![None; fields.len()], Vec::new());
        let (mut digits, mut timeless) = (itoa::Buffer::new(), 0);
        clock.iter_mut().for_each(|clock| clock.set_written(now_ms()));
        for (row, _, event) in draft.events() {
            values.fill(None);
            let is_valid = json_text::check(event.body, |name, value| {
                let name = unescaped(name, &mut scratch);
                for ((_, path), found) in fields.iter().zip(&mut values) {
                    *found = follow(path.as_bytes(), name, value).or(*found);
                }
            });
            if !is_valid {
                verdicts.invalid(row, event.body, *on_invalid, "it is not a JSON object or list");
                continue;
            }
            let mut wanted = values.iter().map(|value| value.filter(|value| *value != b"null")).zip(&mut columns);
            if let Some(clock) = clock
                && let Some((value, column)) = wanted.next_back()
            {
                match value.and_then(|value| clock.read(text_of(value, &mut scratch))) {
                    Some(time_ms) => column.set(row, digits.format(time_ms)),
                    None => timeless += 1,
                }
            }
            for (value, column) in wanted {
                value.into_iter().for_each(|value| column.set_bytes(row, text_of(value, &mut scratch)));
            }
        }
        verdicts.add_columns(draft, columns);
        verdicts.warn(NO_TIME, timeless, "time_field is missing or is no time; the event keeps the time that it had");
    }
}

/// The value at `path`, if that is the member `name` or lies in it. Of two members with one name, the later counts.
#[inline]
fn follow<'a>(path: &[u8], name: &[u8], value: &'a [u8]) -> Option<&'a [u8]> {
    // Most members fail this, which costs no call.
    if path.first() != name.first() {
        return None;
    }
    match path.strip_prefix(name)? {
        [] => Some(value),
        [b'.', inner @ ..] => find_within(value, inner),
        _ => None,
    }
}

fn find_within<'a>(object: &'a [u8], path: &[u8]) -> Option<&'a [u8]> {
    let (mut found, mut scratch) = (None, Vec::new());
    json_text::check(object, |name, value| found = follow(path, unescaped(name, &mut scratch), value).or(found));
    found
}

/// A string without its quotes and escapes, and any other value as it is written.
fn text_of<'a>(value: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    json::unquoted(value).map_or(value, |inside| unescaped(inside, scratch))
}

#[inline]
fn unescaped<'a>(text: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    if json_text::plain_bytes::<false>(text) == text.len() {
        return text;
    }
    scratch.clear();
    json::unescape(text, scratch);
    scratch
}
