//! Flume's source types.

use super::component::Component;
use super::exec;
use super::types::Type;

pub const TYPES: &[Type] = &[
    // One line a type.
    Type { alias: "exec", class: "source.ExecSource", translate: exec::translate },
    Type { alias: "seq", class: "source.SequenceGeneratorSource", translate: seq },
    Type { alias: "spooldir", class: "source.SpoolDirectorySource", translate: super::spooldir::translate },
    Type { alias: "taildir", class: "source.taildir.TaildirSource", translate: super::taildir::translate },
];

fn seq(source: &Component) {
    source.set("type", "seq");
    source.set("total_events", source.number("totalEvents").map(|total| total.with(total.value.max(0))));
    source.without_effect(&["backoffSleepIncrement", "batchSize", "maxBackoffSleep"]);
}
