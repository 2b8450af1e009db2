//! The JSON Schemas, in draft 7, which editors know best.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::Role;
use super::key::{Key, Unset, forms};

/// A link to another page leads nowhere from an editor.
static LINK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([^\]]+)\]\([^)]+\)").expect("the pattern is valid"));

pub fn agent_file(agent_keys: &[Key], roles: &[Role]) -> String {
    let (mut agent, mut definitions) = (table(agent_keys), Map::new());
    for role @ Role { name, place, types } in roles {
        for (kind, keys) in types {
            let mut component = table(keys);
            component["properties"]["type"] = json!({ "const": kind, "description": type_meaning(role) });
            definitions.insert(format!("{kind}_{name}"), component);
        }
        if place.is_some() {
            definitions.insert(name.to_string(), component(role));
            continue;
        }
        agent["properties"][format!("{name}s")] = json!({
            "description": format!("The agent's {name}s, by name."),
            "type": "object",
            "additionalProperties": component(role),
        });
    }
    let file = json!({ "type": "object", "additionalProperties": agent, "definitions": definitions });
    document("shipper agent file", file)
}

/// Any component of this role. Validators name the key at fault only under `if`, and editors complete keys
/// only under `anyOf`, which therefore ends in a form that allows everything.
fn component(role: &Role) -> Value {
    let kinds: Vec<_> = role.types.iter().map(|(kind, _)| kind).collect();
    let link = |kind| json!({ "$ref": format!("#/definitions/{kind}_{}", role.name) });
    let mut schema = kinds.iter().rfold(json!({}), |otherwise, kind| {
        let condition = json!({ "properties": { "type": { "const": kind } }, "required": ["type"] });
        json!({ "if": condition, "then": link(kind), "else": otherwise })
    });
    schema["anyOf"] = kinds.iter().map(link).chain([json!({})]).collect();
    schema["type"] = json!("object");
    schema["properties"] = json!({ "type": { "enum": kinds, "description": type_meaning(role) } });
    schema["required"] = json!(["type"]);
    schema
}

fn type_meaning(role: &Role) -> String {
    format!("The kind of {}, which decides its other keys.", role.name)
}

pub fn settings_file(keys: &[Key]) -> String {
    document("shipper.toml", table(keys))
}

fn document(title: &str, mut schema: Value) -> String {
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["$comment"] = json!("Generated from the option types; see reference.md.");
    schema["title"] = json!(title);
    schema["definitions"]["variable"] = json!({ "type": "string", "pattern": r"\$\{env:" });
    format!("{schema:#}\n")
}

/// A table that has these keys and no others. One with dots may be quoted, or lead through tables.
fn table(keys: &[Key]) -> Value {
    let mut schema = nested_table(keys);
    for key in keys.iter().filter(|key| key.name.contains('.')) {
        schema["properties"][&key.name] = property(key, None);
    }
    let required: Vec<_> = keys.iter().filter(|key| key.unset == Unset::Refused).map(|key| &key.name).collect();
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

fn nested_table(keys: &[Key]) -> Value {
    let mut below = BTreeMap::<_, Vec<_>>::new();
    for key in keys {
        if let Some((first, rest)) = key.name.split_once('.') {
            below.entry(first).or_default().push(Key { name: rest.to_owned(), ..key.clone() });
        }
    }
    let mut properties: Map<_, _> = below.iter().map(|(name, keys)| (name.to_string(), nested_table(keys))).collect();
    for key in keys.iter().filter(|key| !key.name.contains('.')) {
        let property = property(key, properties.remove(&key.name));
        properties.insert(key.name.clone(), property);
    }
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// `longer_keys` is the table of the dotted keys that begin with this one.
fn property(key: &Key, longer_keys: Option<Value>) -> Value {
    let mut allowed: Vec<_> = forms(&key.values).iter().flat_map(spellings).chain(longer_keys).collect();
    if !allowed.iter().any(|form| form["type"] == "string" && form["enum"].is_null() && form["pattern"].is_null()) {
        allowed.push(json!({ "$ref": "#/definitions/variable" }));
    }
    let mut schema = if allowed.len() > 1 { json!({ "anyOf": allowed }) } else { allowed.remove(0) };
    let text = match &key.unset {
        Unset::InWords(words) => format!("{} Default: {words}.", key.meaning),
        _ => key.meaning.clone(),
    };
    schema["description"] = json!(LINK.replace_all(&text, "$1"));
    if let Unset::Value(default) = &key.unset {
        schema["default"] = default.clone();
    }
    schema
}

fn spellings(form: &Value) -> Vec<Value> {
    match form["type"].as_str() {
        // One string will do for a list of one.
        Some("array") => vec![form.clone(), json!({ "type": "string" })],
        Some("object") if form["properties"].is_object() => vec![table(&Key::all_of(form))],
        _ => vec![form.clone()],
    }
}
