//! A stream with its buffers, and its use before the login.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncWrite;
use tokio::time::timeout;

use super::{Link, Stream, task};
use crate::connection::Connection;
use crate::gate::Phase;
use crate::keys::Signer;
use crate::transport::{Batch, Received, Session, Transport};
use crate::{Error, Settings, SignatureAlgorithm};

/// The least and the most that one read takes.
const READ: std::ops::RangeInclusive<usize> = 2 << 10..=256 << 10;

pub(super) struct Wire {
    pub stream: Box<dyn Stream>,
    pub input: BytesMut,
    pub output: Batch,
    /// It grows while reads fill it.
    read_size: usize,
    unflushed: bool,
}

impl Wire {
    /// Ready when all of the output has left.
    pub(super) fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while let bytes @ [_, ..] = self.output.bytes() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))? {
                0 => return Poll::Ready(Err(Error::Lost)),
                count => self.output.advance(count),
            }
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready when there is more input.
    pub(super) fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        // Going back to the start of the buffer keeps it in the processor's cache.
        let spare = self.input.capacity().saturating_sub(self.input.len());
        if spare < self.read_size / 2 && !self.input.try_reclaim(self.read_size / 2) {
            let mut new = BytesMut::with_capacity(self.input.len().saturating_add(self.read_size));
            new.extend_from_slice(&self.input);
            self.input = new;
        }
        let count = ready!(tokio_util::io::poll_read_buf(
            Pin::new(&mut self.stream),
            cx,
            &mut (&mut self.input).limit(self.read_size)
        ))?;
        if count >= self.read_size / 2 {
            self.read_size = self.read_size.saturating_mul(4).min(*READ.end());
        }
        Poll::Ready(if count == 0 { Err(Error::Lost) } else { Ok(()) })
    }

    /// Frees the memory that an idle connection does not need.
    pub(super) fn trim(&mut self) {
        (self.input, self.read_size) = (BytesMut::from(&self.input[..]), *READ.start());
        self.output.trim();
    }
}

/// A connection that is not yet logged in.
pub(crate) struct Handshake {
    wire: Wire,
    pub transport: Transport,
    /// A server's keys.
    signers: Arc<[Arc<dyn Signer>]>,
}

impl Handshake {
    pub(crate) fn new(
        stream: impl Stream,
        transport: Transport,
        signers: Arc<[Arc<dyn Signer>]>,
    ) -> Self {
        let wire = Wire {
            stream: Box::new(stream),
            input: BytesMut::new(),
            output: Batch::default(),
            read_size: *READ.start(),
            unflushed: false,
        };
        Self { wire, transport, signers }
    }

    /// Makes the first key exchange.
    pub(crate) async fn secure(&mut self) -> Result<Session, Error> {
        self.next(Phase::Service).await?;
        self.transport.session().cloned().ok_or(Error::Closed)
    }

    /// The next message for the layer above, which is empty at the end of the first key exchange.
    pub(crate) async fn next(&mut self, phase: Phase) -> Result<BytesMut, Error> {
        loop {
            match self.transport.receive(&mut self.wire.input, phase)? {
                Some(Received::Message(payload)) => return Ok(payload),
                Some(Received::Secured) => return Ok(BytesMut::new()),
                Some(Received::Sign { key, algorithm, hash }) => {
                    self.transport.signed(&sign(&self.signers, key, algorithm, &hash).await?)?;
                }
                None => poll_fn(|cx| self.poll_exchange(cx)).await?,
            }
        }
    }

    /// Both sides speak first, so neither can wait for its writing to end before it reads.
    fn poll_exchange(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        match self.poll_flush(cx) {
            Poll::Pending if self.transport.outbox.is_congested() => Poll::Pending,
            // A peer that has gone may have said why.
            _ => self.wire.poll_fill(cx),
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            ready!(self.wire.poll_send(cx))?;
            if self.transport.outbox.take(&mut self.wire.output).is_none() {
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// Runs `connection` in a task of its own, or else tells the peer why not.
    pub(crate) async fn finish(
        mut self,
        connection: Result<Connection, Error>,
        settings: Arc<Settings>,
    ) -> Result<Link, Error> {
        let error = match connection {
            Ok(connection) => {
                return Ok(task::spawn(
                    self.wire,
                    self.transport,
                    connection,
                    self.signers,
                    settings,
                ));
            }
            Err(error) => error,
        };
        self.transport.disconnect(&error);
        // The error is the same whether the peer hears of it or not.
        let _ = timeout(Duration::from_millis(100), poll_fn(|cx| self.poll_flush(cx))).await;
        Err(error)
    }
}

pub(super) async fn sign(
    signers: &[Arc<dyn Signer>],
    key: usize,
    algorithm: SignatureAlgorithm,
    hash: &[u8],
) -> Result<Vec<u8>, Error> {
    signers.get(key).ok_or(Error::Invalid("the host key is missing"))?.sign(algorithm, hash).await
}
