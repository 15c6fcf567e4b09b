//! Two tiny execution environments on one node, told apart by their ANEP types.
//!
//! ```sh
//! cargo run -p melange-nodeos --example environments 127.0.0.1:3322
//! printf '\1\0\0\121\0\2\0\15hello' | nc -u -w 1 127.0.0.1 3322    # type 81: HELLO
//! printf '\1\0\0\122\0\2\0\15hello' | nc -u -w 1 127.0.0.1 3322    # type 82: olleh
//! ```

use std::error::Error;

use melange_nodeos::linux::Driver;
use melange_nodeos::{Domain, Grant, Input, Limits, Node, Output, Spec};

fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3322".into());
    let mut driver = Driver::default();
    println!("{}", driver.bind_udp("if0", address.parse()?)?);

    let shout = environment(driver.node(), "shout", 81, <[u8]>::make_ascii_uppercase)?;
    environment(driver.node(), "mirror", 82, <[u8]>::reverse)?;
    let _running = driver.start()?;
    Err(shout.wait().into())
}

/// Sends each packet back, after `edit`. Its credential allows no other type.
fn environment(
    node: &Node,
    name: &str,
    type_id: u16,
    edit: fn(&mut [u8]),
) -> Result<Domain, Box<dyn Error>> {
    let spec: Spec = format!("if0/ip/udp/anep:{type_id}").parse()?;
    let credential = node.grant(Grant::new([spec.clone()]));
    let domain =
        node.admit(&credential, name, Limits { bandwidth: Some(1_000_000), ..Limits::default() })?;
    let output = domain.open_output(Output::new(spec.clone()))?;
    domain.open_input(Input::new(spec), move |domain, packet| {
        edit(packet.payload);
        // Beyond its bandwidth, the answer is dropped.
        let _ = domain.send_to(output, packet.from, packet.payload);
    })?;
    Ok(domain)
}
