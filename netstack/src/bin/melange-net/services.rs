//! Echo (RFC 862), discard (RFC 863) and the character generator (RFC 864).

use std::io;
use std::sync::LazyLock;

use melange_net::tcp::KeepAlive;
use melange_net::{Stack, TcpListener, TcpStream, UdpSocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

/// The most that a connection moves at once, and the least: its buffer grows as reads fill it.
const LARGE: usize = 128 << 10;
const SMALL: usize = 512;
/// The ports below this are servers'. Answering one could start an exchange that never ends.
const FIRST_CLIENT_PORT: u16 = 1024;

/// Lines of 72 printable characters, each starting one later, in whole cycles of 95.
static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let line = |first| (b' '..=b'~').cycle().skip(first).take(72).chain(*b"\r\n");
    (0..95).flat_map(line).collect::<Vec<_>>().repeat(32)
});

#[derive(Clone, Copy)]
enum Service {
    Echo = 7,
    Discard = 9,
    Chargen = 19,
}

pub(crate) struct Services(JoinSet<io::Result<()>>);

/// Chargen has no UDP: its answer is larger than its question, and would amplify a forged one.
pub(crate) async fn bind(stack: &Stack) -> io::Result<Services> {
    let mut tasks = JoinSet::new();
    for service in [Service::Echo, Service::Discard, Service::Chargen] {
        tasks.spawn(streams(
            TcpListener::with_backlog(stack, ("::", service as u16), 4096)?,
            service,
        ));
    }
    for service in [Service::Echo, Service::Discard] {
        tasks.spawn(datagrams(UdpSocket::bind(stack, ("::", service as u16)).await?, service));
    }
    Ok(Services(tasks))
}

impl Services {
    /// Serves until the stack fails.
    pub(crate) async fn run(mut self) -> io::Error {
        loop {
            match self.0.join_next().await {
                Some(Ok(Err(error))) => return error,
                Some(Err(panic)) => return panic.into(),
                Some(Ok(Ok(()))) | None => std::future::pending().await,
            }
        }
    }
}

async fn streams(listener: TcpListener, service: Service) -> io::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_keep_alive(Some(KeepAlive::default()))?;
        stream.set_nodelay(true)?;
        tokio::spawn(async move { converse(&stream, service).await });
    }
}

async fn converse(stream: &TcpStream, service: Service) -> io::Result<()> {
    match service {
        Service::Echo => read_all(stream, true).await,
        Service::Discard => read_all(stream, false).await,
        Service::Chargen => tokio::try_join!(read_all(stream, false), generate(stream)).map(drop),
    }
}

async fn read_all(mut stream: &TcpStream, echoes: bool) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(SMALL);
    while stream.read_buf(&mut buffer).await? > 0 {
        if echoes {
            stream.write_all(&buffer).await?;
        }
        if buffer.len() == buffer.capacity() && buffer.len() < LARGE {
            buffer = Vec::with_capacity(buffer.len().saturating_mul(4));
        }
        buffer.clear();
    }
    Ok(())
}

async fn generate(mut stream: &TcpStream) -> io::Result<()> {
    loop {
        stream.write_all(&PATTERN).await?;
    }
}

async fn datagrams(socket: UdpSocket, service: Service) -> io::Result<()> {
    loop {
        let datagram = socket.recv_datagram().await?;
        if matches!(service, Service::Echo)
            && !datagram.to_group
            && datagram.src.port >= FIRST_CLIENT_PORT
        {
            // One that cannot be answered is lost.
            let _ = socket.reply(&datagram, &datagram.data).await;
        }
    }
}
