//! This host's names, each looked up once.

use std::net::IpAddr;
use std::sync::LazyLock;

static NAME: LazyLock<String> = LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());

static ADDRESS: LazyLock<Option<IpAddr>> = LazyLock::new(|| {
    dns_lookup::lookup_host(&NAME).ok()?.min_by_key(|address| (address.is_loopback(), address.is_ipv6()))
});

static FULL_NAME: LazyLock<Option<String>> = LazyLock::new(|| {
    let hints = dns_lookup::AddrInfoHints { flags: AI_CANONNAME, ..Default::default() };
    dns_lookup::getaddrinfo(Some(&NAME), None, Some(hints)).ok()?.find_map(|found| found.ok()?.canonname)
});

const AI_CANONNAME: i32 = 2;

pub fn name() -> &'static str {
    &NAME
}

/// The address that the host's name resolves to, if it resolves.
pub fn address() -> Option<IpAddr> {
    *ADDRESS
}

/// The fully qualified name, or the plain one if the resolver knows no other.
pub fn full_name() -> &'static str {
    FULL_NAME.as_deref().unwrap_or(name())
}
