//! Gives a closed file its final name exactly once, whatever crashed or went unanswered before.

use super::{Catalog, FileId};

/// What publishing needs of a destination.
pub trait Store {
    /// The length of a file, or `None` if there is none.
    fn length(&self, path: &str) -> anyhow::Result<Option<u64>>;
    /// Renames without overwriting. After an error it may or may not have happened.
    fn rename(&self, from: &str, to: &str) -> anyhow::Result<()>;
    /// Durably creates an empty file and its missing folders, unless it is there.
    fn touch(&self, path: &str) -> anyhow::Result<()>;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The file has this final path.
    Published(String),
    /// Neither the in-use name nor the final one is there.
    Vanished,
    /// The in-use file has this length and not the committed one. It was left alone.
    WrongLength(u64),
}

/// Publishes the closed file `id`, which has been written whole to its in-use path. After an error, call it again.
pub fn publish(catalog: &Catalog, id: FileId, store: &impl Store) -> anyhow::Result<Outcome> {
    catalog.settle()?;
    loop {
        let Some(record) = catalog.get(id) else { return Ok(Outcome::Vanished) };
        let Some(in_use) = &record.in_use else { return Ok(Outcome::Vanished) };
        let final_path = record.final_path();
        // The final name is looked at first: an unanswered rename of ours may still land between
        // the two looks, and must not be taken for someone else's file.
        let is_taken = store.length(&final_path)?.is_some();
        match store.length(in_use)? {
            None if record.ready && store.length(&final_path)? == Some(record.length) => {
                return Ok(Outcome::Published(final_path));
            }
            None => return Ok(Outcome::Vanished),
            Some(length) if length != record.length => return Ok(Outcome::WrongLength(length)),
            Some(_) if is_taken => catalog.renumber(id)?,
            Some(_) => {
                if !record.ready {
                    catalog.update(id, |record| record.ready = true)?;
                }
                store.rename(in_use, &final_path)?;
                return Ok(Outcome::Published(final_path));
            }
        }
    }
}
