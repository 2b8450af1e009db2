//! Which components a new agent file leaves running.

use std::collections::BTreeSet;

use crate::config::AgentConfig;

/// The names of the components that are the same in two agent files, as is all that they hold on to.
#[derive(Debug, Default)]
pub(super) struct Kept {
    pub sources: BTreeSet<String>,
    pub channels: BTreeSet<String>,
    pub sinks: BTreeSet<String>,
}

impl Kept {
    pub fn between(old: &AgentConfig, new: &AgentConfig) -> Self {
        let is_same_reserve = old.min_free_bytes == new.min_free_bytes;
        // A change of capacity alone is made in the running channel.
        let channels = new.channels.iter().filter(|channel| {
            if channel.options.is_shared() {
                // It is a member of its group only while it has a sink.
                let is_drained = |config: &AgentConfig| config.sinks.iter().any(|sink| sink.channel == channel.name);
                return is_drained(old) == is_drained(new)
                    && old.channels.iter().any(|old| (&old.name, old.digest) == (&channel.name, channel.digest));
            }
            (is_same_reserve || !channel.options.uses_disk())
                && old
                    .channels
                    .iter()
                    .any(|old| old.name == channel.name && old.options.is_same_store(&channel.options))
        });
        let channels: BTreeSet<_> = channels.map(|channel| channel.name.clone()).collect();
        let sources = new.sources.iter().filter(|source| {
            source.channels.iter().all(|name| channels.contains(name))
                && old.sources.iter().any(|old| (&old.name, old.digest) == (&source.name, source.digest))
        });
        let sinks = new.sinks.iter().filter(|sink| {
            is_same_reserve
                && channels.contains(&sink.channel)
                && is_alone(old, &sink.channel) == is_alone(new, &sink.channel)
                && old.sinks.iter().any(|old| (&old.name, old.digest) == (&sink.name, sink.digest))
        });
        let mut sinks: BTreeSet<_> = sinks.map(|sink| sink.name.clone()).collect();
        // The members of a group stay or go together. A group that stays has the same members in both files.
        for (these, others) in [(old, new), (new, old)] {
            for group in &these.groups {
                let is_same =
                    others.groups.iter().any(|other| (&other.name, other.digest) == (&group.name, group.digest));
                if !is_same || !group.sinks.iter().all(|name| sinks.contains(name)) {
                    sinks.retain(|name| !group.sinks.contains(name));
                }
            }
        }
        Self { sources: sources.map(|source| source.name.clone()).collect(), sinks, channels }
    }

    /// What goes from `old` to `new`, in words.
    pub fn describe(&self, old: &AgentConfig, new: &AgentConfig) -> String {
        let mut changes = Vec::new();
        let mut compare = |kind: &str, kept: &BTreeSet<String>, [old, new]: [Vec<(&String, u64)>; 2]| {
            for (name, digest) in &new {
                match old.iter().find(|(known, _)| known == name) {
                    None => changes.push(format!("added {kind} {name}")),
                    Some(_) if !kept.contains(*name) => changes.push(format!("restarted {kind} {name}")),
                    Some((_, known)) if known != digest => changes.push(format!("resized {kind} {name}")),
                    Some(_) => {}
                }
            }
            let gone = old.iter().filter(|(name, _)| new.iter().all(|(known, _)| known != name));
            changes.extend(gone.map(|(name, _)| format!("removed {kind} {name}")));
        };
        let both = [old, new];
        compare(
            "source",
            &self.sources,
            both.map(|all| all.sources.iter().map(|one| (&one.name, one.digest)).collect()),
        );
        compare(
            "channel",
            &self.channels,
            both.map(|all| all.channels.iter().map(|one| (&one.name, one.digest)).collect()),
        );
        compare("sink", &self.sinks, both.map(|all| all.sinks.iter().map(|one| (&one.name, one.digest)).collect()));
        if changes.is_empty() { "no component has changed".into() } else { changes.join(", ") }
    }
}

/// Whether just one sink drains the channel.
pub(super) fn is_alone(config: &AgentConfig, channel: &str) -> bool {
    config.sinks.iter().filter(|sink| sink.channel == channel).count() == 1
}
