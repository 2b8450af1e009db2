//! The commands' end of the control socket.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::protocol::{Reply, Request, line_of};
use super::{Status, socket};
use crate::agent::data_dir::DataDir;

/// How long a health check waits for an agent that is starting, or that does not answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// One request and its replies. An error of the kind `InvalidInput` is the agent's refusal.
pub struct Client(BufReader<UnixStream>);

impl Client {
    /// `None` if no agent runs in the folder.
    pub fn ask(data_dir: &Path, request: &Request) -> io::Result<Option<Self>> {
        let started = Instant::now();
        let mut stream = loop {
            let error = match socket::connect(data_dir) {
                Ok(stream) => break stream,
                Err(error) => error,
            };
            let is_absent = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused);
            if is_absent && !DataDir::is_in_use(data_dir)? {
                return Ok(None);
            }
            if !is_absent || started.elapsed() > PATIENCE {
                let why = match error.kind() {
                    ErrorKind::PermissionDenied => "only its own user and root may".into(),
                    _ if is_absent => "it holds the folder but does not listen; it may still be starting".into(),
                    _ => error.to_string(),
                };
                return Err(io::Error::other(format!("cannot reach the agent in {}: {why}", data_dir.display())));
            }
            std::thread::sleep(Duration::from_millis(20));
        };
        stream.set_read_timeout(matches!(request, Request::Status { .. } | Request::Stop).then_some(PATIENCE))?;
        stream
            .write_all(&line_of(request)?)
            .map_err(|error| io::Error::other(format!("the agent hung up: {error}")))?;
        Ok(Some(Self(BufReader::new(stream))))
    }

    /// `None` if no agent runs in the folder, or if it ended before it could answer.
    pub fn status(data_dir: &Path, history: bool) -> io::Result<Option<Status>> {
        Self::ask(data_dir, &Request::Status { history })?.map_or(Ok(None), |mut client| client.reply())
    }

    /// `None` once the agent has hung up.
    pub fn reply<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut line = Vec::new();
        match self.0.read_until(b'\n', &mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(io::Error::other(format!("the agent did not answer within {PATIENCE:?}")));
            }
            Err(error) if error.kind() != ErrorKind::ConnectionReset => return Err(error),
            _ if !line.ends_with(b"\n") => return Ok(None),
            _ => {}
        }
        let foreign = |error| io::Error::other(format!("the agent seems to be another release of shipper: {error}"));
        match serde_json::from_slice(&line).map_err(foreign)? {
            Reply::Ok(reply) => Ok(Some(reply)),
            Reply::Refused(why) => Err(io::Error::new(ErrorKind::InvalidInput, why)),
            Reply::Failed(why) => Err(io::Error::other(why)),
        }
    }
}
