//! Flume's source types.

use super::exec;
use super::types::Type;

pub const TYPES: &[Type] = &[
    // One line a type.
    Type { alias: "exec", class: "source.ExecSource", translate: exec::translate },
];
