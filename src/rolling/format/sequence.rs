//! Hadoop's SequenceFile, version 6, with a `LongWritable` time as each key.
//!
//! ```text
//! header   SEQ 6 | key class | value class | compressed? | in blocks? | codec class, if so | 0u32 | marker
//! sync     -1i32 | marker
//! record   u32 length of key and value | u32 length of key | key | value
//! block    sync | vint count | key lengths | keys | value lengths | values
//! ```
//!
//! A file has records with a sync now and then or, if compressed, blocks. Each of a block's four columns is compressed
//! by itself, and led by its length as a vint.

use std::io;

use bytes::Bytes;

use super::codec::Compression;
use super::{Block, Marker};
use crate::event::Event;

const KEY_BYTES: u8 = 8;

#[derive(Clone, Copy)]
pub(super) enum Value {
    BytesWritable,
    Text,
}

pub(super) fn header(value: Value, compression: Compression, marker: &Marker) -> Vec<u8> {
    let value_class = match value {
        Value::BytesWritable => "org.apache.hadoop.io.BytesWritable",
        Value::Text => "org.apache.hadoop.io.Text",
    };
    let mut out = b"SEQ\x06".to_vec();
    put_sized(&mut out, b"org.apache.hadoop.io.LongWritable");
    put_sized(&mut out, value_class.as_bytes());
    let codec = compression.hadoop_class();
    out.extend([u8::from(codec.is_some()); 2]);
    codec.iter().for_each(|class| put_sized(&mut out, class.as_bytes()));
    out.extend(0u32.to_be_bytes());
    out.extend(marker);
    out
}

pub(super) fn sync(marker: &Marker) -> Vec<u8> {
    [&(-1i32).to_be_bytes()[..], marker].concat()
}

pub(super) fn put_record(out: &mut Vec<u8>, value: Value, event: &Event) {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, 0, 0, 0, KEY_BYTES]);
    out.extend_from_slice(&event.time_ms.to_be_bytes());
    let length = u32::from(KEY_BYTES) + put_value(out, value, event.body);
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub(super) fn put_columns(block: &mut Block, value: Value, event: &Event) {
    block.keys.extend_from_slice(&event.time_ms.to_be_bytes());
    let length = put_value(&mut block.data, value, event.body);
    put_vint(&mut block.value_lengths, length);
}

pub(super) fn compressed_block(block: Block, compression: Compression, marker: &Marker) -> io::Result<Vec<u8>> {
    let mut out = sync(marker);
    put_vint(&mut out, block.events as u32);
    for column in [vec![KEY_BYTES; block.events], block.keys, block.value_lengths, block.data] {
        put_sized(&mut out, &compression.member(&[Bytes::from(column)])?);
    }
    Ok(out)
}

/// Returns how many bytes it has added.
fn put_value(out: &mut Vec<u8>, value: Value, body: &[u8]) -> u32 {
    let start = out.len();
    match value {
        Value::BytesWritable => out.extend_from_slice(&(body.len() as u32).to_be_bytes()),
        Value::Text => put_vint(out, body.len() as u32),
    }
    out.extend_from_slice(body);
    (out.len() - start) as u32
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_vint(out, bytes.len() as u32);
    out.extend_from_slice(bytes);
}

/// Up to 127, one byte. Otherwise -112 less the number of bytes, and then those, big-endian.
fn put_vint(out: &mut Vec<u8>, number: u32) {
    if number <= 127 {
        return out.push(number as u8);
    }
    let bytes = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    out.push((-112 - bytes.len() as i8) as u8);
    out.extend_from_slice(bytes);
}
