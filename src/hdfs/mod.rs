//! A client for the few calls that the `hdfs` sink makes.

mod address;
mod body;
mod error;
mod web;

use std::ops::Range;

pub use address::Address;
pub use error::{Error, ErrorKind};
pub use web::{Settings, WebHdfs};

use crate::disk::File;

/// A part of a local file, to be sent.
pub struct Content<'a> {
    pub file: &'a dyn File,
    pub range: Range<u64>,
    /// Is told how far into the file the sending has come.
    pub on_progress: &'a dyn Fn(u64),
}

/// A way to reach one HDFS. Paths are absolute. Calls block, may overlap, and are never repeated here.
///
/// After an error, a call that changes something may have taken effect, in part or later. And
/// success does not prove a write: only [`Transport::length`] does.
pub trait Transport: Send + Sync {
    /// Creates a file and its missing folders, and closes it. Fails if the name is taken.
    fn create(&self, path: &str, content: Content) -> Result<(), Error>;

    /// The same with no content.
    fn create_empty(&self, path: &str) -> Result<(), Error>;

    /// The names in a folder; none if there is no such folder.
    fn list(&self, folder: &str) -> Result<Vec<String>, Error>;

    /// Adds to a closed file, and closes it again.
    fn append(&self, path: &str, content: Content) -> Result<(), Error>;

    /// The stored length of a file or folder, or `None` if there is no such name.
    fn length(&self, path: &str) -> Result<Option<u64>, Error>;

    /// Renames a file, never over another. `false` means that `from` is missing or `to` is taken.
    fn rename(&self, from: &str, to: &str) -> Result<bool, Error>;

    /// Deletes a file, which may be open or gone already.
    fn delete(&self, path: &str) -> Result<(), Error>;
}
