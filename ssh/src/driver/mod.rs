//! The state machines on tokio.
//!
//! Until the login, one future has the [`wire`] and the transport to itself. After it, a task has
//! the wire, and shares the machines with the application's handles through a [`Link`]. A writer
//! encrypts straight into the next batch, and a reader takes data where it was decrypted.

mod courtesy;
mod handle;
mod handshake;
mod link;
mod pacer;
mod shared;
mod streams;
mod task;
mod wire;

pub(crate) use handle::{Handle, Held};
pub(crate) use handshake::Handshake;
pub(crate) use link::Link;
pub use streams::{Channel, ChannelReader, ChannelWriter, Offer};
use tokio::io::{AsyncRead, AsyncWrite};

/// What a connection can run over.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}
