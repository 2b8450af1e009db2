//! A record as a line of JSON.

use std::collections::BTreeMap;
use std::io;

use crate::encoding::json_string::{self, Dialect};
use crate::segment_log::PartitionDir;
use crate::segment_log::batch::Record;

/// Writes the records of one partition.
pub struct JsonLine {
    /// The line's beginning, which all records share.
    opening: String,
    /// The last record's headers as they are stored, and as JSON.
    headers: Option<(Vec<u8>, Vec<u8>)>,
}

impl JsonLine {
    pub fn new(partition: &PartitionDir) -> Self {
        let topic = serde_json::Value::from(&*partition.topic.name);
        Self { opening: format!(r#"{{"topic":{topic},"partition":{},"offset":"#, partition.number), headers: None }
    }

    pub fn push(&mut self, record: &Record, line: &mut Vec<u8>) -> io::Result<()> {
        let (fields, mut digits) = (record.fields, itoa::Buffer::new());
        line.extend_from_slice(self.opening.as_bytes());
        line.extend_from_slice(digits.format(record.offset).as_bytes());
        line.extend_from_slice(br#","timestamp":"#);
        line.extend_from_slice(digits.format(fields.time_ms).as_bytes());
        line.extend_from_slice(br#","key":"#);
        push_text(fields.key, line);
        line.extend_from_slice(br#","value":"#);
        push_text(fields.value, line);
        line.extend_from_slice(br#","headers":"#);
        match &self.headers {
            Some((stored, json)) if stored == fields.headers => line.extend_from_slice(json),
            _ => {
                let (start, text) = (line.len(), String::from_utf8_lossy);
                let headers = record.headers().map(|(name, value)| (text(name), value.map(text)));
                serde_json::to_writer(&mut *line, &headers.collect::<BTreeMap<_, _>>())?;
                let (stored, json) = self.headers.get_or_insert_default();
                fields.headers.clone_into(stored);
                line[start..].clone_into(json);
            }
        }
        line.push(b'}');
        Ok(())
    }
}

fn push_text(text: Option<&[u8]>, out: &mut Vec<u8>) {
    match text {
        Some(text) => json_string::push(text, Dialect::Lossy, out),
        None => out.extend_from_slice(b"null"),
    }
}
