//! `melange-net serve` beside smoltcp and lwIP, in a network namespace of its own.
//! `benches/run net [bulk loss ping idle]` runs it.

#![allow(
    clippy::arithmetic_side_effects,
    clippy::cast_precision_loss,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a failure here ends a benchmark"
)]

mod idle;
mod load;
mod smol;

use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use melange_benches::{Process, compare, is_wanted as wanted, shell};
use melange_net::{Frame, Protocol};
use nix::sched::{CloneFlags, CpuSet, sched_setaffinity, unshare};
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::Pid;

const LWIP: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/lwip");
const OURS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../release/melange-net");

/// A stack on a tap device of its own, on core 0.
struct Server {
    name: &'static str,
    address: Ipv4Addr,
    _process: Process,
}

impl Server {
    /// With loss, the device is behind a bridge that drops that percentage of frames each way.
    fn start(name: &'static str, loss: u8) -> Self {
        static NEXT: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(1);
        let n = NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let (tap, address) = (format!("tap{n}"), Ipv4Addr::new(10, 9, n, 2));
        shell(&format!("ip tuntap add {tap} mode tap; ip link set {tap} up"));
        shell(&match loss {
            0 => format!("ip address add 10.9.{n}.1/24 dev {tap}"),
            _ => format!(
                "ip link add br{n} up type bridge; ip link add host{n} up gso_max_segs 1 type veth peer port{n}
                ip link set port{n} up master br{n}; ip link set {tap} master br{n}; ip address add 10.9.{n}.1/24 dev host{n}
                nft 'table bridge loss{n} {{ chain frames {{ type filter hook forward priority 0;
                    iifname {{ {tap}, port{n} }} ether type ip numgen random mod 100 < {loss} drop; }}; }}'"
            ),
        });
        let mut command = Command::new("taskset");
        command.args(["-c", "0"]).stderr(Stdio::null());
        match name.split(' ').collect::<Vec<_>>()[..] {
            ["lwIP"] => command.args([LWIP, &tap, &address.to_string()]),
            ["lwIP", "in", driver] => command.args([LWIP, &tap, &address.to_string(), driver]),
            [.., "`read`"] => command.arg(std::env::current_exe().unwrap()).args([
                "layers",
                &tap,
                &address.to_string(),
            ]),
            ["smoltcp", kibibytes, control] => command
                .arg(std::env::current_exe().unwrap())
                .args(["smoltcp", &tap, &address.to_string(), kibibytes, control]),
            _ => command
                .args([OURS, "serve", "--tap", &tap, "--addr", &format!("{address}/24")])
                .args((name == "ours, with offloads").then_some("--offload")),
        };
        let process = Process(command.spawn().unwrap());
        std::thread::sleep(Duration::from_millis(200));
        Self { name, address, _process: process }
    }
}

fn transfers(title: &str, names: &[&'static str], loss: u8, rounds: usize, span: Duration) {
    let servers: Vec<_> = names.iter().map(|name| Server::start(name, loss)).collect();
    for server in servers.iter().filter(|_| loss == 0) {
        load::check_echo(server.address);
    }
    compare(&format!("{title}, into the stack"), "Gbit/s", names, rounds, |at| {
        load::upload(servers[at].address, span)
    });
    compare(&format!("{title}, out of the stack"), "Gbit/s", names, rounds, |at| {
        load::download(servers[at].address, span)
    });
}

fn pings() {
    let servers = ["ours", "ours, in a loop of `read`", "lwIP", "lwIP in poll"]
        .map(|name| Server::start(name, 0));
    for size in [0, 512, 1472, 4000] {
        compare(
            &format!("Ping of {size} bytes"),
            "µs",
            &servers.each_ref().map(|server| server.name),
            31,
            |at| load::ping(servers[at].address, size, 300),
        );
    }
}

/// Our layers in the loop that the lwIP peer has: a blocking read, and no runtime.
fn answer_pings(tap: &str, address: Ipv4Addr) -> ! {
    let (device, start) =
        (tun_tap::Iface::without_packet_info(tap, tun_tap::Mode::Tap).unwrap(), Instant::now());
    let (mut host, mut buffer) =
        (idle::host(address, melange_net::tcp::Settings::default()), [0; 2048]);
    loop {
        let (size, now) = (device.recv(&mut buffer).unwrap(), start.elapsed().into());
        host.handle_frame(now, Frame::new(&buffer[..size], None));
        while let Some(frame) = host.poll_transmit(now) {
            device.send(frame.bytes).unwrap();
        }
    }
}

fn idle_connections() {
    let (names, mut pairs) = (
        ["ours, beside 10,000 idle connections", "the same with none"],
        [10_000, 0].map(idle::Pair::new),
    );
    for burst in [1, 32] {
        compare(
            &format!("A segment through both ends in bursts of {burst}"),
            "ns",
            &names,
            21,
            |at| pairs[at].cost(burst),
        );
    }
    setrlimit(Resource::RLIMIT_NOFILE, 20_000, 20_000).unwrap();
    let servers = ["ours"; 2].map(|name| Server::start(name, 0));
    let _idle: Vec<_> = (0..10_000).map(|_| load::connect(servers[0].address, 7)).collect();
    compare("A segment into the stack on a tap", "ns", &names, 31, |at| {
        1448.0 * 8.0 / load::upload(servers[at].address, Duration::from_millis(120))
    });
}

fn main() {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [role, tap, address, kibibytes, control] = &arguments[..]
        && role == "smoltcp"
    {
        smol::serve(
            tap,
            address.parse().unwrap(),
            kibibytes.parse::<usize>().unwrap() << 10,
            control,
        );
    }
    if let [role, tap, address] = &arguments[..]
        && role == "layers"
    {
        answer_pings(tap, address.parse().unwrap());
    }
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/net/lwip.c");
    shell(&format!(
        "cc -O2 -o '{LWIP}' '{source}' $(pkg-config --cflags --libs lwip); ip link set lo up; sysctl -qw net.ipv4.ping_group_range='0 0'"
    ));
    let mut core = CpuSet::new();
    core.set(1).unwrap();
    sched_setaffinity(Pid::this(), &core).unwrap();

    let peers = ["lwIP", "smoltcp 64 none", "smoltcp 256 none", "smoltcp 1024 none"];
    if wanted("bulk") {
        transfers(
            "Bulk",
            &[&["ours", "ours, with offloads"][..], &peers].concat(),
            0,
            31,
            Duration::from_millis(120),
        );
    }
    if wanted("loss") {
        transfers(
            "2% loss",
            &["ours", "smoltcp 64 none", "smoltcp 1024 none", "smoltcp 256 cubic"],
            2,
            7,
            Duration::from_secs(1),
        );
    }
    if wanted("ping") {
        pings();
    }
    if wanted("idle") {
        idle_connections();
    }
}
