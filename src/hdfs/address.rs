use std::fmt;

use reqwest::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Hdfs,
    /// Several clusters behind the mount table of the Hadoop configuration.
    ViewFs,
    WebHdfs,
    SWebHdfs,
}

impl Scheme {
    const ALL: [Self; 4] = [Self::Hdfs, Self::ViewFs, Self::WebHdfs, Self::SWebHdfs];

    fn name(self) -> &'static str {
        match self {
            Self::Hdfs => "hdfs",
            Self::ViewFs => "viewfs",
            Self::WebHdfs => "webhdfs",
            Self::SWebHdfs => "swebhdfs",
        }
    }

    pub fn is_web(self) -> bool {
        matches!(self, Self::WebHdfs | Self::SWebHdfs)
    }

    fn default_port(self) -> u16 {
        match self {
            Self::Hdfs | Self::ViewFs => 8020,
            Self::WebHdfs => 9870,
            Self::SWebHdfs => 9871,
        }
    }
}

/// A cluster as a path names it: by a NameNode, a gateway, or a nameservice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub scheme: Scheme,
    /// As written, since the case of a nameservice counts.
    pub(super) host: String,
    pub(super) port: Option<u16>,
}

impl Address {
    /// Splits `hdfs://host:port/path` into the address and the path, which is left as written.
    /// There is no address if it is left to `fs.defaultFS`, as in `/path` and `hdfs:///path`.
    pub fn split(url: &str) -> Result<(Option<Self>, &str), String> {
        let url = url.trim();
        let Some((name, rest)) = url.split_once(":/").filter(|(name, _)| !name.contains(['/', '%'])) else {
            return Ok((None, url));
        };
        let Some(scheme) = Scheme::ALL.into_iter().find(|scheme| name.eq_ignore_ascii_case(scheme.name())) else {
            return Err(match name.eq_ignore_ascii_case("file") {
                true => "file:// is the local disk; for that, use type = \"file\"".to_owned(),
                false => format!("{name}:// is not known here; use hdfs://, webhdfs://, or swebhdfs:// for TLS"),
            });
        };
        let (authority, path) = match rest.strip_prefix('/') {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", &url[name.len() + 1..]),
        };
        if authority.is_empty() && !scheme.is_web() {
            return Ok((None, path));
        }
        Ok((Some(Self::new(scheme, authority)?), path))
    }

    /// `authority` is `host` or `host:port`.
    pub(super) fn new(scheme: Scheme, authority: &str) -> Result<Self, String> {
        if authority.contains('@') {
            return Err("the address cannot hold a user or a password; set `user` instead".to_owned());
        }
        // A scheme of no special meaning, so that ports 80 and 443 are kept.
        let parsed = Url::parse(&format!("hdfs://{authority}")).ok().filter(|url| {
            let is_host = Url::parse(&format!("http://{authority}")).is_ok();
            is_host && url.path().is_empty() && url.query().or(url.fragment()).is_none() && url.port() != Some(0)
        });
        parsed.and_then(|url| Some(Self { scheme, host: url.host_str()?.to_owned(), port: url.port() })).ok_or_else(
            || format!("{authority:?} is not a host and a port; write it like \"namenode:{}\"", scheme.default_port()),
        )
    }

    pub(super) fn has_tls(&self) -> bool {
        self.scheme == Scheme::SWebHdfs
    }

    pub(super) fn is_loopback(&self) -> bool {
        let ip = self.host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        ip.map_or(self.host.eq_ignore_ascii_case("localhost"), |ip| ip.is_loopback())
    }

    pub(super) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port.unwrap_or(self.scheme.default_port()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme.name(), self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_the_address_from_the_path() {
        for (url, authority, path) in [
            ("webhdfs://nn:50070/a/%Y?#", Some("nn:50070"), "/a/%Y?#"),
            (" WebHDFS://NN/a ", Some("NN:9870"), "/a"),
            ("swebhdfs://[::1]", Some("[::1]:9871"), ""),
            ("webhdfs://nn:80/", Some("nn:80"), "/"),
            ("hdfs://name_service1/a", Some("name_service1:8020"), "/a"),
            ("hdfs:///a", None, "/a"),
            ("hdfs:/a", None, "/a"),
            ("/a", None, "/a"),
            ("a/%H:/b", None, "a/%H:/b"),
        ] {
            let split = Address::split(url).unwrap();
            assert_eq!((split.0.map(|address| address.authority()).as_deref(), split.1), (authority, path));
        }
    }

    #[test]
    fn says_how_to_mend_a_wrong_address() {
        for (url, advice) in [
            ("file:///flume", "type = \"file\""),
            ("http://nn:9870/a", "use hdfs://, webhdfs://"),
            ("webhdfs:///a", "not a host"),
            ("hdfs://nn:98700/a", "not a host"),
            ("webhdfs://%{host}/a", "not a host"),
            ("webhdfs://me:secret@nn/a", "set `user`"),
        ] {
            let message = Address::split(url).unwrap_err();
            assert!(message.contains(advice) && !message.contains("secret"), "{url}: {message}");
        }
    }
}
