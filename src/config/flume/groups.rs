//! An agent's sink groups.

use super::component::Component;

pub fn translate(agent: &Component) {
    for (name, group) in agent.listed("sinkgroup") {
        group.error(&name.span, "shipper has no sink groups", "");
        group.skip_rest();
    }
}
