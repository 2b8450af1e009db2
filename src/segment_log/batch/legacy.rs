//! Magics 0 and 1, which brokers wrote before 0.11. A compressed entry's value is a run of entries.
//!
//! ```text
//! i64 offset | i32 length | u32 CRC-32 | i8 magic | i8 attributes | i64 time (magic 1) | i32, key | i32, value
//! ```

use super::{Codec, Fields, Flaw, Header, MAGIC_POSITION, Record, take, take_nullable};

/// An lz4 frame leads with a magic number, two bytes of flags, maybe its content's size, and their checksum.
const LZ4_FLAGS: usize = 4;
const LZ4_HAS_SIZE: u8 = 0x08;

/// A record in an old format, where each has a checksum of its own.
pub struct Entry<'a> {
    pub record: Record<'a>,
    pub crc: u32,
    pub is_valid: bool,
}

/// The records of `batch`, with absolute offsets. `inflated` is scratch memory.
pub fn entries<'a>(header: &Header, batch: &'a [u8], inflated: &'a mut Vec<u8>) -> Result<Vec<Entry<'a>>, Flaw> {
    let outer = take_entry(&mut &*batch).ok_or(Flaw::Records)?;
    let compressed = outer.record.fields.value.unwrap_or_default();
    match header.codec()? {
        Codec::None => return Ok(vec![outer]),
        Codec::Lz4 if header.magic == 0 => decompress_early_lz4(compressed, inflated)?,
        codec => codec.decompress(compressed, inflated)?,
    }
    let (mut rest, mut entries) = (&inflated[..], Vec::new());
    while !rest.is_empty() {
        entries.push(take_entry(&mut rest).ok_or(Flaw::Records)?);
    }
    let last_offset = entries.last().ok_or(Flaw::Records)?.record.offset;
    if header.magic == 1 {
        for Entry { record, .. } in &mut entries {
            record.offset = (record.offset + header.base_offset).checked_sub(last_offset).ok_or(Flaw::Records)?;
            if header.has_log_append_time() {
                record.fields.time_ms = header.max_time_ms;
            }
        }
    }
    Ok(entries)
}

fn take_entry<'a>(bytes: &mut &'a [u8]) -> Option<Entry<'a>> {
    let header = Header::parse(bytes).ok().filter(|header| header.magic < 2)?;
    let entry = bytes.split_off(..header.size)?;
    let mut rest = &entry[MAGIC_POSITION + 2 + 8 * usize::from(header.magic)..];
    let mut field = || {
        let length = i32::from_be_bytes(take(&mut rest)?);
        take_nullable(&mut rest, length.into())
    };
    let fields = Fields { time_ms: header.max_time_ms, key: field()?, value: field()?, headers: &[0] };
    Some(Entry {
        record: Record { offset: header.base_offset, fields },
        crc: header.crc,
        is_valid: header.matches_crc(entry),
    })
}

/// Magic 0 took the frame's checksum over the wrong bytes, so it is put right first.
fn decompress_early_lz4(frame: &[u8], inflated: &mut Vec<u8>) -> Result<(), Flaw> {
    let mut frame = frame.to_vec();
    let size_bytes = if frame.get(LZ4_FLAGS).is_some_and(|flags| flags & LZ4_HAS_SIZE != 0) { 8 } else { 0 };
    let (descriptor, [checksum, ..]) =
        frame.split_at_mut_checked(LZ4_FLAGS + 2 + size_bytes).ok_or(Flaw::Compression)?
    else {
        return Err(Flaw::Compression);
    };
    *checksum = (xxhash_rust::xxh32::xxh32(&descriptor[LZ4_FLAGS..], 0) >> 8) as u8;
    Codec::Lz4.decompress(&frame, inflated)
}
