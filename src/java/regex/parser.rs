//! The syntax of `java.util.regex.Pattern`.

use regex_syntax::hir::ClassUnicode;

use super::cursor::{Cursor, Member, Token};
use super::sets::{self, LINE_TERMINATORS};
use super::tree::{Anchor, Node};

/// The pattern, and the name of each group from the first on.
pub fn parse(pattern: &str) -> Result<(Node, Vec<Option<String>>), String> {
    let mut parser = Parser { cursor: Cursor::new(pattern), names: Vec::new() };
    let tree = parser.either()?;
    if parser.cursor.peek().is_some() {
        return Err(r"a ) has no (; write \) for the character".into());
    }
    let groups = parser.names.len();
    if tree.any(&|node| matches!(node, Node::BackReference { group, .. } if *group > groups)) {
        return Err("a back-reference names a group that is not there".into());
    }
    Ok((tree, parser.names))
}

struct Parser {
    cursor: Cursor,
    names: Vec<Option<String>>,
}

impl Parser {
    fn either(&mut self) -> Result<Node, String> {
        let mut choices = vec![self.sequence()?];
        while self.cursor.eat("|") {
            choices.push(self.sequence()?);
        }
        Ok(if choices.len() == 1 { choices.remove(0) } else { Node::Either(choices) })
    }

    fn sequence(&mut self) -> Result<Node, String> {
        let mut nodes = Vec::new();
        while let Some(token) = self.cursor.peek().filter(|token| !matches!(token, Token::Plain('|' | ')'))) {
            // To Java, a count with nothing before it repeats nothing.
            let atom = if token == Token::Plain('{') { Some(Node::Sequence(Vec::new())) } else { self.atom(token)? };
            if let Some(atom) = atom {
                nodes.push(self.repeated(atom)?);
            }
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Node::Sequence(nodes) })
    }

    /// `None` for a change of flags.
    fn atom(&mut self, token: Token) -> Result<Option<Node>, String> {
        self.cursor.take();
        let (flags, unix) = (self.cursor.flags, self.cursor.flags.unix_lines);
        Ok(Some(match token {
            Token::Plain('(') => return self.group(),
            Token::Plain('[') => Node::Set(self.cursor.class()?),
            Token::Plain('\\') => self.escape()?,
            Token::Plain('.') if flags.dot_all => Node::Set(sets::negated(ClassUnicode::empty())),
            Token::Plain('.') => Node::Set(sets::negated(sets::of(if unix { &['\n'] } else { &LINE_TERMINATORS }))),
            Token::Plain('^') if flags.multiline => Node::Anchor(Anchor::LineStart { unix }),
            Token::Plain('^') => Node::Anchor(Anchor::Start),
            Token::Plain('$') if flags.multiline => Node::Anchor(Anchor::LineEnd { unix }),
            Token::Plain('$') => Node::Anchor(Anchor::LastLineEnd { unix }),
            Token::Plain('*') => {
                return Err(r"a * has nothing to repeat; write .* for any text, or \* for a star".into());
            }
            Token::Plain(c @ ('+' | '?')) => {
                return Err(format!(r"a {c} has nothing to repeat; write \{c} for the character"));
            }
            Token::Plain(c) | Token::Quoted(c) => Node::Set(self.cursor.range(c.into(), c.into())),
        }))
    }

    fn repeated(&mut self, node: Node) -> Result<Node, String> {
        let Some(Token::Plain(sign @ ('?' | '*' | '+' | '{'))) = self.cursor.peek() else { return Ok(node) };
        self.cursor.take();
        let (min, max) = match sign {
            '?' => (0, Some(1)),
            '*' => (0, None),
            '+' => (1, None),
            _ => self.count().ok_or(r"a { does not begin a count like {2,5}; write \{ for the character")?,
        };
        let is_lazy = self.cursor.eat("?");
        let is_possessive = !is_lazy && self.cursor.eat("+");
        let repeat = match node {
            Node::Anchor(_) | Node::LookAround(..) if min > 0 => node,
            Node::Anchor(_) | Node::LookAround(..) => Node::Either(vec![node, Node::Sequence(Vec::new())]),
            _ => Node::Repeat { node: node.into(), min, max, is_lazy },
        };
        Ok(if is_possessive { Node::Atomic(repeat.into()) } else { repeat })
    }

    fn count(&mut self) -> Option<(u32, Option<u32>)> {
        let min = self.cursor.number(10, 10, u32::MAX)?;
        let max = if self.cursor.eat(",") { self.cursor.number(10, 10, u32::MAX) } else { Some(min) };
        (self.cursor.eat("}") && max.is_none_or(|max| min <= max)).then_some((min, max))
    }

    fn group(&mut self) -> Result<Option<Node>, String> {
        let outer_flags = self.cursor.flags;
        let node =
            if let Some(opening) = ["(?=", "(?!", "(?<=", "(?<!"].into_iter().find(|one| self.cursor.eat(&one[1..])) {
                Node::LookAround(opening, self.inside()?)
            } else if self.cursor.eat("?>") {
                Node::Atomic(self.inside()?)
            } else if self.cursor.eat("?<") {
                let name = self.cursor.name_until('>')?;
                // Java allows no `_`, but the names of JSON members need it.
                if !name.starts_with(char::is_alphabetic) || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                    return Err(format!("{name:?} cannot name a group; use a letter, then letters and digits"));
                }
                if self.names.iter().flatten().any(|known| *known == name) {
                    return Err(format!("two groups are named {name:?}"));
                }
                self.names.push(Some(name));
                Node::Group(self.names.len(), self.inside()?)
            } else if !self.cursor.eat("?") {
                self.names.push(None);
                Node::Group(self.names.len(), self.inside()?)
            } else if self.flags()? == ':' {
                *self.inside()?
            } else {
                return Ok(None);
            };
        self.cursor.flags = outer_flags;
        Ok(Some(node))
    }

    fn inside(&mut self) -> Result<Box<Node>, String> {
        self.cursor.descend()?;
        let node = self.either()?;
        self.cursor.ascend();
        if self.cursor.eat(")") {
            Ok(node.into())
        } else {
            Err(r"a ( is not closed; write \( for the character".into())
        }
    }

    /// Sets the flags that follow `(?`, and returns the character that ends them.
    fn flags(&mut self) -> Result<char, String> {
        let mut is_on = true;
        loop {
            let letter = self.cursor.take_raw().ok_or("a ( is not closed")?;
            let flags = &mut self.cursor.flags;
            match letter {
                ':' | ')' => return Ok(letter),
                '-' => is_on = false,
                'i' => flags.ignore_case = is_on,
                'u' => flags.unicode_case = is_on,
                'U' => (flags.unicode_classes, flags.unicode_case) = (is_on, is_on),
                'm' => flags.multiline = is_on,
                's' => flags.dot_all = is_on,
                'd' => flags.unix_lines = is_on,
                'x' => flags.comments = is_on,
                'P' => return Err("write a named group as (?<name>...), with no P".into()),
                _ => return Err(format!("(?{letter} is not a flag; the flags are i, d, m, s, u, x and U")),
            }
        }
    }

    fn escape(&mut self) -> Result<Node, String> {
        let flags = self.cursor.flags;
        let reference = |group| Node::BackReference { group, ignores_case: flags.ignore_case };
        Ok(match self.cursor.take_raw().ok_or(r"it ends in a \")? {
            'A' => Node::Anchor(Anchor::Start),
            'z' => Node::Anchor(Anchor::End),
            'Z' => Node::Anchor(Anchor::LastLineEnd { unix: flags.unix_lines }),
            'b' => Node::Anchor(Anchor::WordEdge),
            'B' => Node::Anchor(Anchor::NoWordEdge),
            'G' => Node::Anchor(Anchor::PreviousMatchEnd),
            'R' => parse(r"\r\n|\v")?.0,
            'k' if self.cursor.eat("<") => {
                let name = self.cursor.name_until('>')?;
                let index = self.names.iter().position(|known| known.as_ref() == Some(&name));
                reference(1 + index.ok_or_else(|| format!("no group before \\k<{name}> has that name"))?)
            }
            '1'..='9' => {
                // Further digits count only while there is such a group.
                self.cursor.at -= 1;
                reference(self.cursor.number(10, 10, self.names.len().max(9) as u32).unwrap_or_default() as usize)
            }
            letter => Node::Set(match self.cursor.escape(letter)? {
                Member::One(code) => self.cursor.range(code, code),
                Member::Set(set) => set,
            }),
        })
    }
}
