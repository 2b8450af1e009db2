//! Headers as Flume prints them.

use super::Event;

/// Gives `{name=value, name=value}` for the events of one batch, in the order of a Java `HashMap`, because
/// people's parsers rely on the order that they have always seen.
#[derive(Default)]
pub struct HeaderText<'a> {
    last: Option<Event<'a>>,
    pairs: Vec<(&'a str, &'a str)>,
    text: String,
}

impl<'a> HeaderText<'a> {
    pub fn of(&mut self, event: &Event<'a>) -> &str {
        if self.last.replace(*event).is_some_and(|last| last.shares_headers_with(event)) {
            return &self.text;
        }
        self.pairs.clear();
        self.pairs.extend(event.headers());
        let slots = (self.pairs.len() * 4).div_ceil(3).next_power_of_two().max(16) as u32;
        self.pairs.sort_by_key(|(name, _)| java_hash(name) % slots);
        self.text.clear();
        self.text.push('{');
        for (index, (name, value)) in self.pairs.iter().enumerate() {
            self.text.extend([if index > 0 { ", " } else { "" }, name, "=", value]);
        }
        self.text.push('}');
        &self.text
    }
}

fn java_hash(name: &str) -> u32 {
    let hash = name.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash ^ hash >> 16
}
