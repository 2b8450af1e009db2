//! `flume-ng`'s command line, as people type it, respelled for the parser.

use std::ffi::OsString;

use anyhow::{Result, bail};

/// Flume's parser takes these after one dash as well as after two.
const LONG: &[&str] = &["name", "conf", "conf-file", "conf-uri", "no-reload-conf", "poll-interval", "classpath"];
/// What begins an option of the JVM, but for `-D`.
const JVM: &[&str] = &["-X", "-agentlib", "-agentpath", "-javaagent"];
const ZOOKEEPER: &[&str] = &["z", "zkConnString", "p", "zkBasePath"];
const REMOTE: &[&str] = &["a", "auth-provider", "b", "backup-directory", "user", "conf-user", "pwd", "conf-password"];
const PROVIDER: &[&str] = &["prov", "conf-provider"];
const NO_BREAK_SPACE: char = '\u{a0}';

/// `words` begin with the program's name. Those of a subcommand that Flume lacks are left as they are.
pub fn respell(mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let rest = words.split_off(words.len().min(1));
    let mut pasted: Vec<_> = rest.iter().flat_map(untangle).collect();
    match pasted.first().and_then(|word| word.to_str()) {
        Some("agent" | "check") => {}
        Some("node") => pasted[0] = "agent".into(),
        Some("version") => pasted[0] = "--version".into(),
        _ => return Ok([words, rest].concat()),
    }
    let mut pasted = pasted.into_iter().peekable();
    while let Some(word) = pasted.next() {
        let Some(mut text) = word.to_str().filter(|text| text.starts_with('-')).map(str::to_owned) else {
            words.push(word);
            continue;
        };
        // Flume's script for Windows takes `-property "a=1;b=2"`.
        if let Some(list) = pasted.next_if(|_| text == "-property") {
            words.extend(list.to_string_lossy().split(';').map(|property| format!("-D{property}").into()));
            continue;
        }
        // A blank has slipped into `- Dname=value` or `-Dflume.root.logger=INFO, console`.
        let is_cut = text == "-" || (text.starts_with("-D") && text.ends_with(','));
        if let Some(end) = pasted.next_if(|next| is_cut && !next.as_encoded_bytes().starts_with(b"-")) {
            text += &end.to_string_lossy();
        }
        words.push(option(text)?.into());
    }
    Ok(words)
}

/// Undoes what a web page or a Windows editor does to a word: long dashes, no-break spaces, a carriage return.
fn untangle(word: &OsString) -> Vec<OsString> {
    let Some(text) = word.to_str() else { return vec![word.clone()] };
    let dashes = ['\u{2013}', '\u{2014}', '\u{2212}', '-'];
    let parts: Vec<_> = text.trim_end_matches('\r').split(NO_BREAK_SPACE).filter(|part| !part.is_empty()).collect();
    if parts.len() > 1 && !parts.iter().any(|part| part.starts_with(dashes)) || text.is_empty() {
        return vec![word.clone()];
    }
    let with_plain_dashes = |part: &str| {
        let name = part.trim_start_matches(dashes);
        let count = part[..part.len() - name.len()].chars().count();
        format!("{}{name}", "-".repeat(count)).into()
    };
    parts.into_iter().map(with_plain_dashes).collect()
}

fn option(text: String) -> Result<String> {
    let bare = text.trim_start_matches('-');
    let name = bare.split('=').next().unwrap_or(bare);
    let lack = match name {
        _ if JVM.iter().any(|start| text.starts_with(start)) => return Ok(format!("--jvm-option={text}")),
        _ if LONG.contains(&name) => return Ok(format!("--{bare}")),
        _ if ZOOKEEPER.contains(&name) => "does not read its configuration from ZooKeeper",
        _ if REMOTE.contains(&name) => "does not fetch its configuration from a server",
        _ if PROVIDER.contains(&name) => "runs no Java configuration provider",
        _ => return Ok(text),
    };
    let dashes = &text[..text.len() - bare.len()];
    bail!("{dashes}{name}: shipper {lack}; save the configuration to a file, and name that with --conf-file")
}
