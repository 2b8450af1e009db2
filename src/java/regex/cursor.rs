//! The characters of a pattern, with `\Q..\E`, flags and the escapes of single characters resolved.

use regex_syntax::hir::ClassUnicode;

use super::sets;

/// Of groups and classes.
const MAX_DEPTH: usize = 25;

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub ignore_case: bool,
    pub unicode_case: bool,
    pub unicode_classes: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub unix_lines: bool,
    pub comments: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Plain(char),
    /// From between `\Q` and `\E`.
    Quoted(char),
}

/// What an escape or a member of a class stands for.
pub enum Member {
    One(u32),
    Set(ClassUnicode),
}

pub struct Cursor {
    tokens: Vec<Token>,
    pub at: usize,
    pub flags: Flags,
    depth: usize,
}

impl Cursor {
    pub fn new(pattern: &str) -> Self {
        let (mut tokens, mut rest) = (Vec::new(), pattern);
        while let Some((before, after)) = rest.split_once('\\') {
            tokens.extend(before.chars().map(Token::Plain));
            if let Some(after) = after.strip_prefix('Q') {
                let quoted;
                (quoted, rest) = after.split_once(r"\E").unwrap_or((after, ""));
                tokens.extend(quoted.chars().map(Token::Quoted));
            } else {
                let mut characters = after.chars();
                tokens.extend(['\\'].into_iter().chain(characters.next()).map(Token::Plain));
                rest = characters.as_str();
            }
        }
        tokens.extend(rest.chars().map(Token::Plain));
        Self { tokens, at: 0, flags: Flags::default(), depth: 0 }
    }

    /// The next token that counts.
    pub fn peek(&mut self) -> Option<Token> {
        while self.flags.comments {
            match self.tokens.get(self.at) {
                Some(Token::Plain(' ' | '\t'..='\r')) => self.at += 1,
                Some(Token::Plain('#')) => while self.take_raw().is_some_and(|c| c != '\n' && c != '\r') {},
                _ => break,
            }
        }
        self.tokens.get(self.at).copied()
    }

    pub fn take(&mut self) -> Option<Token> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// The very next character, even a blank under `(?x)`.
    pub fn take_raw(&mut self) -> Option<char> {
        let (Token::Plain(c) | Token::Quoted(c)) = *self.tokens.get(self.at)?;
        self.at += 1;
        Some(c)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let start = self.at;
        let is_there = text.chars().all(|c| self.take() == Some(Token::Plain(c)));
        if !is_there {
            self.at = start;
        }
        is_there
    }

    /// Takes up to `most` digits, as long as their value stays within `max`.
    pub fn number(&mut self, radix: u32, most: usize, max: u32) -> Option<u32> {
        let mut value = None;
        for _ in 0..most {
            let Some(Token::Plain(c)) = self.peek() else { break };
            let longer =
                c.to_digit(radix).and_then(|digit| value.unwrap_or(0u32).checked_mul(radix)?.checked_add(digit));
            let Some(longer) = longer.filter(|&longer| longer <= max) else { break };
            (value, self.at) = (Some(longer), self.at + 1);
        }
        value
    }

    pub fn name_until(&mut self, end: char) -> Result<String, String> {
        let mut name = String::new();
        loop {
            match self.take_raw() {
                Some(c) if c == end => return Ok(name),
                Some(c) => name.push(c),
                None => return Err(format!("a name lacks its closing {end}")),
            }
        }
    }

    pub fn descend(&mut self) -> Result<(), String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(format!("it is nested more than {MAX_DEPTH} deep")) } else { Ok(()) }
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// The escape that `letter` begins, of those that are allowed in a class too.
    pub fn escape(&mut self, letter: char) -> Result<Member, String> {
        let code = match letter {
            't' => Some(9),
            'n' => Some(10),
            'f' => Some(12),
            'r' => Some(13),
            'a' => Some(7),
            'e' => Some(27),
            '0' => self.number(8, 3, 0o377),
            'c' => self.take_raw().map(|c| u32::from(c) ^ 64),
            'x' if self.eat("{") => self.number(16, 8, char::MAX.into()).filter(|_| self.eat("}")),
            'x' => self.hex(2),
            'u' => self.utf16(),
            'p' | 'P' => return self.property(letter == 'P').map(Member::Set),
            'X' | 'N' => return Err(format!("\\{letter} is not supported")),
            _ if letter.is_ascii_alphanumeric() => {
                let set = sets::of_escape(letter, self.flags.unicode_classes);
                return set.map(Member::Set).ok_or_else(|| format!("\\{letter} has no meaning here"));
            }
            _ => Some(letter.into()),
        };
        code.map(Member::One).ok_or_else(|| format!("the escape \\{letter} is not complete"))
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        let start = self.at;
        self.number(16, digits, u32::MAX).filter(|_| self.at - start >= digits)
    }

    fn utf16(&mut self) -> Option<u32> {
        let (first, after_first) = (self.hex(4)?, self.at);
        if (0xD800..0xDC00).contains(&first)
            && self.eat(r"\u")
            && let Some(second @ 0xDC00..0xE000) = self.hex(4)
        {
            return Some(0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00));
        }
        self.at = after_first;
        Some(first)
    }

    fn property(&mut self, is_negated: bool) -> Result<ClassUnicode, String> {
        let name = if self.eat("{") { self.name_until('}')? } else { self.take_raw().into_iter().collect() };
        let mut set = sets::of_property(&name, self.flags.unicode_classes).ok_or_else(|| {
            format!("\\p{{{name}}} is not known; give the characters as a range, like [\\u0370-\\u03FF]")
        })?;
        // Of the properties, only those about case give way to `(?i)`.
        if self.flags.ignore_case
            && (name.contains("Lower") || name.contains("Upper") || name.ends_with("Lu") || name.ends_with("Ll"))
        {
            if set.is_ascii() { sets::fold_ascii(&mut set) } else { set.case_fold_simple() }
        }
        Ok(if is_negated { sets::negated(set) } else { set })
    }

    /// These code points, in either case if the flags say so.
    pub fn range(&self, first: u32, last: u32) -> ClassUnicode {
        let mut set = sets::range(first, last);
        match self.flags {
            Flags { ignore_case: true, unicode_case: true, .. } => set.case_fold_simple(),
            Flags { ignore_case: true, .. } => sets::fold_ascii(&mut set),
            _ => {}
        }
        set
    }

    /// What follows a `[`, up to its `]`.
    pub fn class(&mut self) -> Result<ClassUnicode, String> {
        self.descend()?;
        let is_negated = self.eat("^");
        // The operands of `&&`. Java passes over one that is empty.
        let mut operands = vec![None::<ClassUnicode>];
        while matches!(operands[..], [None]) || !self.eat("]") {
            if self.eat("&&") {
                operands.push(None);
                continue;
            }
            let part = if self.eat("[") { self.class()? } else { self.class_part()? };
            operands.last_mut().expect("it is never empty").get_or_insert_with(ClassUnicode::empty).union(&part);
        }
        self.ascend();
        let mut set = sets::negated(ClassUnicode::empty());
        operands.iter().flatten().for_each(|operand| set.intersect(operand));
        Ok(if is_negated { sets::negated(set) } else { set })
    }

    fn class_part(&mut self) -> Result<ClassUnicode, String> {
        let first = match self.member()? {
            Member::One(first) => first,
            Member::Set(set) => return Ok(set),
        };
        let after_first = self.at;
        if !self.eat("-") || self.eat("]") || self.eat("[") {
            self.at = after_first;
            return Ok(self.range(first, first));
        }
        match self.member()? {
            Member::One(last) if first <= last => Ok(self.range(first, last)),
            _ => Err("a range in [...] does not lead from one character up to another".into()),
        }
    }

    fn member(&mut self) -> Result<Member, String> {
        const UNCLOSED: &str = "a [ is not closed";
        match self.take().ok_or(UNCLOSED)? {
            Token::Plain('\\') => self.take_raw().map_or(Err(UNCLOSED.into()), |letter| self.escape(letter)),
            Token::Plain(c) | Token::Quoted(c) => Ok(Member::One(c.into())),
        }
    }
}
