//! Queries on streams (RFC 7766).

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mpl_runtime::Build;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Shared;
use crate::wire::{DnsTcp, DnsTcpBuilder};
use crate::{Client, Responder, Source};

/// The responses to pipelined queries are sent together, up to about this many bytes.
const BURST: usize = 16 << 10;

pub(super) fn start<S: Source>(
    runtime: &Handle,
    listeners: Vec<std::net::TcpListener>,
    shared: &Arc<Shared<S>>,
) -> io::Result<()> {
    let _entered = runtime.enter();
    let (sender, accepted) = mpsc::channel(1);
    for listener in listeners {
        let (listener, sender) = (TcpListener::from_std(listener)?, sender.clone());
        runtime.spawn(async move { while sender.send(listener.accept().await).await.is_ok() {} });
    }
    runtime.spawn(admit(accepted, shared.clone()));
    Ok(())
}

/// Makes room for each new connection, so that stalled ones cannot keep others out.
async fn admit<S: Source>(
    mut accepted: mpsc::Receiver<io::Result<(TcpStream, SocketAddr)>>,
    shared: Arc<Shared<S>>,
) {
    let (mut tasks, mut open, epoch) = (JoinSet::new(), HashMap::new(), Instant::now());
    loop {
        shared.metrics.connections.store(open.len(), Ordering::Relaxed);
        let connection = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, _)| id));
                continue;
            }
            Some(connection) = accepted.recv() => connection,
            else => return,
        };
        // An error is most likely for want of descriptors.
        if connection.is_err() || open.len() >= shared.settings.tcp_connections.get() {
            let idlest =
                open.iter().min_by_key(|(_, (activity, _)): &(_, &(Activity, _))| activity.last());
            let evicted = idlest.map(|(id, _)| *id).and_then(|id| open.remove(&id));
            evicted.inspect(|(_, task): &(_, tokio::task::AbortHandle)| task.abort());
        }
        match connection {
            Ok((stream, peer)) => {
                let activity = Activity { epoch, micros: Arc::default() };
                activity.note();
                let task = tasks.spawn(converse(stream, peer, activity.clone(), shared.clone()));
                open.insert(task.id(), (activity, task));
            }
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

/// When a connection last made progress.
#[derive(Clone)]
struct Activity {
    epoch: Instant,
    micros: Arc<AtomicU64>,
}

impl Activity {
    fn note(&self) {
        self.micros.store(
            self.epoch.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            Ordering::Relaxed,
        );
    }

    fn last(&self) -> u64 {
        self.micros.load(Ordering::Relaxed)
    }
}

async fn converse<S: Source>(
    mut stream: TcpStream,
    peer: SocketAddr,
    activity: Activity,
    shared: Arc<Shared<S>>,
) -> io::Result<()> {
    let (idle, mut responder) =
        (shared.settings.tcp_idle, Responder::new(shared.settings.udp_size));
    let (mut input, mut output, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        // A client that sends a byte at a time gains no time by it.
        let deadline = Instant::now().checked_add(idle).ok_or(io::ErrorKind::InvalidInput)?;
        while DnsTcp::parse(&input).is_err() {
            input.reserve(512);
            if timeout_at(deadline, stream.read_buf(&mut input)).await?? == 0 {
                return Ok(());
            }
        }
        scratch.resize(u16::MAX.into(), 0);
        let (mut rest, mut ignored) = (input.as_slice(), false);
        while let Ok((frame, after)) = DnsTcp::parse_prefix(rest)
            && output.len() < BURST
            && !ignored
        {
            let response = responder.respond(
                &**shared.source.load(),
                frame.payload(),
                Client::tcp(peer),
                &mut scratch,
            );
            shared.metrics.tcp.count(response.as_deref());
            (rest, ignored) = (after, response.is_none());
            if let Some(payload) = &response {
                DnsTcpBuilder { payload, ..Default::default() }
                    .append_to(&mut output)
                    .map_err(io::Error::other)?;
            }
        }
        input.drain(..input.len().saturating_sub(rest.len()));
        timeout(idle, stream.write_all(&output)).await??;
        if ignored {
            return Ok(());
        }
        output.clear();
        activity.note();
    }
}
