//! Two nodes. The third, n3, is a socket that sends back damaged copies of what it has been sent.

use std::net::UdpSocket;
use std::time::Duration;

use melange_tests::{eventually, output};

use super::{Soak, damaged};

const PROGRAM: &str = "
fun square(n) = OnRemote(|print|((hd thisHost(), n * n)), getSrc(), getRB(), defaultRoute)
fun ask(host, n) = OnRemote(|square|(n), host, getRB(), defaultRoute)";

pub(super) fn add(soak: &mut Soak<'_>) {
    let n3 = UdpSocket::bind("127.0.0.1:4003").unwrap();
    n3.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    soak.write("hosts", "10.0.0.1 n1\n10.0.0.2 n2\n10.0.0.3 n3\n");
    soak.write("square.plan", PROGRAM);
    for (name, own, other) in [("plan n1", 1, 2), ("plan n2", 2, 1)] {
        let text = format!(
            "name = 'n{own}'\nhosts = 'hosts'\napplications = '127.0.0.1:332{own}'
            [[link]]\nudp = '127.0.0.1:400{own}'
            neighbours = {{ n{other} = '127.0.0.1:400{other}', n3 = '127.0.0.1:4003' }}"
        );
        soak.write(&format!("n{own}.toml"), &text);
        soak.serve(name, &format!("melange-plan node --config n{own}.toml"));
    }
    let inject = "melange-plan inject --node 127.0.0.1:3321";
    let mut first = soak.command(&format!("{inject} --count 1 --wait 1 square.plan ask n2 2"));
    eventually(|| (first.output().unwrap().stdout == b"(n2, 4)\n").then_some(()));

    // RIP's messages, and then a program, which is readdressed so that n2 evaluates it.
    output(&mut soak.command(&format!("{inject} --wait 0 square.plan ask n3 2")));
    let mut samples = Vec::<Vec<u8>>::new();
    while !samples.last().is_some_and(|packet| packet.windows(6).any(|it| it == b"square")) {
        let mut buffer = [0; 2000];
        let size = n3.recv(&mut buffer).unwrap();
        samples.push(buffer[..size].to_vec());
    }
    let mut program = samples.pop().unwrap();
    let at = program.windows(4).position(|it| it == [10, 0, 0, 3]).unwrap();
    program[at + 3] = 2;
    samples.extend(vec![program; samples.len().max(1) * 3]);

    let mut questions = [3, 40, 500].map(|n| {
        (soak.command(&format!("{inject} --count 1 --wait 20 square.plan ask n2 {n}")), n)
    });
    soak.load("plan: a program that goes to n2 and back", 200, move |rng| {
        let (command, n) = rng.choice(&mut questions).unwrap();
        assert_eq!(output(command), format!("(n2, {})\n", *n * *n));
    });
    // Damaged code that is still valid is cached, up to 16 MiB. So the same packets come round again.
    let mut rng = fastrand::Rng::with_seed(1);
    let packets: Vec<_> = (0..1000).map(|_| damaged(&samples, &mut rng)).collect();
    soak.load("plan: a damaged packet, to a link or to the applications' port", 5, move |rng| {
        let port = rng.choice([4001, 4002, 3321]).unwrap();
        n3.send_to(rng.choice(&packets).unwrap(), ("127.0.0.1", port)).unwrap();
    });
}
