//! Finds a member in a line of JSON without parsing, or allocating for, the rest of it.

/// The name and the value, as written, of each member of the object that `text` begins with.
/// It ends early at whatever is not JSON.
pub fn members(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = text;
    let mut lead = b"{";
    std::iter::from_fn(move || {
        let at_name = rest.trim_ascii_start().strip_prefix(std::mem::replace(&mut lead, b","))?.trim_ascii_start();
        let (name, after_name) = at_name.split_at(string_len(at_name)?);
        let at_value = after_name.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let value;
        (value, rest) = at_value.split_at(value_len(at_value)?);
        Some((unquoted(name)?, value))
    })
}

/// The value of the member `path`, in which a dot may also lead into a nested object.
pub fn find<'a>(text: &'a [u8], path: &[u8]) -> Option<&'a [u8]> {
    members(text).find_map(|(name, value)| match path.strip_prefix(name)? {
        [] => Some(value),
        [b'.', inner @ ..] => find(value, inner),
        _ => None,
    })
}

/// What lies between the quotes of a string.
pub fn unquoted(value: &[u8]) -> Option<&[u8]> {
    value.strip_prefix(b"\"")?.strip_suffix(b"\"")
}

fn string_len(text: &[u8]) -> Option<usize> {
    text.first().filter(|&&first| first == b'"')?;
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

fn value_len(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0usize);
    loop {
        match text.get(at)? {
            b'"' => at += string_len(&text[at..])? - 1,
            b'{' | b'[' => depth += 1,
            b',' | b'}' | b']' | b' ' | b'\t' if depth == 0 => return Some(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// Appends what the inside of a string stands for. A broken escape is kept as it is.
pub fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        let (c, len) = match text.get(at + 1) {
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            Some(b'b') => ('\u{8}', 2),
            Some(b'f') => ('\u{c}', 2),
            Some(&c @ (b'"' | b'\\' | b'/')) => (char::from(c), 2),
            _ => code_point(&text[at..]).unwrap_or(('\\', 1)),
        };
        out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        text = &text[at + len..];
    }
    out.extend_from_slice(text);
}

/// The character of a `\uXXXX`, or of a surrogate pair of them, and the length of that.
fn code_point(text: &[u8]) -> Option<(char, usize)> {
    let units = text
        .chunks_exact(6)
        .map_while(|escape| u16::from_str_radix(str::from_utf8(escape.strip_prefix(b"\\u")?).ok()?, 16).ok());
    let c = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((c, 6 * c.len_utf16()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_member_at_the_path_is_found() {
        let line = br#" { "msg": "\"ts\":1\\", "in": {"ts": 2, "a": ["}"]}, "a.b" : null, "ts" : 3 }"#;
        let found = ["ts", "in.ts", "a.b", "in.b", "t"].map(|path| find(line, path.as_bytes()));
        assert_eq!(found, [Some(&b"3"[..]), Some(b"2"), Some(b"null"), None, None]);
        for end in 0..line.len() - 1 {
            assert_eq!(find(&line[..end], b"ts"), None);
        }
    }

    #[test]
    fn escapes_mean_what_they_do_to_a_json_parser() {
        let text = r#"a\n\r\t\b\f\"\\\/ \u003c \u00e9 \ud83d\ude00 é"#;
        let mut out = Vec::new();
        unescape(text.as_bytes(), &mut out);
        assert_eq!(out, serde_json::from_str::<String>(&format!("\"{text}\"")).unwrap().as_bytes());

        out.clear();
        unescape(br"\ud83d \x \u12 \", &mut out);
        assert_eq!(out, "\u{fffd} \\x \\u12 \\".as_bytes());
    }
}
