//! A cable between two stacks, which needs no privilege.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use super::{Device, Medium, Profile, Sealed, unless_lost};
use crate::Frame;

/// One end of a [`pair`].
#[derive(Debug)]
pub struct End {
    socket: UnixDatagram,
    profile: Profile,
}

/// The two ends of an Ethernet with an MTU of 1,500, for tests.
pub fn pair() -> io::Result<(End, End)> {
    let end = |socket: UnixDatagram| {
        let profile = Profile {
            name: "pair".into(),
            medium: Medium::Ethernet,
            mtu: 1500,
            offloads: false,
            created: true,
            up: true,
        };
        socket.set_nonblocking(true).map(|()| End { socket, profile })
    };
    let (one, other) = UnixDatagram::pair()?;
    Ok((end(one)?, end(other)?))
}

impl Sealed for End {
    /// The other end may be on this very thread, and so unable to answer.
    fn patience(&self) -> Duration {
        Duration::from_millis(500)
    }
}

impl Device for End {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Frame<'a>> {
        let size = self.socket.recv(buffer)?;
        Ok(Frame::new(buffer.get(..size).unwrap_or_default(), None))
    }

    fn transmit(&mut self, frame: &Frame<'_>) -> io::Result<()> {
        match self.socket.send(frame.bytes) {
            // The other end is gone, as a host may be.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::ConnectionRefused | io::ErrorKind::NotConnected
                ) =>
            {
                Ok(())
            }
            written => unless_lost(written),
        }
    }
}

impl AsRawFd for End {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}
