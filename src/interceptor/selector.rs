//! Which of a source's channels get which events.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Batch, BufferPool, Draft};
use crate::flow::Keys;
use crate::telemetry::{Incident, Meter};

const UNROUTED: Incident = Incident::warning("events_without_channel");

#[derive(Clone, Debug)]
pub enum SelectorOptions {
    Replicating(Replicating),
    Multiplexing(Multiplexing),
    LoadBalancing(LoadBalancing),
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Replicating {
    /// Channels that the source waits for only 3 s when they are full. Then they miss events until they have room again.
    optional: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Multiplexing {
    /// The header whose value chooses the channels.
    header: String,
    /// The channels for each value, like `{ ERROR = ["c1", "c2"] }`.
    #[serde(default)]
    mapping: BTreeMap<String, Vec<String>>,
    /// The channels for an event with any other value, or with none. Without them it is dropped, and counted.
    #[serde(default)]
    default: Vec<String>,
    /// Further channels for each value. One that is named only here is optional, as with `replicating`.
    #[serde(default)]
    optional: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LoadBalancing {
    /// How to spread events that cannot be read again. Those of files and topics go by a hash of their body, so that
    /// each takes the same way after a crash.
    policy: Policy,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Policy {
    #[default]
    RoundRobin,
    Random,
}

impl Default for SelectorOptions {
    fn default() -> Self {
        Self::Replicating(Replicating::default())
    }
}

impl SelectorOptions {
    pub const TYPES: &[&str] = &["replicating", "multiplexing", "load_balancing"];

    /// `kind` is one of [`Self::TYPES`], and `channels` are the source's, if they are known.
    pub fn read(kind: &str, keys: &mut impl Keys, channels: Option<&[String]>) -> Option<Self> {
        let options = match kind {
            "replicating" => keys.read().map(Self::Replicating),
            "multiplexing" => keys.read().map(Self::Multiplexing),
            _ => keys.read().map(Self::LoadBalancing),
        }?;
        let channels = channels?;
        let mut lists = Vec::new();
        match &options {
            Self::Replicating(Replicating { optional }) => lists.push(("optional".to_owned(), optional)),
            Self::Multiplexing(Multiplexing { header, mapping, default, optional }) => {
                lists.push(("default".into(), default));
                lists.extend(mapping.iter().map(|(value, names)| (format!("mapping.{value}"), names)));
                lists.extend(optional.iter().map(|(value, names)| (format!("optional.{value}"), names)));
                if !keys.has("default") {
                    keys.warn(
                        "header",
                        format_args!(
                            "there is no default, so an event whose header {header:?} has no mapping is dropped"
                        ),
                    );
                }
            }
            Self::LoadBalancing(_) => {}
        }
        for (key, names) in lists {
            if let Some(stranger) = names.iter().find(|name| !channels.contains(name)) {
                keys.error(
                    &key,
                    format_args!("{stranger:?} is not among the source's channels: {}", channels.join(", ")),
                );
            }
        }
        Some(options)
    }

    /// Whether the source goes on without `channel` when that is full.
    pub fn is_optional(&self, channel: &String) -> bool {
        match self {
            Self::Replicating(options) => options.optional.contains(channel),
            Self::Multiplexing(Multiplexing { mapping, default, optional, .. }) => {
                optional.values().any(|names| names.contains(channel))
                    && !mapping.values().chain([default]).any(|names| names.contains(channel))
            }
            Self::LoadBalancing(_) => false,
        }
    }

    pub(super) fn open(&self, channels: &[String]) -> Selector {
        let rule = match self {
            Self::Replicating(_) => Rule::All,
            Self::LoadBalancing(LoadBalancing { policy }) => Rule::Spread { policy: *policy, turn: 0 },
            Self::Multiplexing(Multiplexing { header, mapping, default, optional }) => {
                let lanes_for = |value: Option<&String>| {
                    let required = value.filter(|value| !value.trim().is_empty()).and_then(|value| mapping.get(value));
                    let lists = [Some(required.unwrap_or(default)), value.and_then(|value| optional.get(value))];
                    let is_listed = |lane: &usize| lists.iter().flatten().any(|names| names.contains(&channels[*lane]));
                    (0..channels.len()).filter(is_listed).collect()
                };
                let values: BTreeSet<_> = mapping.keys().chain(optional.keys()).collect();
                let by_value = values.into_iter().map(|value| (value.clone(), lanes_for(Some(value)))).collect();
                Rule::ByHeader { header: header.clone(), by_value, default: lanes_for(None) }
            }
        };
        Selector { rule, lanes: channels.len() }
    }
}

pub(super) struct Selector {
    rule: Rule,
    lanes: usize,
}

/// Channels are known by their place in the source's list.
enum Rule {
    All,
    ByHeader { header: String, by_value: BTreeMap<String, Vec<usize>>, default: Vec<usize> },
    Spread { policy: Policy, turn: usize },
}

impl Selector {
    /// A batch for each channel. The rows that none gets are added to `dropped`.
    pub fn share(
        &mut self,
        draft: &mut Draft,
        is_replayable: bool,
        dropped: &mut Vec<u32>,
        pool: &BufferPool,
        meter: &Meter,
    ) -> Vec<Batch> {
        let (lanes, dropped_before) = (self.lanes, dropped.len());
        let mut rows = vec![Vec::new(); lanes];
        match &mut self.rule {
            Rule::All => return vec![draft.gather_all(pool); lanes],
            Rule::ByHeader { header, by_value, default } => {
                let lanes_for = |value: Option<&str>| value.and_then(|value| by_value.get(value)).unwrap_or(default);
                if let Some(chosen) = draft.common_header(header).map(lanes_for).filter(|chosen| !chosen.is_empty()) {
                    let (all, none) = (draft.gather_all(pool), draft.gather(&[], pool));
                    return (0..lanes).map(|lane| if chosen.contains(&lane) { &all } else { &none }).cloned().collect();
                }
                for (row, _, event) in draft.events() {
                    match &lanes_for(event.header(header))[..] {
                        [] => dropped.push(row),
                        chosen => chosen.iter().for_each(|&lane| rows[lane].push(row)),
                    }
                }
                if let events @ 1.. = (dropped.len() - dropped_before) as u64 {
                    let message = format_args!(
                        "the selector has no default, and drops events whose header {header:?} has no mapping"
                    );
                    meter.report(UNROUTED, events, message);
                }
            }
            Rule::Spread { policy, turn } => {
                for (row, _, event) in draft.events() {
                    *turn = match policy {
                        _ if is_replayable => (xxhash_rust::xxh3::xxh3_64(event.body) % lanes as u64) as usize,
                        Policy::RoundRobin => *turn,
                        Policy::Random => fastrand::usize(..lanes),
                    };
                    rows[*turn].push(row);
                    *turn = if *turn + 1 == lanes { 0 } else { *turn + 1 };
                }
            }
        }
        rows.iter().map(|rows| draft.gather(rows, pool)).collect()
    }
}
