//! A cable between two stacks, which needs no privilege.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;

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
        };
        socket.set_nonblocking(true).map(|()| End { socket, profile })
    };
    let (one, other) = UnixDatagram::pair()?;
    Ok((end(one)?, end(other)?))
}

impl Sealed for End {}

impl Device for End {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Frame<'a>> {
        let size = self.socket.recv(buffer)?;
        Ok(Frame::new(buffer.get(..size).unwrap_or_default(), None))
    }

    fn transmit(&mut self, frame: &Frame<'_>) -> io::Result<()> {
        unless_lost(self.socket.send(frame.bytes))
    }
}

impl AsRawFd for End {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}
