//! Flume's event as an Avro record: `headers`, a map of strings, then `body`, bytes.

use super::binary::{put_bytes, put_map};

pub fn encode<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>, body: &[u8], out: &mut Vec<u8>) {
    put_map(out, headers);
    put_bytes(out, body);
}
