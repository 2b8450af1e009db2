//! A parsed pattern, free of flags and escapes, and its text for the engines.

use std::fmt::Write;

use regex_syntax::hir::ClassUnicode;

#[derive(Clone, Debug)]
pub enum Node {
    /// One character out of these.
    Set(ClassUnicode),
    Sequence(Vec<Node>),
    Either(Vec<Node>),
    Group(usize, Box<Node>),
    Repeat {
        node: Box<Node>,
        min: u32,
        max: Option<u32>,
        is_lazy: bool,
    },
    Anchor(Anchor),
    Atomic(Box<Node>),
    /// With the characters that open it, such as `(?<!`.
    LookAround(&'static str, Box<Node>),
    BackReference {
        group: usize,
        ignores_case: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Start,
    End,
    /// `$` and `\Z`: the end, or before a line terminator there. With `unix`, only a line feed is one.
    LastLineEnd {
        unix: bool,
    },
    LineStart {
        unix: bool,
    },
    LineEnd {
        unix: bool,
    },
    WordEdge,
    NoWordEdge,
    PreviousMatchEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// For the linear engine. What that lacks is left out, so that this may match more, but never less.
    Linear,
    /// For the backtracking engine. Like `Linear`, it has anchors that are right only for usual text.
    Backtracking,
    /// For the backtracking engine, with anchors that know all of Java's line terminators.
    Exact,
}

impl Node {
    pub fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self)
            || match self {
                Self::Sequence(nodes) | Self::Either(nodes) => nodes.iter().any(|node| node.any(test)),
                Self::Group(_, node) | Self::Repeat { node, .. } | Self::Atomic(node) | Self::LookAround(_, node) => {
                    node.any(test)
                }
                Self::Set(_) | Self::Anchor(_) | Self::BackReference { .. } => false,
            }
    }

    pub fn needs_backtracking(&self) -> bool {
        self.any(&|node| match node {
            Self::Atomic(_) | Self::LookAround(..) | Self::BackReference { .. } => true,
            Self::Anchor(anchor) => *anchor == Anchor::PreviousMatchEnd,
            _ => false,
        })
    }

    pub fn text(&self, dialect: Dialect) -> String {
        let mut text = String::new();
        self.write(dialect, &mut text);
        text
    }

    fn write(&self, dialect: Dialect, out: &mut String) {
        let is_linear = dialect == Dialect::Linear;
        match self {
            Self::Set(set) => write_set(set, out),
            Self::Sequence(nodes) => nodes.iter().for_each(|node| node.write(dialect, out)),
            Self::Either(nodes) => {
                let choices: Vec<_> = nodes.iter().map(|node| node.text(dialect)).collect();
                let _ = write!(out, "(?:{})", choices.join("|"));
            }
            Self::Group(_, node) => node.write_within("(", dialect, out),
            Self::Repeat { node, min, max, is_lazy } => {
                let inner = node.text(dialect);
                if !inner.is_empty() {
                    let max = max.map(|max| max.to_string()).unwrap_or_default();
                    let _ = write!(out, "(?:{inner}){{{min},{max}}}{}", if *is_lazy { "?" } else { "" });
                }
            }
            Self::Anchor(anchor) => out.push_str(anchor.text(dialect)),
            Self::Atomic(node) => node.write_within(if is_linear { "(?:" } else { "(?>" }, dialect, out),
            Self::LookAround(..) if is_linear => {}
            Self::LookAround(opening, node) => node.write_within(opening, dialect, out),
            Self::BackReference { .. } if is_linear => out.push_str("(?s:.)*"),
            Self::BackReference { group, ignores_case } => {
                let _ = write!(out, r"(?{}:\{group})", if *ignores_case { "i" } else { "" });
            }
        }
    }

    fn write_within(&self, opening: &str, dialect: Dialect, out: &mut String) {
        out.push_str(opening);
        self.write(dialect, out);
        out.push(')');
    }
}

fn write_set(set: &ClassUnicode, out: &mut String) {
    let _ = match set.ranges() {
        [] => write!(out, r"[^\x{{0}}-\x{{10FFFF}}]"),
        [only] if only.start() == only.end() => write!(out, r"\x{{{:X}}}", u32::from(only.start())),
        ranges => {
            let text = |start, end| format!(r"\x{{{:X}}}-\x{{{:X}}}", u32::from(start), u32::from(end));
            write!(out, "[{}]", ranges.iter().map(|range| text(range.start(), range.end())).collect::<String>())
        }
    };
}

impl Anchor {
    fn text(self, dialect: Dialect) -> &'static str {
        match (self, dialect) {
            (Self::Start, _) => r"\A",
            (Self::End, _) => r"\z",
            (Self::WordEdge, _) => r"\b",
            (Self::NoWordEdge, _) => r"\B",
            (Self::PreviousMatchEnd, Dialect::Linear) => "",
            (Self::PreviousMatchEnd, _) => r"\G",
            (Self::LastLineEnd { unix: true }, Dialect::Exact) => r"(?=\n?\z)",
            (Self::LastLineEnd { .. }, Dialect::Exact) => {
                r"(?:(?=(?:\r\n|[\r\x{85}\x{2028}\x{2029}])?\z)|(?<!\r)(?=\n\z))"
            }
            (Self::LastLineEnd { .. }, _) => r"\z",
            (Self::LineStart { unix: true }, Dialect::Exact) => r"(?m:^)(?!\z)",
            (Self::LineStart { .. }, Dialect::Exact) => r"(?:\A|(?<=[\n\x{85}\x{2028}\x{2029}])|(?<=\r)(?!\n))(?!\z)",
            (Self::LineStart { .. }, _) => "(?m:^)",
            (Self::LineEnd { unix: false }, Dialect::Exact) => r"(?:\z|(?=[\r\x{85}\x{2028}\x{2029}])|(?<!\r)(?=\n))",
            (Self::LineEnd { .. }, _) => "(?m:$)",
        }
    }
}
