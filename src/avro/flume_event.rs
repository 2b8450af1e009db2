//! Flume's event as an Avro record: `headers`, a map of strings, then `body`, bytes.

use super::binary::{Malformed, Reader, put_bytes, put_map};
use crate::event::Headers;

pub fn encode<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>, body: &[u8], out: &mut Vec<u8>) {
    put_map(out, headers);
    put_bytes(out, body);
}

/// Reads events one after another. Neighbours with the same headers share them, and cost no allocation.
pub struct Decoder {
    /// The last headers as they were encoded.
    encoded: Vec<u8>,
    headers: Headers,
    time_ms: Option<i64>,
}

#[derive(Debug)]
pub struct Decoded<'a> {
    pub body: &'a [u8],
    pub headers: &'a Headers,
    /// Whether they differ from those of the event before, or for the first, whether there are any.
    pub has_new_headers: bool,
    /// From its `timestamp` header.
    pub time_ms: Option<i64>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { encoded: vec![0], headers: Headers::default(), time_ms: None }
    }
}

impl Decoder {
    /// Reads the event at the front of `input`.
    pub fn decode<'a, 'i: 'a>(&'a mut self, input: &mut Reader<'i>) -> Result<Decoded<'a>, Malformed> {
        let known = input.0.strip_prefix(&self.encoded[..]);
        match known {
            Some(rest) => input.0 = rest,
            None => self.read_headers(input)?,
        }
        let (headers, time_ms) = (&self.headers, self.time_ms);
        Ok(Decoded { body: input.bytes()?, headers, has_new_headers: known.is_none(), time_ms })
    }

    fn read_headers(&mut self, input: &mut Reader) -> Result<(), Malformed> {
        let (start, mut pairs, mut bytes) = (input.0, Vec::new(), 0);
        input.items(|input| {
            let (name, value) = (input.bytes()?, input.bytes()?);
            bytes += name.len() + value.len();
            Headers::check_size(pairs.len() + 1, bytes).map_err(Malformed)?;
            pairs.push((String::from_utf8_lossy(name), String::from_utf8_lossy(value)));
            Ok(())
        })?;
        start[..start.len() - input.0.len()].clone_into(&mut self.encoded);
        self.headers = pairs.iter().map(|(name, value)| (&**name, &**value)).collect();
        self.time_ms = self.headers.time_ms();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_was_encoded_and_notices_each_change_of_headers() {
        let stamped = [("a", "é"), ("timestamp", "17")];
        let events: [(&[_], &[u8], _); 4] = [
            (&[], b"", (false, None)),
            (&stamped, b"\xff\n", (true, Some(17))),
            (&stamped, b"x", (false, Some(17))),
            (&[], b"y", (true, None)),
        ];
        let mut bytes = Vec::new();
        events.iter().for_each(|(headers, body, _)| encode(headers.iter().copied(), body, &mut bytes));
        let (mut decoder, mut input) = (Decoder::default(), Reader(&bytes));
        for (headers, body, expected) in events {
            let event = decoder.decode(&mut input).unwrap();
            assert_eq!((&event.headers.iter().collect::<Vec<_>>()[..], event.body), (headers, body));
            assert_eq!((event.has_new_headers, event.time_ms), expected);
        }
        assert!(decoder.decode(&mut input).is_err());
    }

    #[test]
    fn refuses_too_many_headers() {
        let mut bytes = Vec::new();
        encode([("", ""); 1025], b"", &mut bytes);
        assert!(Decoder::default().decode(&mut Reader(&bytes)).unwrap_err().0.contains("1,024 headers"));
    }
}
