//! The limits that both servers put on their clients.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use tokio::task::JoinHandle;

/// For a request to arrive, and for a reply to be taken.
pub const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 32;

/// The open connections of one server, oldest first.
#[derive(Default)]
pub struct Connections(VecDeque<JoinHandle<()>>);

impl Connections {
    /// At the limit the oldest connection makes way, so that stalled clients cannot shut out others.
    pub async fn admit(&mut self, accepted: io::Result<impl Future<Output = ()> + Send + 'static>) {
        let Ok(conversation) = accepted else {
            // Most likely there are no descriptors left, and the client is still waiting.
            return tokio::time::sleep(Duration::from_millis(100)).await;
        };
        self.0.retain(|connection| !connection.is_finished());
        if self.0.len() == MAX_CONNECTIONS {
            self.0.pop_front().iter().for_each(JoinHandle::abort);
        }
        self.0.push_back(tokio::spawn(conversation));
        // In a burst, each gets its turn before the next is let in.
        tokio::task::yield_now().await;
    }
}
