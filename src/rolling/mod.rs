//! The one rolling-file engine: buckets, rolls, formats and compression on local disk.
//!
//! A file's life, each step of which is a commit to the [`Catalog`]:
//!
//! 1. Its in-use name is recorded, and only then is it created.
//! 2. It grows. Each commit syncs it, then stores its length together with the sink's marks.
//! 3. It rolls, and is stored as closed.
//! 4. It is [published](publish) by a rename that never overwrites, and then forgotten.
//!
//! The `file` sink has the files written where they will be published. The `hdfs` sink has them
//! written to a spool, and publishes copies.

mod bucket;
mod catalog;
mod done;
mod engine;
mod format;
mod local_file;
mod names;
mod open_file;
mod options;
mod placement;
mod publish;
mod recovery;
mod storage;

pub use catalog::{Catalog, FileId, FileRecord};
pub use done::{ROSTER, Selector, Writer};
pub use engine::Engine;
pub use options::Options;
pub use placement::Placement;
pub use publish::{Outcome, Store, publish};
pub use recovery::set_aside;
