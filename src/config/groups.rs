//! Sink groups: sinks that stand in for one another, or take turns.

use std::collections::HashMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{Finding, Findings};
use super::wiring::Part;
use super::{Digest, suggest};
use crate::flow::Keys;
use crate::sink::SinkOptions;
use crate::units::Period;

pub const TYPES: &[&str] = &["failover", "load_balance"];

#[derive(Clone, Debug)]
pub struct GroupConfig {
    pub name: String,
    pub digest: Digest,
    /// In order of preference. Each exists, and is in no other group.
    pub sinks: Vec<String>,
    pub policy: Policy,
    pub max_penalty: Duration,
}

/// Which sound member gets the next batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Failover,
    RoundRobin,
    Random,
}

#[derive(Deserialize, JsonSchema)]
pub struct Members {
    /// The [group](sink-groups.md)'s sinks, which drain the same channel. `failover` uses the first that works.
    pub sinks: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Resting {
    /// A sink that has failed is left alone for 2 s, then 4 s and so on, but no longer than this.
    max_penalty: Period,
}

impl Default for Resting {
    fn default() -> Self {
        Self { max_penalty: Period::seconds(30) }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Balancing {
    /// How the sink for each batch is chosen.
    selector: Selector,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Selector {
    #[default]
    RoundRobin,
    Random,
}

/// The policy, and the longest penalty. `kind` is one of [`TYPES`].
pub fn read(kind: &str, keys: &mut impl Keys) -> Option<(Policy, Duration)> {
    let (resting, balancing) = (keys.read::<Resting>(), (kind == "load_balance").then(|| keys.read::<Balancing>()));
    let policy = match balancing {
        None => Policy::Failover,
        Some(balancing) => match balancing?.selector {
            Selector::RoundRobin => Policy::RoundRobin,
            Selector::Random => Policy::Random,
        },
    };
    Some((policy, resting?.max_penalty.0))
}

/// A group's links are its sinks.
pub fn check_members<O>(groups: &[Part<O>], sinks: &[Part<SinkOptions>], findings: &mut Findings) {
    let defined: Vec<&str> = sinks.iter().map(|sink| &*sink.entry.key).collect();
    let mut group_of = HashMap::new();
    for group in groups {
        let (name, Some(members)) = (&group.entry.key, &group.channels) else { continue };
        let about = |message: &str| format!("sinkgroup {name:?}: {message}");
        if members.is_empty() {
            let finding = Finding::error(group.span_of(&["sinks"]), about("it has no sink"));
            findings.add(finding.help(suggest::help("", &defined, "sinks")));
        }
        let mut channels = Vec::new();
        for (index, member) in members.iter().enumerate().take_while(|(index, _)| *index <= defined.len()) {
            let error = |message: String| Finding::error(group.span_of_link("sinks", index), about(&message));
            match (sinks.iter().find(|sink| sink.entry.key == *member), group_of.insert(member, name)) {
                (None, _) => findings.add(
                    error(format!("sink {member:?} is not defined")).help(suggest::help(member, &defined, "sinks")),
                ),
                (_, Some(other)) => findings.add(error(format!("sink {member:?} is already in sinkgroup {other:?}"))),
                (Some(sink), None) => channels.extend(sink.channels.iter().flatten()),
            }
        }
        if let Some(other) = channels.iter().find(|channel| **channel != channels[0]) {
            let message = format!("its sinks drain different channels, {:?} and {other:?}", channels[0]);
            let help = "only sinks of one channel can stand in for one another; each channel is drained on its own";
            findings.add(Finding::warning(group.span_of(&["sinks"]), about(&message)).help(help.to_owned()));
        }
    }
}
