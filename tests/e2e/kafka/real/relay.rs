//! A TCP relay in front of the broker, for the faults of a network.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

const PRODUCE: [u8; 2] = [0, 0];

#[derive(Default)]
pub struct Relay {
    pub is_down: AtomicBool,
    /// So many times, the broker gets a request to store records, and the connection breaks in place of its reply.
    pub replies_to_lose: AtomicU32,
}

impl Relay {
    /// It runs until the test program ends.
    pub fn start((broker_port, port): (u16, u16)) -> (Arc<Self>, String) {
        let (relay, listener) = (Arc::new(Self::default()), TcpListener::bind(("127.0.0.1", port)).unwrap());
        let shared = relay.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = shared.clone();
                std::thread::spawn(move || relay.serve(client, broker_port));
            }
        });
        (relay, format!("127.0.0.1:{port}"))
    }

    /// A broker answers each request in turn.
    fn serve(&self, mut client: TcpStream, broker_port: u16) -> std::io::Result<()> {
        let mut broker = TcpStream::connect(("127.0.0.1", broker_port))?;
        while !self.is_down.load(SeqCst) {
            let request = frame(&mut client)?;
            if self.is_down.load(SeqCst) {
                break;
            }
            broker.write_all(&request)?;
            let reply = frame(&mut broker)?;
            if request[4..6] == PRODUCE && self.replies_to_lose.try_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok()
            {
                break;
            }
            client.write_all(&reply)?;
        }
        client.shutdown(Shutdown::Both)
    }
}

fn frame(stream: &mut TcpStream) -> std::io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..]).map(|()| frame)
}
