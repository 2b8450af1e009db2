//! `search_replace`.

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;

use super::rewriter::Rewriter;
use super::{Interceptor, Verdicts};
use crate::event::{BufferPool, Draft};
use crate::flow::Keys;
use crate::java::{Matcher, Regex, Replacement, TooHard};
use crate::records::Charset;

#[derive(Deserialize, JsonSchema)]
struct Written {
    /// Every match is replaced.
    search_pattern: Regex,
    /// `$1` and `${name}` stand for groups, and a backslash takes the next character as it is.
    #[serde(default)]
    replace_string: String,
    /// The encoding of the events as they get here, which they keep. Default: UTF-8.
    charset: Option<Charset>,
}

#[derive(Clone, Debug)]
pub struct Options {
    regex: Regex,
    replacement: Replacement,
    /// `None` for UTF-8.
    encoding: Option<&'static Encoding>,
}

pub struct Replacer {
    options: Options,
    matcher: Matcher,
    rewriter: Rewriter,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let Written { search_pattern: regex, replace_string, charset } = keys.read()?;
        let encoding = charset.and_then(Charset::encoding).filter(|&encoding| encoding != UTF_8);
        if encoding.is_some_and(|encoding| encoding.output_encoding() != encoding) {
            keys.error(
                "charset",
                "events cannot be in this charset; have the source convert them, with its key `encoding`",
            );
        } else if encoding.is_some_and(|encoding| encoding.encode(&replace_string).2) {
            keys.error("replace_string", "it has a character that the charset lacks");
        }
        let replacement = Replacement::new(&replace_string, &regex).map_err(|why| keys.error("replace_string", why));
        Some(Self { replacement: replacement.ok()?, regex, encoding })
    }

    pub fn open(&self, buffers: &BufferPool) -> Replacer {
        Replacer { matcher: self.regex.matcher(), options: self.clone(), rewriter: Rewriter::new(buffers) }
    }
}

impl Replacer {
    /// Writes the new body, if it has any match.
    fn replace(&mut self, body: &[u8]) -> Result<bool, TooHard> {
        let (limit, out) = (self.rewriter.limit(), &mut self.rewriter.text);
        let Options { replacement, encoding, .. } = &self.options;
        let encoding = encoding.filter(|_| !body.is_ascii() || !replacement.is_ascii());
        // A body that its charset would not give back unchanged is searched as bytes, which harms none.
        let decoded = encoding.map(|encoding| (encoding, encoding.decode_without_bom_handling(body).0));
        let Some((encoding, text)) = decoded.filter(|(encoding, text)| encoding.encode(text).0 == body) else {
            return replacement.apply(&mut self.matcher, body, out, limit);
        };
        let start = out.len();
        let is_changed = replacement.apply(&mut self.matcher, text.as_bytes(), out, limit)?;
        if out.len() <= limit {
            let replaced = out.split_off(start);
            out.extend_from_slice(&encoding.encode(&String::from_utf8_lossy(&replaced)).0);
        }
        Ok(is_changed)
    }
}

impl Interceptor for Replacer {
    fn apply(&mut self, draft: &mut Draft, verdicts: &mut Verdicts) {
        let text = draft.text().clone();
        let (mut scan, mut has_changed) = (self.matcher.scan(&text), false);
        for (row, body, event) in draft.events() {
            let may_match = self.options.encoding.is_some() || scan.may_match(&mut self.matcher, body);
            match if may_match { self.replace(event.body) } else { Ok(false) } {
                Ok(true) => has_changed = true,
                Ok(false) => self.rewriter.text.extend_from_slice(event.body),
                // Passing it on could leak what the pattern is there to hide.
                Err(TooHard) => {
                    self.rewriter.take_back();
                    verdicts.rejected.push((row, TooHard::REASON));
                    continue;
                }
            }
            verdicts.rejected.extend(self.rewriter.end_body(row).err().map(|reason| (row, reason)));
        }
        self.rewriter.finish(has_changed.then_some(draft));
    }
}
