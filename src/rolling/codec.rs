use std::io::{self, Write};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// On logs, within a few percent of the usual level 6 in size, at twice the speed.
const GZIP_LEVEL: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    #[serde(alias = "gz")]
    Gzip,
    #[serde(alias = "zst", alias = "zstandard")]
    Zstd,
}

impl Compression {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }

    /// Compresses `text` as one complete member, so that a file can be read or cut after any.
    pub(super) fn member(self, text: &[Bytes]) -> io::Result<Vec<u8>> {
        let write_to = |encoder: &mut dyn Write| text.iter().try_for_each(|run| encoder.write_all(run));
        match self {
            Self::None => Ok(text.concat()),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(GZIP_LEVEL));
                write_to(&mut encoder)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.set_pledged_src_size(Some(text.iter().map(|run| run.len() as u64).sum()))?;
                encoder.include_checksum(true)?;
                write_to(&mut encoder)?;
                encoder.finish()
            }
        }
    }
}
