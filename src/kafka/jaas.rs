//! The user and password in a `sasl.jaas.config`.

use std::sync::LazyLock;

use regex::Regex;

static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"#).expect("it is valid")
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(.)").expect("it is valid"));

/// An error never repeats any of `config`.
pub fn credentials(config: &str) -> Result<[String; 2], &'static str> {
    let module = config.split_whitespace().next().unwrap_or_default();
    if !module.ends_with("PlainLoginModule") && !module.ends_with("ScramLoginModule") {
        return Err("only PlainLoginModule and ScramLoginModule are supported");
    }
    let option = |name: &str| {
        let found = OPTION.captures_iter(config).filter(|found| found[1] == *name).last()?;
        Some(ESCAPE.replace_all(found.iter().skip(2).flatten().next()?.as_str(), "$1").into_owned())
    };
    if option("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err("delegation tokens are not supported");
    }
    let both = option("username").zip(option("password"));
    both.map(Into::into).ok_or(r#"it needs username="..." and password="...""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_be_quoted_in_either_way_or_not_at_all() {
        for (options, expected) in [
            (r#"username="a" password="b c;""#, ["a", "b c;"]),
            (r#"password = 'x username="y"' username=a"#, ["a", r#"x username="y""#]),
            (r#"username="a" password="q\"\\""#, ["a", r#"q"\"#]),
        ] {
            let config = format!("org.apache.kafka.common.security.plain.PlainLoginModule required {options};");
            assert_eq!(credentials(&config).unwrap(), expected);
        }
    }

    #[test]
    fn other_logins_are_refused() {
        assert!(credentials("com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true;").is_err());
        assert!(credentials("ScramLoginModule required username=a;").is_err());
        assert!(credentials("ScramLoginModule required username=a password=b tokenauth=true;").is_err());
    }
}
