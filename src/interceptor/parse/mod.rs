//! `parse`: access lines, or any lines that a regex describes, into JSON.

mod access;
mod log_format;

use schemars::JsonSchema;
use serde::Deserialize;

use self::access::Layout;
use super::rewriter::Rewriter;
use super::{Interceptor, OnInvalid, Verdicts, json_text};
use crate::event::{BufferPool, Draft};
use crate::flow::Keys;
use crate::java::{Matcher, Regex, TooHard};

const MISFIT: &str = "it does not have the format";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Written {
    /// The usual access log of this server. Give one of `format`, `log_format` and `regex`.
    format: Option<Server>,
    /// The `log_format` of nginx or the `LogFormat` of Apache, as their configuration has it.
    log_format: Option<String>,
    /// Each named group of its first match becomes a member.
    regex: Option<Regex>,
    /// Members to write as numbers, besides the sizes, durations and codes of an access log.
    numbers: Vec<String>,
    /// What becomes of an event that does not fit.
    on_invalid: OnInvalid,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Server {
    /// `combined`, or `main` of the packaged nginx.conf.
    Nginx,
    /// `combined`, `common` or `combinedio`.
    Apache,
}

#[derive(Clone, Debug)]
pub struct Options {
    form: Form<Regex>,
    on_invalid: OnInvalid,
}

#[derive(Clone, Debug)]
enum Form<R> {
    /// No line fits two of them.
    Access(Vec<Layout>),
    /// Each member with the number of its group.
    Regex(R, Vec<(usize, Member)>),
}

/// One member of the objects that are written.
#[derive(Clone, Debug)]
struct Member {
    name: String,
    /// Its name in JSON, with what comes before and after that.
    opening: Vec<u8>,
    is_number: bool,
}

impl Member {
    fn new(name: &str, is_first: bool, is_number: bool) -> Self {
        let mut opening = vec![if is_first { b'{' } else { b',' }];
        json_text::push_string(name.as_bytes(), &mut opening);
        opening.push(b':');
        Self { name: name.to_owned(), opening, is_number }
    }

    /// A number that is missing is `null`, and one that is something else, such as a list of them, stays text.
    /// `is_plain` if the value is known to need no escapes.
    #[inline(always)]
    fn write(&self, value: Option<&[u8]>, is_plain: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.opening);
        match value {
            Some(b"" | b"-") if self.is_number => out.extend_from_slice(b"null"),
            Some(value) if self.is_number && json_text::number_end(value, 0) == Some(value.len()) => {
                out.extend_from_slice(value)
            }
            Some(value) if is_plain => {
                out.push(b'"');
                out.extend_from_slice(value);
                out.push(b'"');
            }
            Some(value) => json_text::push_string(value, out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let Written { format, log_format, regex, numbers, on_invalid } = keys.read()?;
        let given: Vec<_> = ["format", "log_format", "regex"].into_iter().filter(|key| keys.has(key)).collect();
        let [key] = given[..] else {
            keys.error(given.last().unwrap_or(&"format"), "give one of format, log_format and regex");
            return None;
        };
        let layouts = |formats: &[&str]| {
            formats.iter().map(|format| Layout::new(format, &numbers)).collect::<Result<_, _>>().map(Form::Access)
        };
        let form = match (format, log_format) {
            (Some(Server::Nginx), _) => layouts(log_format::NGINX),
            (Some(Server::Apache), _) => layouts(log_format::APACHE),
            (_, Some(format)) => layouts(&[&format]),
            _ => Form::of_regex(regex?, &numbers),
        };
        let form = form.map_err(|why| keys.error(key, why)).ok()?;
        let names: Vec<&str> = match &form {
            Form::Access(layouts) => layouts.iter().flat_map(Layout::members).map(|member| &*member.name).collect(),
            Form::Regex(_, members) => members.iter().map(|(_, member)| &*member.name).collect(),
        };
        if let Some(unknown) = numbers.iter().find(|name| !names.contains(&name.as_str())) {
            keys.error("numbers", format_args!("there is no member {unknown:?}; there are {}", names.join(", ")));
        }
        Some(Self { form, on_invalid })
    }

    pub fn open(&self, buffers: &BufferPool) -> Parser {
        let form = match &self.form {
            Form::Access(layouts) => Form::Access(layouts.clone()),
            Form::Regex(regex, members) => Form::Regex(regex.matcher(), members.clone()),
        };
        Parser { form, on_invalid: self.on_invalid, rewriter: Rewriter::new(buffers), scratch: Vec::new() }
    }
}

impl Form<Regex> {
    fn of_regex(regex: Regex, numbers: &[String]) -> Result<Self, String> {
        let named = (1..).zip(regex.group_names()).filter_map(|(group, name)| Some((group, name.as_ref()?)));
        let member = |(index, (group, name)): (usize, (_, &String))| {
            (group, Member::new(name, index == 0, numbers.contains(name)))
        };
        let members: Vec<_> = named.enumerate().map(member).collect();
        if members.is_empty() {
            return Err("the regex has no named group; write them like (?<level>\\w+)".into());
        }
        Ok(Self::Regex(regex, members))
    }
}

pub struct Parser {
    form: Form<Matcher>,
    on_invalid: OnInvalid,
    rewriter: Rewriter,
    scratch: Vec<u8>,
}

impl Parser {
    /// Says whether `line` fits. Only then has anything been written.
    #[inline]
    fn write(&mut self, line: &[u8]) -> Result<bool, TooHard> {
        match &mut self.form {
            Form::Access(layouts) => {
                let mut fits = |layout: &Layout| {
                    let written = layout.write(line, &mut self.rewriter.text, &mut self.scratch);
                    written.ok_or_else(|| self.rewriter.take_back()).is_ok()
                };
                let Some(index) = layouts.iter().position(&mut fits) else { return Ok(false) };
                // The next line is likely to have the same.
                layouts.swap(0, index);
            }
            Form::Regex(matcher, members) => {
                let Some(groups) = matcher.find(line)? else { return Ok(false) };
                for (group, member) in members {
                    member.write(groups.get(*group).map(|place| &line[place]), false, &mut self.rewriter.text);
                }
            }
        }
        self.rewriter.text.push(b'}');
        Ok(true)
    }
}

impl Interceptor for Parser {
    fn apply(&mut self, draft: &mut Draft, verdicts: &mut Verdicts) {
        for (row, _, event) in draft.events() {
            match self.write(event.body) {
                Ok(true) => {}
                Ok(false) if self.on_invalid == OnInvalid::Keep => self.rewriter.text.extend_from_slice(event.body),
                Ok(false) => {
                    verdicts.invalid(row, event.body, self.on_invalid, MISFIT);
                    continue;
                }
                Err(TooHard) => {
                    verdicts.rejected.push((row, TooHard::REASON));
                    continue;
                }
            }
            verdicts.rejected.extend(self.rewriter.end_body(row).err().map(|reason| (row, reason)));
        }
        self.rewriter.finish(Some(draft));
    }
}
