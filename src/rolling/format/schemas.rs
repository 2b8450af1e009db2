//! Finds the schema of a body that is already Avro.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::avro::schema::{MAX_BYTES, Schema};
use crate::disk::Disk;
use crate::event::Event;

const URL_HEADER: &str = "flume.avro.schema.url";
const LITERAL_HEADER: &str = "flume.avro.schema.literal";
pub const SCHEMA_HEADERS: [&str; 2] = [URL_HEADER, LITERAL_HEADER];

/// Beyond this many, those that are remembered are read anew.
const MAX_KNOWN: usize = 64;

/// The outer error may pass, and holds the sink up. The inner one says why an event cannot be written.
type Lookup<T> = io::Result<Result<T, String>>;

/// Reads at most so many bytes of a file in the sink's own cluster.
pub type ClusterReader = Box<dyn Fn(&str, usize) -> Lookup<Vec<u8>> + Send>;

pub struct Schemas {
    disk: Arc<dyn Disk>,
    pub cluster: Option<ClusterReader>,
    /// The path or URL for events that name no schema, and what it holds once that is read.
    default: Option<(String, Option<Arc<Schema>>)>,
    /// Has copies of those that events name by URL.
    folder: Option<PathBuf>,
    /// By URL and by text.
    known: [HashMap<String, Result<Arc<Schema>, String>>; 2],
}

impl Schemas {
    pub fn open(default: Option<&str>, folder: Option<&Path>, disk: Arc<dyn Disk>) -> anyhow::Result<Self> {
        let (default, folder) = (default.map(|place| (place.to_owned(), None)), folder.map(Path::to_owned));
        let mut schemas = Self { disk, cluster: None, default, folder, known: Default::default() };
        // A cluster need not be there at the start.
        if schemas.default.as_ref().is_some_and(|(place, _)| path_in_cluster(place).is_none()) {
            schemas.load_default()?;
        }
        Ok(schemas)
    }

    /// Has the schemas that could not be read looked for again.
    pub fn forget_failures(&mut self) {
        self.known.iter_mut().for_each(|known| known.retain(|_, found| found.is_ok()));
    }

    /// The schema of `event`, if its body is a value of that.
    pub fn of(&mut self, event: &Event) -> Lookup<Arc<Schema>> {
        Ok(self.named_by(event)?.and_then(|schema| match schema.check(event.body) {
            Ok(()) => Ok(schema),
            Err(why) => Err(format!("the body is not an Avro record of its schema: {why}")),
        }))
    }

    fn named_by(&mut self, event: &Event) -> Lookup<Arc<Schema>> {
        let (url, literal) = (event.header(URL_HEADER), event.header(LITERAL_HEADER));
        let Some(name) = url.or(literal) else {
            let missing = || format!("it has no header {URL_HEADER} or {LITERAL_HEADER}, and avro_schema is not set");
            return Ok(self.load_default()?.ok_or_else(missing));
        };
        let kind = usize::from(url.is_none());
        if let Some(found) = self.known[kind].get(name) {
            return Ok(found.clone());
        }
        let found = match url {
            Some(url) => self.load(&self.place_of(url))?,
            None => name.parse().map(Arc::new).map_err(|why| format!("{LITERAL_HEADER} is not an Avro schema: {why}")),
        };
        if self.known[kind].len() == MAX_KNOWN {
            self.known[kind].clear();
        }
        self.known[kind].insert(name.to_owned(), found.clone());
        Ok(found)
    }

    /// If it cannot be read, the fault is not the event's.
    fn load_default(&mut self) -> io::Result<Option<Arc<Schema>>> {
        if let Some((place, None)) = &self.default {
            self.default = Some((place.clone(), Some(self.load(place)?.map_err(io::Error::other)?)));
        }
        Ok(self.default.as_ref().and_then(|(_, schema)| schema.clone()))
    }

    fn place_of(&self, url: &str) -> String {
        let url = percent_decode_str(url).decode_utf8_lossy();
        match (&self.folder, Path::new(&*url).file_name()) {
            (Some(folder), Some(name)) => folder.join(name).display().to_string(),
            _ => url.into_owned(),
        }
    }

    /// A header may come from anybody, so it never chooses a host to connect to.
    fn load(&self, place: &str) -> Lookup<Arc<Schema>> {
        let content = match (place.strip_prefix("file:"), path_in_cluster(place).zip(self.cluster.as_ref())) {
            (Some(path), _) => read_local(&*self.disk, Path::new(path.trim_start_matches("//localhost"))),
            (None, Some((path, read))) => read(path, MAX_BYTES + 1)?,
            _ if place.contains("://") => {
                Err("it is neither local nor in the sink's cluster; see avro_schema_dir".into())
            }
            _ => read_local(&*self.disk, Path::new(place)),
        };
        let schema = content.and_then(|content| encoding_rs::UTF_8.decode(&content).0.parse());
        Ok(schema.map(Arc::new).map_err(|why| format!("cannot read the Avro schema {place}: {why}")))
    }
}

fn path_in_cluster(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    rest.find('/').map(|root| &rest[root..]).filter(|_| scheme.to_ascii_lowercase().ends_with("hdfs"))
}

fn read_local(disk: &(dyn Disk + 'static), path: &Path) -> Result<Vec<u8>, String> {
    match disk.length(path).map_err(|why| why.to_string())? {
        None => Err("there is no such file".into()),
        // Pipes and devices have no length, and opening one may never end.
        Some(0) => Err("it is empty".into()),
        Some(length) if length > MAX_BYTES as u64 => Err("it has more than 1 MiB".into()),
        Some(_) => disk.read(path).map(Option::unwrap_or_default).map_err(|why| why.to_string()),
    }
}
