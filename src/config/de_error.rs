//! Serde's errors, tied to the value at fault and put in the words of an agent file.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use super::suggest;
use super::tree::Field;

#[derive(Debug)]
pub struct Error<'a> {
    pub problem: Problem,
    /// The innermost value that was being read.
    pub at: Option<Field<'a>>,
}

#[derive(Debug)]
pub enum Problem {
    Missing(&'static str),
    UnknownKey(String, &'static [&'static str]),
    Invalid { message: String, help: Option<String> },
}

impl<'a> Error<'a> {
    pub fn invalid(message: String, help: Option<String>) -> Self {
        Self { problem: Problem::Invalid { message, help }, at: None }
    }

    pub fn wrong_kind(expected: &str) -> Self {
        Self::invalid(format!("expected {expected}"), None)
    }

    pub fn or_at(self, field: &Field<'a>) -> Self {
        Self { at: self.at.or_else(|| Some(field.clone())), ..self }
    }
}

impl de::Error for Error<'_> {
    fn custom<T: Display>(message: T) -> Self {
        Self::invalid(message.to_string(), None)
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Str(text) => format!("the text {text:?}"),
            Unexpected::Signed(number) => format!("the number {number}"),
            Unexpected::Float(number) => format!("the number {number:?}"),
            Unexpected::Bool(truth) => truth.to_string(),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "a table".into(),
            other => other.to_string(),
        };
        Self::wrong_kind(&format!("{}, not {found}", in_plain_words(&expected.to_string())))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(text: &str, variants: &'static [&'static str]) -> Self {
        Self::invalid(format!("unknown value {text:?}"), Some(suggest::help(text, variants, "values")))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self { problem: Problem::UnknownKey(key.into(), known), at: None }
    }

    fn missing_field(key: &'static str) -> Self {
        Self { problem: Problem::Missing(key), at: None }
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::invalid(format!("{key} is given twice"), None)
    }
}

/// Serde names what it expects by Rust's types.
fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a boolean" => "true or false",
        "a string" | "path string" => "text in quotes",
        "a sequence" => "a list such as [\"a\", \"b\"]",
        "a map" => "a table",
        "f32" | "f64" => "a number",
        "i64" => "a whole number",
        "i32" => "a whole number of at most 2147483647",
        "u64" | "usize" => "a whole number, 0 or more",
        "u32" => "a whole number from 0 to 4294967295",
        "u16" => "a whole number from 0 to 65535",
        "u8" => "a whole number from 0 to 255",
        _ if expected.starts_with("a nonzero u") => "a whole number, 1 or more",
        _ => expected,
    }
}

impl Display for Error<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.problem {
            Problem::Missing(key) => write!(f, "the key {key:?} is missing"),
            Problem::UnknownKey(key, _) => write!(f, "unknown key {key:?}"),
            Problem::Invalid { message, .. } => f.write_str(message),
        }
    }
}

impl std::error::Error for Error<'_> {}
