use std::collections::BTreeMap;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{StatusCode, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::flow::Keys;
use crate::net::{ClientTls, Timeouts, Token};
use crate::units::Size;

#[derive(Deserialize, JsonSchema)]
struct Endpoint {
    /// The `http://` or `https://` URL to POST to.
    endpoint: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OwnKeys {
    /// `lines` sends bodies, each with a line feed; `json` Flume's array of events with their headers; `single` one body
    /// in each request.
    pub format: Format,
    /// The most events in one request. Default: no limit.
    #[schemars(range(min = 1))]
    pub batch_size: Option<usize>,
    /// The most text in one request, unless one event is larger. 1 KiB to 64 MiB.
    pub batch_bytes: Size,
    /// Compresses each request.
    pub compression: Compression,
    /// Sent as `Authorization: Bearer`. Keep it out of the file with `${env:NAME}`.
    token: Option<Token>,
    /// More headers for each request, such as `{ Content-Type = "application/x-ndjson" }`.
    request_headers: BTreeMap<String, String>,
    /// Changes [what a status means](network.md#the-http-sink), as in `{ 409 = "accept", 4xx = "retry" }`.
    on_status: BTreeMap<String, Action>,
}

impl Default for OwnKeys {
    fn default() -> Self {
        let (batch_size, token, request_headers, on_status) = Default::default();
        let (format, compression) = (Format::Lines, Compression::None);
        Self { format, batch_size, batch_bytes: Size::mib(1), compression, token, request_headers, on_status }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Lines,
    Json,
    Single,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Gzip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Accept,
    Retry,
    Reject,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub(super) url: Url,
    pub(super) own: OwnKeys,
    pub(super) headers: HeaderMap,
    pub(super) timeouts: Timeouts,
    pub(super) tls: ClientTls,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let (endpoint, own, timeouts) = (keys.read::<Endpoint>(), keys.read::<OwnKeys>(), Timeouts::read(keys));
        let url = endpoint.and_then(|Endpoint { endpoint }| {
            let url = Url::parse(endpoint.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
            if url.is_none() {
                keys.error("endpoint", "write the endpoint like \"https://logs.example.com:8443/path\"");
            }
            url
        });
        let is_plain = url.as_ref().is_some_and(|url| url.scheme() == "http");
        let (tls, mut own) = (ClientTls::read(keys, is_plain.then_some("an https:// endpoint")), own?);
        if own.batch_size == Some(0) {
            keys.error("batch_size", "batch_size must be more than 0");
        }
        if !(1 << 10..=64 << 20).contains(&own.batch_bytes.0) {
            keys.error("batch_bytes", "batch_bytes must be between 1KiB and 64MiB");
        }
        if own.format == Format::Single {
            own.batch_size = Some(1);
            for key in ["batch_size", "batch_bytes"] {
                if keys.has(key) {
                    keys.warn(key, format_args!("{key} has no effect, as each request has a single event"));
                }
            }
        }
        own.on_status = own.on_status.into_iter().map(|(status, action)| (status.to_lowercase(), action)).collect();
        for status in own.on_status.keys() {
            if !matches!(status.as_bytes(), [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9'] | [b'1'..=b'5', b'x', b'x']) {
                keys.error(
                    "on_status",
                    format_args!("{status:?} is neither a status such as 404 nor a class such as 4xx"),
                );
            }
        }
        let headers = own.headers().map_err(|cause| keys.error("request_headers", cause)).ok();
        Some(Self { url: url?, own, headers: headers?, timeouts: timeouts?, tls: tls? })
    }

    /// The endpoint without its path, query and password, which may be secret.
    pub(super) fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Only a status that blames the request's content rejects by default. Any other may be put right at the server.
    pub(super) fn action_on(&self, status: StatusCode) -> Action {
        let (code, chosen) = (status.as_u16(), &self.own.on_status);
        match chosen.get(status.as_str()).or_else(|| chosen.get(&format!("{}xx", code / 100))) {
            Some(&action) => action,
            None if status.is_success() => Action::Accept,
            None if [400, 413, 422].contains(&code) => Action::Reject,
            None => Action::Retry,
        }
    }
}

impl OwnKeys {
    fn headers(&self) -> Result<HeaderMap, String> {
        let content_type = if self.format == Format::Json { "application/json" } else { "text/plain" };
        let bearer = self.token.as_ref().map(|Token(token)| format!("Bearer {token}"));
        let usual = [
            (header::CONTENT_TYPE, Some(content_type)),
            (header::CONTENT_ENCODING, (self.compression == Compression::Gzip).then_some("gzip")),
            (header::AUTHORIZATION, bearer.as_deref()),
        ];
        let usual = usual.iter().filter_map(|(name, value)| Some((name.as_str(), (*value)?)));
        let mut headers = HeaderMap::new();
        for (name, value) in usual.chain(self.request_headers.iter().map(|(name, value)| (name.trim(), value.trim()))) {
            let wrong =
                || format!("the header {name:?} has a character that HTTP does not allow, in its name or value");
            let mut value = HeaderValue::from_str(value).map_err(|_| wrong())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).map_err(|_| wrong())?, value);
        }
        Ok(headers)
    }
}
