//! A source's channel selector.

use super::component::Component;
use super::types::is_named;

pub fn translate(source: &Component) {
    let is_replicating = |kind: &str| is_named(kind, "replicating", "channel.ReplicatingChannelSelector");
    if let Some(kind) = source.text("selector.type").filter(|kind| !is_replicating(kind)) {
        source.refuse_class("selector", &kind, &["replicating"]);
    }
}
