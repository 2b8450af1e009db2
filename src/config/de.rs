//! Serde over the tree.
//!
//! Serde stops at its first error. To find the next, a [`Reading`] is run again without the values
//! that have failed so far.

use std::cell::RefCell;
use std::ptr;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::de_error::Error;
use super::suggest::{self, FLUME_PREFIXES};
use super::tree::{Field, Node, Value};

/// The attempts to read one struct from a table that may hold the keys of other structs too.
pub struct Reading<'a> {
    table: &'a Node,
    pub failed: Vec<&'a Node>,
    /// Made-up values for required keys that are missing or have failed.
    pub stand_ins: Vec<(&'static str, &'a Node)>,
    /// The struct's keys.
    pub fields: RefCell<&'static [&'static str]>,
    /// From the last attempt: keys of nested tables that nothing reads, with those that are read.
    pub unknown: RefCell<Vec<(Field<'a>, &'static [&'static str])>>,
}

impl<'a> Reading<'a> {
    pub fn new(table: &'a Node) -> Self {
        Self {
            table,
            failed: Vec::new(),
            stand_ins: Vec::new(),
            fields: RefCell::new(&[]),
            unknown: RefCell::default(),
        }
    }

    pub fn attempt<T: DeserializeOwned>(&self) -> Result<T, Error<'a>> {
        self.unknown.borrow_mut().clear();
        let field = Field { key: String::new(), key_span: &self.table.span, node: self.table };
        T::deserialize(Reader { field, reading: self })
    }

    pub fn has_failed(&self, node: &Node) -> bool {
        matches!(node.value, Value::Invalid) || self.failed.iter().any(|&failed| ptr::eq(failed, node))
    }
}

/// The entries of `table`. A nested table is opened up where `known` has dotted names that lead into it.
pub fn fields_of<'a>(table: &'a Node, known: &[&str]) -> Vec<Field<'a>> {
    fn collect<'a>(table: &'a Node, prefix: &str, known: &[&str], fields: &mut Vec<Field<'a>>) {
        for entry in table.entries() {
            let key = format!("{prefix}{}", entry.key);
            let inner = format!("{key}.");
            let leads_on = !prefix.is_empty()
                || FLUME_PREFIXES.contains(&&*key)
                || known.iter().any(|name| name.starts_with(&inner));
            if leads_on && !known.contains(&&*key) && !entry.node.entries().is_empty() {
                collect(&entry.node, &inner, known, fields);
            } else {
                fields.push(Field { key, key_span: &entry.key_span, node: &entry.node });
            }
        }
    }
    let mut fields = Vec::new();
    collect(table, "", known, &mut fields);
    fields
}

struct Reader<'r, 'a> {
    field: Field<'a>,
    reading: &'r Reading<'a>,
}

impl<'r, 'a> Reader<'r, 'a> {
    fn value(&self) -> &'a Value {
        &self.field.node.value
    }

    fn entries(&self, fields: Vec<Field<'a>>) -> impl de::MapAccess<'a, Error = Error<'a>> + use<'r, 'a> {
        let reading = self.reading;
        let sound = fields.into_iter().filter(|field| !reading.has_failed(field.node));
        Entries { fields: sound.collect::<Vec<_>>().into_iter(), value: None, reading }
    }

    fn items<V: Visitor<'a>>(&self, items: &'a [Node], visitor: V) -> Result<V::Value, Error<'a>> {
        let sound = items.iter().filter(|node| !self.reading.has_failed(node));
        let readers = sound.map(|node| Reader { field: Field { node, ..self.field.clone() }, reading: self.reading });
        SeqDeserializer::new(readers).deserialize_any(visitor)
    }

    /// Numbers and booleans may be written as text, which is all that the environment can give.
    fn parsed<T: std::str::FromStr>(&self) -> Option<T> {
        let Value::Text { text, .. } = self.value() else { return None };
        text.trim().to_lowercase().parse().ok()
    }

    fn blame<T>(&self, result: Result<T, Error<'a>>) -> Result<T, Error<'a>> {
        result.map_err(|error| error.or_at(&self.field))
    }
}

/// Unlike serde's own map reader, this knows the value to blame when a type refuses what it has read.
struct Entries<'r, 'a> {
    fields: std::vec::IntoIter<Field<'a>>,
    value: Option<Field<'a>>,
    reading: &'r Reading<'a>,
}

impl<'a> de::MapAccess<'a> for Entries<'_, 'a> {
    type Error = Error<'a>;

    fn next_key_seed<K: de::DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Error<'a>> {
        self.value = self.fields.next();
        let Some(field) = &self.value else { return Ok(None) };
        seed.deserialize(StrDeserializer::new(&field.key)).map(Some).map_err(|error: Error| error.or_at(field))
    }

    fn next_value_seed<V: de::DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error<'a>> {
        let field = self.value.take().expect("serde asks for a key before its value");
        seed.deserialize(Reader { field: field.clone(), reading: self.reading }).map_err(|error| error.or_at(&field))
    }
}

macro_rules! from_text {
    ($visit:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
            match self.parsed() {
                Some(value) => self.blame(visitor.$visit(value)),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for Reader<'_, 'a> {
    type Error = Error<'a>;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
        self.blame(match self.value() {
            Value::Text { text, .. } => visitor.visit_borrowed_str(text),
            Value::Integer(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(truth) => visitor.visit_bool(*truth),
            Value::List(items) => self.items(items, visitor),
            Value::Table(_) | Value::Invalid => visitor.visit_map(self.entries(entries_of(self.field.node))),
        })
    }

    from_text!(visit_bool: deserialize_bool);
    from_text!(visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    from_text!(visit_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    from_text!(visit_f64: deserialize_f32 deserialize_f64);

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
        let Value::Text { stray: Some(blank), .. } = self.value() else { return self.deserialize_any(visitor) };
        let code = u32::from(*blank);
        self.blame(Err(Error::invalid(
            format!("it holds a no-break space or an invisible character (U+{code:04X}), as text from web pages does"),
            Some(format!("type the value again; if you mean that character, write \\u{code:04X} in double quotes")),
        )))
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error<'a>> {
        visitor.visit_newtype_struct(self)
    }

    /// One string will do for a list of one.
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
        match self.value() {
            Value::Text { .. } => self.blame(self.items(std::slice::from_ref(self.field.node), visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error<'a>> {
        let Value::Table(_) = self.value() else { return self.blame(Err(Error::wrong_kind("a table"))) };
        let (mut known, unknown): (Vec<_>, Vec<_>) =
            fields_of(self.field.node, names).into_iter().partition(|field| names.contains(&&*field.key));
        if !ptr::eq(self.field.node, self.reading.table) {
            self.reading.unknown.borrow_mut().extend(unknown.into_iter().map(|field| (field, names)));
            return self.blame(visitor.visit_map(self.entries(known)));
        }
        self.reading.fields.replace(names);
        let stand_ins = self.reading.stand_ins.iter();
        known.extend(stand_ins.map(|&(key, node)| Field { key: key.into(), key_span: &node.span, node }));
        visitor.visit_map(self.entries(known))
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error<'a>> {
        self.blame(match self.value() {
            Value::Text { text, .. } => match variants.iter().find(|name| suggest::fold(name) == suggest::fold(text)) {
                Some(name) => visitor.visit_enum(name.into_deserializer()),
                None => Err(de::Error::unknown_variant(text, variants)),
            },
            Value::Table(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries(entries_of(self.field.node))))
            }
            _ => Err(Error::wrong_kind(&format!("one of {variants:?}"))),
        })
    }

    /// Reached for a key that a hand-written visitor's struct does not have.
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error<'a>> {
        self.reading.unknown.borrow_mut().push((self.field, &[]));
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        char bytes byte_buf unit unit_struct tuple tuple_struct map identifier
    }
}

fn entries_of(table: &Node) -> Vec<Field<'_>> {
    let entries = table.entries().iter();
    entries.map(|entry| Field { key: entry.key.clone(), key_span: &entry.key_span, node: &entry.node }).collect()
}

impl<'a> IntoDeserializer<'a, Error<'a>> for Reader<'_, 'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
