//! What the drivers of UDP and TCP serve.

use std::sync::Arc;

use tokio::sync::mpsc;

pub use crate::answer::Handled;
use crate::{Client, Transport};

/// Where the responses to a deferred message go. A datagram gets only the first. Sending waits
/// while the client is slow, and fails once it has gone.
pub type Replies = mpsc::Sender<Vec<u8>>;

/// The most deferred datagrams that may wait at once. More are dropped.
pub const MAX_DEFERRED: usize = 4096;

/// Gives the responses of a server.
pub trait Service: Send + Sync + 'static {
    /// The state of one UDP worker, or of one connection.
    type Worker: Send + 'static;

    /// Makes that state.
    fn worker(&self, transport: Transport) -> Self::Worker;

    /// Sees datagrams that came together before each is handled, and may fetch what they will need.
    fn prepare(&self, worker: &mut Self::Worker, messages: &[&[u8]]) {
        let _ = (worker, messages);
    }

    /// Handles `message` without waiting. `buffer` has the server's UDP size, or 65,535 bytes on a stream.
    fn handle(
        &self,
        worker: &mut Self::Worker,
        message: &[u8],
        client: Client,
        buffer: &mut [u8],
    ) -> Handled;

    /// Handles a message that was deferred, as a task on the server's runtime.
    fn resolve(
        self: Arc<Self>,
        message: Vec<u8>,
        client: Client,
        replies: Replies,
    ) -> impl Future<Output = ()> + Send;
}
