//! The client properties that an agent file passes through.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::client;
use super::java_names::{Meaning, translate};
use crate::flow::Keys;

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Producer,
    Consumer,
}

/// Values by their dotted names: as written, or after [`Properties::resolve`] as librdkafka has them.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "BTreeMap<String, Value>")]
pub struct Properties(pub BTreeMap<String, String>);

crate::units::written_as!(Properties, { "type": "object" });

impl From<BTreeMap<String, Value>> for Properties {
    fn from(table: BTreeMap<String, Value>) -> Self {
        let mut properties = Self::default();
        table.into_iter().for_each(|(name, value)| properties.add(name, value));
        properties
    }
}

/// Some values are secrets.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Role {
    /// The key of its table of properties.
    pub fn key(self) -> &'static str {
        match self {
            Self::Producer => "producer",
            Self::Consumer => "consumer",
        }
    }

    /// Whether Java's client or librdkafka has a property of this name.
    pub fn has_property(self, name: &str) -> bool {
        match translate(self, name, "", &BTreeMap::new()) {
            Meaning::Sets(pairs) => pairs.iter().all(|(name, _)| client::knows_property(name)),
            Meaning::NoEffect(_) | Meaning::Refused(_) => true,
        }
    }
}

impl Properties {
    /// In TOML, `linger.ms = 5` makes `linger` a table.
    fn add(&mut self, name: String, value: Value) {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match value {
            Value::Object(table) => table.into_iter().for_each(|(key, value)| self.add(format!("{name}.{key}"), value)),
            Value::Array(items) => drop(self.0.insert(name, items.iter().map(text).collect::<Vec<_>>().join(","))),
            _ => drop(self.0.insert(name, text(&value))),
        }
    }

    /// Translates Java's names, and reports the properties that are wrong or have no effect.
    pub fn resolve(&self, role: Role, keys: &mut impl Keys) -> Self {
        let mut resolved = Self::default();
        for (name, value) in &self.0 {
            let key = format!("{}.{name}", role.key());
            // A finding shows the line that it points at.
            let (place, value) = if is_secret(name) { ("type", &**value) } else { (&*key, value.trim()) };
            match translate(role, name, value, &self.0) {
                Meaning::Sets(pairs) => {
                    for (name, value) in pairs {
                        if let Err(why) = client::check_property(&name, &value) {
                            keys.error(place, format!("{key}: {why}"));
                        }
                        resolved.0.insert(name, value);
                    }
                }
                Meaning::NoEffect(why) => keys.warn(place, format!("{key} has no effect: {why}")),
                Meaning::Refused(why) => keys.error(place, format!("{key}: {why}")),
            }
        }
        resolved.check_security(role, keys);
        resolved
    }

    fn check_security(&mut self, role: Role, keys: &mut impl Keys) {
        let key = format!("{}.security.protocol", role.key());
        self.0.entry("sasl.mechanism".into()).and_modify(|mechanism| mechanism.make_ascii_uppercase());
        let has = |name: &str| self.0.contains_key(name);
        let protocol = self.0.get("security.protocol").map(|name| name.to_ascii_uppercase()).unwrap_or_default();
        if protocol.starts_with("SASL") {
            if !self.0.get("sasl.mechanism").is_some_and(|mechanism| MECHANISMS.contains(&&**mechanism)) {
                let choices = MECHANISMS.join(", ");
                keys.error(
                    &key,
                    format!("set sasl.mechanism to one of {choices}; Kerberos and OAuth are not supported"),
                );
            } else if !has("sasl.username") || !has("sasl.password") {
                keys.error(&key, "set sasl.jaas.config, or sasl.username and sasl.password");
            }
        } else if has("sasl.password") {
            keys.warn("type", format!("the SASL login has no effect unless {key} is SASL_SSL or SASL_PLAINTEXT"));
        }
        if !protocol.ends_with("SSL") && self.0.keys().any(|name| name.starts_with("ssl.")) {
            keys.warn("type", format!("nothing is encrypted unless {key} is SSL or SASL_SSL"));
        }
    }
}

pub fn is_secret(name: &str) -> bool {
    ["pass", "secret", "jaas", "key.pem", "keystore.key"].iter().any(|part| name.contains(part))
}
