//! Three PLAN nodes on loopback, beside plain UDP relays as the floor. It needs two cores:
//!
//! ```text
//! cargo build --release -p melange-plan
//! cargo bench -p melange-benches --bench plan [-- forward overload ping application router]
//! ```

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
    for (_, part) in
        parts.iter().filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name))
    {
        part(&program);
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Measures each in turn, and prints its median and the median of its ratios to the first.
fn compare(title: &str, unit: &str, names: &[&str], mut measure: impl FnMut(usize) -> f64) {
    let rounds: Vec<Vec<_>> =
        (0..ROUNDS).map(|_| (0..names.len()).map(&mut measure).collect()).collect();
    for (index, name) in names.iter().enumerate() {
        let (figure, ratio) = (
            median(rounds.iter().map(|it| it[index])),
            median(rounds.iter().map(|it| it[index] / it[0])),
        );
        println!("{title:<34}{name:<14}{figure:>10.1} {unit}{ratio:>7.2}x");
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
    for size in [0, 750, 1300] {
        let mut nodes = roles.map(|role| middle(program, role, size));
        let title = format!("the middle node, {size} bytes");
        compare(&title, "K/s", &roles, |index| {
            nodes[index].1.run(Pace::Window, ROUND).rate() / 1000.0
        });
    }
}

fn overload(program: &Program) {
    for role in ["relay", "forwarding", "evaluating"] {
        let (_node, mut load) = middle(program, role, 750);
        let top = median((0..5).map(|_| load.run(Pace::Window, ROUND).rate()));
        for share in [0.5, 1.5, 3.0] {
            let runs: Vec<_> =
                (0..5).map(|_| load.run(Pace::Rate(top * share), ROUND * 4)).collect();
            let (sent, lost) = runs
                .iter()
                .fold((0, 0), |sum, run| (sum.0 + run.sent, sum.1 + run.sent - run.arrived));
            let offered =
                median(runs.iter().map(|run| run.sent as f64 / run.time.as_secs_f64())) / top;
            let rate = median(runs.iter().map(load::Run::rate)) / top;
            println!(
                "{role:<12} top {:.0} K/s: offered {offered:.2} of it, passes {rate:.2}, loses {lost} of {sent}",
                top / 1000.0
            );
        }
    }
}

fn ping(program: &Program) {
    let chunk = program.chunk("ping", &[Value::Host(host(1)), Value::Host(host(3))]).unwrap();
    let request = Injection::new(chunk, 4).request(0).unwrap();
    for (title, cores) in
        [("ping, all on one core", [1, 1, 1]), ("ping, each hop to the other core", [0, 1, 0])]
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
        compare(title, "us ", &["UDP", "PLAN"], |index| {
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
    compare("application level, 750 bytes", "K/s", &["three relays", "PLAN"], |index| {
        loads[index].run(Pace::Window, ROUND).rate() / 1000.0
    });
}

/// The shipped bandwidth test, with n2 alone on its core.
fn router(_: &Program) {
    let program =
        Program::compile(include_str!("../../../plan-ee/programs/bandwidth.plan")).unwrap();
    let line = Line::routers([1, 0, 1]);
    for _ in 0..5 {
        let mut client = Client::connect(line.first.peer_addr().unwrap()).unwrap();
        let arguments = [Value::Host(host(3)), Value::Int(100_000), Value::Int(750), Value::Int(0)];
        client
            .inject(&Injection::new(program.chunk("test", &arguments).unwrap(), 400_000))
            .unwrap();
        let Some(Message::Printed(report)) = client.receive(Duration::from_secs(30)).unwrap()
        else {
            panic!("no report")
        };
        println!("router level, 750 bytes: {report}");
    }
}
