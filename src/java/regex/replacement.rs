//! The replacement text of `Matcher.replaceAll`.

use std::ops::ControlFlow;

use super::{Matcher, Regex, TooHard};

#[derive(Clone, Debug)]
pub struct Replacement(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Group(usize),
}

impl Replacement {
    /// `$1` and `${name}` are groups of `regex`, and a backslash takes the next character as it is.
    pub fn new(text: &str, regex: &Regex) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text.chars());
        while let Some(mut c) = rest.next() {
            if c == '$' {
                let (group, after) = group_at(rest.as_str(), regex.group_names())?;
                parts.push(Part::Group(group));
                rest = after.chars();
                continue;
            }
            if c == '\\' {
                c = rest.next().ok_or(r"it ends in a \; write \\ for the character")?;
            }
            match parts.last_mut() {
                Some(Part::Text(text)) => text.push(c),
                _ => parts.push(Part::Text(c.into())),
            }
        }
        Ok(Self(parts))
    }

    pub fn is_ascii(&self) -> bool {
        self.0.iter().all(|part| !matches!(part, Part::Text(text) if !text.is_ascii()))
    }

    /// Appends `text` with all matches replaced, and says whether it had any. If not, nothing is appended.
    /// It stops early once `out` is longer than `max_bytes`.
    pub fn apply(
        &self,
        matcher: &mut Matcher,
        text: &[u8],
        out: &mut Vec<u8>,
        max_bytes: usize,
    ) -> Result<bool, TooHard> {
        let mut copied = None;
        matcher.find_all(text, |groups| {
            let found = groups.get(0).unwrap_or_default();
            out.extend_from_slice(&text[copied.replace(found.end).unwrap_or(0)..found.start]);
            for part in &self.0 {
                out.extend_from_slice(match part {
                    Part::Text(text) => text.as_bytes(),
                    Part::Group(group) => &text[groups.get(*group).unwrap_or_default()],
                });
            }
            if out.len() > max_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(copied.inspect(|&copied| out.extend_from_slice(&text[copied..])).is_some())
    }
}

/// The group that `text`, which follows a `$`, begins with, and what is left of it.
fn group_at<'a>(text: &'a str, names: &[Option<String>]) -> Result<(usize, &'a str), String> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        let index = names.iter().position(|known| known.as_deref() == Some(name));
        return index.map(|index| (index + 1, rest)).ok_or_else(|| format!("the regex has no group named {name:?}"));
    }
    // Digits count as long as there is such a group.
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let groups = (1..=digits).map_while(|length| Some((text[..length].parse().ok()?, &text[length..])));
    groups.take_while(|&(group, _)| group <= names.len()).last().ok_or_else(|| match digits {
        0 => r"a $ must be followed by a group, as in $1 or ${name}; write \$ for the character".into(),
        _ => format!("the regex has no group {}", &text[..1]),
    })
}
