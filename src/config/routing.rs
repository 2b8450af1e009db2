//! A source's `interceptors` and `selector`: tables within its table, each with a type of its own.

use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::read_type;
use super::findings::{Finding, Findings};
use super::section::Section;
use super::tree::{Entry, Node, Value};
use crate::interceptor::{InterceptorOptions, SelectorOptions};
use crate::units::written_as;

pub const KEYS: [&str; 2] = ["interceptors", "selector"];
/// Of one source.
const MAX_INTERCEPTORS: usize = 1000;

/// What lies between a source and its channels.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    pub interceptors: Vec<InterceptorOptions>,
    pub selector: SelectorOptions,
}

/// The two keys, for the reference.
#[derive(Deserialize, JsonSchema)]
pub struct RoutingKeys {
    /// The [interceptors](interceptors.md) that each event passes, in order.
    #[serde(rename = "interceptors")]
    _interceptors: Option<Interceptors>,
    /// The [selector](interceptors.md#selectors), which chooses among `channels`. Default: each gets every event.
    #[serde(rename = "selector")]
    _selector: Option<Selector>,
}

#[derive(Deserialize)]
struct Interceptors;
written_as!(Interceptors, { "title": "list of tables", "type": "array", "items": { "$ref": "#/definitions/interceptor" } });

#[derive(Deserialize)]
struct Selector;
written_as!(Selector, { "title": "table", "$ref": "#/definitions/selector" });

/// `channels` are the source's, if they are known. `None` means that an error has been recorded.
pub fn read(source: &Entry, channels: Option<&[String]>, findings: &mut Findings) -> Option<Routing> {
    let subject = format!("source {:?}", source.key);
    let interceptors = match source.node.get("interceptors") {
        None => Some(Vec::new()),
        Some(Node { value: Value::List(tables), .. }) if tables.len() <= MAX_INTERCEPTORS => {
            let read = |table| {
                read_typed(&subject, "interceptor", InterceptorOptions::TYPES, table, findings, |kind, keys| {
                    InterceptorOptions::read(kind, keys)
                })
            };
            tables.iter().map(read).collect::<Vec<_>>().into_iter().collect()
        }
        Some(node) => {
            let message = format!("{subject}: interceptors must be a list of up to {MAX_INTERCEPTORS} tables");
            let help =
                r#"write it like [{ type = "timestamp" }, { type = "host" }], or as [[...interceptors]] headings"#;
            findings.add(Finding::error(&node.span, message).help(help.to_owned()));
            None
        }
    };
    let selector = source.node.get("selector").map_or(Some(SelectorOptions::default()), |table| {
        read_typed(&subject, "selector", SelectorOptions::TYPES, table, findings, |kind, keys| {
            SelectorOptions::read(kind, keys, channels)
        })
    });
    Some(Routing { interceptors: interceptors?, selector: selector? })
}

fn read_typed<O>(
    source: &str,
    role: &str,
    types: &[&'static str],
    table: &Node,
    findings: &mut Findings,
    read: impl FnOnce(&'static str, &mut Section) -> Option<O>,
) -> Option<O> {
    let mut section = Section::new(format!("{role} of {source}"), table, findings);
    if !matches!(table.value, Value::Table(_)) {
        section.report(&table.span, "expected a table", Some(format!("write it like {{ type = {:?} }}", types[0])));
        return None;
    }
    let Some(kind) = read_type(table, role, types, &mut section) else {
        section.finish_unread();
        return None;
    };
    let options = read(kind, &mut section);
    section.finish();
    options
}
