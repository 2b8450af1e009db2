//! The reference page and the JSON Schemas, made from the option types.
//!
//! Only the tests call this, so the linker leaves it, and the options' doc comments, out of the binary.

mod json;
mod key;
mod page;

use std::fmt::Display;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

use self::key::Key;
use super::Settings;
use super::agent::{AgentKeys, SinkLink, SourceLinks};
use super::de::Reading;
use super::groups::{self, Members};
use super::routing::RoutingKeys;
use super::tree::{Node, Value};
use crate::channel::ChannelOptions;
use crate::flow::Keys;
use crate::interceptor::{InterceptorOptions, SelectorOptions};
use crate::sink::SinkOptions;
use crate::source::SourceOptions;

/// The path of each file in the project, and its text.
pub fn files() -> [(&'static str, String); 3] {
    let (agent, settings) = (collect(|keys| keys.read::<AgentKeys>()), collect(|keys| keys.read::<Settings>()));
    let roles = [
        Role::new("source", SourceOptions::TYPES, |kind, keys| {
            keys.read::<SourceLinks>();
            SourceOptions::read(kind, keys);
            keys.read::<RoutingKeys>()
        }),
        Role::new("interceptor", InterceptorOptions::TYPES, InterceptorOptions::read)
            .within("In a source's list `interceptors`"),
        Role::new("selector", SelectorOptions::TYPES, |kind, keys| SelectorOptions::read(kind, keys, None))
            .within("As a source's `selector`"),
        Role::new("channel", ChannelOptions::TYPES, ChannelOptions::read),
        Role::new("sink", SinkOptions::TYPES, |kind, keys| {
            keys.read::<SinkLink>();
            SinkOptions::read(kind, keys)
        }),
        Role::new("sinkgroup", groups::TYPES, |kind, keys| {
            keys.read::<Members>();
            groups::read(kind, keys)
        }),
    ];
    [
        ("docs/reference.md", page::render(&agent, &roles, &settings)),
        ("docs/agent.schema.json", json::agent_file(&agent, &roles)),
        ("docs/settings.schema.json", json::settings_file(&settings)),
    ]
}

/// Sources, channels or sinks, with the keys of each type.
struct Role {
    name: &'static str,
    /// Where its tables go, if not under the agent.
    place: Option<&'static str>,
    types: Vec<(&'static str, Vec<Key>)>,
}

impl Role {
    fn new<O>(name: &'static str, types: &[&'static str], read: impl Fn(&'static str, &mut Collector) -> O) -> Self {
        Self { name, place: None, types: types.iter().map(|&kind| (kind, collect(|keys| read(kind, keys)))).collect() }
    }

    fn within(self, place: &'static str) -> Self {
        Self { place: Some(place), ..self }
    }
}

fn collect<O>(read: impl FnOnce(&mut Collector) -> O) -> Vec<Key> {
    let mut collector = Collector(Vec::new());
    read(&mut collector);
    collector.0
}

/// Stands in for a file, and notes the keys that it is asked for.
struct Collector(Vec<Key>);

impl Keys for Collector {
    fn read<T: DeserializeOwned + JsonSchema>(&mut self) -> Option<T> {
        let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut keys = Key::all_of(&key::tidy(generator.into_root_schema_for::<T>().to_value()));
        // A schema sorts its keys by name. Serde has them in the order that their author chose.
        let empty = Node { span: 0..0, value: Value::Table(Vec::new()) };
        let reading = Reading::new(&empty);
        let _ = reading.attempt::<T>();
        keys.sort_by_key(|key| reading.fields.borrow().iter().position(|&field| field == key.name));
        self.0.extend(keys);
        None
    }

    fn has(&self, _: &str) -> bool {
        false
    }

    fn error(&mut self, _: &str, _: impl Display) {}

    fn warn(&mut self, _: &str, _: impl Display) {}
}
