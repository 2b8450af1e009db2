//! One table of a file, as the code that owns its keys reads it.

use std::fmt::Display;
use std::ptr;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::de::{Reading, fields_of};
use super::de_error::{Error, Problem};
use super::findings::{Finding, Findings};
use super::suggest;
use super::tree::{Field, Node, Span, Value};
use crate::flow::Keys;

/// Fills in for a required key at fault, so that the keys after it are checked too. It reads as
/// text, a path, a list, a number, a size or a duration.
static STAND_IN: LazyLock<Node> =
    LazyLock::new(|| Node { span: 0..0, value: Value::Text { text: "1".into(), stray: None } });

pub struct Section<'a> {
    /// What messages call the table, such as `sink "k2"`.
    subject: String,
    table: &'a Node,
    findings: &'a mut Findings,
    claimed: Vec<&'static str>,
    /// Errors about keys that are not set, held back in case a misspelling explains them.
    missing: Vec<(String, Finding)>,
    /// Keys that were read as something other than the file says. More about them would mislead.
    replaced: Vec<&'static str>,
}

impl<'a> Section<'a> {
    pub fn new(subject: String, table: &'a Node, findings: &'a mut Findings) -> Self {
        Self { subject, table, findings, claimed: Vec::new(), missing: Vec::new(), replaced: Vec::new() }
    }

    /// Accepts keys that the caller reads from the tree itself.
    pub fn claim(&mut self, keys: &[&'static str]) {
        self.claimed.extend(keys);
    }

    /// Whether what was read for `key` is what the file says.
    pub fn is_sound(&self, key: &str) -> bool {
        !self
            .replaced
            .iter()
            .any(|&replaced| key.strip_prefix(replaced).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    pub fn report(&mut self, span: &Span, message: impl Display, help: Option<String>) {
        self.findings.add(Finding::error(span, format!("{}: {message}", self.subject)).help(help));
    }

    /// Reports the keys that are missing, and those that nothing has read.
    pub fn finish(mut self) {
        let known = std::mem::take(&mut self.claimed);
        for field in fields_of(self.table, &known).iter().filter(|field| !known.contains(&&*field.key)) {
            if self.findings.is_full() {
                break;
            }
            // A misspelt key is one mistake, not two.
            let meant = suggest::nearest(&field.key, &known);
            self.missing.retain(|(key, _)| Some(&**key) != meant);
            self.report_unknown(field, &known);
        }
        self.finish_unread();
    }

    /// Ends a table whose type is unknown, so that its other keys cannot be judged.
    pub fn finish_unread(self) {
        self.missing.into_iter().for_each(|(_, finding)| self.findings.add(finding));
    }

    fn hold_missing(&mut self, key: &str, message: impl Display, help: Option<String>) {
        let finding = Finding::error(&self.table.span, format!("{}: {message}", self.subject)).help(help);
        self.missing.push((key.to_owned(), finding));
    }

    fn report_unknown(&mut self, field: &Field, known: &[&str]) {
        let help = (!known.is_empty()).then(|| suggest::help_for_key(&field.key, known));
        self.report(field.key_span, format!("unknown key {:?}", field.key), help);
    }

    fn report_value(&mut self, field: &Field, error: &Error) {
        match &error.problem {
            Problem::UnknownKey(_, known) => self.report_unknown(field, known),
            Problem::Missing(_) => self.report(&field.node.span, format!("{}: {error}", field.key), None),
            Problem::Invalid { help, .. } => {
                self.report(&field.node.span, format!("{}: {error}", field.key), help.clone())
            }
        }
    }

    /// Records `error` and changes `reading` to get past it. False if there is no way past.
    fn get_past(&mut self, error: Error<'a>, reading: &mut Reading<'a>) -> bool {
        match (&error.at, &error.problem) {
            (Some(field), _) if ptr::eq(field.node, &*STAND_IN) || reading.has_failed(field.node) => return false,
            (Some(field), _) => {
                // A table or list that only lacks what has failed inside it has no mistake of its own.
                if !field.node.any(&|inner| reading.has_failed(inner)) {
                    self.report_value(field, &error);
                }
                reading.failed.push(field.node);
            }
            (None, &Problem::Missing(key)) => {
                if !self.has(key) && self.is_sound(key) {
                    self.hold_missing(key, &error, Some(format!("add a line {key} = ...")));
                }
                reading.stand_ins.push((key, &STAND_IN));
                self.replaced.push(key);
            }
            (None, _) => {
                self.report(&self.table.span, error, None);
                return false;
            }
        }
        !self.findings.is_full()
    }
}

impl Keys for Section<'_> {
    /// After a mistake this still gives a value if it can, with defaults in place of what failed,
    /// so that the caller's own checks of the other keys run.
    fn read<T: DeserializeOwned + JsonSchema>(&mut self) -> Option<T> {
        let mut reading = Reading::new(self.table);
        let value = loop {
            match reading.attempt() {
                Ok(value) => break Some(value),
                Err(error) => {
                    if !self.get_past(error, &mut reading) {
                        break None;
                    }
                }
            }
        };
        for (field, known) in reading.unknown.take() {
            self.report_unknown(&field, known);
        }
        let fields = *reading.fields.borrow();
        let has_failed =
            |key: &&str| self.table.get(key).is_some_and(|node| node.any(&|node| reading.has_failed(node)));
        self.replaced.extend(fields.iter().copied().filter(has_failed));
        self.claim(fields);
        value
    }

    fn has(&self, key: &str) -> bool {
        self.table.get(key).is_some()
    }

    fn error(&mut self, key: &str, message: impl Display) {
        match self.table.get(key) {
            _ if !self.is_sound(key) => {}
            Some(node) => self.report(&node.span, message, None),
            None => self.hold_missing(key, message, None),
        }
    }

    fn warn(&mut self, key: &str, message: impl Display) {
        // A warning tends to rest on other keys too, which may not have been read as they were meant.
        if self.replaced.is_empty() {
            let span = &self.table.get(key).unwrap_or(self.table).span;
            self.findings.add(Finding::warning(span, format!("{}: {message}", self.subject)));
        }
    }
}
