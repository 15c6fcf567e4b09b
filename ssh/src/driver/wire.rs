//! A stream with its buffers.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncWrite;

use super::Stream;
use crate::Error;
use crate::transport::Batch;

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
    pub(super) fn new(stream: impl Stream) -> Self {
        Self {
            stream: Box::new(stream),
            input: BytesMut::new(),
            output: Batch::default(),
            read_size: *READ.start(),
            unflushed: false,
        }
    }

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
