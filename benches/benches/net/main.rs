//! `melange-net serve` beside smoltcp and lwIP, in a network namespace of its own. It needs root,
//! two cores, `nft`, a C compiler and `liblwip-dev`:
//!
//! ```text
//! cargo build --release -p melange-net
//! cargo bench -p melange-benches --bench net [-- bulk loss ping idle]
//! ```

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
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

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
    process: Child,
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
            ["layers", ..] => command.arg(std::env::current_exe().unwrap()).args([
                "layers",
                &tap,
                &address.to_string(),
            ]),
            ["smoltcp", kibibytes, control] => command
                .arg(std::env::current_exe().unwrap())
                .args(["smoltcp", &tap, &address.to_string(), kibibytes, control]),
            _ => command
                .args([OURS, "serve", "--tap", &tap, "--addr", &format!("{address}/24")])
                .args((name == "offloading").then_some("--offload")),
        };
        let process = command.spawn().unwrap();
        std::thread::sleep(Duration::from_millis(200));
        Self { name, address, process }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Measures each in turn. Prints its median, and the median of the first one's ratios to it.
fn compare(title: &str, names: &[&str], rounds: usize, mut measure: impl FnMut(usize) -> f64) {
    let rounds: Vec<Vec<f64>> =
        (0..rounds).map(|_| (0..names.len()).map(&mut measure).collect()).collect();
    println!("{title}");
    for (index, name) in names.iter().enumerate() {
        let mut ratios: Vec<_> = rounds.iter().map(|round| round[0] / round[index]).collect();
        ratios.sort_by(f64::total_cmp);
        let (value, least, most) = (
            median(rounds.iter().map(|round| round[index]).collect()),
            ratios[0],
            ratios[ratios.len() - 1],
        );
        println!(
            "  {name:<20} {value:>9.4}   {} / this: {:.2} ({least:.2} to {most:.2})",
            names[0],
            median(ratios)
        );
    }
}

fn transfers(title: &str, names: &[&'static str], loss: u8, rounds: usize, span: Duration) {
    let servers: Vec<_> = names.iter().map(|name| Server::start(name, loss)).collect();
    for server in servers.iter().filter(|_| loss == 0) {
        load::check_echo(server.address);
    }
    compare(&format!("{title}, into the stack, Gbit/s"), names, rounds, |at| {
        load::upload(servers[at].address, span)
    });
    compare(&format!("{title}, out of the stack, Gbit/s"), names, rounds, |at| {
        load::download(servers[at].address, span)
    });
}

fn pings() {
    let servers =
        ["ours", "layers in read", "lwIP", "lwIP in poll"].map(|name| Server::start(name, 0));
    for size in [0, 64, 256, 512, 1024, 1472, 4000] {
        compare(
            &format!("Ping of {size} bytes, µs"),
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
    let (names, mut pairs) = (["10,000 idle", "none idle"], [10_000, 0].map(idle::Pair::new));
    for burst in [1, 32] {
        compare(
            &format!("A segment through both ends in bursts of {burst}, ns"),
            &names,
            21,
            |at| pairs[at].cost(burst),
        );
    }
    setrlimit(Resource::RLIMIT_NOFILE, 20_000, 20_000).unwrap();
    let servers = ["ours"; 2].map(|name| Server::start(name, 0));
    let _idle: Vec<_> = (0..10_000).map(|_| load::connect(servers[0].address, 7)).collect();
    compare("A segment into the stack on a tap, ns", &names, 31, |at| {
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
    assert!(
        std::path::Path::new(OURS).exists(),
        "run `cargo build --release -p melange-net` first"
    );
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/net/lwip.c");
    shell(&format!(
        "cc -O2 -o '{LWIP}' '{source}' $(pkg-config --cflags --libs lwip); ip link set lo up; sysctl -qw net.ipv4.ping_group_range='0 0'"
    ));
    let mut core = CpuSet::new();
    core.set(1).unwrap();
    sched_setaffinity(Pid::this(), &core).unwrap();

    let wanted =
        |job: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == job);
    let peers = ["lwIP", "smoltcp 64 none", "smoltcp 256 none", "smoltcp 1024 none"];
    if wanted("bulk") {
        transfers(
            "Bulk",
            &[&["ours", "offloading"][..], &peers].concat(),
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
