//! What librdkafka has to say.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// Keeps a client's last complaint, to explain a wait or a failure. The rest goes to the debug log.
#[derive(Default)]
pub struct Voice {
    speaker: String,
    complaint: Mutex<Option<String>>,
    heard: AtomicUsize,
}

impl Voice {
    pub fn new(speaker: impl ToString) -> Self {
        Self { speaker: speaker.to_string(), ..Self::default() }
    }

    /// How many messages there have been.
    pub fn heard(&self) -> usize {
        self.heard.load(Relaxed)
    }

    pub fn complaint(&self) -> Option<String> {
        self.complaint.lock().clone()
    }

    /// All is well again.
    pub fn forget(&self) {
        *self.complaint.lock() = None;
    }

    pub fn explain(&self, failure: impl std::fmt::Display) -> String {
        self.complaint().map_or_else(|| failure.to_string(), |complaint| format!("{failure}: {complaint}"))
    }

    pub fn hear_log(&self, level: RDKafkaLogLevel, text: &str) {
        self.heard.fetch_add(1, Relaxed);
        match level {
            // These come only if the `debug` property asks for them.
            RDKafkaLogLevel::Debug => tracing::info!("{}: librdkafka: {text}", self.speaker),
            _ => tracing::debug!("{}: librdkafka: {text}", self.speaker),
        }
    }

    pub fn hear_error(&self, error: &KafkaError, reason: &str) {
        self.hear_log(RDKafkaLogLevel::Error, reason);
        // That one only sums up the others.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // Without the timings, the same cause reads the same, and is logged once.
            *self.complaint.lock() = reason.split(" (after ").next().map(str::to_owned);
        }
    }
}

/// Has a client's context, which holds its [`Voice`] as `voice`, pass librdkafka's messages to that.
macro_rules! speaks_through_voice {
    ($context:ty) => {
        impl rdkafka::ClientContext for $context {
            fn log(&self, level: rdkafka::config::RDKafkaLogLevel, _facility: &str, text: &str) {
                self.voice.hear_log(level, text);
            }

            fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
                self.voice.hear_error(&error, reason);
            }
        }
    };
}
pub(super) use speaks_through_voice;
