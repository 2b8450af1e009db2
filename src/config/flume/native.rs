//! The values that a translation can give to a native key.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::Duration;

use crate::config::tree::{Entry, Node, Span, Value};
use crate::units::Period;

/// A value with its place in the file, at which any later complaint about it will point.
#[derive(Clone, Debug)]
pub struct Found<T = String> {
    pub value: T,
    pub span: Span,
}

impl<T> Found<T> {
    /// Another value from the same place.
    pub fn with<U>(&self, value: U) -> Found<U> {
        Found { value, span: self.span.clone() }
    }
}

impl<T> Deref for Found<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub trait Native {
    /// `span` is the place of a value that has none of its own. `None` leaves the key unset.
    fn into_node(self, span: &Span) -> Option<Node>;
}

impl Native for Value {
    fn into_node(self, span: &Span) -> Option<Node> {
        Some(Node { span: span.clone(), value: self })
    }
}

macro_rules! scalars {
    ($($type:ty: $convert:expr,)*) => {$(
        impl Native for $type {
            fn into_node(self, span: &Span) -> Option<Node> {
                $convert(self).into_node(span)
            }
        }
    )*};
}

scalars! {
    bool: Value::Boolean,
    i64: Value::Integer,
    String: |text| Value::Text { text, stray: None },
    &str: str::to_owned,
    Duration: |duration| Period(duration).to_string(),
}

impl<T: Native> Native for Found<T> {
    fn into_node(self, _: &Span) -> Option<Node> {
        self.value.into_node(&self.span)
    }
}

impl<T: Native> Native for Option<T> {
    fn into_node(self, span: &Span) -> Option<Node> {
        self?.into_node(span)
    }
}

/// An empty list leaves the key unset.
impl<T: Native> Native for Vec<T> {
    fn into_node(self, span: &Span) -> Option<Node> {
        let items: Vec<_> = self.into_iter().filter_map(|item| item.into_node(span)).collect();
        Some(Node { span: items.first()?.span.clone(), value: Value::List(items) })
    }
}

/// A table whose keys are taken as they are, dots and all. An empty one leaves the key unset.
impl<T: Native> Native for BTreeMap<String, T> {
    fn into_node(self, span: &Span) -> Option<Node> {
        let entry = |(key, value): (String, T)| value.into_node(span).map(|node| entry(&key, node));
        let entries: Vec<_> = self.into_iter().filter_map(entry).collect();
        Some(Node { span: entries.first()?.node.span.clone(), value: Value::Table(entries) })
    }
}

fn entry(key: &str, node: Node) -> Entry {
    Entry { key: key.to_owned(), key_span: node.span.clone(), node }
}

/// Sets `key`, whose dots lead into nested tables.
pub fn insert(entries: &mut Vec<Entry>, key: &str, node: Node) {
    let (first, rest) = key.split_once('.').map_or((key, None), |(first, rest)| (first, Some(rest)));
    let index = entries.iter().position(|entry| entry.key == first).unwrap_or_else(|| {
        entries.push(entry(first, Node { span: node.span.clone(), value: Value::Table(Vec::new()) }));
        entries.len() - 1
    });
    match (rest, &mut entries[index].node.value) {
        (Some(rest), Value::Table(inner)) => insert(inner, rest, node),
        (Some(_), _) => entries.push(entry(key, node)),
        (None, _) => entries[index] = entry(key, node),
    }
}
