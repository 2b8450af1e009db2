use std::fmt;

use reqwest::Url;

/// Where a NameNode, or a gateway in its place, serves WebHDFS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub tls: bool,
    host: String,
    port: u16,
}

impl Address {
    /// Splits `webhdfs://host:port/path` into the address and the path, which is left as written.
    pub fn split(url: &str) -> Result<(Self, &str), String> {
        let Some((scheme, rest)) = url.trim().split_once("://") else {
            return Err("the path must name its cluster, as in \"webhdfs://namenode:9870/flume/%Y%m%d\"; \
                        for a local folder, use type = \"file\""
                .to_owned());
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("the address cannot hold a user or a password; set `user` instead".to_owned());
        }
        // A scheme of no special meaning, so that ports 80 and 443 are kept.
        let parsed = Url::parse(&format!("hdfs://{authority}")).ok();
        let parsed = parsed.filter(|url| url.query().is_none() && url.fragment().is_none() && url.port() != Some(0));
        let host = Url::parse(&format!("http://{authority}")).ok().and_then(|url| url.host_str().map(str::to_owned));
        let (Some(parsed), Some(host)) = (parsed, host) else {
            return Err(format!("{authority:?} is not a host and a port; write it like \"webhdfs://namenode:9870/\""));
        };
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "webhdfs" => false,
            "swebhdfs" => true,
            "hdfs" => {
                return Err(format!(
                    "hdfs:// is the NameNode's RPC port, and shipper writes through its HTTP port: \
                     use \"webhdfs://{host}:9870{path}\" (port 50070 on Hadoop 2)"
                ));
            }
            _ => return Err(format!("{scheme}:// is not known here; use webhdfs://, or swebhdfs:// for TLS")),
        };
        Ok((Self { tls, host, port: parsed.port().unwrap_or(if tls { 9871 } else { 9870 }) }, path))
    }

    pub(super) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "swebhdfs" } else { "webhdfs" }, self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_the_address_from_the_path() {
        for (url, address, path) in [
            ("webhdfs://nn:50070/a/%Y?#", "webhdfs://nn:50070", "/a/%Y?#"),
            (" WebHDFS://NN/a ", "webhdfs://nn:9870", "/a"),
            ("swebhdfs://[::1]", "swebhdfs://[::1]:9871", ""),
            ("webhdfs://nn:80/", "webhdfs://nn:80", "/"),
        ] {
            let split = Address::split(url).unwrap();
            assert_eq!((split.0.to_string().as_str(), split.1), (address, path));
        }
    }

    #[test]
    fn says_how_to_mend_a_wrong_address() {
        for (url, advice) in [
            ("hdfs://nn:8020/a", "\"webhdfs://nn:9870/a\""),
            ("/flume", "type = \"file\""),
            ("http://nn:9870/a", "use webhdfs://"),
            ("webhdfs:///a", "not a host"),
            ("webhdfs://nn:98700/a", "not a host"),
            ("webhdfs://%{host}/a", "not a host"),
            ("webhdfs://me:secret@nn/a", "set `user`"),
        ] {
            let message = Address::split(url).unwrap_err();
            assert!(message.contains(advice) && !message.contains("secret"), "{url}: {message}");
        }
    }
}
