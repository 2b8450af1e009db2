use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapMut;
use parking_lot::Mutex;

use super::{Claim, Commons};

/// So many sinks can be busy before each has to do with less memory. A file channel counts as one.
const FULL_SHARES: usize = 2;
/// With more busy sinks than this, the few batches that each pipeline must have would be most of the memory.
const MANY_SINKS: usize = 8;

/// An agent's memory for batches. It recycles read buffers, because first touching fresh memory costs more than
/// filling it, and says how much each pipeline may take.
#[derive(Clone, Debug, Default)]
pub struct BufferPool {
    /// They are mapped, so that only the pages that a read has reached take memory, and all go back to the system.
    spare: Arc<Mutex<Vec<MmapMut>>>,
    busy_sinks: Commons,
}

/// [`BufferPool::BUFFER_BYTES`] of memory with arbitrary content. It returns to its pool when dropped.
#[derive(Debug)]
pub struct Buffer {
    /// `None` only while it is dropped.
    bytes: Option<MmapMut>,
    pool: BufferPool,
}

impl BufferPool {
    pub const BUFFER_BYTES: usize = 1 << 20;
    /// From this length on, a batch keeps the whole buffer.
    pub const MIN_SHARED_BYTES: usize = Self::BUFFER_BYTES / 2;

    /// A sink has this in use while it holds much.
    pub fn claim(&self) -> Claim {
        self.busy_sinks.claim()
    }

    /// What is left at present of a bound of `bytes` that every pipeline has.
    pub fn share_of(&self, bytes: usize) -> usize {
        bytes * FULL_SHARES / self.busy_sinks.users().max(FULL_SHARES)
    }

    /// How much a source should read at once.
    pub fn read_bytes(&self) -> usize {
        if self.busy_sinks.users() > MANY_SINKS { Self::BUFFER_BYTES / 4 } else { Self::BUFFER_BYTES }
    }

    pub fn take(&self) -> Buffer {
        let recycled = self.spare.lock().pop();
        let fresh = || MmapMut::map_anon(Self::BUFFER_BYTES).expect("there is memory for a buffer");
        Buffer { bytes: Some(recycled.unwrap_or_else(fresh)), pool: self.clone() }
    }

    /// `parts`, which have `length` bytes together, in one buffer.
    pub fn join<'a>(&self, length: usize, parts: impl IntoIterator<Item = &'a [u8]>) -> Bytes {
        if !(Self::MIN_SHARED_BYTES..=Self::BUFFER_BYTES).contains(&length) {
            let mut joined = Vec::with_capacity(length);
            parts.into_iter().for_each(|part| joined.extend_from_slice(part));
            return joined.into();
        }
        let (mut buffer, mut at) = (self.take(), 0);
        for part in parts {
            buffer[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        buffer.freeze(length)
    }

    /// Frees the spare buffers. Even the one that a trickle of lines keeps using would hold all that a burst has touched.
    pub fn trim(&self) {
        let spare = std::mem::take(&mut *self.spare.lock());
        drop(spare);
    }
}

impl Buffer {
    /// Shares the first `len` bytes. A small part is copied, so that it does not pin the whole buffer.
    pub fn freeze(self, len: usize) -> Bytes {
        if len < BufferPool::MIN_SHARED_BYTES {
            Bytes::copy_from_slice(&self[..len])
        } else {
            Bytes::from_owner(self).slice(..len)
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or_default()
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes.as_deref_mut().unwrap_or_default()
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.spare.lock().extend(self.bytes.take());
    }
}

/// Call it before any thread starts. glibc would spread threads over many heaps, and [`release_free_memory`] cannot
/// shrink the end of any but the first. Each reload's new threads would leave a burst's memory in another.
#[allow(unsafe_code, reason = "no library wraps this call")]
pub fn use_one_heap() {
    #[cfg(target_env = "gnu")]
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        // SAFETY: it takes no pointer, and no other thread is running.
        let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// Returns freed memory to the system. After a burst, glibc would keep megabytes of it for good.
#[allow(unsafe_code, reason = "no library wraps this call")]
pub fn release_free_memory() {
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    #[cfg(target_env = "gnu")]
    let _ = unsafe { libc::malloc_trim(0) };
}
