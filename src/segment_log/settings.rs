use super::batch::Codec;

const HOUR_MS: i64 = 3_600_000;

/// Kafka's settings for one topic, with its defaults. A limit of -1 is no limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// `cleanup.policy` includes `compact`.
    pub compacts: bool,
    pub segment_bytes: i64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: i64,
    pub index_interval_bytes: i64,
    pub max_compaction_lag_ms: i64,
    pub max_message_bytes: i64,
    pub compression: Codec,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            compacts: false,
            segment_bytes: 1 << 30,
            segment_ms: 168 * HOUR_MS,
            segment_jitter_ms: 0,
            segment_index_bytes: 10 << 20,
            index_interval_bytes: 4096,
            max_compaction_lag_ms: i64::MAX,
            max_message_bytes: 1_048_588,
            compression: Codec::None,
        }
    }
}

impl Settings {
    /// The longest span of record times in one segment.
    pub fn roll_ms(&self) -> i64 {
        if self.compacts { self.segment_ms.min(self.max_compaction_lag_ms) } else { self.segment_ms }
    }
}
