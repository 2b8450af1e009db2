//! The text of a file, as people really save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::findings::{Finding, Findings};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// With LF line ends, and U+FFFD for what is not UTF-8. `None` means that an error has been recorded.
pub fn read(path: &Path, findings: &mut Findings) -> Option<String> {
    let mut refuse = |message: String, help: Option<&str>| {
        findings.add(Finding::about_file(message).help(help.map(str::to_owned)));
        None
    };
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        return refuse(format!("cannot read the file: {error}"), None);
    }
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return refuse("the file is larger than the limit of 1 MiB".into(), Some("give each agent a file of its own"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return refuse("the file is binary, or UTF-16 without a byte order mark".into(), Some("save it as UTF-8"));
    }
    Some(text.replace("\r\n", "\n").replace('\r', "\n"))
}
