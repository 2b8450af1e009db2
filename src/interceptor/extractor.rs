//! `regex_extractor`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Interceptor, NO_TIME, TOO_HARD, Verdicts};
use crate::event::{Column, Draft, Zone};
use crate::flow::Keys;
use crate::java::{DatePattern, Matcher, Regex, TooHard};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Options {
    /// The groups of its first match become headers. An event with no match stays as it is.
    regex: Regex,
    /// A header for each group in turn, like `{ name = "level" }`. With `pattern = "yyyy-MM-dd HH:mm:ss"` the group is a
    /// time in Joda's notation, and the header has its milliseconds since 1970. Default: each named group, under its name.
    #[serde(default)]
    serializers: Vec<Serializer>,
    /// The zone of times that name none. Default: the system's.
    #[serde(default)]
    time_zone: Zone,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Serializer {
    /// The header.
    name: Arc<str>,
    /// The form of a time.
    pattern: Option<DatePattern>,
}

pub struct Extractor {
    matcher: Matcher,
    /// Each with the number of its group.
    serializers: Vec<(usize, Serializer)>,
    zone: Zone,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let options: Self = keys.read()?;
        let groups = options.regex.group_names().len();
        if options.serializers.is_empty() && options.by_group().is_empty() {
            keys.error("serializers", "it sets no header; give serializers, or name a group like (?<level>...)");
        } else if let Some(spare) = options.serializers.get(groups) {
            keys.warn(
                "regex",
                format_args!("the regex has no group {}, so the header {:?} is never set", groups + 1, spare.name),
            );
        }
        if options.serializers.iter().filter_map(|one| one.pattern.as_ref()).any(DatePattern::lacks_year) {
            keys.warn("serializers", "a pattern has no year, so its times fall in 2000 or 1970, as in Flume; the source's key `time` supplies the year");
        }
        Some(options)
    }

    fn by_group(&self) -> Vec<(usize, Serializer)> {
        let groups = (1..).zip(self.regex.group_names());
        if self.serializers.is_empty() {
            return groups
                .filter_map(|(group, name)| Some((group, Serializer { name: name.as_deref()?.into(), pattern: None })))
                .collect();
        }
        groups.map(|(group, _)| group).zip(self.serializers.iter().cloned()).collect()
    }

    pub fn open(&self) -> Extractor {
        Extractor { matcher: self.regex.matcher(), serializers: self.by_group(), zone: self.time_zone.clone() }
    }
}

impl Interceptor for Extractor {
    fn apply(&mut self, draft: &mut Draft, verdicts: &mut Verdicts) {
        let mut columns: Vec<_> = self.serializers.iter().map(|(_, one)| Column::new(&one.name)).collect();
        let text = draft.text().clone();
        let (mut scan, mut digits) = (self.matcher.scan(&text), itoa::Buffer::new());
        let (mut undecided, mut timeless) = (0, 0);
        for (row, body, event) in draft.events() {
            if !scan.may_match(&mut self.matcher, body) {
                continue;
            }
            let Ok(Some(groups)) = self.matcher.find(event.body).inspect_err(|_| undecided += 1) else { continue };
            for ((group, Serializer { pattern, .. }), column) in self.serializers.iter().zip(&mut columns) {
                let Some(value) = groups.get(*group).map(|place| &event.body[place]) else { continue };
                match pattern.as_ref().map(|pattern| pattern.read(value, &self.zone.0)) {
                    None => column.set_bytes(row, value),
                    Some(Some(time_ms)) => column.set(row, digits.format(time_ms)),
                    Some(None) => timeless += 1,
                }
            }
        }
        verdicts.add_columns(draft, columns);
        verdicts.warn(TOO_HARD, undecided, format_args!("{TooHard}; the event goes on without these headers"));
        verdicts.warn(NO_TIME, timeless, "a time does not fit its pattern; the event goes on without that header");
    }
}
