//! Makes a DataNode seem to be on another host, since a NameNode goes by where its connection comes from.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// Dropping it closes its port and its connections.
pub struct Relay {
    pub address: SocketAddr,
    _runtime: tokio::runtime::Runtime,
}

impl Relay {
    /// Passes each connection on to a port of 127.0.0.1, from `source`, which is another loopback address.
    pub fn start(source: Ipv4Addr, port: u16) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let socket = TcpSocket::new_v4()?;
                    socket.bind((source, 0).into())?;
                    let mut far = socket.connect((Ipv4Addr::LOCALHOST, port).into()).await?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
            }
        });
        Self { address, _runtime: runtime }
    }
}
