//! Who has written a marker. All of it is in the marker's name, so that a listing is enough to read it.

use xxhash_rust::xxh32::xxh32;

use crate::event::as_file_name;
use crate::rolling::bucket::push_shortened;

/// Hive and Spark skip names that start with an underscore.
const MARKER_PREFIX: &str = "_DONE.";
/// Each sink that writes markers leaves its name in this folder, just above the first escape of its path.
pub const ROSTER: &str = "_writers";
const MAX_PART_BYTES: usize = 72;

/// One sink of one agent: `host@agent@sink@layout@id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Writer {
    /// The host, the agent and the sink.
    names: [String; 3],
    /// A hash of the path below the roster. Writers that agree in it fill the same folders.
    layout: String,
    /// Tells apart agents of the same name.
    id: String,
}

/// `host`, `host/agent` or `host/agent/sink`.
#[derive(Clone, Debug)]
pub struct Selector(Vec<String>);

fn as_part(index: usize, name: &str) -> String {
    // Spark takes a name with `=` for a partition, even after an underscore.
    let name = if index == 0 { as_file_name(name).replace(['@', '='], "_").to_lowercase() } else { name.to_owned() };
    let mut part = String::new();
    push_shortened(&mut part, &name, MAX_PART_BYTES);
    part
}

impl Writer {
    pub(super) fn new(names: [&str; 3], layout: &str, id: u32) -> Self {
        let layout = layout.split('/').filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/");
        Self {
            names: std::array::from_fn(|index| as_part(index, names[index])),
            layout: format!("{:08x}", xxh32(layout.as_bytes(), 0)),
            id: format!("{id:08x}"),
        }
    }

    pub fn of_marker(name: &str) -> Option<Self> {
        Self::of_roster_entry(name.strip_prefix(MARKER_PREFIX)?)
    }

    pub fn of_roster_entry(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.split('@').map(str::to_owned).collect();
        let [host, agent, sink, layout, id] = parts.try_into().ok()?;
        let is_hash = |part: &str| part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        (is_hash(&layout) && is_hash(&id)).then_some(Self { names: [host, agent, sink], layout, id })
    }

    pub fn roster_entry(&self) -> String {
        format!("{}@{}@{}", self.names.join("@"), self.layout, self.id)
    }

    pub(super) fn marker(&self) -> String {
        format!("{MARKER_PREFIX}{}", self.roster_entry())
    }

    pub fn shares_folders_with(&self, other: &Self) -> bool {
        self.layout == other.layout
    }

    /// A host also answers to its name without the domain.
    pub fn answers_to(&self, selector: &Selector) -> bool {
        selector.0.iter().zip(&self.names).enumerate().all(|(index, (wanted, name))| {
            name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || (index == 0 && rest.starts_with('.')))
        })
    }
}

impl std::fmt::Display for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.names.join("/"))
    }
}

impl std::str::FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names: Vec<_> = text.trim().split('/').collect();
        if names.len() > 3 || names.iter().any(|name| name.is_empty() || name.contains(char::is_whitespace)) {
            return Err("write HOST, HOST/AGENT or HOST/AGENT/SINK, with commas between them".into());
        }
        Ok(Self(names.iter().enumerate().map(|(index, name)| as_part(index, name)).collect()))
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join("/"))
    }
}
