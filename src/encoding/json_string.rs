//! Any bytes as a string of JSON, with no allocation.

use std::io::Write;

/// How to write what JSON leaves open.
#[derive(Clone, Copy)]
pub enum Dialect {
    /// As `serde_json` writes the result of `String::from_utf8_lossy`.
    Lossy,
    /// A byte that is not UTF-8 becomes the text `\xHH`, as in the logs of web servers.
    AccessLog,
}

/// How many bytes come before the first quote, backslash or control character or, with `ASCII`, byte above 127.
/// It looks at eight at a time, which for texts this short is faster than a vector search.
#[inline(always)]
pub fn plain_bytes<const ASCII: bool>(text: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let (words, rest) = text.as_chunks::<8>();
    for (index, word) in words.iter().map(|&bytes| u64::from_le_bytes(bytes)).enumerate() {
        let is = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, b' ') | is(b'"') | is(b'\\') | if ASCII { word } else { 0 }) & (ONES << 7);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(**byte, ..b' ' | b'"' | b'\\') && (!ASCII || byte.is_ascii());
    8 * words.len() + rest.iter().take_while(is_plain).count()
}

#[inline(always)]
fn is_plain_ascii(byte: u8) -> bool {
    matches!(byte, b' '..=0x7f) & (byte != b'"') & (byte != b'\\')
}

/// How many bytes are quotes, backslashes, control characters or above 127.
#[inline]
pub fn special_bytes(text: &[u8]) -> usize {
    // Sums of one byte each let it look at many bytes at once.
    let count = |part: &[u8]| part.iter().map(|&byte| u8::from(!is_plain_ascii(byte))).sum::<u8>();
    text.chunks(224).map(|part| usize::from(count(part))).sum()
}

/// Appends `value`, with its quotes.
#[inline]
pub fn push(value: &[u8], dialect: Dialect, out: &mut Vec<u8>) {
    out.push(b'"');
    // Most values are plain ASCII. With no early exit, this looks at many bytes at once.
    if value.iter().fold(true, |all, &byte| all & is_plain_ascii(byte)) {
        out.extend_from_slice(value);
    } else {
        let (plain, rest) = value.split_at(plain_bytes::<true>(value));
        out.extend_from_slice(plain);
        push_escaped(rest, dialect, out);
    }
    out.push(b'"');
}

fn push_escaped(value: &[u8], dialect: Dialect, out: &mut Vec<u8>) {
    for chunk in value.utf8_chunks() {
        let mut rest = chunk.valid().as_bytes();
        loop {
            let (plain, after) = rest.split_at(plain_bytes::<false>(rest));
            out.extend_from_slice(plain);
            let Some((&byte, after)) = after.split_first() else { break };
            match (byte, dialect) {
                (b'"' | b'\\', _) => out.extend([b'\\', byte]),
                (b'\n', _) => out.extend(br"\n"),
                (b'\t', _) => out.extend(br"\t"),
                (b'\r', Dialect::Lossy) => out.extend(br"\r"),
                (0x08, Dialect::Lossy) => out.extend(br"\b"),
                (0x0c, Dialect::Lossy) => out.extend(br"\f"),
                _ => drop(write!(out, r"\u{byte:04x}")),
            }
            rest = after;
        }
        match (chunk.invalid(), dialect) {
            ([], _) => {}
            (_, Dialect::Lossy) => out.extend("\u{fffd}".as_bytes()),
            (stray, Dialect::AccessLog) => stray.iter().for_each(|byte| drop(write!(out, r"\\x{byte:02X}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_written_as_the_library_writes_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 7] = [b"a", b"some plain text", b"\"", b"\\", b"\xe4\xb8", b"\xc3", b"\xa9"];
        for _ in 0..20_000 {
            let mut text = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<Vec<_>>().concat();
            if rng.bool() {
                text.insert(rng.usize(..=text.len()), rng.u8(..));
            }
            let mut out = Vec::new();
            push(&text, Dialect::Lossy, &mut out);
            assert_eq!(out, serde_json::to_vec(&String::from_utf8_lossy(&text)).unwrap());
        }
    }
}
