//! Listening and connecting, on ports and on Unix sockets.

use std::future::poll_fn;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fs, io};

use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream, lookup_host};

use super::config::{Family, Mask};
use crate::{Endpoint, Place};

const BACKLOG: i32 = 1024;

/// The sockets that listen at one place. Dropping it removes a Unix socket's file.
#[derive(Debug, Default)]
pub(super) struct Acceptor {
    sockets: Vec<TcpListener>,
    unix: Option<UnixListener>,
    /// The path of that, and its file, which another may have replaced since.
    file: Option<(String, (u64, u64))>,
    /// The addresses that were wanted, and that this machine lacks.
    pub missing: Vec<SocketAddr>,
}

/// How to listen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub family: Family,
    pub mask: Mask,
    /// Whether to remove what is at the path of a Unix socket.
    pub unlink: bool,
}

impl Acceptor {
    /// An empty host is every address, and `localhost` is loopback.
    pub(super) async fn bind(endpoint: &Endpoint, rules: Rules) -> io::Result<Self> {
        let mut this = Self::default();
        match endpoint {
            Endpoint::Tcp(place) => this.listen_at(addresses(place, rules.family).await?)?,
            Endpoint::Unix(path) => {
                if rules.unlink {
                    // If it stays, binding says so.
                    let _ = fs::remove_file(path);
                }
                let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
                socket.bind(&SockAddr::unix(path)?)?;
                this.file = Some((path.clone(), identity(path)?));
                // No one can connect before it listens.
                fs::set_permissions(path, fs::Permissions::from_mode(0o777 & !rules.mask.0))?;
                socket.listen(BACKLOG)?;
                this.unix = Some(UnixListener::from_std(socket.into())?);
            }
        }
        Ok(this)
    }

    /// Listens at just `wanted`, and keeps the sockets that do so already. Addresses that this
    /// machine lacks are passed over, as long as it has one.
    pub(super) fn listen_at(&mut self, wanted: Vec<SocketAddr>) -> io::Result<()> {
        self.sockets.retain(|socket| socket.local_addr().is_ok_and(|it| wanted.contains(&it)));
        self.missing.clear();
        let mut missing = io::Error::from(Errno::ADDRNOTAVAIL);
        for mut address in wanted {
            if address.port() == 0 {
                address.set_port(self.port());
            }
            if self.addresses().any(|it| it == address) {
                continue;
            }
            match listen(address) {
                Ok(socket) => self.sockets.push(socket),
                Err(error) => {
                    let is_missing = matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT)
                    );
                    missing =
                        io::Error::new(error.kind(), format!("{}: {error}", Place::from(address)));
                    if !is_missing {
                        return Err(missing);
                    }
                    self.missing.push(address);
                }
            }
        }
        if self.sockets.is_empty() { Err(missing) } else { Ok(()) }
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.sockets.iter().flat_map(TcpListener::local_addr)
    }

    pub(super) fn port(&self) -> u16 {
        self.addresses().next().map_or(0, |address| address.port())
    }

    /// The next connection, and where it is from if it has come to a port.
    pub(super) async fn accept(&mut self) -> (Socket, Option<SocketAddr>) {
        // A busy socket must not starve the others.
        let turn = self.sockets.len().min(1);
        self.sockets.rotate_left(turn);
        loop {
            match poll_fn(|cx| self.poll_accept(cx)).await {
                Ok(accepted) => return accepted,
                // Descriptors or memory are short, or the peer has gone already.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(Socket, Option<SocketAddr>)>> {
        for socket in &self.sockets {
            if let Poll::Ready((stream, origin)) = socket.poll_accept(cx)? {
                stream.set_nodelay(true)?;
                return Poll::Ready(Ok((stream.into_std()?.into(), Some(origin))));
            }
        }
        let accepted = self.unix.as_ref().map_or(Poll::Pending, |socket| socket.poll_accept(cx));
        accepted.map(|accepted| Ok((accepted?.0.into_std()?.into(), None)))
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        if let Some((path, own)) = &self.file
            && identity(path).is_ok_and(|found| found == *own)
        {
            // There is no one to tell if it stays.
            let _ = fs::remove_file(path);
        }
    }
}

/// While a socket is open, no other file gets the number of its own.
fn identity(path: &str) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// The addresses at which to listen for `place`.
pub(super) async fn addresses(place: &Place, family: Family) -> io::Result<Vec<SocketAddr>> {
    let both =
        |four: Ipv4Addr, six: Ipv6Addr| vec![(four, place.port).into(), (six, place.port).into()];
    let mut all = match place.host.as_str() {
        "" | "*" => both(Ipv4Addr::UNSPECIFIED, Ipv6Addr::UNSPECIFIED),
        "localhost" => both(Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST),
        host => lookup_host((host, place.port)).await?.collect(),
    };
    all.retain(|address| family.has(address));
    Ok(all)
}

/// A socket that is connected to `endpoint`, and does not block.
pub(super) async fn connect(endpoint: &Endpoint) -> io::Result<OwnedFd> {
    Ok(match endpoint {
        Endpoint::Tcp(Place { host, port }) => {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            stream.into_std()?.into()
        }
        Endpoint::Unix(path) => UnixStream::connect(path).await?.into_std()?.into(),
    })
}

/// Reads, writes and shuts down a connected socket of any family, which does not block.
pub(super) fn stream(socket: impl Into<OwnedFd>) -> io::Result<UnixStream> {
    UnixStream::from_std(socket.into().into())
}

/// A socket that acknowledges its first packets at once. Until its session runs, OpenSSH holds a small packet
/// back until the one before is acknowledged, and Linux would wait 40 ms for a reply to carry that.
#[derive(Debug)]
pub(super) struct Prompt {
    socket: TcpStream,
    /// The reads that are yet to be acknowledged at once.
    reads: Range<u8>,
}

impl Prompt {
    pub(super) fn new(socket: TcpStream) -> Self {
        Self { socket, reads: 0..24 }
    }
}

impl AsyncRead for Prompt {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        Poll::Ready(self.reads.next().map_or(Ok(()), |_| self.socket.set_quickack(true)))
    }
}

impl AsyncWrite for Prompt {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, data)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
