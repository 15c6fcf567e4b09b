//! Puts an endpoint on the system's interfaces, with a socket for each link.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::net::if_::{InterfaceFlags, if_nametoindex};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use socket2::{Domain, InterfaceIndexOrAddress, Socket, Type};

use super::message::LARGEST;
use super::{Datagram, Endpoint, GROUP_V4, GROUP_V6, Interface, Link, PORT};

/// How often to look for interfaces and addresses that have come or gone.
const RESCAN: Duration = Duration::from_secs(2);

/// The sockets of one [`Endpoint`]. They share their port with other responders.
#[derive(Debug)]
pub struct Network {
    names: Vec<String>,
    interfaces: Vec<Interface>,
    sockets: Vec<(Link, Socket)>,
    start: Instant,
    /// When the endpoint's interfaces were last brought up to date.
    scanned: Option<Duration>,
}

impl Network {
    /// Joins the groups on the interfaces `names`, or with none on all that have multicast.
    /// One that is not up yet is joined once it is.
    pub fn open(names: Vec<String>) -> io::Result<Self> {
        if let Some(name) = names.iter().find(|name| if_nametoindex(name.as_str()).is_err()) {
            let message = format!("there is no interface named {name}");
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        let interfaces = scan(&names)?;
        if interfaces.is_empty() {
            tracing::warn!("waiting for an interface that is up, with multicast and an address");
        }
        let sockets = interfaces.iter().flat_map(sockets).collect::<io::Result<_>>()?;
        Ok(Self { names, interfaces, sockets, start: Instant::now(), scanned: None })
    }

    /// The interfaces in use.
    pub fn interfaces(&self) -> &[Interface] {
        &self.interfaces
    }

    /// The time since it was opened.
    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Runs `endpoint` up to its next event. There is none if the time `until` comes first, or
    /// `stop` becomes readable.
    pub fn next_event<E: Endpoint>(
        &mut self,
        endpoint: &mut E,
        until: Option<Duration>,
        stop: BorrowedFd<'_>,
    ) -> io::Result<Option<E::Event>> {
        loop {
            let now = self.now();
            let next_scan = self.follow_interfaces(now, endpoint)?;
            if endpoint.poll_timeout().is_some_and(|due| due <= now) {
                endpoint.handle_timeout(now);
            }
            self.flush(endpoint);
            let event = endpoint.poll_event();
            if event.is_some() || until.is_some_and(|until| until <= now) {
                return Ok(event);
            }
            let wake =
                endpoint.poll_timeout().into_iter().chain(until).fold(next_scan, Duration::min);
            let wait = wake.saturating_sub(now).as_micros().div_ceil(1000);
            let all = self.sockets.iter().map(|(_, socket)| socket.as_fd()).chain([stop]);
            let mut all: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            match poll(&mut all, PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX)) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            if all.last().and_then(PollFd::any) == Some(true) {
                return Ok(None);
            }
            let ready = self.sockets.iter().zip(&all).filter(|(_, fd)| fd.any() == Some(true));
            for datagram in ready.filter_map(|((link, socket), _)| receive(*link, socket)) {
                endpoint.handle_datagram(self.now(), &datagram);
            }
        }
    }

    /// Sends what `endpoint` has to send. A datagram that cannot go is as one that is lost.
    pub fn flush(&self, endpoint: &mut impl Endpoint) {
        while let Some(datagram) = endpoint.poll_transmit() {
            let socket = self.sockets.iter().find(|(link, _)| *link == datagram.link());
            if let Some(Err(error)) = socket.map(|(_, socket)| send(socket, &datagram)) {
                tracing::debug!("cannot send to {}: {error}", datagram.destination);
            }
        }
    }

    /// Returns when to do it again.
    fn follow_interfaces(
        &mut self,
        now: Duration,
        endpoint: &mut impl Endpoint,
    ) -> io::Result<Duration> {
        match self.scanned.map(|at| at.saturating_add(RESCAN)) {
            Some(next) if now < next => return Ok(next),
            Some(_) => {
                let found = scan(&self.names)?;
                if found != self.interfaces {
                    let opened = found.iter().flat_map(sockets);
                    self.sockets = opened
                        .filter_map(|it| it.inspect_err(|error| tracing::warn!("{error}")).ok())
                        .collect();
                    self.interfaces = found;
                    endpoint.handle_interfaces(now, &self.interfaces);
                }
            }
            None => endpoint.handle_interfaces(now, &self.interfaces),
        }
        self.scanned = Some(now);
        Ok(now.saturating_add(RESCAN))
    }
}

fn scan(names: &[String]) -> io::Result<Vec<Interface>> {
    let mut found = BTreeMap::new();
    for entry in nix::ifaddrs::getifaddrs()? {
        // An address with a label is listed under `eth0:label`.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        let chosen = if names.is_empty() {
            !entry.flags.intersects(InterfaceFlags::IFF_LOOPBACK | InterfaceFlags::IFF_POINTOPOINT)
        } else {
            names.iter().any(|it| it == name)
        };
        let needed =
            InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING | InterfaceFlags::IFF_MULTICAST;
        let [address, mask] =
            [entry.address, entry.netmask].map(|it| socket_address(&it?).map(|it| it.ip()));
        if let (true, Some(address), Some(mask)) =
            (chosen && entry.flags.contains(needed), address, mask)
            && let Ok(index) = if_nametoindex(name)
        {
            let prefix = match mask {
                IpAddr::V4(mask) => mask.to_bits().leading_ones(),
                IpAddr::V6(mask) => mask.to_bits().leading_ones(),
            };
            let new = || Interface { index, name: name.into(), addresses: Vec::new() };
            found.entry(index).or_insert_with(new).addresses.push((address, prefix));
        }
    }
    Ok(found.into_values().collect())
}

fn sockets(interface: &Interface) -> impl Iterator<Item = io::Result<(Link, Socket)>> {
    interface.links().map(|link| {
        join(link).map(|socket| (link, socket)).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot join {} on {}: {error}", link.group(), interface.name),
            )
        })
    })
}

fn join(link: Link) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(link.any()), Type::DGRAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)?;
    // A hop limit of 255 shows that no router was crossed (RFC 6762 section 11).
    if link.ipv6 {
        socket.set_only_v6(true)?;
        socket.bind_device_by_index_v6(NonZeroU32::new(link.interface))?;
        socket.set_multicast_hops_v6(255)?;
        socket.set_unicast_hops_v6(255)?;
        socket.join_multicast_v6(&GROUP_V6, link.interface)?;
        setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
    } else {
        socket.bind_device_by_index_v4(NonZeroU32::new(link.interface))?;
        socket.set_multicast_ttl_v4(255)?;
        socket.set_ttl_v4(255)?;
        socket.join_multicast_v4_n(&GROUP_V4, &InterfaceIndexOrAddress::Index(link.interface))?;
        setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
    }
    socket.bind(&link.any().into())?;
    Ok(socket)
}

fn receive(link: Link, socket: &Socket) -> Option<Datagram> {
    let (mut payload, mut control) = (vec![0; LARGEST], nix::cmsg_space!(in6_pktinfo));
    let mut slices = [IoSliceMut::new(&mut payload)];
    let message = recvmsg::<SockaddrStorage>(
        socket.as_raw_fd(),
        &mut slices,
        Some(&mut control),
        MsgFlags::empty(),
    )
    .ok()?;
    let to: IpAddr = message.cmsgs().ok()?.find_map(|control| match control {
        ControlMessageOwned::Ipv4PacketInfo(info) => {
            Some(Ipv4Addr::from(info.ipi_addr.s_addr.to_ne_bytes()).into())
        }
        ControlMessageOwned::Ipv6PacketInfo(info) => {
            Some(Ipv6Addr::from(info.ipi6_addr.s6_addr).into())
        }
        _ => None,
    })?;
    let (source, size) = (socket_address(&message.address?)?, message.bytes);
    payload.truncate(size);
    Some(Datagram { interface: link.interface, source, destination: (to, PORT).into(), payload })
}

fn send(socket: &Socket, datagram: &Datagram) -> nix::Result<usize> {
    let (v4, v6);
    let from = match datagram.source.ip() {
        IpAddr::V4(source) => {
            let ipi_spec_dst = in_addr { s_addr: u32::from_ne_bytes(source.octets()) };
            let ipi_ifindex = datagram.interface.cast_signed();
            v4 = in_pktinfo { ipi_ifindex, ipi_spec_dst, ipi_addr: in_addr { s_addr: 0 } };
            ControlMessage::Ipv4PacketInfo(&v4)
        }
        IpAddr::V6(source) => {
            v6 = in6_pktinfo {
                ipi6_addr: in6_addr { s6_addr: source.octets() },
                ipi6_ifindex: datagram.interface,
            };
            ControlMessage::Ipv6PacketInfo(&v6)
        }
    };
    let to = SockaddrStorage::from(datagram.destination);
    sendmsg(
        socket.as_raw_fd(),
        &[IoSlice::new(&datagram.payload)],
        &[from],
        MsgFlags::empty(),
        Some(&to),
    )
}

fn socket_address(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|it| (*it).into());
    v4.or_else(|| address.as_sockaddr_in6().map(|it| (*it).into()))
}
