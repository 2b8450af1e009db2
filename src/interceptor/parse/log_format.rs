//! The notations in which nginx and Apache describe their access logs. Both give nginx's names to the fields.

pub const NGINX: &[&str] = &[
    r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#,
    r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for""#,
];

pub const APACHE: &[&str] = &[
    r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#,
    r#"%h %l %u %t "%r" %>s %b"#,
    r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" %I %O"#,
];

/// The text before the first field, and each field's name with the text after it.
pub type Fields = (String, Vec<(String, String)>);

pub fn read(written: &str) -> Result<Fields, String> {
    let format = without_directive(written.trim())?;
    let is_nginx = format.contains('$');
    let (mut fields, mut rest): (Fields, _) = (Fields::default(), &*format);
    while !rest.is_empty() {
        let (text, after) =
            rest.split_once(if is_nginx { '$' } else { '%' }).map_or((rest, None), |(text, after)| (text, Some(after)));
        text_at_end(&mut fields).push_str(&text.replace(r#"\""#, "\"").replace(r"\t", "\t"));
        rest = match after {
            Some(after) if is_nginx => variable(after, &mut fields)?,
            Some(after) => directive(after, &mut fields)?,
            None => "",
        };
    }
    if fields.1.is_empty() {
        return Err("it has no field, such as $status for nginx or %>s for Apache".into());
    }
    Ok(fields)
}

fn text_at_end((start, fields): &mut Fields) -> &mut String {
    fields.last_mut().map_or(start, |(_, text)| text)
}

/// The format alone, if it has been pasted with its directive or as nginx's quoted pieces.
fn without_directive(text: &str) -> Result<String, String> {
    let words = || shell_words::split(text.trim_end_matches(';')).map_err(|_| "a quote is not closed".to_owned());
    Ok(match text.split_whitespace().next() {
        Some("log_format") => words()?.into_iter().skip(2).filter(|word| !word.starts_with("escape=")).collect(),
        Some("LogFormat") => words()?.into_iter().nth(1).unwrap_or_default(),
        _ if text.starts_with('\'') => words()?.concat(),
        _ => text.to_owned(),
    })
}

/// Takes the variable that `text`, which follows a `$`, begins with.
fn variable<'a>(text: &'a str, fields: &mut Fields) -> Result<&'a str, String> {
    let plain = || text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
    let (name, rest) = text.strip_prefix('{').and_then(|text| text.split_once('}')).unwrap_or_else(plain);
    if name.is_empty() {
        return Err("a $ is not followed by the name of a variable".into());
    }
    fields.1.push((name.to_owned(), String::new()));
    Ok(rest)
}

/// Takes the directive that `text`, which follows a `%`, begins with.
fn directive<'a>(text: &'a str, fields: &mut Fields) -> Result<&'a str, String> {
    let text = text.trim_start_matches(|c: char| c.is_ascii_digit() || "<>!,".contains(c));
    let (argument, text) = text.strip_prefix('{').and_then(|text| text.split_once('}')).unwrap_or(("", text));
    let mut rest = text.chars();
    let letter = rest.next().unwrap_or(' ');
    let named = |prefix: &str| format!("{prefix}{}", argument.to_lowercase().replace('-', "_"));
    let name = match (letter, argument) {
        ('%', _) => {
            text_at_end(fields).push('%');
            return Ok(rest.as_str());
        }
        ('t', "") => {
            text_at_end(fields).push('[');
            fields.1.push(("time_local".into(), "]".into()));
            return Ok(rest.as_str());
        }
        ('i', _) => named("http_"),
        ('o', _) => named("sent_http_"),
        ('C', _) => named("cookie_"),
        ('e' | 'n' | 'x', _) => named(""),
        ('T', "ms" | "us") => named("request_time_"),
        ('p', "remote") => "remote_port".into(),
        _ => apache_name(letter).ok_or_else(|| format!("%{letter} is not a directive of Apache's LogFormat"))?.into(),
    };
    fields.1.push((name, String::new()));
    Ok(rest.as_str())
}

fn apache_name(letter: char) -> Option<&'static str> {
    Some(match letter {
        'a' | 'h' => "remote_addr",
        'A' => "server_addr",
        'b' | 'B' => "body_bytes_sent",
        'D' => "request_time_us",
        'f' => "request_filename",
        'H' => "server_protocol",
        'I' => "request_length",
        'k' => "connection_requests",
        'l' => "remote_ident",
        'L' => "request_id",
        'm' => "request_method",
        'O' => "bytes_sent",
        'p' => "server_port",
        'P' => "pid",
        'q' => "query_string",
        'r' => "request",
        'R' => "handler",
        's' => "status",
        'S' => "bytes_transferred",
        't' => "time",
        'T' => "request_time",
        'u' => "remote_user",
        'U' => "uri",
        'v' | 'V' => "server_name",
        'X' => "connection_status",
        _ => return None,
    })
}
