//! Three PLAN nodes on loopback, beside plain UDP relays as the floor.
//! `benches/run plan [forward overload ping application router]` runs it.

#![allow(
    clippy::arithmetic_side_effects,
    clippy::cast_precision_loss,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a failure here ends a benchmark"
)]

mod load;
mod nodes;

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use load::{Load, Pace};
use melange_benches::{compare, is_wanted, median, report};
use melange_plan::client::Client;
use melange_plan::nodeos::anep::{Anep, AnepBuilder};
use melange_plan::wire::application::{RequestBodyBuilder, RequestBuilder};
use melange_plan::wire::packet::{PLAN_TYPE, PlanPacket, PlanPacketBuilder};
use melange_plan::{Injection, Message, Program, Value};
use mpl_runtime::Build;
use nodes::{Line, Middle, host};

const PROGRAM: &str = r#"
fun sink(data : blob) = ()
fun hop(dest : host, data : blob) : unit =
  if thisHostIs(dest) then () else OnNeighbor(|hop|(dest, data), fst defaultRoute(dest), getRB())
fun hand(data : blob) = deliver(openPort(7), data)
fun send(dest : host, data : blob) = OnRemote(|hand|(data), dest, getRB(), defaultRoute)
fun ping(src : host, dest : host) : unit =
  if not thisHostIs(dest) then OnRemote(|ping|(src, dest), dest, getRB(), defaultRoute)
  else OnRemote(|ack|(), src, getRB(), defaultRoute)
fun ack() : unit = print("Success")"#;

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(100);

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(role) = words.first().and_then(|word| word.strip_prefix("--as=")) {
        return nodes::serve(role, &words[1..]);
    }
    nodes::pin(1);
    let program = Program::compile(PROGRAM).unwrap();
    let parts: [(_, fn(&Program)); 5] = [
        ("forward", forward),
        ("overload", overload),
        ("ping", ping),
        ("application", application),
        ("router", router),
    ];
    for (_, part) in parts.iter().filter(|(name, _)| is_wanted(name)) {
        part(&program);
    }
}

fn blob(size: usize) -> Value {
    Value::Blob(vec![7; size].into())
}

/// What n1 sends n2: a packet to pass on to n3, or one to evaluate.
fn packet(program: &Program, evaluated: bool, size: usize) -> Vec<u8> {
    let (to, route, chunk) = if evaluated {
        (2, "", program.chunk("hop", &[Value::Host(host(3)), blob(size)]))
    } else {
        (3, "defaultRoute", program.chunk("sink", &[blob(size)]))
    };
    let (destination, source, chunk) = (host(to).0, host(1).0, chunk.unwrap());
    let payload = PlanPacketBuilder {
        destination,
        source,
        bound: 9,
        route,
        chunk: &chunk.as_bytes(),
        ..Default::default()
    };
    AnepBuilder { type_id: PLAN_TYPE, payload: &payload, ..Default::default() }.to_bytes().unwrap()
}

/// The middle node, between a load that stands for the other two. It is checked on one packet.
fn middle(program: &Program, role: &str, size: usize) -> (Middle, Load) {
    let (node, sent) = (Middle::start(role), packet(program, role == "evaluating", size));
    let load = Load::new(node.sender.try_clone().unwrap(), node.sink.try_clone().unwrap(), &sent);
    let got = load.one();
    let [sent, got] = [&sent, &got]
        .map(|bytes| PlanPacket::parse(Anep::parse(bytes).unwrap().payload()).unwrap());
    let spent = u32::from(matches!(role, "forwarding" | "evaluating"));
    assert_eq!((got.destination(), got.bound(), got.chunk()), (host(3).0, 9 - spent, sent.chunk()));
    (node, load)
}

fn forward(program: &Program) {
    let roles = ["relay", "cut-through", "forwarding", "evaluating"];
    for size in [0, 750] {
        let mut nodes = roles.map(|role| middle(program, role, size));
        let title = format!("The middle node, {size} bytes of data");
        let names = ["The relay", "ours, cut through", "ours, forwarding", "ours, evaluating"];
        compare(&title, "K/s", &names, ROUNDS, |index| {
            nodes[index].1.run(Pace::Window, ROUND).rate() / 1000.0
        });
    }
}

fn overload(program: &Program) {
    for role in ["forwarding", "evaluating"] {
        let (_node, mut load) = middle(program, role, 750);
        let top = median((0..5).map(|_| load.run(Pace::Window, ROUND).rate()));
        for share in [0.5, 3.0] {
            let runs: Vec<_> =
                (0..5).map(|_| load.run(Pace::Rate(top * share), ROUND * 4)).collect();
            let offered =
                median(runs.iter().map(|run| run.sent as f64 / run.time.as_secs_f64())) / top;
            let (work, name) =
                (format!("Offered {offered:.1} of the top rate"), format!("ours, {role}"));
            let lost = runs.iter().map(|run| run.sent - run.arrived).sum::<u64>() as f64;
            if share < 1.0 {
                report(&work, "packets lost", &name, [lost]);
            } else {
                report(
                    &work,
                    "of that rate passes",
                    &name,
                    runs.iter().map(|run| run.rate() / top),
                );
            }
        }
    }
}

fn ping(program: &Program) {
    let chunk = program.chunk("ping", &[Value::Host(host(1)), Value::Host(host(3))]).unwrap();
    let request = Injection::new(chunk, 4).request(0).unwrap();
    for (title, cores) in
        [("Ping, all on one core", [1, 1, 1]), ("Ping, each hop to the other core", [0, 1, 0])]
    {
        let lines = [Line::relays(cores, true), Line::routers(cores)];
        let round_trip = |socket: &UdpSocket, reply: &mut [u8]| {
            let start = Instant::now();
            socket.send(&request).unwrap();
            (socket.recv(reply).unwrap(), start.elapsed().as_secs_f64() * 1e6)
        };
        let mut reply = [0; 2000];
        let size = round_trip(&lines[1].first, &mut reply).0;
        assert_eq!(Message::parse(&reply[..size]).unwrap().1, Message::Printed("Success".into()));
        compare(title, "µs", &["UDP through relays", "ours"], ROUNDS, |index| {
            median((0..500).map(|_| round_trip(&lines[index].first, &mut reply).1))
        });
    }
}

/// An application at n1 injects each packet, and one at n3 is handed its data.
fn application(program: &Program) {
    let request =
        Injection::new(program.chunk("send", &[Value::Host(host(3)), blob(750)]).unwrap(), 2)
            .request(0)
            .unwrap();
    let lines = [Line::relays([0; 3], false), Line::routers([0; 3])];
    let listen =
        RequestBuilder { body: RequestBodyBuilder::Listen { port: 7 }, ..Default::default() };
    lines[1].last.send(&listen.to_bytes().unwrap()).unwrap();
    lines[1].last.recv(&mut [0; 64]).unwrap();
    let mut loads = lines.each_ref().map(|line| {
        Load::new(line.first.try_clone().unwrap(), line.last.try_clone().unwrap(), &request)
    });
    assert_eq!(Message::parse(&loads[1].one()).unwrap().1, Message::Delivered(blob(750)));
    compare("Application level, 750 bytes", "K/s", &["Three relays", "ours"], ROUNDS, |index| {
        loads[index].run(Pace::Window, ROUND).rate() / 1000.0
    });
}

/// The shipped bandwidth test, with n2 alone on its core.
fn router(_: &Program) {
    let program =
        Program::compile(include_str!("../../../plan-ee/programs/bandwidth.plan")).unwrap();
    let line = Line::routers([1, 0, 1]);
    let round = |_| {
        let mut client = Client::connect(line.first.peer_addr().unwrap()).unwrap();
        let arguments = [Value::Host(host(3)), Value::Int(100_000), Value::Int(750), Value::Int(0)];
        client
            .inject(&Injection::new(program.chunk("test", &arguments).unwrap(), 400_000))
            .unwrap();
        let Some(Message::Printed(report)) = client.receive(Duration::from_secs(30)).unwrap()
        else {
            panic!("no report")
        };
        let words: Vec<_> = report.split(' ').collect();
        [words[0], words[6]].map(|number| number.parse::<f64>().unwrap())
    };
    let rounds: Vec<_> = (0..5).map(round).collect();
    let work = "Router level, 750 bytes";
    report(work, "K/s", "ours", rounds.iter().map(|[_, rate]| rate / 1000.0));
    report(
        work,
        "of 500,000 lost",
        "ours",
        [rounds.iter().map(|[arrived, _]| 100_000.0 - arrived).sum()],
    );
}
