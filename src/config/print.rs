//! A tree of agents as TOML, laid out as a person would write it.

use super::tree::{Entry, Node, Value, is_stray_blank};

/// A longer list gets a line for each item.
const MAX_INLINE_CHARS: usize = 90;

pub fn agents(root: &Node) -> String {
    let mut tables = Vec::new();
    for agent in root.entries() {
        let (groups, own): (Vec<_>, Vec<_>) =
            agent.node.entries().iter().partition(|entry| matches!(entry.node.value, Value::Table(_)));
        if !own.is_empty() {
            tables.push(table(&[agent], own));
        }
        for group in groups {
            let components = group.node.entries().iter();
            tables.extend(components.map(|one| table(&[agent, group, one], one.node.entries())));
        }
    }
    tables.join("\n")
}

fn table<'a>(path: &[&Entry], entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let heading: Vec<_> = path.iter().map(|entry| key(&entry.key)).collect();
    let mut text = format!("[{}]\n", heading.join("."));
    entries.into_iter().for_each(|entry| lines(&key(&entry.key), &entry.node, &mut text));
    text
}

fn lines(name: &str, node: &Node, text: &mut String) {
    let inline = value(node);
    match &node.value {
        Value::Table(entries) if !entries.is_empty() => {
            entries.iter().for_each(|entry| lines(&format!("{name}.{}", key(&entry.key)), &entry.node, text));
        }
        Value::List(items) if inline.chars().count() > MAX_INLINE_CHARS => {
            let items: String = items.iter().map(|item| format!("    {},\n", value(item))).collect();
            *text += &format!("{name} = [\n{items}]\n");
        }
        _ => *text += &format!("{name} = {inline}\n"),
    }
}

fn value(node: &Node) -> String {
    match &node.value {
        Value::Text { text, .. } => quoted(text),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Boolean(truth) => truth.to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(value).collect::<Vec<_>>().join(", ")),
        Value::Table(entries) if !entries.is_empty() => {
            let pairs = entries.iter().map(|entry| format!("{} = {}", key(&entry.key), value(&entry.node)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
        Value::Table(_) | Value::Invalid => "{}".into(),
    }
}

fn key(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { key.to_owned() } else { quoted(key) }
}

/// Unlike TOML's own writer, this escapes the blanks that the TOML front end refuses as accidents.
fn quoted(text: &str) -> String {
    let is_unseen = |c: char| c.is_control() || is_stray_blank(c) || c == char::REPLACEMENT_CHARACTER;
    if text.contains(['\\', '"']) && !text.contains(|c| c == '\'' || is_unseen(c)) {
        return format!("'{text}'");
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\t' | '\n' | '\r' => c.escape_default().to_string(),
        _ if is_unseen(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
