//! The `syslog` source.

use std::cell::RefCell;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::{Batch, Headers, now_ms};
use crate::flow::{Context, Keys, Source};
use crate::net::syslog::{Format, Framer, Parser, Part};
use crate::net::{Connection, Input, ListenOptions, Listener, Manner, Protocol, Transport};
use crate::units::Size;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
struct OwnKeys {
    /// What to listen for. Over TCP, a message is led by its length or ended by a line feed.
    protocol: Transport,
    /// Over TCP, a longer message goes out in pieces. 64 bytes to 64 MiB.
    max_message_bytes: Size,
}

impl Default for OwnKeys {
    fn default() -> Self {
        Self { protocol: Transport::Tcp, max_message_bytes: Size::mib(1) }
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub listen: ListenOptions,
    max_bytes: usize,
    format: Format,
}

impl Options {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let own = keys.read::<OwnKeys>();
        let transport = own.as_ref().map(|own| own.protocol).unwrap_or_default();
        let (format, listen) = (keys.read::<Format>(), ListenOptions::read(keys, transport));
        let max_bytes = own?.max_message_bytes.0;
        if !(64..=64 << 20).contains(&max_bytes) {
            keys.error("max_message_bytes", "max_message_bytes must be between 64 bytes and 64MiB");
        } else if transport == Transport::Udp && keys.has("max_message_bytes") {
            keys.warn("max_message_bytes", "max_message_bytes has no effect on UDP, where a datagram is never cut");
        }
        Some(Self { listen: listen?, max_bytes: max_bytes as usize, format: format? })
    }

    pub fn open(&self, context: Context) -> anyhow::Result<Box<dyn Source>> {
        let parser = RefCell::new(Parser::new(self.format.clone(), context.meter.clone()));
        Listener::open(&self.listen, Syslog { parser, max_bytes: self.max_bytes }, context)
    }
}

struct Syslog {
    parser: RefCell<Parser>,
    max_bytes: usize,
}

impl Syslog {
    /// The batch of the messages that `push` gives the parser, which are about `bytes` in all.
    fn parse(&self, bytes: usize, headers: &Headers, push: impl FnOnce(&mut Parser)) -> Vec<Batch> {
        let mut parser = self.parser.borrow_mut();
        parser.begin(bytes, now_ms());
        push(&mut parser);
        vec![parser.finish(headers.clone())]
    }
}

impl Protocol for Syslog {
    const MANNER: Manner = Manner::Lines;

    async fn converse(&self, mut connection: Connection) -> anyhow::Result<()> {
        let (site, headers) = (connection.site.clone(), connection.headers.clone());
        let mut framer = Framer::new(self.max_bytes);
        let ending = loop {
            let held = framer.held_bytes();
            let consume =
                |bytes: &[u8]| {
                    // With room for the usual half message from the last read.
                    let expected = bytes.len() + held.min(bytes.len());
                    site.send(self.parse(expected, &headers, |parser| {
                        framer.feed(bytes, &mut |text, part| parser.push(text, part))
                    }));
                };
            match connection.read(held, None, consume).await {
                Ok(Input::Bytes) => {}
                ending => break ending,
            }
        };
        site.send(self.parse(0, &headers, |parser| framer.finish(&mut |text, part| parser.push(text, part))));
        Ok(ending.map(drop)?)
    }

    fn unpack(&self, datagrams: &[&[u8]], headers: &Headers) -> Vec<Batch> {
        let bytes = datagrams.iter().map(|datagram| datagram.len() + 1).sum();
        self.parse(bytes, headers, |parser| datagrams.iter().for_each(|datagram| parser.push(datagram, Part::WHOLE)))
    }
}
