/// How many raw bytes before an offset its fingerprint covers. Saved positions depend on it.
pub const WINDOW_BYTES: usize = 1024;

/// The last raw bytes before an offset.
#[derive(Clone, Debug, Default)]
pub struct Window(Vec<u8>);

impl Window {
    /// The window at the end of `bytes`.
    pub fn after(bytes: &[u8]) -> Self {
        let mut window = Self::default();
        window.slide(bytes);
        window
    }

    /// Moves past `bytes`.
    pub fn slide(&mut self, bytes: &[u8]) {
        let added = &bytes[bytes.len().saturating_sub(WINDOW_BYTES)..];
        self.0.drain(..(self.0.len() + added.len()).saturating_sub(WINDOW_BYTES));
        self.0.extend_from_slice(added);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The value for [`crate::event::Position::fingerprint`]; 0 at the start of an input.
    pub fn fingerprint(&self) -> u64 {
        if self.0.is_empty() { 0 } else { xxhash_rust::xxh3::xxh3_64(&self.0) }
    }
}
