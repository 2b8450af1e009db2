//! Cuts an access line into its fields.

use super::{Member, log_format};
use crate::encoding::json_string::{plain_bytes, special_bytes};

/// Always a number, or `-`. A line that has anything else there does not fit.
const NUMBERS: &[&str] = &[
    "body_bytes_sent",
    "bytes_sent",
    "bytes_transferred",
    "connection",
    "connection_requests",
    "msec",
    "pid",
    "remote_port",
    "request_length",
    "request_time",
    "request_time_ms",
    "request_time_us",
    "server_port",
    "status",
];

#[derive(Clone, Debug)]
pub struct Layout {
    start: Vec<u8>,
    fields: Vec<Field>,
    /// In the text around the fields. A line that fits and has no more than these has none in its values.
    special_bytes: usize,
}

#[derive(Clone, Debug)]
struct Field {
    member: Member,
    /// The text that ends it. If that is empty, the end of the line does.
    then: Vec<u8>,
    /// So many bytes of it may hold that text.
    min_bytes: usize,
    is_always_number: bool,
    /// It may have several values, with `, ` or ` : ` between them.
    is_list: bool,
}

impl Layout {
    /// `numbers` are further members to write as numbers.
    pub fn new(format: &str, numbers: &[String]) -> Result<Self, String> {
        let (start, mut written) = log_format::read(format)?;
        // Apache's `%U%q` and its nginx twin are one field.
        written.dedup_by(|next, one| {
            let is_query = ["query_string", "is_args", "args"].contains(&&*next.0);
            let joins = is_query && one.1.is_empty() && ["uri", "request_uri"].contains(&&*one.0);
            if joins {
                *one = ("request_uri".into(), std::mem::take(&mut next.1));
            }
            joins
        });
        if let Some([(one, _), (next, _)]) = written.windows(2).find(|pair| pair[0].1.is_empty()) {
            return Err(format!("nothing stands between {one} and {next}, so they cannot be told apart"));
        }
        let mut fields: Vec<Field> = Vec::new();
        for (name, then) in written {
            let is_free = |name: &String| fields.iter().all(|field| field.member.name != *name);
            let unique = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}"))).find(is_free);
            let (unique, is_always_number) = (unique.unwrap_or_default(), NUMBERS.contains(&&*name));
            fields.push(Field {
                member: Member::new(&unique, fields.is_empty(), is_always_number || numbers.contains(&unique)),
                min_bytes: if name == "time_local" { "18/Oct/2015:18:01:47 ".len() } else { 0 },
                is_list: then.starts_with(' ') && (name.starts_with("upstream_") || name.ends_with("x_forwarded_for")),
                then: then.into(),
                is_always_number,
            });
        }
        let around = fields.iter().map(|field| &field.then[..]).chain([start.as_bytes()]);
        Ok(Self { special_bytes: around.map(special_bytes).sum(), start: start.into(), fields })
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.fields.iter().map(|field| &field.member)
    }

    /// Appends the members, but not the closing brace. On `None`, the line does not fit, and some may have been written.
    #[inline]
    pub fn write(&self, line: &[u8], out: &mut Vec<u8>, scratch: &mut Vec<u8>) -> Option<()> {
        let has_escapes = memchr::memchr(b'\\', line).is_some();
        let is_plain = special_bytes(line) == self.special_bytes;
        let mut rest = line.strip_prefix(&self.start[..])?;
        for field in &self.fields {
            let value;
            (value, rest) = rest.split_at(field.length(rest, has_escapes)?);
            rest = &rest[field.then.len()..];
            if field.is_always_number && !value.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')) {
                return None;
            }
            field.member.write(Some(if has_escapes { unescaped(value, scratch) } else { value }), is_plain, out);
        }
        rest.trim_ascii().is_empty().then_some(())
    }
}

impl Field {
    #[inline]
    fn length(&self, text: &[u8], has_escapes: bool) -> Option<usize> {
        let Some(&first) = self.then.first() else { return Some(text.trim_ascii_end().len()) };
        let mut at = self.min_bytes;
        loop {
            let rest = text.get(at..)?;
            at += match first {
                b'"' => plain_bytes::<false>(rest),
                _ => rest.iter().position(|&byte| byte == first)?,
            };
            let rest = &text[at..];
            if has_escapes && rest.first() == Some(&b'\\') && first != b'\\' {
                at += 2;
            } else if self.is_list && rest.starts_with(b" : ") {
                at += 3;
            } else if self.is_list && text[..at].ends_with(b",") {
                at += 1;
            } else if rest.len() >= self.then.len() && self.then.iter().zip(rest).all(|(a, b)| a == b) {
                return Some(at);
            } else {
                at += 1;
            }
        }
    }
}

/// `value` without the escapes that servers put in: `\xHH`, and a backslash before a quote or another.
fn unescaped<'a>(mut value: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    let hex =
        |digits: [u8; 2]| u8::from_str_radix(str::from_utf8(&digits).ok().filter(|_| digits[0] != b'+')?, 16).ok();
    out.clear();
    loop {
        let (byte, length) = match *value {
            [] => return out,
            [b'\\', b'x', high, low, ..] => hex([high, low]).map_or((b'\\', 1), |byte| (byte, 4)),
            [b'\\', byte @ (b'"' | b'\\'), ..] => (byte, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [byte, ..] => (byte, 1),
        };
        out.push(byte);
        value = &value[length..];
    }
}
