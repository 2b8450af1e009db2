//! Avro's object container file.
//!
//! ```text
//! header   Obj 1 | map with avro.schema and avro.codec | marker
//! block    count | length | the records, compressed by the codec | marker
//! ```

use std::io;

use bytes::Bytes;
use crc_fast::CrcAlgorithm;
use lzma_rust2::{XzOptions, XzWriter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Marker;
use super::codec::{Compression, DEFLATE_LEVEL, fed};
use crate::avro::binary::{put_bytes, put_long, put_map};

/// Its dictionary of 1 MiB covers a block; higher presets take ten times the memory.
const XZ_PRESET: u32 = 1;

pub(super) const EVENT_SCHEMA: &str = concat!(
    r#"{"type":"record","name":"Event","fields":["#,
    r#"{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}"#
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AvroCodec {
    #[serde(alias = "null")]
    None,
    Deflate,
    Snappy,
    #[serde(alias = "zstandard")]
    Zstd,
    Bzip2,
    Xz,
}

impl AvroCodec {
    fn name_in_header(self) -> &'static str {
        match self {
            Self::None => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstd => "zstandard",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    fn compress(self, records: Bytes) -> io::Result<Bytes> {
        let compressed = match self {
            Self::None => return Ok(records),
            Self::Deflate => fed(flate2::write::DeflateEncoder::new(Vec::new(), DEFLATE_LEVEL), &[records])?.finish(),
            Self::Snappy => {
                let mut out = snap::raw::Encoder::new().compress_vec(&records)?;
                out.extend((crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &records) as u32).to_be_bytes());
                Ok(out)
            }
            Self::Zstd => Compression::Zstd.member(&[records]),
            Self::Bzip2 => Compression::Bzip2.member(&[records]),
            Self::Xz => fed(XzWriter::new(Vec::new(), XzOptions::with_preset(XZ_PRESET))?, &[records])?.finish(),
        };
        compressed.map(Bytes::from)
    }
}

pub(super) fn header(schema: &str, codec: AvroCodec, marker: &Marker) -> Vec<u8> {
    let mut out = b"Obj\x01".to_vec();
    put_map(&mut out, [("avro.schema", schema), ("avro.codec", codec.name_in_header())]);
    out.extend(marker);
    out
}

pub(super) fn block(count: usize, records: Vec<u8>, codec: AvroCodec, marker: &Marker) -> io::Result<Vec<u8>> {
    let compressed = codec.compress(records.into())?;
    let mut out = Vec::with_capacity(compressed.len() + 64);
    put_long(&mut out, count as i64);
    put_bytes(&mut out, &compressed);
    out.extend(marker);
    Ok(out)
}
