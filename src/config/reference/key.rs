//! One key, from what schemars derives for its field.

use serde_json::Value;

/// Ends a doc comment whose field has a default that no value can show.
const DEFAULT_IN_WORDS: &str = " Default: ";

#[derive(Clone)]
pub struct Key {
    pub name: String,
    /// In Markdown.
    pub meaning: String,
    pub unset: Unset,
    /// The schema of its values.
    pub values: Value,
}

/// What it means to leave a key out.
#[derive(Clone, PartialEq)]
pub enum Unset {
    Refused,
    Nothing,
    Value(Value),
    InWords(String),
}

impl Key {
    /// The keys of the table that a tidy schema describes.
    pub fn all_of(table: &Value) -> Vec<Self> {
        let read = |(name, schema): (&String, &Value)| {
            let mut values = schema.as_object().cloned().unwrap_or_default();
            let (text, default) = (values.remove("description").unwrap_or_default(), values.remove("default"));
            let text = text.as_str().unwrap_or_default();
            let (meaning, unset) = match text.rsplit_once(DEFAULT_IN_WORDS) {
                _ if items(&table["required"]).iter().any(|required| required == name) => (text, Unset::Refused),
                Some((meaning, words)) => (meaning, Unset::InWords(words.trim_end_matches('.').to_owned())),
                None => (text, default.map_or(Unset::Nothing, Unset::Value)),
            };
            Self { name: name.clone(), meaning: meaning.to_owned(), unset, values: values.into() }
        };
        table["properties"].as_object().into_iter().flatten().map(read).collect()
    }
}

/// Empty unless `list` is one.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The forms that a tidy schema allows, or itself if it has just one.
pub fn forms(schema: &Value) -> &[Value] {
    schema["anyOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice)
}

/// Takes out what is Rust's and not TOML's: `null`, the widths of numbers, and the line breaks of comments.
/// Alternatives are then always under `anyOf`, and choices under `enum`.
pub fn tidy(schema: Value) -> Value {
    let Value::Object(mut schema) = schema else { return schema };
    schema.retain(|keyword, value| keyword != "format" && !value.is_null());
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    if let Some(choice) = schema.remove("const") {
        schema.insert("enum".into(), vec![choice].into());
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(|property| *property = tidy(property.take()));
    }
    if let Some(Value::Array(inner)) = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema.remove(*keyword)) {
        let mut inner: Vec<_> = inner.into_iter().filter(|form| form["type"] != "null").map(tidy).collect();
        match &mut inner[..] {
            [Value::Object(only)] => {
                only.append(&mut schema);
                return inner.remove(0);
            }
            _ => schema.insert("anyOf".into(), inner.into()),
        };
    }
    schema.into()
}
