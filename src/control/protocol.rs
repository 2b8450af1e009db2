//! What is said on the control socket.
//!
//! A connection carries one [`Request`] as a line of JSON. Each [`Reply`] is a line too: one for most
//! requests, and one for each sample of a tap.

use serde::{Deserialize, Serialize};

pub const MAX_REQUEST_BYTES: u64 = 4096;
pub const MAX_TAP_RATE: u32 = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    /// Answered with a [`super::Status`].
    Status {
        /// Whether to add each component's recent rates.
        #[serde(default)]
        history: bool,
    },
    /// Answered with the component's full name, and then with samples until either side leaves.
    Tap { component: String, events_per_second: u32 },
    /// Answered with the outcome in words, once it is known.
    Reload,
    /// Answered with the agent's name, before it stops.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply<T> {
    Ok(T),
    /// The request itself is wrong.
    Refused(String),
    Failed(String),
}

pub fn line_of(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
