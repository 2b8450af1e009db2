//! What is wrong with a file, and how that is shown.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::tree::{Span, line_around};
use crate::telemetry::printable;

/// Past this many, a file is something other than an agent file with mistakes.
const MAX_SHOWN: usize = 100;
const MAX_MESSAGE_CHARS: usize = 1000;
/// The renderer's time grows with the length of the line, for each finding on it.
const MAX_EXCERPT_BYTES: usize = 4096;

/// The errors and warnings about one file.
pub struct Findings {
    path: String,
    pub(super) text: String,
    list: Vec<Finding>,
    errors: usize,
    from_environment: Vec<Substitution>,
}

pub(super) struct Finding {
    is_error: bool,
    span: Option<Span>,
    message: String,
    help: Option<String>,
    related: Option<(Span, String)>,
}

struct Substitution {
    span: Span,
    variable: String,
    value: String,
}

impl Finding {
    pub fn error(span: &Span, message: impl Into<String>) -> Self {
        Self { span: Some(span.clone()), ..Self::about_file(message) }
    }

    pub fn warning(span: &Span, message: impl Into<String>) -> Self {
        Self { is_error: false, ..Self::error(span, message) }
    }

    /// An error that no one line is to blame for.
    pub fn about_file(message: impl Into<String>) -> Self {
        Self { is_error: true, span: None, message: message.into(), help: None, related: None }
    }

    /// The likely fix.
    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    /// A second place that has a part in the mistake.
    pub fn related(self, span: &Span, label: String) -> Self {
        Self { related: Some((span.clone(), label)), ..self }
    }
}

impl Findings {
    pub(super) fn new(path: &Path) -> Self {
        let path = printable(&path.to_string_lossy()).into_owned();
        Self { path, text: String::new(), list: Vec::new(), errors: 0, from_environment: Vec::new() }
    }

    pub fn errors(&self) -> usize {
        self.errors
    }

    /// Whether further errors would go unshown, so that looking for them is a waste.
    pub(super) fn is_full(&self) -> bool {
        self.errors >= MAX_SHOWN
    }

    pub(super) fn add(&mut self, finding: Finding) {
        let shown = if finding.is_error { self.errors } else { self.list.len() - self.errors };
        if shown < MAX_SHOWN {
            self.errors += usize::from(finding.is_error);
            self.list.push(finding);
        }
    }

    /// Notes that the value at `span` holds that of a variable, which may be a secret.
    pub(super) fn conceal(&mut self, span: &Span, variable: &str, value: &str) {
        self.from_environment.push(Substitution { span: span.clone(), variable: variable.into(), value: value.into() });
    }

    /// Every finding with its excerpt, in the order of the file. Empty if there is none.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        // The renderer makes ASCII controls visible but not these; the stand-in has their length.
        let text = self.text.replace(|c| ('\u{80}'..='\u{9f}').contains(&c), "¿");
        let mut list: Vec<_> = self.list.iter().collect();
        list.sort_by_key(|finding| finding.span.as_ref().map(|span| span.start));
        let mut output: String =
            list.iter().map(|finding| renderer.render(&[self.group(finding, &text)]) + "\n\n").collect();
        if self.is_full() {
            output += &format!("note: only the first {MAX_SHOWN} errors are shown\n");
        }
        output
    }

    /// Each error on one line, for a log.
    pub fn error_lines(&self) -> impl Iterator<Item = String> {
        self.list.iter().filter(|finding| finding.is_error).map(|finding| self.line(finding))
    }

    pub fn warning_lines(&self) -> impl Iterator<Item = String> {
        self.list.iter().filter(|finding| !finding.is_error).map(|finding| self.line(finding))
    }

    fn line(&self, finding: &Finding) -> String {
        let place = finding.span.as_ref().map_or(String::new(), |span| format!(":{}", self.line_number(span)));
        let help =
            finding.help.as_ref().map_or(String::new(), |help| format!(" ({})", self.presentable(help, finding)));
        format!("{}{place}: {}{help}", self.path, self.presentable(&finding.message, finding))
    }

    fn line_number(&self, span: &Span) -> usize {
        self.text[..self.text.floor_char_boundary(span.start)].matches('\n').count() + 1
    }

    fn group<'a>(&'a self, finding: &'a Finding, text: &'a str) -> Group<'a> {
        let level = if finding.is_error { Level::ERROR } else { Level::WARNING };
        let message = self.presentable(&finding.message, finding);
        let within = |span: &Span| text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        let group = match &finding.span {
            None => Group::with_title(level.primary_title(format!("{}: {message}", self.path))),
            Some(span) if line_around(text, span.start).len() > MAX_EXCERPT_BYTES => {
                level.primary_title(message).element(Origin::path(&self.path).line(self.line_number(span)))
            }
            Some(span) => {
                let related = finding.related.iter();
                let snippet = Snippet::source(text)
                    .path(&self.path)
                    .annotation(AnnotationKind::Primary.span(within(span)))
                    .annotations(related.map(|(span, label)| AnnotationKind::Context.span(within(span)).label(label)));
                level.primary_title(message).element(snippet)
            }
        };
        group.elements(finding.help.iter().map(|help| Level::HELP.message(self.presentable(help, finding))))
    }

    /// `message` without values from the environment, control characters or excess length.
    fn presentable(&self, message: &str, finding: &Finding) -> String {
        let mut message = message.to_owned();
        let is_inside = |inner: &Span| finding.span.as_ref().is_some_and(|span| span.contains(&inner.start));
        for Substitution { variable, value, .. } in self.from_environment.iter().filter(|one| is_inside(&one.span)) {
            let quoted = format!("{value:?}");
            let spellings = [value, &quoted[1..quoted.len() - 1], value.trim()];
            if let Some(spelling) = spellings.iter().find(|one| !one.is_empty() && message.contains(**one)) {
                message = replace_word(&message, spelling, &format!("${{env:{variable}}}"));
            }
        }
        if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(end.., "...");
        }
        printable(&message).into_owned()
    }
}

/// Spares a short `word` where it is part of a longer one, so that the value 1 leaves "128MiB" readable.
fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let (mut output, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        let is_part = text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if word.len() > 3 || !is_part {
            output.extend([&text[done..start], replacement]);
            done = end;
        }
    }
    output + &text[done..]
}
