//! `melange-plan` reads files as people save them. Cargo builds a program for `cargo test` only if its
//! crate has a test in this folder, and the tests across crates need this one.

#![cfg(all(test, feature = "cli"))]

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

#[test]
fn a_bom_crlf_tabs_and_no_last_newline_change_no_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("far.plan", "fun main() =\n (* the last host *)\n print(hd reverse(getHosts()))"),
        ("topology", "link a b\nlink b c"),
        ("hosts", "10.0.0.1 n1\n10.0.0.2 n2"),
        (
            "n1.toml",
            "name = 'n1'\nhosts = 'hosts'\napplications = 'none'\n[[link]]\n udp = '127.0.0.1:0'\n neighbours.n2 = '127.0.0.1:9'",
        ),
    ] {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n").replace(' ', "\t"));
        std::fs::write(folder.path().join(name), saved).unwrap();
    }
    let plan = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_melange-plan"));
        command.args(arguments.split(' ')).current_dir(&folder).stderr(Stdio::piped());
        command
    };
    let simulated = plan("sim --topology topology far.plan").output().unwrap();
    assert_eq!(simulated.stdout, b"c\n", "{simulated:?}");

    let mut node = plan("node --config n1.toml").spawn().unwrap();
    let said = BufReader::new(node.stderr.take().unwrap()).lines().next();
    node.kill().and_then(|()| node.wait()).unwrap();
    assert_eq!(said.unwrap().unwrap(), "melange-plan: n1 is up; neighbours: 1");
}
