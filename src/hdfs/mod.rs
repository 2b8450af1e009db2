//! A client for the few calls that the `hdfs` sink makes, over Hadoop's own protocol or WebHDFS.

mod address;
mod error;
mod identity;
mod native;
mod options;
mod settings;
mod site;
mod web;

use std::ops::Range;

pub use address::Address;
pub use error::{Error, ErrorKind};
pub use options::Options;
pub use settings::Settings;
pub use site::Site;

use crate::disk::File;
use crate::flow::Stop;

/// A part of a local file, to be sent.
#[derive(Clone)]
pub struct Content<'a> {
    pub file: &'a dyn File,
    pub range: Range<u64>,
    /// Nothing will be appended after it.
    pub is_last: bool,
    /// Is told how far into the file the sending has come.
    pub on_progress: &'a dyn Fn(u64),
}

impl Content<'_> {
    /// Fills `chunk` from the start of the range, and moves that on.
    fn take_into(&mut self, chunk: &mut [u8]) -> Result<(), Error> {
        match self.file.read_at(chunk, self.range.start) {
            Ok(read) if read == chunk.len() => self.range.start += read as u64,
            Ok(_) => return Err(Error::new(ErrorKind::Unanswered, "a spool file is shorter than was committed")),
            Err(error) => return Err(Error::new(ErrorKind::Unanswered, error.to_string())),
        }
        (self.on_progress)(self.range.start);
        Ok(())
    }

    fn length(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// A way to reach one HDFS. Paths are absolute. Calls block and may overlap. One is repeated here only
/// if the server is known to have refused it.
///
/// After an error, a call that changes something may have taken effect, in part or later. And
/// success does not prove a write: only [`Transport::length`] does.
pub trait Transport: Send + Sync {
    /// Creates a file and its missing folders. Fails if the name is taken.
    fn create(&self, path: &str, content: Content) -> Result<(), Error>;

    /// Creates a closed file with no content.
    fn create_empty(&self, path: &str) -> Result<(), Error>;

    /// The names in a folder; none if there is no such folder.
    fn list(&self, folder: &str) -> Result<Vec<String>, Error>;

    /// Adds to a file that this transport has created, and whose writes have all succeeded.
    fn append(&self, path: &str, content: Content) -> Result<(), Error>;

    /// Closes a file that its last write has left open. After an error the file cannot be trusted.
    fn close(&self, path: &str) -> Result<(), Error>;

    /// The stored length of a file or folder, or `None` if there is no such name.
    fn length(&self, path: &str) -> Result<Option<u64>, Error>;

    /// The first bytes of a closed file, up to `most`.
    fn read(&self, path: &str, most: usize) -> Result<Vec<u8>, Error>;

    /// Renames a file, never over another. `false` means that `from` is missing or `to` is taken.
    fn rename(&self, from: &str, to: &str) -> Result<bool, Error>;

    /// Deletes a file, which may be open or gone already.
    fn delete(&self, path: &str) -> Result<(), Error>;
}

/// The transport that the settings' address calls for. It connects to nothing yet.
pub fn transport(
    settings: Settings,
    runtime: tokio::runtime::Handle,
    stop: Stop,
) -> anyhow::Result<Box<dyn Transport>> {
    if settings.address.scheme.is_web() {
        return Ok(Box::new(web::WebHdfs::new(settings, runtime, stop)?));
    }
    // It is only a way round a dead DataNode, so it must not keep the sink from starting.
    let detour = settings.for_web().and_then(|settings| web::WebHdfs::new(settings, runtime, stop.clone()).ok());
    Ok(Box::new(native::Native::new(settings, detour, stop)))
}
