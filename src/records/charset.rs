//! The `encoding` key, and byte order marks.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Deserializer, de};

use crate::units::written_as;

/// The encoding of an input. The default carries bytes unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charset(Option<&'static Encoding>);

impl Charset {
    /// The encoding of an input that begins with `head`, and the length of its byte order mark.
    pub fn of_input(self, head: &[u8]) -> (Self, usize) {
        match Encoding::for_bom(head) {
            Some((encoding, length)) if encoding != UTF_8 || self.converts() => (Self(Some(encoding)), length),
            Some((_, length)) => (self, length),
            None => (self, 0),
        }
    }

    pub fn encoding(self) -> Option<&'static Encoding> {
        self.0
    }

    pub fn converts(self) -> bool {
        self.0.is_some()
    }

    pub fn name(self) -> &'static str {
        self.0.map_or("bytes", Encoding::name)
    }

    /// The bytes of CR and LF. Each half is as long as a code unit.
    pub fn crlf(self) -> (&'static [u8], &'static [u8]) {
        match self.0 {
            Some(encoding) if encoding == UTF_16LE => (b"\r\0", b"\n\0"),
            Some(encoding) if encoding == UTF_16BE => (b"\0\r", b"\0\n"),
            _ => (b"\r", b"\n"),
        }
    }

    /// Whether `raw` can be cut after `length` bytes, counted from the start of a character.
    pub fn can_cut(self, raw: &[u8], length: usize) -> bool {
        match self.0 {
            None => raw[length] & 0xC0 != 0x80,
            Some(_) => !self.to_utf8(&raw[..length], &mut Vec::new()).0.ends_with(REPLACEMENT),
        }
    }

    /// `line` as UTF-8, and the number of malformed sequences that were replaced.
    pub fn to_utf8<'a>(self, mut line: &'a [u8], scratch: &'a mut Vec<u8>) -> (&'a [u8], u64) {
        let Some(encoding) = self.0.filter(|encoding| !(encoding.is_ascii_compatible() && line.is_ascii())) else {
            return (line, 0);
        };
        let mut decoder = encoding.new_decoder_without_bom_handling();
        // The bound allows for replacements.
        let bound = decoder.max_utf8_buffer_length(line.len()).expect("a line is far smaller than memory");
        scratch.resize(scratch.len().max(bound + 4), 0);
        let (mut length, mut replaced) = (0, 0);
        loop {
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(line, &mut scratch[length..], true);
            (line, length) = (&line[read..], length + written);
            let DecoderResult::Malformed(..) = result else { return (&scratch[..length], replaced) };
            scratch[length..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
            (length, replaced) = (length + REPLACEMENT.len(), replaced + 1);
        }
    }
}

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

written_as!(Charset, { "type": "string" });

impl<'de> Deserialize<'de> for Charset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let label = name.trim().to_lowercase().replace('_', "-");
        // Names from Java, Python and Windows that the Encoding Standard spells otherwise.
        let alias = match label.replace(['-', ' '], "").as_str() {
            "utf16" | "utf16le" => "utf-16le".into(),
            "utf16be" => "utf-16be".into(),
            "cp932" | "shiftjis" => "shift_jis".into(),
            "cp936" | "ms936" => "gbk".into(),
            "cp949" | "ms949" | "euckr" => "euc-kr".into(),
            "cp950" | "ms950" => "big5".into(),
            "eucjp" => "euc-jp".into(),
            bare => bare.to_owned(),
        };
        let known =
            [&name, &label, &alias].into_iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        known.map(|encoding| Self(Some(encoding))).ok_or_else(|| {
            de::Error::custom(format!(
                "unknown encoding {name:?}; write it like \"utf-16le\", \"gbk\", \"shift_jis\", \"latin1\" or \"windows-1251\""
            ))
        })
    }
}
