//! Finding and cleaning lines in raw bytes. Every slice here begins at the start of a line.

use memchr::{memchr_iter, memchr2, memrchr};

use super::HOLE;

pub const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// The length of the hole that `raw` begins with, or 0.
pub fn hole_length(raw: &[u8]) -> usize {
    if !raw.starts_with(&HOLE) {
        return 0;
    }
    let whole_words = raw.chunks_exact(HOLE.len()).take_while(|&word| word == HOLE).count() * HOLE.len();
    whole_words + raw[whole_words..].iter().take_while(|&&byte| byte == 0).count()
}

/// The length of the leading whole lines whose bodies have at most `max_bytes`.
pub fn whole_lines(raw: &[u8], max_bytes: usize) -> usize {
    let mut end = 0;
    loop {
        let rest = &raw[end..];
        end += match memrchr(b'\n', &rest[..rest.len().min(max_bytes + 1)]) {
            Some(line_feed) => line_feed + 1,
            None if rest.get(max_bytes..max_bytes + 2) == Some(b"\r\n") => max_bytes + 2,
            None => return end,
        };
    }
}

/// Where to cut the first line, which [`whole_lines`] refused, if it is sure to be too long.
pub fn piece_length(raw: &[u8], max_bytes: usize) -> Option<usize> {
    let starts_a_character = |&at: &usize| raw[at] & 0xC0 != 0x80;
    let is_too_long = !matches!(raw.get(max_bytes..)?, [] | [b'\r']);
    is_too_long.then(|| (max_bytes - 3..=max_bytes).rev().find(starts_a_character).unwrap_or(max_bytes))
}

/// Where the body of each of these whole lines begins.
pub fn body_starts(raw: &[u8]) -> impl Iterator<Item = usize> {
    let starts = std::iter::once(0).chain(memchr_iter(b'\n', raw).map(|line_feed| line_feed + 1));
    starts.filter(|&start| start < raw.len()).map(|start| start + hole_length(&raw[start..]))
}

pub struct Cleaned {
    pub length: usize,
    pub hole_bytes: usize,
}

/// Removes holes and the CR of each CRLF from whole lines, in place.
pub fn clean(text: &mut [u8]) -> Cleaned {
    let (mut length, mut hole_bytes) = (0, 0);
    // The bytes from `kept` to `searched` stay, and have yet to be moved down to `length`.
    let (mut kept, mut searched) = (0, 0);
    while let Some(found) = memchr2(b'\r', 0, &text[searched..]) {
        let at = searched + found;
        let dropped = if text[at] == b'\r' {
            usize::from(text[at + 1] == b'\n')
        } else if at == 0 || text[at - 1] == b'\n' {
            let hole = hole_length(&text[at..]);
            hole_bytes += hole;
            hole
        } else {
            0
        };
        if dropped > 0 {
            text.copy_within(kept..at, length);
            length += at - kept;
            kept = at + dropped;
        }
        searched = at + dropped.max(1);
    }
    if kept > length {
        text.copy_within(kept.., length);
    }
    Cleaned { length: length + text.len() - kept, hole_bytes }
}
