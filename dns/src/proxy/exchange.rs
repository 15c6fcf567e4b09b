//! One query to an upstream, on a socket of its own.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use mpl_runtime::Build;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use crate::Transport;
use crate::client::answers;
use crate::wire::{DnsTcp, DnsTcpBuilder};

/// More than an upstream is told that it may send.
const DATAGRAM_ROOM: usize = 4096;

/// The response to `query`. It waits without a limit, and ignores any other message.
pub(super) async fn ask(
    server: SocketAddr,
    transport: Transport,
    query: &[u8],
) -> io::Result<Vec<u8>> {
    match transport {
        Transport::Udp => over_udp(server, query).await,
        Transport::Tcp => over_tcp(server, query).await,
    }
}

/// The kernel picks the port at random. As the socket is connected, it drops what others send,
/// and reports ICMP errors.
async fn over_udp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(query).await?;
    let mut reply = vec![0; DATAGRAM_ROOM];
    loop {
        let size = socket.recv(&mut reply).await?;
        if reply.get(..size).is_some_and(|reply| answers(reply, query)) {
            reply.truncate(size);
            return Ok(reply);
        }
    }
}

async fn over_tcp(server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
    let frame = DnsTcpBuilder { payload: &query, ..Default::default() }.to_bytes();
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&frame.map_err(io::Error::other)?).await?;
    let mut input = Vec::new();
    loop {
        match DnsTcp::parse(&input) {
            Ok(frame) if answers(frame.payload(), query) => return Ok(frame.payload().to_vec()),
            Ok(frame) => drop(input.drain(..frame.as_bytes().len())),
            Err(error) => {
                input.reserve(error.needed().unwrap_or(1));
                if stream.read_buf(&mut input).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
        }
    }
}
