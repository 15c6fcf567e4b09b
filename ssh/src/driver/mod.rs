//! The state machines on tokio.
//!
//! Until the login, one future has the [`Wire`] and the transport to itself. After it, a task has
//! the wire, and shares the machines with the application's handles through a [`Link`]. A writer
//! encrypts straight into the next batch, and a reader takes data where it was decrypted.

mod link;
mod streams;
mod task;
mod wire;

pub(crate) use link::{Handle, Held, Link};
pub use streams::{Channel, ChannelReader, ChannelWriter, Offer};
use tokio::io::{AsyncRead, AsyncWrite};
pub(crate) use wire::Handshake;

/// What a connection can run over.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}
