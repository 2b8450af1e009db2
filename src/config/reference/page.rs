//! The reference page.

use serde_json::Value;

use super::Role;
use super::key::{Key, Unset, forms, items};

const INTRODUCTION: &str = "\
# Configuration reference

Every key of an agent file and of `shipper.toml`. [configuration.md](configuration.md) has the shape of the file and
[how values are written](configuration.md#values), and [file-sink.md](file-sink.md#escapes) has the escapes.

This page and the JSON Schemas beside it are generated from the option types. To change them, edit the doc comments in
`src/` and run `REGENERATE=1 cargo test --test e2e reference_is_fresh`.
";

pub fn render(agent: &[Key], roles: &[Role], settings: &[Key]) -> String {
    let mut contents = String::from("- [Agent](#agent)\n");
    let mut sections = section("Agent", "Under `[AGENT]`.", agent);
    for Role { name: role, place, types } in roles {
        let links: Vec<_> = types.iter().map(|(kind, _)| format!("[`{kind}`](#{kind}-{role})")).collect();
        contents += &format!("- {}{}s: {}\n", role[..1].to_uppercase(), &role[1..], links.join(", "));
        for (kind, keys) in types {
            let place = place.map_or_else(|| format!("Under `[AGENT.{role}s.NAME]`"), String::from);
            let place = format!("{place}, with `type = \"{kind}\"`.");
            sections += &section(&format!("`{kind}` {role}"), &place, keys);
        }
    }
    sections += &section("shipper.toml", "In the folder that `--conf` names.", settings);
    format!("{INTRODUCTION}\n{contents}- [shipper.toml](#shippertoml)\n{sections}")
}

fn section(heading: &str, place: &str, keys: &[Key]) -> String {
    format!("\n## {heading}\n\n{place}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{}", rows("", keys))
}

/// A row for each key, followed by rows for the keys of the table that it may hold.
fn rows(prefix: &str, keys: &[Key]) -> String {
    let row = |key: &Key| {
        let (name, forms) = (format!("{prefix}{}", key.name), forms(&key.values));
        let default = match &key.unset {
            Unset::Refused if prefix.is_empty() => "required".to_owned(),
            Unset::Refused => "required in the table".to_owned(),
            Unset::Nothing => "none".to_owned(),
            Unset::Value(value) => format!("`{value}`"),
            Unset::InWords(words) => words.clone(),
        };
        let choices = forms.iter().filter_map(|form| {
            Some(format!(" `{}`: {}", items(&form["enum"]).first()?, form["description"].as_str()?))
        });
        let meaning = key.meaning.clone() + &choices.collect::<String>();
        let kinds: Vec<_> = forms.iter().map(kind).collect();
        let cells = [format!("`{name}`"), kinds.join(", "), default, meaning].map(|cell| cell.replace('|', "\\|"));
        let inner: Vec<_> = forms.iter().flat_map(Key::all_of).collect();
        format!("| {} |\n{}", cells.join(" | "), rows(&format!("{name}."), &inner))
    };
    keys.iter().map(row).collect()
}

fn kind(form: &Value) -> String {
    if let Some(choices) = form["enum"].as_array() {
        return choices.iter().map(|choice| format!("`{choice}`")).collect::<Vec<_>>().join(", ");
    }
    let name = match form["title"].as_str().or(form["type"].as_str()).unwrap_or("any") {
        "string" => "text",
        "array" => "list",
        "object" => "table",
        name => name,
    };
    match (&form["minimum"], &form["maximum"]) {
        (least, Value::Null) if least.is_null() || least == 0 => name.to_owned(),
        (least, Value::Null) => format!("{name}, from {least}"),
        (least, most) => format!("{name}, {least} to {most}"),
    }
}
