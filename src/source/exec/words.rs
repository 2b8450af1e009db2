//! Enough of the shell's grammar to tell what a command line does without running it.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, PartialEq, Eq)]
pub enum Token {
    Word(Word),
    /// A run of the characters that join or redirect commands, such as `|` or `2>&`.
    Operator(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    /// The same as a glob, in which what was quoted is escaped.
    pub glob: String,
    /// Only a shell can tell its value: it holds a variable, a substitution or a range.
    pub is_dynamic: bool,
}

impl Word {
    pub fn has_wildcards(&self) -> bool {
        let mut literal = Self::default();
        self.text.chars().for_each(|c| literal.push_literal(c));
        literal.glob != self.glob
    }

    fn push_literal(&mut self, c: char) {
        self.text.push(c);
        match c {
            '*' | '?' | '[' | ']' | '{' | '}' | '\\' => self.glob.extend(['[', c, ']']),
            _ => self.glob.push(c),
        }
    }

    fn push_wildcard(&mut self, c: char) {
        self.text.push(c);
        // To a shell, `**` is no more than `*`.
        if !(c == '*' && self.glob.ends_with('*')) {
            self.glob.push(c);
        }
    }
}

fn is_operator(c: char) -> bool {
    matches!(c, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '\n')
}

/// `None` if a quote is left open. With no shell, brackets and braces stand for themselves.
pub fn split(line: &str, has_shell: bool) -> Option<Vec<Token>> {
    let line = line.trim().replace("\\\n", "");
    let mut chars = line.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(&c) = chars.peek() {
        if c == '#' {
            while chars.next_if(|&c| c != '\n').is_some() {}
        } else if is_operator(c) {
            tokens.push(Token::Operator(operator(&mut chars)));
        } else if c.is_whitespace() {
            chars.next();
        } else {
            let word = word(&mut chars, has_shell)?;
            let is_descriptor = matches!(word.text.as_str(), "1" | "2") && chars.peek() == Some(&'>');
            tokens.push(match is_descriptor {
                true => Token::Operator(word.text + &operator(&mut chars)),
                false => Token::Word(word),
            });
        }
    }
    Some(tokens)
}

fn operator(chars: &mut Peekable<Chars>) -> String {
    std::iter::from_fn(|| chars.next_if(|&c| is_operator(c))).collect()
}

fn word(chars: &mut Peekable<Chars>, has_shell: bool) -> Option<Word> {
    let mut word = Word { is_dynamic: chars.peek() == Some(&'~'), ..Word::default() };
    while let Some(c) = chars.next_if(|&c| !c.is_whitespace() && !is_operator(c)) {
        match c {
            '\\' => word.push_literal(chars.next()?),
            '\'' | '"' => loop {
                match chars.next()? {
                    end if end == c => break,
                    '\\' if c == '"' => word.push_literal(chars.next_if(|&c| "$`\"\\".contains(c)).unwrap_or('\\')),
                    inner => {
                        word.is_dynamic |= c == '"' && matches!(inner, '$' | '`');
                        word.push_literal(inner);
                    }
                }
            },
            '*' | '?' => word.push_wildcard(c),
            '[' | ']' | '{' | '}' if has_shell => word.push_wildcard(c),
            _ => {
                word.is_dynamic |= matches!(c, '$' | '`');
                word.push_literal(c);
            }
        }
    }
    // A glob has lists in braces, but no ranges and no classes such as `[[:digit:]]`.
    let has_braces = word.glob.replace("[{]", "").contains('{');
    word.is_dynamic |= has_braces && (word.text.contains("..") || !word.text.contains(','));
    word.is_dynamic |= word.glob.contains("[:") || globset::Glob::new(&word.glob).is_err();
    Some(word)
}
