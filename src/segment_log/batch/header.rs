//! The fixed fields that lead a batch. All are big-endian.
//!
//! ```text
//! i64 base offset | i32 length of the rest | i32 leader epoch | i8 magic | u32 CRC-32C of all that follows
//! i16 attributes | i32 last offset delta | i64 base time | i64 largest time
//! i64 producer id | i16 producer epoch | i32 base sequence | i32 count | records
//! ```

use crc_fast::{CrcAlgorithm, Digest};

use super::{Codec, Flaw, MAX_BATCH_BYTES, take};

pub const HEADER_BYTES: usize = 61;
/// The same in every format.
pub const MAGIC_POSITION: usize = 16;
/// The offset and the length, which the length does not count.
const PREFIX_BYTES: usize = 12;
const CRC_END: usize = 21;
/// Leaves room to add any delta.
const MAX_OFFSET: u64 = 1 << 62;

const CODEC_MASK: u16 = 0x07;
const LOG_APPEND_TIME: u16 = 0x08;
const TRANSACTIONAL: u16 = 0x10;
const CONTROL: u16 = 0x20;
const DELETE_HORIZON: u16 = 0x40;

/// For magics 0 and 1, `base_offset` is the offset of the last record, and `count` is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_offset: u64,
    /// Of the whole batch.
    pub size: usize,
    pub leader_epoch: i32,
    pub magic: u8,
    pub crc: u32,
    attributes: u16,
    pub last_offset_delta: u32,
    pub base_time_ms: i64,
    pub max_time_ms: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub count: i32,
}

impl Header {
    /// What a writer without a producer id stores for `count` records; an encoder fills in the rest.
    pub fn plain(base_offset: u64, count: u32, codec: Codec) -> Self {
        Self {
            base_offset,
            size: 0,
            leader_epoch: 0,
            magic: 2,
            crc: 0,
            attributes: codec as u16,
            last_offset_delta: count.saturating_sub(1),
            base_time_ms: -1,
            max_time_ms: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            count: 0,
        }
    }

    /// Reads the header at the start of `bytes`, which need not hold the whole batch.
    pub fn parse(bytes: &[u8]) -> Result<Self, Flaw> {
        let (smallest, header) = match bytes.get(MAGIC_POSITION) {
            Some(0) => (26, Self::parse_legacy(bytes)),
            Some(1) => (34, Self::parse_legacy(bytes)),
            Some(2) => (HEADER_BYTES, Self::parse_current(bytes)),
            Some(_) => return Err(Flaw::NotABatch),
            None => return Err(Flaw::CutShort),
        };
        let header = header.ok_or(Flaw::CutShort)?;
        let is_possible = (smallest..=MAX_BATCH_BYTES).contains(&header.size)
            && header.base_offset <= MAX_OFFSET
            && i32::try_from(header.last_offset_delta).is_ok();
        if is_possible { Ok(header) } else { Err(Flaw::NotABatch) }
    }

    fn parse_current(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        Some(Self {
            base_offset: u64::from_be_bytes(take(bytes)?),
            size: (u32::from_be_bytes(take(bytes)?) as usize).saturating_add(PREFIX_BYTES),
            leader_epoch: i32::from_be_bytes(take(bytes)?),
            magic: u8::from_be_bytes(take(bytes)?),
            crc: u32::from_be_bytes(take(bytes)?),
            attributes: u16::from_be_bytes(take(bytes)?),
            last_offset_delta: u32::from_be_bytes(take(bytes)?),
            base_time_ms: i64::from_be_bytes(take(bytes)?),
            max_time_ms: i64::from_be_bytes(take(bytes)?),
            producer_id: i64::from_be_bytes(take(bytes)?),
            producer_epoch: i16::from_be_bytes(take(bytes)?),
            base_sequence: i32::from_be_bytes(take(bytes)?),
            count: i32::from_be_bytes(take(bytes)?),
        })
    }

    fn parse_legacy(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        let mut header = Self::plain(u64::from_be_bytes(take(bytes)?), 1, Codec::None);
        header.size = (u32::from_be_bytes(take(bytes)?) as usize).saturating_add(PREFIX_BYTES);
        header.crc = u32::from_be_bytes(take(bytes)?);
        let [magic, attributes] = take(bytes)?;
        (header.magic, header.attributes) = (magic, u16::from(attributes) & (CODEC_MASK | LOG_APPEND_TIME));
        if magic == 1 {
            header.max_time_ms = i64::from_be_bytes(take(bytes)?);
        }
        Some(Self { base_time_ms: header.max_time_ms, leader_epoch: -1, ..header })
    }

    /// Writes the header in front of the records in `batch`, having set its size and CRC.
    pub(super) fn seal(&mut self, batch: &mut [u8]) {
        self.size = batch.len();
        let fields: [&[u8]; 13] = [
            &self.base_offset.to_be_bytes(),
            &((self.size - PREFIX_BYTES) as u32).to_be_bytes(),
            &self.leader_epoch.to_be_bytes(),
            &[self.magic],
            &[0; 4],
            &self.attributes.to_be_bytes(),
            &self.last_offset_delta.to_be_bytes(),
            &self.base_time_ms.to_be_bytes(),
            &self.max_time_ms.to_be_bytes(),
            &self.producer_id.to_be_bytes(),
            &self.producer_epoch.to_be_bytes(),
            &self.base_sequence.to_be_bytes(),
            &self.count.to_be_bytes(),
        ];
        batch.iter_mut().zip(fields.into_iter().flatten()).for_each(|(byte, field)| *byte = *field);
        self.crc = crc_fast::crc32_iscsi(&batch[CRC_END..]);
        batch[MAGIC_POSITION + 1..CRC_END].copy_from_slice(&self.crc.to_be_bytes());
    }

    /// A digest of the batch's kind, and the position in the batch from which to feed it.
    pub fn digest(&self) -> (Digest, usize) {
        match self.magic {
            2 => (Digest::new(CrcAlgorithm::Crc32Iscsi), CRC_END),
            _ => (Digest::new(CrcAlgorithm::Crc32IsoHdlc), MAGIC_POSITION),
        }
    }

    /// `batch` is the whole batch.
    pub fn matches_crc(&self, batch: &[u8]) -> bool {
        match self.magic {
            2 => crc_fast::crc32_iscsi(&batch[CRC_END..]) == self.crc,
            _ => crc_fast::crc32_iso_hdlc(&batch[MAGIC_POSITION..]) == self.crc,
        }
    }

    pub fn last_offset(&self) -> u64 {
        self.base_offset + u64::from(self.last_offset_delta)
    }

    pub fn next_offset(&self) -> u64 {
        self.last_offset() + 1
    }

    pub fn codec(&self) -> Result<Codec, Flaw> {
        Codec::ALL.get(usize::from(self.attributes & CODEC_MASK)).copied().ok_or(Flaw::Compression)
    }

    pub(super) fn clear_codec(&mut self) {
        self.attributes &= !CODEC_MASK;
    }

    /// Whether every record's time is `max_time_ms`, set by a broker.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// A control batch uses up offsets but holds no data.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// When compaction may remove the batch's tombstones.
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_time_ms)
    }

    pub fn set_delete_horizon(&mut self, horizon_ms: i64) {
        self.attributes |= DELETE_HORIZON;
        self.base_time_ms = horizon_ms;
    }

    /// The producer's sequence number of the record at `offset`, or -1.
    pub fn sequence_at(&self, offset: u64) -> i32 {
        match self.base_sequence {
            -1 => -1,
            base => base.wrapping_add(offset.wrapping_sub(self.base_offset) as i32) & i32::MAX,
        }
    }
}
