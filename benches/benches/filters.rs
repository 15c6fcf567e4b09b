//! The four classic filters as proof-carrying code, in libpcap's interpreter, with a test before every
//! read, and as safe Rust on our views. `benches/run filters` runs it.

#![allow(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used,
    reason = "a failure here ends a benchmark"
)]

use std::hint::black_box;
use std::net::Ipv4Addr;

use criterion::Criterion;
use melange_benches::{Race, report};
use melange_filter::{Checks, LinkType, Names, Program, check};
use melange_protocols::arp::{Arp, ArpAddresses};
use melange_protocols::ethernet::{EtherType, Ethernet};
use melange_protocols::ip::IpProtocol;
use melange_protocols::ipv4::Ipv4Header;
use melange_protocols::tcp::TcpQuote;

type Native = fn(&[u8]) -> bool;

const FILTERS: [(&str, &str, Native); 4] = [
    ("IP", "ip", |frame| {
        Ethernet::parse(frame).is_ok_and(|frame| frame.ethertype() == EtherType::IPV4)
    }),
    ("From a network", "ip src net 192.168.1.0/24", |frame| {
        ip(frame).is_some_and(|ip| is_in(ip.src(), [192, 168, 1, 0]))
    }),
    (
        "IP or ARP between two networks",
        "(ip or arp) and (src net 141.142.220.0/24 and dst net 208.80.152.0/24 or (src net 208.80.152.0/24 and dst net 141.142.220.0/24))",
        between,
    ),
    ("TCP to a port", "ip and tcp dst port 80", |frame| {
        let ip =
            ip(frame).filter(|ip| ip.protocol() == IpProtocol::TCP && ip.fragment_offset() == 0);
        ip.is_some_and(|ip| TcpQuote::parse(ip.payload()).is_ok_and(|tcp| tcp.dst_port() == 80))
    }),
];

#[inline]
fn ip(frame: &[u8]) -> Option<Ipv4Header<'_>> {
    Ipv4Header::parse(
        Ethernet::parse(frame).ok().filter(|frame| frame.ethertype() == EtherType::IPV4)?.payload(),
    )
    .ok()
}

#[inline]
fn is_in(address: Ipv4Addr, network: [u8; 4]) -> bool {
    address & Ipv4Addr::new(255, 255, 255, 0) == Ipv4Addr::from(network)
}

fn between(frame: &[u8]) -> bool {
    let arp = || match Arp::parse(
        Ethernet::parse(frame).ok().filter(|frame| frame.ethertype() == EtherType::ARP)?.payload(),
    )
    .ok()?
    .addresses()
    {
        ArpAddresses::Ipv4 { sender_ip, target_ip, .. } => Some((sender_ip, target_ip)),
        ArpAddresses::Other { .. } => None,
    };
    let goes = |src, dst| is_in(src, [141, 142, 220, 0]) && is_in(dst, [208, 80, 152, 0]);
    ip(frame)
        .map(|ip| (ip.src(), ip.dst()))
        .or_else(arp)
        .is_some_and(|(src, dst)| goes(src, dst) || goes(dst, src))
}

/// The Ethernet frames of the public captures.
fn frames() -> Vec<Vec<u8>> {
    let mut paths: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/captures"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
    paths.sort();
    let mut frames = Vec::new();
    for mut capture in paths
        .iter()
        .filter_map(|path| pcap::Capture::from_file(path).ok())
        .filter(|capture| capture.get_datalink() == pcap::Linktype::ETHERNET)
    {
        frames.extend(std::iter::from_fn(|| {
            capture.next_packet().ok().map(|packet| packet.data.to_vec())
        }));
    }
    frames
}

/// A digest of which frames match. Each filter and contestant has a loop of its own, as a program with one
/// filter has: a call that has gone to two places is slower from then on, whichever it goes to.
#[inline(never)]
fn run<const FILTER: usize, const WAY: usize>(
    frames: &[Vec<u8>],
    matches: impl Fn(&[u8]) -> bool,
) -> u64 {
    black_box((FILTER, WAY));
    frames.iter().fold(0, |digest: u64, frame| digest.rotate_left(1) ^ u64::from(matches(frame)))
}

fn compare<const FILTER: usize>(criterion: &mut Criterion, frames: &[Vec<u8>]) {
    let ((name, text, native), count) = (FILTERS[FILTER], frames.len().try_into().unwrap());
    let program = Program::compile(text, LinkType::ETHERNET, Names::None).unwrap();
    let [file, guarded] =
        [Checks::Fewest, Checks::Every].map(|checks| program.certify_with(checks).unwrap());
    let [checked, guarded] = [&file, &guarded].map(|file| check(file).unwrap());
    let [proved, guarded] = [&checked, &guarded].map(|checked| checked.load().unwrap());
    let theirs =
        pcap::Capture::dead(pcap::Linktype::ETHERNET).unwrap().compile(text, true).unwrap();
    // A filter is chosen at run time, so each is called through a pointer.
    let native = black_box(native);
    let race = Race::new(name, count)
        .with("ours", || run::<FILTER, 0>(frames, |frame| proved.matches(frame, frame.len())))
        .with("libpcap", || run::<FILTER, 1>(frames, |frame| theirs.filter(frame)))
        .with("the same with every read tested", || {
            run::<FILTER, 2>(frames, |frame| guarded.matches(frame, frame.len()))
        })
        .with("safe Rust", || run::<FILTER, 3>(frames, native))
        .with("the interpreter", || {
            run::<FILTER, 4>(frames, |frame| program.matches(frame, frame.len()))
        });
    let start = Race::new(format!("{name}, once"), 1)
        .with("ours, to check it", || check(black_box(&file)).unwrap().code().len() as u64)
        .with("ours, to check, map and unmap it", || {
            check(black_box(&file))
                .inspect(|checked| drop(checked.load().unwrap()))
                .unwrap()
                .code()
                .len() as u64
        });
    race.run(criterion);
    start.run(criterion);
    for (part, size) in [("code", checked.code().len()), ("proof", checked.proof_size())] {
        report(
            name,
            "bytes",
            &format!("ours, its {part}"),
            [f64::from(u32::try_from(size).unwrap())],
        );
    }
}

fn main() {
    let (mut criterion, frames) = (Criterion::default().configure_from_args(), &frames());
    for compare in [compare::<0>, compare::<1>, compare::<2>, compare::<3>] {
        compare(&mut criterion, frames);
    }
    let all = Program::compile("", LinkType::ETHERNET, Names::None).unwrap().certify().unwrap();
    let all = check(&all).unwrap().load().unwrap();
    Race::new("A filter that reads nothing", frames.len().try_into().unwrap())
        .with("ours", || run::<4, 0>(frames, |frame| all.matches(frame, frame.len())))
        .run(&mut criterion);
}
