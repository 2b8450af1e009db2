//! Keys whose value is the name of a preset, or a table that spells things out.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, MapAccess, Visitor};

pub trait NameOrTable: Sized {
    type Table: DeserializeOwned;

    /// All the forms, for error messages.
    const EXPECTED: &str;

    /// `name` is in lower case.
    fn from_name(name: &str) -> Option<Self>;

    fn from_table(table: Self::Table) -> Result<Self, String>;
}

pub fn deserialize<'de, T: NameOrTable, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_any(Either(PhantomData))
}

struct Either<T>(PhantomData<T>);

impl<'de, T: NameOrTable> Visitor<'de> for Either<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<T, E> {
        T::from_name(&name.trim().to_lowercase())
            .ok_or_else(|| E::custom(format!("{name:?} is not one of {}", T::EXPECTED)))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::from_table(T::Table::deserialize(MapAccessDeserializer::new(map))?).map_err(A::Error::custom)
    }
}
