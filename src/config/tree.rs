//! The values of a file, each with its place in the text.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A range of bytes in the file's text.
pub type Span = std::ops::Range<usize>;

#[derive(Debug)]
pub struct Node {
    pub span: Span,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Text {
        text: String,
        /// An unusual blank that stands in the file as itself, not as an escape, so likely by accident.
        stray: Option<char>,
    },
    Integer(i64),
    Float(f64),
    Boolean(bool),
    List(Vec<Node>),
    Table(Vec<Entry>),
    /// A value whose mistake has been reported.
    Invalid,
}

#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub node: Node,
}

/// A value with its key, which is dotted if it was found through nested tables.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    pub key: String,
    pub key_span: &'a Span,
    pub node: &'a Node,
}

impl Node {
    /// Empty unless this is a table.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Table(entries) => entries,
            _ => &[],
        }
    }

    /// The value of a key, which may be dotted.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find_map(|entry| match key.strip_prefix(&entry.key)? {
            "" => Some(&entry.node),
            rest => entry.node.get(rest.strip_prefix('.')?),
        })
    }

    /// A hash of the values alone: their places, and the order of keys, play no part.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match &self.value {
            Value::Text { text, .. } => text.hash(&mut hasher),
            Value::List(items) => items.iter().map(Self::digest).collect::<Vec<_>>().hash(&mut hasher),
            Value::Table(entries) => {
                entries
                    .iter()
                    .map(|entry| (&entry.key, entry.node.digest()))
                    .collect::<BTreeMap<_, _>>()
                    .hash(&mut hasher);
            }
            scalar => format!("{scalar:?}").hash(&mut hasher),
        }
        hasher.finish()
    }

    /// Whether `test` holds for this value or for one inside it.
    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self)
            || match &self.value {
                Value::List(items) => items.iter().any(|item| item.any(test)),
                _ => self.entries().iter().any(|entry| entry.node.any(test)),
            }
    }
}

/// A blank that web pages and word processors put where a space, or nothing, was meant.
pub fn is_stray_blank(c: char) -> bool {
    (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}')
}

/// The line that holds `offset`, without its line feed.
pub fn line_around(text: &str, offset: usize) -> Span {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    before.rfind('\n').map_or(0, |end| end + 1)..before.len() + after.find('\n').unwrap_or(after.len())
}
