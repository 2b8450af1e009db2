//! Flume's `${...}`, rewritten so that only references to the environment are left, in native form.

use std::env;

use super::file::File;
use crate::config::env::{closing_brace, escape};

const MAX_NESTING: usize = 8;
/// Of all that the references in a file stand for.
pub const MAX_TOTAL_BYTES: usize = 16 << 20;
const ENV_RESOLVER: &str = "org.apache.flume.node.EnvVarResolverProperties";

pub struct Resolver<'a> {
    pub file: &'a File,
    pub agent: &'a str,
    /// The names that stand for nothing, and so stay as they are written.
    pub unresolved: Vec<String>,
}

impl Resolver<'_> {
    pub fn template(&mut self, mut text: &str, depth: usize) -> Result<String, String> {
        let left = self.file.reference_bytes.get().checked_sub(text.len() + 16);
        self.file.reference_bytes.set(left.unwrap_or(0));
        if left.is_none() {
            return Err("the references in this file stand for more than the limit of 16 MiB".into());
        }
        if depth > MAX_NESTING {
            return Err(format!("references lead in a circle, or deeper than the limit of {MAX_NESTING}"));
        }
        let mut template = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                let (word, rest) = rest.split_at(rest.find('$').unwrap_or(rest.len()));
                template.extend([before, &escape(&format!("${{{word}"))]);
                text = rest;
                continue;
            }
            let Some(end) = closing_brace(rest) else { break };
            template.extend([before, &self.reference(&rest[..end], depth + 1)?]);
            text = &rest[end + 1..];
        }
        Ok(template + &escape(text))
    }

    fn reference(&mut self, reference: &str, depth: usize) -> Result<String, String> {
        let is_whole = |name: &str| name.matches('{').count() == name.matches('}').count();
        let split = reference.match_indices(":-").take(MAX_NESTING).find(|(at, _)| is_whole(&reference[..*at]));
        let name = self.template(split.map_or(reference, |(at, _)| &reference[..at]), depth)?;
        let name = if name.contains("${") { self.file.expand(name, &(0..0)).unwrap_or_default() } else { name };
        let default = split.map(|(at, _)| self.template(&reference[at + 2..], depth)).transpose()?;
        let from_environment = |name: &str| match &default {
            Some(default) => format!("${{env:{name}:-{default}}}"),
            None => format!("${{env:{name}}}"),
        };
        let (kind, key) = name.split_once(':').unwrap_or_default();
        match &*kind.to_ascii_lowercase() {
            "env" => return Ok(from_environment(key)),
            "sys" => {
                let missing = || format!("the system property {key} is not set; give it with -D{key}=VALUE");
                return self.system_property(key).or(default).ok_or_else(missing);
            }
            "date" => return today(key),
            "java" => return Err(format!("${{{name}}} describes a JVM, and there is none; write the text out")),
            _ => {}
        }
        if let Some(variable) = self.filtered(&name)? {
            return Ok(from_environment(variable));
        }
        if let Some(property) = self.file.take(&name) {
            return self.template(&property.value, depth);
        }
        let reads_environment = self.file.defines.get("propertiesImplementation").is_some_and(|it| it == ENV_RESOLVER);
        if reads_environment && env::var_os(&name).is_some() {
            return Ok(from_environment(&name));
        }
        Ok(default.unwrap_or_else(|| {
            self.unresolved.push(name);
            escape(&format!("${{{reference}}}"))
        }))
    }

    fn system_property(&self, key: &str) -> Option<String> {
        self.file.defines.get(key).map(|value| escape(value)).or_else(|| match key {
            "user.home" => Some("${env:HOME}".into()),
            "user.name" => whoami::username().ok(),
            "user.dir" => env::current_dir().ok().map(|dir| escape(&dir.to_string_lossy())),
            "java.io.tmpdir" => Some("/tmp".into()),
            "file.separator" => Some("/".into()),
            _ => None,
        })
    }

    /// The variable that `filter['VARIABLE']` names, if `filter` is a config filter.
    fn filtered<'n>(&self, name: &'n str) -> Result<Option<&'n str>, String> {
        let Some((filter, key)) = name.strip_suffix(']').and_then(|name| name.split_once('[')) else { return Ok(None) };
        let Some(kind) = self.file.take(&format!("{}.configfilters.{filter}.type", self.agent)) else {
            return Ok(None);
        };
        if kind.value.eq_ignore_ascii_case("env") || kind.value.ends_with(".EnvironmentVariableConfigFilter") {
            return Ok(Some(key.trim_matches(['\'', '"'])));
        }
        Err(format!(
            "shipper has no config filter of type {:?}; put the secret in the agent's environment and write ${{env:NAME}}",
            kind.value
        ))
    }
}

/// The time of loading, in the notation of Java's `SimpleDateFormat`.
fn today(pattern: &str) -> Result<String, String> {
    let fields = [("yyyy", "%Y"), ("yy", "%y"), ("MM", "%m"), ("dd", "%d"), ("HH", "%H"), ("mm", "%M"), ("ss", "%S")];
    let now = jiff::ZonedDateTime::now();
    let fill = |text: String, (java, field): (&str, &str)| text.replace(java, &now.strftime(field).to_string());
    let text = fields.into_iter().fold(pattern.to_owned(), fill);
    if text.is_empty() || text.contains(|c: char| c.is_ascii_alphabetic() || c == '\'') {
        return Err(format!("${{date:{pattern}}} may hold only yyyy, yy, MM, dd, HH, mm, ss and punctuation"));
    }
    Ok(text)
}
