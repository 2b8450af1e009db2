//! The `parse` interceptor.

use serde_json::{Value, json};

use super::result_of;

/// The objects that the lines become. A line that does not fit is `null`.
#[track_caller]
fn parsed(keys: &str, lines: &[&[u8]]) -> Vec<Value> {
    let output = result_of(
        &format!("{{ type = 'parse', on_invalid = 'keep', {keys} }}"),
        [&lines.join(&b'\n')[..], b"\n"].concat(),
    );
    let value = |(after, before): (&[u8], &&[u8])| {
        if after == *before { Value::Null } else { serde_json::from_slice(after).unwrap() }
    };
    output.split(|&byte| byte == b'\n').zip(lines).map(value).collect()
}

#[test]
fn nginx_lines() {
    let lines: [&[u8]; 7] = [
        br#"10.0.0.1 - - [18/Oct/2015:18:01:47 +0200] "GET /a?b=[c] HTTP/1.1" 200 612 "-" "curl/8.5.0"  "#,
        br#"::1 - jo ann [18/Oct/2015:18:01:47 +0200] "\x16\x03\xFC\x22" 400 0 "http://\xE4\xB8\xAD/" "a\x5Cb" "1.2.3.4, 5.6.7.8""#,
        b"h - - [18/Oct/2015:18:01:47 +0200] \"\" 499 0 \"\xff\" \"\t\xc3\xa9\"",
        br#"h - - [18/Oct/2015:18:01:47 +0200] "GET /" OK 0 "-" "-""#,
        br#"h - - [18/Oct/2015:18:01:47 +0200] "GET /" 200 0 "-" "-" more"#,
        br#"h - - [18/Oct/2015:18:01:47 +0200] "GET /" 200 0 "-" "cut\"#,
        b"",
    ];
    let objects = parsed("format = 'nginx'", &lines);
    let first = json!({
        "remote_addr": "10.0.0.1", "remote_user": "-", "time_local": "18/Oct/2015:18:01:47 +0200",
        "request": "GET /a?b=[c] HTTP/1.1", "status": 200, "body_bytes_sent": 612, "http_referer": "-",
        "http_user_agent": "curl/8.5.0",
    });
    assert_eq!(objects[0], first);
    let second = ["remote_user", "request", "http_referer", "http_user_agent", "http_x_forwarded_for"]
        .map(|key| &objects[1][key]);
    assert_eq!(second, ["jo ann", "\u{16}\u{3}\\xFC\"", "http://\u{4e2d}/", r"a\b", "1.2.3.4, 5.6.7.8"]);
    assert_eq!(["request", "http_referer", "http_user_agent"].map(|key| &objects[2][key]), ["", r"\xFF", "\t\u{e9}"]);
    assert_eq!(objects[3..], [Value::Null, Value::Null, Value::Null, Value::Null]);
}

#[test]
fn a_lone_special_byte_in_any_field_is_escaped() {
    for user in ["a\"b", "a\tb", "a\u{e9}b", &format!("{}\"", "long".repeat(200))] {
        let line = format!(r#"h - {user} [18/Oct/2015:18:01:47 +0200] "GET /" 200 0 "-" "-""#);
        assert_eq!(parsed("format = 'nginx'", &[line.as_bytes()])[0]["remote_user"], user);
    }
}

#[test]
fn apache_lines() {
    let lines: [&[u8]; 2] = [
        br#"127.0.0.1 - frank [10/Oct/2000:13:55:36 -0700] "GET /a\" b HTTP/1.0" 304 -"#,
        br#"127.0.0.1 - - [10/Oct/2000:13:55:36 -0700] "GET / HTTP/1.0" 200 5 "-" "say \"hi\" \\""#,
    ];
    let objects = parsed("format = 'apache'", &lines);
    let common = json!({
        "remote_addr": "127.0.0.1", "remote_ident": "-", "remote_user": "frank", "time_local": "10/Oct/2000:13:55:36 -0700",
        "request": "GET /a\" b HTTP/1.0", "status": 304, "body_bytes_sent": null,
    });
    assert_eq!(objects[0], common);
    assert_eq!(objects[1]["http_user_agent"], r#"say "hi" \"#);
}

#[test]
fn a_log_format_is_taken_as_the_server_has_it() {
    let nginx = r#"log_format = '''log_format timed escape=default '$time_local ${host}|$upstream_addr '
                     '$upstream_response_time rt=$request_time $cost';''', numbers = ['cost']"#;
    let line = b"18/Oct/2015:18:01:47 +0200 a.example|u:1, u:2 : u:3 0.1, 0.2 rt=0.350 7 ";
    let expected = json!({
        "time_local": "18/Oct/2015:18:01:47 +0200", "host": "a.example", "upstream_addr": "u:1, u:2 : u:3",
        "upstream_response_time": "0.1, 0.2", "request_time": 0.35, "cost": 7,
    });
    assert_eq!(parsed(nginx, &[line]), [expected]);

    let apache = r#"log_format = 'LogFormat "%v:%p %a %h \"%U%q\" %D%% %{X-Trace-Id}i" mine'"#;
    let expected = json!({
        "server_name": "www", "server_port": 443, "remote_addr": "a", "remote_addr_2": "b", "request_uri": "/x?y",
        "request_time_us": 12, "http_x_trace_id": "t 1",
    });
    assert_eq!(parsed(apache, &[br#"www:443 a b "/x?y" 12% t 1"#]), [expected]);
}

#[test]
fn named_groups_become_members() {
    let keys = r"regex = '^(?<level>[A-Z]+) (took (?<took_ms>\S+) )?(?<text>.*)', numbers = ['took_ms']";
    let expected = [
        json!({ "level": "INFO", "took_ms": 12, "text": "\"a\\n\"" }),
        json!({ "level": "INFO", "took_ms": "007", "text": "" }),
        json!({ "level": "WARN", "took_ms": null, "text": "1" }),
        Value::Null,
    ];
    assert_eq!(parsed(keys, &[br#"INFO took 12 "a\n""#, b"INFO took 007 ", b"WARN 1", b"other"]), expected);
}
