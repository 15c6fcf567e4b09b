//! The examples run.

#![cfg(test)]

use std::process::Command;

use melange_tests::{example, output};

#[test]
fn the_nat_example_keeps_every_checksum_right() {
    let printed = output(&mut Command::new(example("nat")));
    assert_eq!(printed.matches("checksums right: true").count(), 3, "{printed}");
    assert!(printed.contains("203.0.113.1:40000 > 10.9.9.9:8443"), "{printed}");
}

#[test]
#[cfg(feature = "peers")]
fn the_ping_responder_answers_the_kernel() {
    let responder = example("ping_responder");
    melange_tests::in_namespace(|| {
        for step in
            ["tuntap add tap0 mode tap", "address add 192.0.2.1/24 dev tap0", "link set tap0 up"]
        {
            output(Command::new("ip").args(step.split(' ')));
        }
        let _responder =
            melange_tests::Peer::start(Command::new(responder).args(["tap0", "192.0.2.2"]));
        let printed =
            output(Command::new("ping").args("-n -c 3 -i 0.2 -w 10 -s 1001 192.0.2.2".split(' ')));
        assert!(
            printed.contains("1009 bytes from 192.0.2.2") && !printed.contains("BAD"),
            "{printed}"
        );
    });
}
