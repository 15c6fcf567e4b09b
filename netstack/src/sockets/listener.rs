//! A socket that accepts connections.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use super::host::{Interest, Layers};
use super::{Stack, TcpStream, ToAddress};
use crate::Error;
use crate::tcp::{ConnectionId, ListenerId};

/// A TCP listener on a [`Stack`]. Dropping it resets the connections that were not accepted.
#[derive(Debug)]
pub struct TcpListener {
    stack: Stack,
    id: ListenerId,
}

impl TcpListener {
    /// Listens with a backlog of 1,024. `0.0.0.0` is every IPv4 address of the stack, `[::]` every
    /// address of both versions, and port 0 any that is free.
    #[expect(clippy::unused_async, reason = "as tokio's is")]
    pub async fn bind(stack: &Stack, address: impl ToAddress) -> io::Result<Self> {
        Self::with_backlog(stack, address, 1024)
    }

    /// Listens, with room for `backlog` half-open connections, beyond which SYN cookies are used.
    /// While that many wait to be accepted, new ones are ignored, and so try again.
    pub fn with_backlog(
        stack: &Stack,
        address: impl ToAddress,
        backlog: usize,
    ) -> io::Result<Self> {
        let address = address.to_address()?;
        let id = stack.0.call(|tcp, _| tcp.listen(address.into(), backlog))?;
        Ok(Self { stack: stack.clone(), id })
    }

    /// The next connection, and its peer. It is safe to cancel.
    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (id, peer) =
            self.stack.0.wait(Interest::Accept(self.id), |tcp, _| self.take(tcp)).await?;
        Ok((TcpStream::new(&self.stack, id), peer))
    }

    /// Polls for the next connection. Only the last task to call this is woken.
    pub fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        self.stack
            .0
            .poll(cx, Interest::Accept(self.id), |tcp, _| self.take(tcp))
            .map_ok(|(id, peer)| (TcpStream::new(&self.stack, id), peer))
    }

    fn take(&self, tcp: &mut Layers) -> Result<(ConnectionId, SocketAddr), Error> {
        let id = tcp.accept(self.id)?;
        Ok((id, tcp.status(id)?.remote.into()))
    }

    /// Where it listens.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.stack.0.host().layers.listening_on(self.id)?.into())
    }
}

impl Drop for TcpListener {
    fn drop(&mut self) {
        self.stack
            .0
            .release(&[Interest::Accept(self.id)], |tcp, now| tcp.close_listener(now, self.id));
    }
}
