//! Finds the groups of a typical log pattern in one walk along the text, several times faster than a general engine.
//!
//! At each choice it takes the first way, in Java's order, that the very next step does not rule out. If that
//! leads to the end of the pattern, it is the match. If not, the walk proves nothing, and an engine has to decide.

use regex_syntax::hir::ClassUnicode;

use super::sets;
use super::tree::{Anchor, Node};

/// Where each group starts and ends.
pub type Slots = [Option<usize>];

#[derive(Debug)]
pub struct Walk(Vec<Step>);

#[derive(Debug)]
enum Step {
    Text(Vec<u8>),
    /// The first of these that is there.
    OneOf(Vec<Vec<u8>>),
    /// `then` is the text that has to follow, if that is known.
    Run {
        set: Box<Set>,
        min: usize,
        max: usize,
        is_lazy: bool,
        then: Vec<u8>,
    },
    Note {
        slot: usize,
    },
    Start,
    End,
}

#[derive(Debug)]
struct Set {
    characters: ClassUnicode,
    /// The bytes that are members whatever comes after them.
    bytes: [bool; 256],
    /// If there are just one to three other bytes, they are searched for.
    stops: Option<[u8; 3]>,
}

impl Walk {
    /// `None` for a pattern that is more than a row of texts, choices between texts and repeated sets.
    pub fn new(tree: &Node) -> Option<Self> {
        let mut steps = Vec::new();
        add(tree, &mut steps)?;
        let mut next_text = Vec::new();
        for step in steps.iter_mut().rev() {
            match step {
                Step::Text(text) => next_text = text.clone(),
                Step::Run { then, .. } => *then = std::mem::take(&mut next_text),
                Step::Note { .. } => {}
                _ => next_text.clear(),
            }
        }
        Some(Self(steps))
    }

    /// Fills in the first match from `from` on, if that is at the first place where one could begin.
    #[inline]
    pub fn try_first(&self, text: &str, from: usize, slots: &mut Slots) -> Option<()> {
        let rest = &text.as_bytes()[from..];
        let skipped = match self.0.iter().find(|step| !matches!(step, Step::Note { .. }))? {
            Step::Text(wanted) => memchr::memchr(*wanted.first()?, rest)?,
            Step::Run { set, min: 1.., .. } => {
                rest.iter().position(|&byte| !byte.is_ascii() || set.bytes[usize::from(byte)])?
            }
            _ => 0,
        };
        self.run(text, from + skipped, slots)
    }

    /// Fills in the match that begins at `start`, if the walk finds it. `$` must mean the very end of `text`.
    pub fn run(&self, text: &str, start: usize, slots: &mut Slots) -> Option<()> {
        let (bytes, mut at) = (text.as_bytes(), start);
        for step in &self.0 {
            match step {
                Step::Text(wanted) => at += begins_with(&bytes[at..], wanted).then_some(wanted.len())?,
                Step::OneOf(choices) => at += choices.iter().find(|choice| begins_with(&bytes[at..], choice))?.len(),
                Step::Run { set, min, max, is_lazy, then } => {
                    let (length, count) = set.take(&text[at..], *min);
                    let least = (count == *min).then_some(at + length)?;
                    at = if min == max { least } else { set.run_end(text, least, max - min, *is_lazy, then)? };
                }
                Step::Note { slot } => slots[*slot] = Some(at),
                Step::Start => (at == 0).then_some(())?,
                Step::End => (at == bytes.len()).then_some(())?,
            }
        }
        (slots[0], slots[1]) = (Some(start), Some(at));
        Some(())
    }
}

/// For texts this short, a loop is faster than a call.
#[inline]
fn begins_with(bytes: &[u8], start: &[u8]) -> bool {
    bytes.len() >= start.len() && start.iter().zip(bytes).all(|(a, b)| a == b)
}

fn add(node: &Node, steps: &mut Vec<Step>) -> Option<()> {
    let run = |node: &Node, min: u32, max: Option<u32>, is_lazy| {
        let Node::Set(set) = node else { return None };
        let max = max.map_or(usize::MAX, |max| max as usize);
        Some(Step::Run { set: Set::new(set).into(), min: min as usize, max, is_lazy, then: Vec::new() })
    };
    match (node, literal(node), steps.last_mut()) {
        (_, Some(text), Some(Step::Text(earlier))) => earlier.extend(text),
        (_, Some(text), _) => steps.push(Step::Text(text)),
        (Node::Set(_), ..) => steps.push(run(node, 1, Some(1), false)?),
        (Node::Repeat { node, min, max, is_lazy }, ..) => steps.push(run(node, *min, *max, *is_lazy)?),
        (Node::Sequence(nodes), ..) => nodes.iter().try_for_each(|node| add(node, steps))?,
        (Node::Either(nodes), ..) => steps.push(Step::OneOf(nodes.iter().map(literal).collect::<Option<_>>()?)),
        (Node::Group(index, node), ..) => {
            steps.push(Step::Note { slot: 2 * index });
            add(node, steps)?;
            steps.push(Step::Note { slot: 2 * index + 1 });
        }
        (Node::Anchor(Anchor::Start), ..) => steps.push(Step::Start),
        (Node::Anchor(Anchor::End | Anchor::LastLineEnd { .. }), ..) => steps.push(Step::End),
        _ => return None,
    }
    Some(())
}

fn literal(node: &Node) -> Option<Vec<u8>> {
    match node {
        Node::Set(set) => set.literal(),
        Node::Sequence(nodes) => nodes.iter().map(literal).collect::<Option<Vec<_>>>().map(|parts| parts.concat()),
        _ => None,
    }
}

impl Set {
    fn new(characters: &ClassUnicode) -> Self {
        let mut others = sets::negated(characters.clone());
        others.intersect(&sets::range(0x80, char::MAX.into()));
        let mut bytes: [bool; 256] =
            std::array::from_fn(|byte| byte >= 0x80 || sets::contains(characters, char::from(byte as u8)));
        for range in others.ranges() {
            let lead = |c: char| usize::from(c.encode_utf8(&mut [0; 4]).as_bytes()[0]);
            bytes[lead(range.start())..=lead(range.end())].fill(false);
        }
        let stops: Vec<u8> = (0..=255).filter(|&byte| !bytes[usize::from(byte)]).collect();
        let stops = (1..=3).contains(&stops.len()).then(|| [0, 1, 2].map(|index| stops[index % stops.len()]));
        Self { characters: characters.clone(), bytes, stops }
    }

    /// The bytes and the number of the members that `text` begins with, up to `most` of them.
    #[inline]
    fn take(&self, text: &str, most: usize) -> (usize, usize) {
        let (mut length, mut count) = (0, 0);
        while count < most {
            length += match *text.as_bytes().get(length).unwrap_or(&0x80) {
                byte @ ..0x80 if self.bytes[usize::from(byte)] => 1,
                ..0x80 => break,
                _ => match self.member_at(text, length) {
                    Some(width) => width,
                    None => break,
                },
            };
            count += 1;
        }
        (length, count)
    }

    /// The width of the character at `at`, if it is a member.
    fn member_at(&self, text: &str, at: usize) -> Option<usize> {
        text[at..].chars().next().filter(|&c| sets::contains(&self.characters, c)).map(char::len_utf8)
    }

    /// Where the members that follow `at` end.
    #[inline]
    fn end_of_all(&self, text: &str, mut at: usize) -> usize {
        loop {
            let rest = &text.as_bytes()[at..];
            let stop = match self.stops {
                Some([a, b, c]) => memchr::memchr3(a, b, c, rest),
                None => rest.iter().position(|&byte| !self.bytes[usize::from(byte)]),
            };
            let Some(stop) = stop else { return text.len() };
            at += stop;
            match Some(at).filter(|_| !rest[stop].is_ascii()).and_then(|at| self.member_at(text, at)) {
                Some(width) => at += width,
                None => return at,
            }
        }
    }

    /// Where a run that has reached `least`, and may take `more` members, first lets `then` follow.
    #[inline]
    fn run_end(&self, text: &str, least: usize, more: usize, is_lazy: bool, then: &[u8]) -> Option<usize> {
        let bytes = text.as_bytes();
        let furthest = |text: &str| {
            if more >= text.len() { self.end_of_all(text, least) } else { least + self.take(&text[least..], more).0 }
        };
        let fits = |&end: &usize| begins_with(&bytes[end..], then);
        let Some(&first) = then.first() else { return Some(if is_lazy { least } else { furthest(text) }) };
        if is_lazy {
            let end = memchr::memchr_iter(first, &bytes[least..]).map(|offset| least + offset).find(fits)?;
            return (furthest(&text[..end]) == end).then_some(end);
        }
        let end = furthest(text);
        Some(end)
            .filter(fits)
            .or_else(|| memchr::memrchr_iter(first, &bytes[least..end]).map(|offset| least + offset).find(fits))
    }
}
