//! The likely fix for a name that we do not know.

use std::cmp::Reverse;

/// What Flume puts before some of a component's keys.
pub const FLUME_PREFIXES: &[&str] = &["hdfs", "sink", "kafka"];

/// Names from Flume and other agents, folded, that differ from ours by more than their spelling.
const SYNONYMS: &[(&str, &str)] = &[
    ("codec", "compression"),
    ("dir", "path"),
    ("directory", "path"),
    ("directory", "dir"),
    ("file", "tail"),
    ("filegroups", "paths"),
    ("fileroll", "file"),
    ("filetype", "compression"),
    ("include", "paths"),
    ("inputcharset", "encoding"),
    ("inputs", "sources"),
    ("outputs", "sinks"),
    ("proxyuser", "user"),
    ("roundunit", "round"),
    ("roundvalue", "round"),
    ("skiptoend", "start_at"),
    ("taildir", "tail"),
    ("webhdfs", "hdfs"),
];

/// Flume's keys, folded, that have no counterpart, and why.
const UNNEEDED: &[(&str, &str)] = &[
    ("batchsize", "batches size themselves"),
    ("checkpointdir", "state is kept in data_dir"),
    ("keepalive", "a full channel waits for as long as it takes"),
    ("minblockreplicas", "replication never rolls a file"),
    ("positionfile", "positions are kept in data_dir"),
    ("transactioncapacity", "batches size themselves"),
    ("uselocaltimestamp", "an event with no time of its own gets the time at which it was read"),
    ("writeformat", "files are plain text"),
];

/// A name without its letter case, blanks, hyphens and underscores.
pub fn fold(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn fold_key(key: &str) -> String {
    fold(key.split_once('.').filter(|(prefix, _)| FLUME_PREFIXES.contains(prefix)).map_or(key, |(_, rest)| rest))
}

/// The name in `known` that `name` was most likely meant to be.
pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = fold_key(name);
    let find = |test: &dyn Fn(&str) -> bool| known.iter().copied().find(|known| test(known));
    let by_distance = || {
        let tolerance = (name.len() / 3).clamp(1, 3);
        let folded = known.iter().map(|&known| (fold(known), known));
        folded
            .filter(|(folded, _)| folded.len().abs_diff(name.len()) <= tolerance)
            .map(|(folded, known)| (strsim::osa_distance(&name, &folded), known))
            .filter(|&(distance, _)| distance <= tolerance)
            // On a tie, a letter left out is the likelier slip.
            .min_by_key(|&(distance, known)| (distance, Reverse(known.len())))
            .map(|(_, known)| known)
    };
    find(&|known| fold(known) == name)
        .or_else(|| find(&|known| SYNONYMS.contains(&(&name, known))))
        .or_else(by_distance)
        .or_else(|| find(&|known| name.len() > 3 && fold(known).contains(&name)))
}

/// Offers the nearest of `known`, or else lists them as `plural`.
pub fn help(name: &str, known: &[&str], plural: &str) -> String {
    match nearest(name, known) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None if known.is_empty() => format!("there are no {plural}"),
        None => format!("the {plural} are: {}", known.join(", ")),
    }
}

pub fn help_for_key(key: &str, known: &[&str]) -> String {
    let folded = fold_key(key);
    match UNNEEDED.iter().find(|(name, _)| *name == folded) {
        Some((_, reason)) if !known.iter().any(|known| fold(known) == folded) => format!("remove it: {reason}"),
        _ => help(key, known, "keys here"),
    }
}
