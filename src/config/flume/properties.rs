//! The syntax of Java properties, with the place of each key and value.

use std::iter::Peekable;
use std::str::CharIndices;

use crate::config::findings::{Finding, Findings};
use crate::config::tree::{Span, is_stray_blank};

#[derive(Debug)]
pub struct Property {
    pub key: String,
    pub key_span: Span,
    /// Trimmed, as Flume does.
    pub value: String,
    pub span: Span,
}

/// Flume reads no blank but ASCII's, so any other came from a web page and means a space, or nothing.
pub fn with_plain_blanks(text: &str) -> String {
    let visible = text.chars().filter(|&c| c.is_whitespace() || !is_stray_blank(c));
    visible.map(|c| if is_stray_blank(c) { ' ' } else { c }).collect()
}

/// `text` has LF line ends, and begins at `offset` in the text of `findings`.
pub fn parse(text: &str, offset: usize, findings: &mut Findings) -> Vec<Property> {
    let mut parser = Parser { chars: text.char_indices().peekable(), offset, end: text.len(), findings };
    let mut properties = Vec::new();
    loop {
        parser.skip(|c| is_blank(c) || c == '\n');
        match parser.peek() {
            None => return properties,
            Some('#' | '!') => while parser.chars.next_if(|&(_, c)| c != '\n').is_some() {},
            Some(_) => properties.push(parser.property()),
        }
    }
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0c')
}

struct Parser<'a> {
    chars: Peekable<CharIndices<'a>>,
    offset: usize,
    end: usize,
    findings: &'a mut Findings,
}

impl Parser<'_> {
    /// The next character, past any continuation of the line.
    fn peek(&mut self) -> Option<char> {
        loop {
            let mut ahead = self.chars.clone().map(|(_, c)| c);
            match (ahead.next(), ahead.next()) {
                (Some('\\'), Some('\n') | None) => {
                    self.chars.nth(1);
                    while self.chars.next_if(|&(_, c)| is_blank(c)).is_some() {}
                }
                (next, _) => return next,
            }
        }
    }

    fn place(&mut self) -> usize {
        self.offset + self.chars.peek().map_or(self.end, |&(index, _)| index)
    }

    fn take_if(&mut self, test: impl Fn(char) -> bool) -> Option<char> {
        self.peek().filter(|&c| test(c))?;
        self.chars.next().map(|(_, c)| c)
    }

    fn skip(&mut self, test: impl Fn(char) -> bool) {
        while self.take_if(&test).is_some() {}
    }

    fn property(&mut self) -> Property {
        let (key, key_span) = self.text_up_to(|c| is_blank(c) || matches!(c, '=' | ':' | '\n'));
        self.skip(is_blank);
        self.take_if(|c| matches!(c, '=' | ':'));
        self.skip(is_blank);
        let (value, span) = self.text_up_to(|c| c == '\n');
        let trimmed = |text: String| text.trim_matches(|c| c <= ' ').to_owned();
        Property { key: trimmed(key), key_span, value: trimmed(value), span }
    }

    fn text_up_to(&mut self, is_end: impl Fn(char) -> bool) -> (String, Span) {
        let mut span = self.place()..self.place();
        // Escapes give UTF-16 code units, so two of them may make one character.
        let mut units = Vec::new();
        while let Some(c) = self.take_if(|c| !is_end(c)) {
            let escaped = if c == '\\' { self.chars.next().map(|(_, c)| c) } else { None };
            match escaped {
                Some('t') => units.push(9),
                Some('n') => units.push(10),
                Some('f') => units.push(12),
                Some('r') => units.push(13),
                Some('u') => units.extend(self.code_unit()),
                _ => units.extend_from_slice(escaped.unwrap_or(c).encode_utf16(&mut [0; 2])),
            }
            if !is_blank(c) {
                span.end = self.place();
            }
        }
        (String::from_utf16_lossy(&units), span)
    }

    fn code_unit(&mut self) -> Option<u16> {
        let start = self.place() - 2;
        let digits: String = (0..4).map_while(|_| self.take_if(|c| c.is_ascii_hexdigit())).collect();
        if digits.len() < 4 {
            let finding = Finding::error(&(start..self.place()), "\\u must be followed by four hexadecimal digits");
            self.findings.add(finding.help("to mean a backslash, write two".to_owned()));
        }
        u16::from_str_radix(&digits, 16).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn reads_as_java_does() {
        for (text, expected) in [
            ("a=b", &[("a", "b")][..]),
            (" a : b \n\n\tc d\ne", &[("a", "b"), ("c", "d"), ("e", "")]),
            ("a = = b # c", &[("a", "= b # c")]),
            ("# a \\\nb=1\n! c", &[("b", "1")]),
            ("a = 1 \\\n   2\\\n#3\\", &[("a", "1 2#3")]),
            ("a = 1\\\\\nb = 2\\\n\nc = 3", &[("a", "1\\"), ("b", "2"), ("c", "3")]),
            ("a\\ b\\=c = \\d\\\\d\\.\\t\\u00e9\\ud83d\\ude00", &[("a b=c", "d\\d.\té😀")]),
            ("a.\\\n  b \\\n = \\u0020x\\t", &[("a.b", "x")]),
        ] {
            let properties = parse(text, 0, &mut Findings::new(Path::new("")));
            let found: Vec<_> = properties.iter().map(|one| (&*one.key, &*one.value)).collect();
            assert_eq!(found, expected, "{text:?}");
        }
    }
}
