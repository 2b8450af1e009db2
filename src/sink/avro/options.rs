use std::sync::Arc;

use anyhow::Context as _;
use rustls::pki_types::ServerName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsConnector;

use crate::avro::rpc::MAX_EVENTS;
use crate::flow::Keys;
use crate::net::{ClientTls, RequestLimits, Timeouts, check_request_bytes};
use crate::units::{Period, Size};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Server {
    /// The host of the `avro` source, a shipper's or a Flume's.
    pub hostname: String,
    /// Its port.
    #[schemars(range(min = 1))]
    pub port: u16,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OwnKeys {
    /// The most events in one call. A Flume refuses more than its channel's `transactionCapacity`. Default: 100 to a
    /// Flume, and about 1 MiB to a shipper.
    #[schemars(range(min = 1, max = MAX_EVENTS))]
    pub batch_size: Option<usize>,
    /// An event too large for a call of this size goes to the dead-letter log. Keep it within the source's limit.
    pub max_request_bytes: Size,
    /// A Flume source must be set alike; a shipper takes either.
    pub compression_type: Compression,
    /// From 1, the fastest, to 9. With 0 the stream has deflate's form and is not compressed.
    #[schemars(range(max = 9))]
    pub compression_level: u32,
    /// Connects with [TLS](network.md#tls).
    pub tls: bool,
    /// Compresses the encrypted bytes, as a Flume from 1.10 on expects when both are on. That saves nothing.
    pub deflate_outside_tls: bool,
    /// Gives an event that has no `timestamp` header one with its time, so that the next tier files it by that.
    pub add_timestamp: bool,
    /// Connects anew this often, which spreads the senders behind a load balancer; 0 never does.
    pub reset_connection_interval: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Deflate,
}

impl Default for OwnKeys {
    fn default() -> Self {
        Self {
            batch_size: None,
            max_request_bytes: RequestLimits::default().max_request_bytes,
            compression_type: Compression::None,
            compression_level: 1,
            tls: false,
            deflate_outside_tls: false,
            add_timestamp: true,
            reset_connection_interval: Period::seconds(0),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub(super) server: Server,
    pub(super) own: OwnKeys,
    pub(super) timeouts: Timeouts,
    tls: ClientTls,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let (server, own, timeouts) = (keys.read::<Server>(), keys.read::<OwnKeys>(), Timeouts::read(keys));
        let tls = ClientTls::read(keys, own.as_ref().is_some_and(|own| !own.tls).then_some("tls = true"));
        let (mut server, own) = (server?, own?);
        server.hostname = server.hostname.trim().trim_matches(['[', ']']).to_owned();
        if server.hostname.is_empty() || server.hostname.matches(':').count() == 1 {
            keys.error("hostname", "hostname takes a name or an address alone; the port has its own key");
        }
        if server.port == 0 {
            keys.error("port", "port must be between 1 and 65535");
        }
        if own.batch_size.is_some_and(|size| !(1..=MAX_EVENTS).contains(&size)) {
            keys.error("batch_size", format_args!("batch_size must be between 1 and {MAX_EVENTS}"));
        }
        if own.compression_level > 9 {
            keys.error("compression_level", "compression_level must be between 0 and 9");
        }
        check_request_bytes(keys, own.max_request_bytes);
        let deflates = own.compression_type == Compression::Deflate;
        if keys.has("compression_level") && !deflates {
            keys.warn("compression_level", "compression_level has no effect without deflate");
        }
        if keys.has("deflate_outside_tls") && !(deflates && own.tls) {
            keys.warn("deflate_outside_tls", "deflate_outside_tls has no effect without both deflate and TLS");
        }
        Some(Self { server, own, timeouts: timeouts?, tls: tls? })
    }

    pub(super) fn connector(&self) -> anyhow::Result<Option<(TlsConnector, ServerName<'static>)>> {
        if !self.own.tls {
            return Ok(None);
        }
        let name = self.server.hostname.clone().try_into().context("hostname is not a name that TLS can check")?;
        Ok(Some((Arc::new(self.tls.config()?).into(), name)))
    }

    pub(super) fn address(&self) -> String {
        format!("{}:{}", self.server.hostname, self.server.port)
    }
}
