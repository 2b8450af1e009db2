//! What people write in the belief that a value works as in a shell or a program.

/// The endings of keys that hold a regex.
const REGEXES: [&str; 4] = ["regex", "Pattern", "matching", "Separator"];
/// The endings of other keys whose own syntax has `${name}`, `#` and quotes.
const FREE_TEXT: [&str; 3] = ["command", "replaceString", "config"];

/// A warning and its fix. `written` is the value before its escapes are read.
pub fn likely(key: &str, value: &str, written: &str, unresolved: &[String]) -> Option<(String, String)> {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
    let is_regex = ends_in(&REGEXES) || key.contains(".filegroups.");
    let is_quoted = |(open, close)| {
        let inside = value.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        inside.is_some_and(|inside: &str| !inside.contains([open, close]))
    };
    if ends_in(&FREE_TEXT) {
        None
    } else if let Some(escaped) = lost_escape(written).filter(|_| is_regex) {
        let message = format!("a single backslash disappears, as in Flume, so \\{escaped} is read as {escaped}");
        Some((message, format!("write \\\\{escaped}")))
    } else if let Some(name) = unresolved.first() {
        let help = format!("for the environment write ${{env:{name}}}, for a header %{{{name}}}");
        Some((format!("${{{name}}} stands for nothing, so it stays as written"), help))
    } else if value.contains(" #") || value.contains("\t#") {
        let message = "the # and what follows it are part of the value, as in Flume";
        Some((message.into(), "put a comment on a line of its own".into()))
    } else if !ends_in(&REGEXES) && [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')].into_iter().any(is_quoted)
    {
        Some(("the quotes are part of the value, as in Flume".into(), "remove them".into()))
    } else {
        None
    }
}

/// A character that means something else to a regex without the backslash. A dot still matches itself.
fn lost_escape(written: &str) -> Option<char> {
    let mut after_backslashes = written.split("\\\\").flat_map(|part| part.split('\\').skip(1));
    after_backslashes.find_map(|rest| rest.chars().next().filter(|&c| "dDwWsSbBpP[]()|+*?{^$".contains(c)))
}
