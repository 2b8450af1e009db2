//! `regex_filter`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Interceptor, TOO_HARD, Verdicts};
use crate::event::Draft;
use crate::java::{Matcher, Regex, TooHard};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Options {
    /// Looked for anywhere in the event.
    regex: Regex,
    /// Drop the events that match. If false, drop all others.
    #[serde(default)]
    exclude_events: bool,
}

pub struct Filter {
    matcher: Matcher,
    excludes: bool,
}

impl Options {
    pub fn open(&self) -> Filter {
        Filter { matcher: self.regex.matcher(), excludes: self.exclude_events }
    }
}

impl Interceptor for Filter {
    fn apply(&mut self, draft: &mut Draft, verdicts: &mut Verdicts) {
        let text = draft.text().clone();
        let (mut scan, mut undecided) = (self.matcher.scan(&text), 0);
        for (row, body, _) in draft.events() {
            match scan.is_match(&mut self.matcher, body) {
                Ok(is_match) if is_match == self.excludes => verdicts.filtered.push(row),
                Ok(_) => {}
                Err(TooHard) => undecided += 1,
            }
        }
        verdicts.warn(TOO_HARD, undecided, format_args!("{TooHard}; the event is kept"));
    }
}
