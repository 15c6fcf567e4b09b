//! Why a call or a connection fails.

use std::io::{self, ErrorKind};

/// A failure. As an [`io::Error`], it has the kind that the same failure has on a system's socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no data, or no room, until an event says so.
    #[error("the call would have to wait")]
    WouldBlock,
    /// Another socket has the port, or no port is free.
    #[error("the address and port are in use")]
    AddressInUse,
    /// The address to bind is none of the stack's.
    #[error("the address is none of this stack's")]
    AddressNotAvailable,
    /// The peer's address is a group's or no one's, or its port is 0.
    #[error("the address or port cannot be that of a peer")]
    InvalidPeer,
    /// The socket may not send to a broadcast address.
    #[error("the socket is not set to broadcast")]
    Broadcast,
    /// The stack has no way to the address.
    #[error("no route: the address is in no network of this stack, and it has no gateway for it")]
    NoRoute,
    /// A router has no way to the address.
    #[error("a router reports that the network is unreachable")]
    NetworkUnreachable,
    /// The address was not found on its link, or a router would not pass the packet on.
    #[error("the host is unreachable")]
    HostUnreachable,
    /// Nothing listens on the peer's port.
    #[error("the peer refused the connection")]
    Refused,
    /// The peer has ended the connection abruptly.
    #[error("the peer reset the connection")]
    Reset,
    /// This side has ended it abruptly.
    #[error("the connection was aborted")]
    Aborted,
    /// The peer has stopped answering.
    #[error("the peer did not answer in time")]
    TimedOut,
    /// The connection's sending half is closed.
    #[error("the connection is closed for writing")]
    Closed,
    /// The socket has no peer, or its identifier is no longer valid.
    #[error("the socket is not connected")]
    NotConnected,
    /// The stack has as many connections as its settings allow.
    #[error("the stack has its limit of connections")]
    TooManyConnections,
    /// The message does not fit in a packet.
    #[error("the message is too large for one packet")]
    TooLarge,
}

impl From<mpl_runtime::BuildError> for Error {
    /// The layers give their builders only valid fields, so it is a length that did not fit.
    fn from(_: mpl_runtime::BuildError) -> Self {
        Self::TooLarge
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::WouldBlock => return ErrorKind::WouldBlock.into(),
            Error::AddressInUse => ErrorKind::AddrInUse,
            Error::AddressNotAvailable => ErrorKind::AddrNotAvailable,
            Error::InvalidPeer | Error::TooLarge => ErrorKind::InvalidInput,
            Error::NoRoute | Error::NetworkUnreachable => ErrorKind::NetworkUnreachable,
            Error::Broadcast => ErrorKind::PermissionDenied,
            Error::HostUnreachable => ErrorKind::HostUnreachable,
            Error::Refused => ErrorKind::ConnectionRefused,
            Error::Reset => ErrorKind::ConnectionReset,
            Error::Aborted => ErrorKind::ConnectionAborted,
            Error::TimedOut => ErrorKind::TimedOut,
            Error::Closed => ErrorKind::BrokenPipe,
            Error::NotConnected => ErrorKind::NotConnected,
            Error::TooManyConnections => ErrorKind::QuotaExceeded,
        };
        Self::new(kind, error)
    }
}
