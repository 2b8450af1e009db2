//! The sets of characters that Java has names for.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

pub const LINE_TERMINATORS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// Each name, with its meaning by default and with `(?U)`.
const POSIX: &[(&str, &str, &str)] = &[
    ("Lower", "a-z", r"\p{Lowercase}"),
    ("Upper", "A-Z", r"\p{Uppercase}"),
    ("ASCII", r"\x00-\x7F", r"\x00-\x7F"),
    ("Alpha", "a-zA-Z", r"\p{Alphabetic}"),
    ("Digit", "0-9", r"\d"),
    ("Alnum", "a-zA-Z0-9", r"\p{Alphabetic}\d"),
    ("Punct", "[:punct:]", r"\p{P}"),
    ("Graph", "!-~", r"^\s\p{Cc}\p{Cn}"),
    ("Print", " -~", r"^\p{Cc}\p{Cn}\p{Zl}\p{Zp}"),
    ("Blank", r" \t", r"\p{Zs}\t"),
    ("Cntrl", r"\x00-\x1F\x7F", r"\p{Cc}"),
    ("XDigit", "0-9a-fA-F", r"\d\p{Hex_Digit}"),
    ("Space", r" \t-\r", r"\s"),
    ("Word", "a-zA-Z0-9_", r"\w"),
];

const OTHERS: &[(&str, &str)] = &[
    ("all", r"\p{Any}"),
    ("L1", r"\x00-\xFF"),
    ("LD", r"\p{L}\d"),
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaAlphabetic", r"\p{Alphabetic}"),
    ("javaIdeographic", r"\p{Ideographic}"),
    ("javaDigit", r"\d"),
    ("javaLetter", r"\p{L}"),
    ("javaLetterOrDigit", r"\p{L}\d"),
    ("javaDefined", r"\P{Cn}"),
    ("javaSpaceChar", r"\p{Z}"),
    ("javaWhitespace", r"\t-\r\x1C-\x1F[\p{Z}--[\xA0\u2007\u202F]]"),
    ("javaISOControl", r"\p{Cc}"),
];

/// The Unicode blocks that logs are searched for. The engines have no table of them.
const BLOCKS: &[(&str, char, char)] = &[
    ("basiclatin", '\0', '\u{7f}'),
    ("latin1supplement", '\u{80}', '\u{ff}'),
    ("combiningdiacriticalmarks", '\u{300}', '\u{36f}'),
    ("greek", '\u{370}', '\u{3ff}'),
    ("cyrillic", '\u{400}', '\u{4ff}'),
    ("hebrew", '\u{590}', '\u{5ff}'),
    ("arabic", '\u{600}', '\u{6ff}'),
    ("thai", '\u{e00}', '\u{e7f}'),
    ("generalpunctuation", '\u{2000}', '\u{206f}'),
    ("cjksymbolsandpunctuation", '\u{3000}', '\u{303f}'),
    ("hiragana", '\u{3040}', '\u{309f}'),
    ("katakana", '\u{30a0}', '\u{30ff}'),
    ("cjkunifiedideographs", '\u{4e00}', '\u{9fff}'),
    ("hangulsyllables", '\u{ac00}', '\u{d7af}'),
    ("halfwidthandfullwidthforms", '\u{ff00}', '\u{ffef}'),
    ("emoticons", '\u{1f600}', '\u{1f64f}'),
];

/// The code points from `first` to `last`, less the halves of surrogate pairs, which no text holds.
pub fn range(first: u32, last: u32) -> ClassUnicode {
    let parts =
        [(first, last.min(0xD7FF)), (first.max(0xE000), last)].into_iter().filter(|(first, last)| first <= last);
    let range = |(first, last)| Some(ClassUnicodeRange::new(char::from_u32(first)?, char::from_u32(last)?));
    ClassUnicode::new(parts.filter_map(range))
}

pub fn of(characters: &[char]) -> ClassUnicode {
    ClassUnicode::new(characters.iter().map(|&c| ClassUnicodeRange::new(c, c)))
}

pub fn negated(mut set: ClassUnicode) -> ClassUnicode {
    set.negate();
    set
}

pub fn contains(set: &ClassUnicode, c: char) -> bool {
    let ranges = set.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

/// Adds the other case of each ASCII letter.
pub fn fold_ascii(set: &mut ClassUnicode) {
    let letters = ('a'..='z').flat_map(|c| [c, c.to_ascii_uppercase()]);
    let others: Vec<_> = letters.filter(|&c| contains(set, char::from(c as u8 ^ 0x20))).collect();
    set.union(&of(&others));
}

/// The set of an escape such as `\d` or `\W`.
pub fn of_escape(letter: char, is_unicode: bool) -> Option<ClassUnicode> {
    let set = match letter.to_ascii_lowercase() {
        'd' => posix("Digit", is_unicode),
        's' => posix("Space", is_unicode),
        'w' => posix("Word", is_unicode),
        'h' => written(r" \t\xA0\u1680\u180E\u2000-\u200A\u202F\u205F\u3000"),
        'v' => written(r"\n-\r\x85\u2028\u2029"),
        _ => None,
    }?;
    Some(if letter.is_ascii_uppercase() { negated(set) } else { set })
}

/// The set of `\p{name}`.
pub fn of_property(name: &str, is_unicode: bool) -> Option<ClassUnicode> {
    let unicode = |name: &str| {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_= ".contains(c));
        written(&format!(r"\p{{{name}}}")).filter(|_| is_plain)
    };
    if let Some(block) = ["In", "blk=", "block="].iter().find_map(|prefix| name.strip_prefix(prefix)) {
        let block = block.replace([' ', '_', '-'], "").to_lowercase();
        return BLOCKS.iter().find(|known| known.0 == block).map(|&(_, first, last)| range(first.into(), last.into()));
    }
    match name.strip_prefix("Is") {
        Some(name) => posix(name, true).or_else(|| unicode(name)),
        None => posix(name, is_unicode)
            .or_else(|| written(OTHERS.iter().find(|known| known.0 == name)?.1))
            .or_else(|| unicode(name)),
    }
}

fn posix(name: &str, is_unicode: bool) -> Option<ClassUnicode> {
    let &(_, ascii, unicode) = POSIX.iter().find(|known| known.0 == name)?;
    written(if is_unicode { unicode } else { ascii })
}

/// `members` are the inside of a class, in the notation of the linear engine.
fn written(members: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(&format!("[{members}]")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(set)) => Some(set),
        HirKind::Literal(only) => Some(of(&[str::from_utf8(&only.0).ok()?.parse().ok()?])),
        _ => None,
    }
}
