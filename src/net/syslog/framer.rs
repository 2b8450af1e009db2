//! Finds the messages in a stream. Each is led by its length, as in `5 <13>a`, or else ended by a line feed.

/// How much of a message some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub is_start: bool,
    /// Unless it reaches the message's end, the value of its `partial` header.
    pub partial: Option<&'static str>,
}

impl Part {
    pub const WHOLE: Self = Self { is_start: true, partial: None };
}

pub struct Framer {
    max_bytes: usize,
    held: Vec<u8>,
    /// So many of the held bytes are known to have no line feed.
    searched: usize,
    /// Set in the middle of a message that goes out in pieces.
    rest: Option<Extent>,
}

#[derive(Clone, Copy)]
enum Extent {
    Line,
    Bytes(usize),
}

impl Framer {
    /// A message of more than `max_bytes`, at least 64, goes out in pieces.
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, held: Vec::new(), searched: 0, rest: None }
    }

    pub fn held_bytes(&self) -> usize {
        self.held.len()
    }

    pub fn feed(&mut self, input: &[u8], emit: &mut impl FnMut(&[u8], Part)) {
        let mut held = std::mem::take(&mut self.held);
        if !held.is_empty() {
            held.extend_from_slice(input);
        }
        let mut text = if held.is_empty() { input } else { &held };
        while let Some(length) = self.cut(text, emit) {
            (text, self.searched) = (&text[length..], 0);
        }
        self.held = if text.len() == held.len() { held } else { text.to_vec() };
    }

    /// The stream has ended.
    pub fn finish(self, emit: &mut impl FnMut(&[u8], Part)) {
        let (start, _) = self.extent(&self.held);
        emit(&self.held[start..], Part { is_start: self.rest.is_none(), partial: Some("unterminated") });
    }

    /// Where the message in `text` begins, and how it ends.
    fn extent(&self, text: &[u8]) -> (usize, Extent) {
        if let Some(rest) = self.rest {
            return (0, rest);
        }
        let digits = text.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        match text[digits..] {
            [b' ', b'<', b'0'..=b'9', ..] if digits > 0 && text[0] != b'0' => {
                let length = text[..digits].iter().fold(0, |length, digit| length * 10 + usize::from(digit - b'0'));
                (digits + 1, Extent::Bytes(length))
            }
            _ => (0, Extent::Line),
        }
    }

    /// Emits the first message or piece, if it is all there, and returns how much of `text` that took.
    fn cut(&mut self, text: &[u8], emit: &mut impl FnMut(&[u8], Part)) -> Option<usize> {
        let (start, extent) = self.extent(text);
        let (length, rest) = match extent {
            Extent::Bytes(length) if length <= self.max_bytes => (length, None),
            Extent::Bytes(length) => (self.max_bytes, Some(Extent::Bytes(length - self.max_bytes))),
            Extent::Line => match memchr::memchr(b'\n', &text[self.searched..text.len().min(self.max_bytes + 1)]) {
                Some(at) => (self.searched + at + 1, None),
                None if text.len() > self.max_bytes => (self.max_bytes, Some(Extent::Line)),
                None => {
                    self.searched = text.len();
                    return None;
                }
            },
        };
        emit(text.get(start..start + length)?, Part { is_start: self.rest.is_none(), partial: rest.map(|_| "split") });
        self.rest = rest;
        Some(start + length)
    }
}
