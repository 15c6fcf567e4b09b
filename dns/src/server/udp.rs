//! A UDP worker: one system call takes the waiting queries, and one sends their responses.

use std::io::{IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering;

use nix::errno::Errno;
use nix::libc::{in_pktinfo, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, MultiHeaders, SockaddrIn, SockaddrIn6,
    SockaddrLike, recvmmsg, sendmmsg,
};

use super::Shared;
use super::metrics::Counters;
use crate::{Client, Responder, Source};

const BATCH: usize = 64;
/// The most bytes of a query. It is no power of two, so that queries do not meet in the cache.
const QUERY_ROOM: usize = 4096 + 64;
/// Services that answer anything, which a forged query would set talking with us for ever.
const ECHOING_PORTS: [u16; 6] = [0, 7, 13, 17, 19, 37];

/// The address that a query was sent to, on a socket that has all addresses.
#[derive(Clone, Copy, PartialEq)]
enum Local {
    Bound,
    V4(in_pktinfo),
    V6(in6_pktinfo),
}

pub(super) fn serve(socket: &UdpSocket, shared: &Shared<impl Source>, number: usize) {
    let counters = shared.metrics.udp(number);
    match socket.local_addr() {
        Ok(own @ SocketAddr::V4(_)) => run::<SockaddrIn>(
            socket,
            shared,
            counters,
            own.ip().is_unspecified().then_some(&nix::cmsg_space!(in_pktinfo)),
        ),
        Ok(own @ SocketAddr::V6(_)) => run::<SockaddrIn6>(
            socket,
            shared,
            counters,
            own.ip().is_unspecified().then_some(&nix::cmsg_space!(in6_pktinfo)),
        ),
        Err(error) => tracing::error!("a UDP worker cannot start: {error}"),
    }
}

fn run<A: SockaddrLike + Copy + Into<SocketAddr>>(
    socket: &UdpSocket,
    shared: &Shared<impl Source>,
    counters: &Counters,
    control: Option<&[u8]>,
) {
    let mut responder = Responder::new(shared.settings.udp_size).memoising();
    let mut queries = vec![[0; QUERY_ROOM]; BATCH];
    let mut responses = vec![0; BATCH.saturating_mul(shared.settings.udp_size.max(512).into())];
    let mut incoming = MultiHeaders::<A>::preallocate(BATCH, control.map(Vec::from));
    let mut outgoing = MultiHeaders::<A>::preallocate(BATCH, control.map(Vec::from));
    let (mut peers, mut locals) = ([None; BATCH], [Local::Bound; BATCH]);
    let Some(queries) = queries.first_chunk_mut::<BATCH>() else { return };

    while !shared.stopping.load(Ordering::Acquire) {
        let mut slices = queries.each_mut().map(|query| [IoSliceMut::new(query)]);
        let Ok(received) = recvmmsg(
            socket.as_raw_fd(),
            &mut incoming,
            &mut slices,
            MsgFlags::MSG_WAITFORONE,
            None,
        ) else {
            continue;
        };
        let source = shared.source.load();
        let (mut room, mut replies, mut count) =
            (responses.as_mut_slice(), [[IoSlice::new(&[])]; BATCH], 0_usize);
        for message in received {
            let query = message.iovs().next().unwrap_or_default();
            let client = message
                .address
                .map(|address| Client::udp(address.into()))
                .filter(|client| !ECHOING_PORTS.contains(&client.address.port()));
            let size = client
                .and_then(|client| responder.respond(&**source, query, client, room))
                .map(|response| response.len());
            let response = size.and_then(|size| room.split_off_mut(..size));
            counters.count_alone(response.as_deref());
            if let (Some(response), Some(reply), Some(peer), Some(local)) =
                (response, replies.get_mut(count), peers.get_mut(count), locals.get_mut(count))
            {
                (*reply, *peer, count) =
                    ([IoSlice::new(response)], message.address, count.wrapping_add(1));
                if control.is_some() {
                    *local = message
                        .cmsgs()
                        .ok()
                        .and_then(|mut all| all.find_map(Local::of))
                        .unwrap_or(Local::Bound);
                }
            }
        }
        drop(source);

        // One call has one source address. An error is about its first datagram, which is dropped.
        let mut next = 0;
        while let Some((local, later)) = locals.get(next..count).and_then(<[_]>::split_first) {
            let run = next..next
                .saturating_add(1)
                .saturating_add(later.iter().take_while(|other| *other == local).count());
            let (replies, peers) =
                (replies.get(run.clone()).unwrap_or_default(), peers.get(run).unwrap_or_default());
            let from = local.control();
            let sent = match sendmmsg(
                socket.as_raw_fd(),
                &mut outgoing,
                replies,
                peers,
                from.as_slice(),
                MsgFlags::empty(),
            ) {
                Ok(sent) => sent.count(),
                Err(Errno::EINTR) => 0,
                Err(_) => {
                    counters.count_unsent();
                    1
                }
            };
            next = next.saturating_add(sent);
        }
    }
}

impl Local {
    /// The interface is left to the routing table, but for an address that is only valid on its link.
    #[expect(clippy::needless_pass_by_value, reason = "it is given to `find_map`")]
    fn of(control: ControlMessageOwned) -> Option<Self> {
        match control {
            ControlMessageOwned::Ipv4PacketInfo(info) => {
                Some(Self::V4(in_pktinfo { ipi_ifindex: 0, ..info }))
            }
            ControlMessageOwned::Ipv6PacketInfo(info) => {
                let on_link =
                    std::net::Ipv6Addr::from(info.ipi6_addr.s6_addr).is_unicast_link_local();
                Some(Self::V6(in6_pktinfo {
                    ipi6_ifindex: if on_link { info.ipi6_ifindex } else { 0 },
                    ..info
                }))
            }
            _ => None,
        }
    }

    fn control(&self) -> Option<ControlMessage<'_>> {
        match self {
            Self::Bound => None,
            Self::V4(info) => Some(ControlMessage::Ipv4PacketInfo(info)),
            Self::V6(info) => Some(ControlMessage::Ipv6PacketInfo(info)),
        }
    }
}
