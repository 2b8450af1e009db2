//! Who may send, and the headers that say who did.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Headers;
use crate::flow::Keys;
use crate::units::written_as;

const LOOKUP_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Clients {
    /// [Rules](network.md#who-may-send) such as `"allow:ip:10.1.*"` and `"deny:name:*"`. The first that matches decides,
    /// and a client that matches none may send.
    client_rules: Vec<Rule>,
    /// The header that gets the client's address.
    client_ip_header: Option<String>,
    /// The header that gets the client's name, or its address if it has none.
    client_hostname_header: Option<String>,
    /// The header that gets the port on which the event arrived.
    port_header: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Rule {
    allows: bool,
    is_by_name: bool,
    pattern: GlobMatcher,
}

written_as!(Rule, { "type": "string" });

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let wrong =
            || format!("{text:?} is not a rule; write it like \"allow:ip:10.1.*\" or \"deny:name:*.example.com\"");
        let lower = text.to_lowercase();
        let parts: Vec<_> = lower.splitn(3, ':').map(str::trim).collect();
        let [verdict @ ("allow" | "deny"), subject @ ("ip" | "name"), pattern] = parts[..] else { return Err(wrong()) };
        // Such a pattern, a range like 10.0.0.0/8 for one, would never match, and so let in those that it should deny.
        if pattern.is_empty() || pattern.contains(|c: char| !c.is_ascii_alphanumeric() && !".:-_*?".contains(c)) {
            return Err(wrong());
        }
        let pattern = GlobBuilder::new(pattern).case_insensitive(true).build().map_err(|_| wrong())?.compile_matcher();
        Ok(Self { allows: verdict == "allow", is_by_name: subject == "name", pattern })
    }
}

impl Clients {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        keys.read()
    }

    /// The headers for all that `client` sends to `port`, or `None` if it may not.
    pub async fn admit(&self, client: SocketAddr, port: u16) -> Option<Headers> {
        let ip = client.ip().to_canonical();
        let mut name = None;
        if self.client_hostname_header.is_some() || self.client_rules.iter().any(|rule| rule.is_by_name) {
            let lookup = tokio::time::timeout(LOOKUP_LIMIT, tokio::task::spawn_blocking(move || name_of(ip)));
            name = lookup.await.ok().and_then(|joined| joined.ok()?);
        }
        let address = ip.to_string();
        let name = name.as_deref().unwrap_or(&address);
        let matches = |rule: &&Rule| match rule.is_by_name {
            true => rule.pattern.is_match(name) || ip.is_loopback() && rule.pattern.glob().glob() == "localhost",
            false => rule.pattern.is_match(&address),
        };
        let port = port.to_string();
        let headers =
            [(&self.client_ip_header, &*address), (&self.client_hostname_header, name), (&self.port_header, &port)];
        let headers = headers.into_iter().filter_map(|(header, value)| Some((header.as_deref()?, value)));
        self.client_rules.iter().find(matches).is_none_or(|rule| rule.allows).then(|| headers.collect())
    }
}

/// Whoever owns an address can give it any name, so a name counts only if it leads back.
fn name_of(ip: IpAddr) -> Option<String> {
    let name = dns_lookup::lookup_addr(&ip).ok()?;
    let leads_back = dns_lookup::lookup_host(&name).ok()?.any(|address| address == ip);
    leads_back.then_some(name)
}
