use super::Window;
use crate::event::{Headers, Mark, Position, StreamId};

/// An input, and the place in it at which reading begins. The default suits a pipe.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Names the input in warnings.
    pub name: String,
    pub headers: Headers,
    /// Batches carry marks only if this is set.
    pub stream: Option<StreamId>,
    pub position: Position,
    /// The raw bytes before `position`.
    pub before: Window,
    /// The first raw bytes of the input, up to [`super::WINDOW_BYTES`] and no further than `position`.
    pub head: Vec<u8>,
}

impl Origin {
    pub(super) fn pass(&mut self, raw: &[u8]) {
        self.before.slide(raw);
        self.position.offset += raw.len() as u64;
        self.position.fingerprint = self.before.fingerprint();
    }

    pub(super) fn mark(&self) -> Option<Mark> {
        self.stream.map(|stream| Mark { stream, position: self.position })
    }

    /// Goes on with the time, and the way of reading it, that `earlier` had reached.
    pub(super) fn take_time(&mut self, earlier: Position) {
        (self.position.time_ms, self.position.time_format) = (earlier.time_ms, earlier.time_format);
    }
}
