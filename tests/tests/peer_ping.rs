//! The ping responder on a tap device.

#![cfg(test)]
#![cfg(feature = "peers")]

use std::process::Command;

use melange_tests::{Peer, in_namespace, output, program};

#[test]
fn the_ping_responder_answers_the_kernel() {
    let responder = program("examples/ping_responder");
    in_namespace(|| {
        for step in
            ["tuntap add tap0 mode tap", "address add 192.0.2.1/24 dev tap0", "link set tap0 up"]
        {
            output(Command::new("ip").args(step.split(' ')));
        }
        let _responder = Peer::start(Command::new(responder).args(["tap0", "192.0.2.2"]));
        let printed =
            output(Command::new("ping").args("-n -c 3 -i 0.2 -w 10 -s 1001 192.0.2.2".split(' ')));
        assert!(
            printed.contains("1009 bytes from 192.0.2.2") && !printed.contains("BAD"),
            "{printed}"
        );
    });
}
