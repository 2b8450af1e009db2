//! Enough of a schema to tell whether bytes are one of its values. One that is not would make the rest of its block
//! in a container unreadable.

use std::collections::HashMap;
use std::str::FromStr;

use serde_json::Value;

use super::binary::{Malformed, Reader};

pub const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 256;
/// Nulls and empty records take no bytes, so the length of the input does not bound the work.
const MAX_VALUES_PER_BYTE: usize = 64;

pub struct Schema {
    text: String,
    /// They refer to one another by index, since a record may contain itself.
    types: Vec<Type>,
    root: usize,
}

enum Type {
    Fixed(usize),
    Number,
    Bytes,
    Enum { symbols: usize },
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<usize>),
}

impl FromStr for Schema {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err("it has more than 1 MiB".into());
        }
        let json: Value = serde_json::from_str(text).map_err(|why| format!("it is not JSON: {why}"))?;
        let mut parser = Parser::default();
        let root = parser.parse(&json, "")?;
        Ok(Self { text: text.trim().to_owned(), types: parser.types, root })
    }
}

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    names: HashMap<String, usize>,
}

impl Parser {
    fn parse(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        let parsed = match (json, json.as_str().or(json["type"].as_str())) {
            (Value::Array(branches), _) => Type::Union(self.parse_all(branches.iter(), namespace)?),
            (_, None) => return Err("a type is missing".into()),
            (_, Some("null")) => Type::Fixed(0),
            (_, Some("boolean")) => Type::Fixed(1),
            (_, Some("float")) => Type::Fixed(4),
            (_, Some("double")) => Type::Fixed(8),
            (_, Some("int" | "long")) => Type::Number,
            (_, Some("bytes" | "string")) => Type::Bytes,
            (Value::Object(_), Some("array")) => Type::Array(self.parse(&json["items"], namespace)?),
            (Value::Object(_), Some("map")) => Type::Map(self.parse(&json["values"], namespace)?),
            (Value::Object(_), Some(kind @ ("record" | "error" | "enum" | "fixed"))) => {
                return self.parse_named(kind, json, namespace);
            }
            (_, Some(name)) => {
                let known = self.names.get(&full_name(name, namespace)).or(self.names.get(name));
                return known.copied().ok_or_else(|| format!("the type {name:?} is not defined"));
            }
        };
        self.types.push(parsed);
        Ok(self.types.len() - 1)
    }

    fn parse_all<'a>(&mut self, all: impl Iterator<Item = &'a Value>, namespace: &str) -> Result<Vec<usize>, String> {
        all.map(|json| self.parse(json, namespace)).collect()
    }

    fn parse_named(&mut self, kind: &str, json: &Value, namespace: &str) -> Result<usize, String> {
        let lacks = |key| format!("a type {kind:?} lacks {key:?}");
        let name = json["name"].as_str().ok_or_else(|| lacks("name"))?;
        let (name, index) = (full_name(name, json["namespace"].as_str().unwrap_or(namespace)), self.types.len());
        self.types.push(Type::Fixed(0));
        self.names.insert(name.clone(), index);
        let list = |key| json[key].as_array().ok_or_else(|| lacks(key));
        self.types[index] = match kind {
            "enum" => Type::Enum { symbols: list("symbols")?.len() },
            "fixed" => Type::Fixed(json["size"].as_u64().ok_or_else(|| lacks("size"))? as usize),
            _ => {
                let namespace = name.rsplit_once('.').unwrap_or_default().0;
                Type::Record(self.parse_all(list("fields")?.iter().map(|field| &field["type"]), namespace)?)
            }
        };
        Ok(index)
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

impl Schema {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Succeeds if `bytes` are exactly one value.
    pub fn check(&self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader(bytes);
        self.skip(self.root, &mut reader, MAX_DEPTH, &mut ((bytes.len() + 64) * MAX_VALUES_PER_BYTE))?;
        if reader.0.is_empty() { Ok(()) } else { Err(Malformed("bytes are left over")) }
    }

    fn skip(&self, index: usize, reader: &mut Reader, depth: usize, budget: &mut usize) -> Result<(), Malformed> {
        let depth = depth.checked_sub(1).ok_or(Malformed("it is nested more than 256 deep"))?;
        *budget = budget.checked_sub(1).ok_or(Malformed("it has more than 64 values for each byte"))?;
        let choice = |reader: &mut Reader, choices: usize| {
            let chosen = usize::try_from(reader.long()?).ok().filter(|&chosen| chosen < choices);
            chosen.ok_or(Malformed("a union or an enum has no such choice"))
        };
        match &self.types[index] {
            Type::Fixed(length) => reader.fixed(*length).map(drop),
            Type::Number => reader.long().map(drop),
            Type::Bytes => reader.bytes().map(drop),
            Type::Enum { symbols } => choice(reader, *symbols).map(drop),
            Type::Array(item) => reader.items(|reader| self.skip(*item, reader, depth, budget)),
            Type::Map(value) => {
                reader.items(|reader| reader.bytes().and_then(|_| self.skip(*value, reader, depth, budget)))
            }
            Type::Union(branches) => self.skip(branches[choice(reader, branches.len())?], reader, depth, budget),
            Type::Record(fields) => fields.iter().try_for_each(|field| self.skip(*field, reader, depth, budget)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = r#"{"type": "record", "name": "Node", "namespace": "a.b", "fields": [
        {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["X", "Y"]}},
        {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "a.b.Kind"}}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "next", "type": ["null", "Node"]}]}"#;

    #[test]
    fn only_one_whole_value_passes() {
        let schema: Schema = LIST.parse().unwrap();
        let value = b"\x02\x02\x02k\x04\x00\x02\x00\x00\x80\x01\x02\x00\x00\x00\x00";
        assert_eq!(schema.check(value), Ok(()));
        assert!((0..value.len()).all(|end| schema.check(&value[..end]).is_err()));
        assert_eq!(schema.check(&[value, &b"x"[..]].concat()), Err(Malformed("bytes are left over")));
        assert_eq!(schema.check(b"\x04\x00\x00\x00"), Err(Malformed("a union or an enum has no such choice")));
    }

    #[test]
    fn values_without_end_are_refused() {
        let nulls: Schema = r#"{"type": "array", "items": "null"}"#.parse().unwrap();
        assert!(nulls.check(b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x00").unwrap_err().0.contains("values"));
        let endless: Schema = r#"{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}"#.parse().unwrap();
        assert!(endless.check(b"").unwrap_err().0.contains("nested"));
    }

    #[test]
    fn a_mistake_in_a_schema_is_named() {
        for (text, why) in
            [("{", "not JSON"), ("\"strng\"", "\"strng\" is not defined"), ("{\"type\":\"enum\"}", "name")]
        {
            assert!(text.parse::<Schema>().err().unwrap().contains(why), "{text}");
        }
    }
}
