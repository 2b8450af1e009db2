//! Finds the schema of a body that is already Avro.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::avro::schema::{self, Schema};
use crate::disk::Disk;
use crate::event::Event;

const URL_HEADER: &str = "flume.avro.schema.url";
const LITERAL_HEADER: &str = "flume.avro.schema.literal";
pub const SCHEMA_HEADERS: [&str; 2] = [URL_HEADER, LITERAL_HEADER];

/// Beyond this many, those that are remembered are read anew.
const MAX_KNOWN: usize = 64;

pub struct Schemas {
    disk: Arc<dyn Disk>,
    default: Option<Arc<Schema>>,
    folder: Option<PathBuf>,
    /// By URL and by text.
    known: [HashMap<String, Arc<Schema>>; 2],
}

impl Schemas {
    /// `default` is the file for events that name no schema, and `folder` has those that events name by URL.
    pub fn open(default: Option<&Path>, folder: Option<&Path>, disk: Arc<dyn Disk>) -> anyhow::Result<Self> {
        let default = default.map(|path| load(&*disk, path)).transpose().map_err(anyhow::Error::msg)?.map(Arc::new);
        Ok(Self { disk, default, folder: folder.map(Path::to_owned), known: Default::default() })
    }

    /// The schema of `event`, or the reason why it cannot be written.
    pub fn of(&mut self, event: &Event) -> Result<Arc<Schema>, String> {
        let schema = self.named_by(event)?;
        schema.check(event.body).map_err(|why| format!("the body is not an Avro record of its schema: {why}"))?;
        Ok(schema)
    }

    fn named_by(&mut self, event: &Event) -> Result<Arc<Schema>, String> {
        let (url, literal) = (event.header(URL_HEADER), event.header(LITERAL_HEADER));
        let Some(name) = url.or(literal) else {
            let missing = || format!("it has no header {URL_HEADER} or {LITERAL_HEADER}, and avro_schema is not set");
            return self.default.clone().ok_or_else(missing);
        };
        let known = &mut self.known[usize::from(url.is_none())];
        if let Some(schema) = known.get(name) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(match url {
            Some(url) => load(&*self.disk, &local_copy(url, self.folder.as_deref())?)?,
            None => name.parse().map_err(|why| format!("{LITERAL_HEADER} is not an Avro schema: {why}"))?,
        });
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        known.insert(name.to_owned(), schema.clone());
        Ok(schema)
    }
}

/// A header may come from anybody, so it never makes the agent open a connection.
fn local_copy(url: &str, folder: Option<&Path>) -> Result<PathBuf, String> {
    let decoded = percent_decode_str(url).decode_utf8_lossy();
    match (folder, Path::new(&*decoded).file_name(), decoded.strip_prefix("file:")) {
        (Some(folder), Some(name), _) => Ok(folder.join(name)),
        (_, _, Some(path)) => Ok(path.trim_start_matches("//localhost").into()),
        _ => Err(format!("the schema {url} is not fetched; put a copy into a local folder, and set avro_schema_dir")),
    }
}

fn load(disk: &(dyn Disk + 'static), path: &Path) -> Result<Schema, String> {
    let cannot = |why: &dyn std::fmt::Display| format!("cannot read the Avro schema {}: {why}", path.display());
    let content = match disk.length(path).map_err(|why| cannot(&why))? {
        None => return Err(cannot(&"there is no such file")),
        // Pipes and devices have no length, and opening one may never end.
        Some(0) => return Err(cannot(&"it is empty")),
        Some(length) if length > schema::MAX_BYTES as u64 => return Err(cannot(&"it has more than 1 MiB")),
        Some(_) => disk.read(path).map_err(|why| cannot(&why))?.unwrap_or_default(),
    };
    encoding_rs::UTF_8.decode(&content).0.parse().map_err(|why| cannot(&why))
}
