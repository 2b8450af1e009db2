use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::flow::Keys;
use crate::segment_log::{Names, Settings, Topic, Values};
use crate::units::Mode;

/// Each keeps three files open.
const MAX_PARTITIONS: u32 = 256;

#[derive(Clone, Debug)]
pub struct Options {
    pub(super) topic: Topic,
    pub(super) partitions: u32,
    pub(super) file_mode: u32,
    pub(super) settings: Values,
}

#[derive(Deserialize, JsonSchema)]
struct Own {
    /// The folder that holds a folder for each partition, as a broker's `log.dirs` does.
    dir: PathBuf,
    /// The topic's name: up to 249 of the characters `A-Z a-z 0-9 . _ -`.
    topic: String,
    /// The number of the topic's partitions.
    #[schemars(range(min = 1, max = MAX_PARTITIONS))]
    #[serde(default = "one_partition")]
    partitions: u32,
    /// The permissions of new files. Default: `"0640"`.
    file_mode: Option<Mode>,
}

fn one_partition() -> u32 {
    1
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let (own, given) = (keys.read::<Own>(), keys.read::<BrokerKeys>());
        let (own, settings) = (own?, given?.into_values(keys));
        let partitions = own.partitions;
        if !(1..=MAX_PARTITIONS).contains(&partitions) {
            keys.error("partitions", format!("partitions must be between 1 and {MAX_PARTITIONS}"));
        }
        let topic = Topic { log_dir: own.dir, name: own.topic };
        topic.mistakes().for_each(|(key, why)| keys.error(key, why));
        Some(Self { topic, partitions, file_mode: own.file_mode.map_or(0o640, |mode| mode.0), settings })
    }

    pub fn local_outputs(&self) -> Vec<String> {
        (0..self.partitions.min(MAX_PARTITIONS)).map(|number| self.topic.glob(number)).collect()
    }
}

/// The settings that the file gives, by their names on a broker.
struct BrokerKeys(BTreeMap<String, Text>);

impl BrokerKeys {
    fn into_values(self, keys: &mut impl Keys) -> Values {
        let mut values = Values::new();
        for names in Settings::NAMES {
            let mut winner = None;
            for &(key, unit) in names.broker {
                match self.0.get(key).map(|text| Settings::normalize(names.topic, &text.0, unit)) {
                    Some(Err(why)) => keys.error(key, format!("{key}: {why}")),
                    Some(Ok(value)) => match winner {
                        Some(winner) => keys.warn(key, format!("{key} has no effect, because {winner} comes first")),
                        None => {
                            winner = Some(key);
                            values.insert(names.topic.into(), value);
                        }
                    },
                    None => {}
                }
            }
        }
        if let Err(why) = Settings::default().with(&values) {
            keys.error("log.cleaner.max.compaction.lag.ms", why);
        }
        values
    }
}

impl<'de> Deserialize<'de> for BrokerKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static NAMES: LazyLock<Vec<&str>> =
            LazyLock::new(|| Settings::NAMES.iter().flat_map(|names| names.broker).map(|(name, _)| *name).collect());

        struct Table;

        impl<'de> Visitor<'de> for Table {
            type Value = BrokerKeys;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<BrokerKeys, A::Error> {
                Deserialize::deserialize(de::value::MapAccessDeserializer::new(map)).map(BrokerKeys)
            }
        }

        deserializer.deserialize_struct("BrokerKeys", &NAMES, Table)
    }
}

impl JsonSchema for BrokerKeys {
    fn schema_name() -> Cow<'static, str> {
        "BrokerKeys".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let keys = Settings::NAMES.iter().flat_map(|names| {
            names.broker.iter().enumerate().map(|(rank, (key, _))| (key.to_string(), describe(names, rank)))
        });
        json_schema!({ "type": "object", "properties": keys.collect::<Map<_, _>>() })
    }
}

/// The schema of one of a setting's names on a broker.
fn describe(names: &Names, rank: usize) -> Value {
    let text = Settings::default().get(names.topic).unwrap_or_default();
    let default = text.parse().unwrap_or(Value::String(text));
    let mut schema = match (Settings::range(names.topic), &default) {
        (Some(range), _) => {
            let title = if names.topic.ends_with(".ms") { "integer or duration" } else { "integer or size" };
            let mut schema = json!({ "title": title, "type": ["integer", "string"], "minimum": range.start() });
            if *range.end() < i64::MAX {
                schema["maximum"] = json!(range.end());
            }
            schema
        }
        (None, Value::Bool(_)) => json!({ "type": "boolean" }),
        (None, Value::Number(_)) => json!({ "type": "number", "minimum": 0, "maximum": 1 }),
        _ if names.topic == "cleanup.policy" => json!({ "type": "array", "items": { "type": "string" } }),
        _ => json!({ "type": "string" }),
    };
    if rank == 0 {
        schema["description"] = format!("{} On a topic: `{}`.", names.meaning.trim(), names.topic).into();
        schema["default"] = default;
    } else {
        let earlier = names.broker[..rank].iter().map(|(key, _)| format!("`{key}`")).collect::<Vec<_>>();
        schema["description"] = format!("Takes the place of {}, unless that is set.", earlier.join(" or ")).into();
    }
    schema
}

/// Any value, as a broker's properties file would have it.
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number or a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<String, E> {
        Ok(truth.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<String, A::Error> {
        Ok(Vec::<String>::deserialize(de::value::SeqAccessDeserializer::new(items))?.join(","))
    }

    /// In TOML, `compression.type = ...` makes `compression` a table.
    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<String, A::Error> {
        match (table.next_entry::<String, String>()?, table.next_key::<String>()?) {
            (Some((key, value)), None) if key == "type" => Ok(value),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}
