//! The system's side of a device: whether it exists, its state and its address.

use std::io::{self, ErrorKind};

use ipnet::IpNet;
use netconfig_rs::Interface;
use netconfig_rs::sys::InterfaceExt;
use nix::net::if_::InterfaceFlags;

use super::{Medium, Profile};

/// Opens the device `name` by `attach`, which is told whether it exists. One that this makes is
/// brought up. An error says what to do about it.
pub(super) fn open<T>(
    name: &str,
    medium: Medium,
    offloads: bool,
    attach: impl FnOnce(bool) -> io::Result<T>,
) -> io::Result<(T, Profile)> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    if !(1..16).contains(&name.len()) || !name.chars().all(allowed) || name.starts_with(['-', '.'])
    {
        let rule =
            "it has 1 to 15 letters, digits, `-`, `_` or `.`, and starts with neither `-` nor `.`";
        return Err(io::Error::new(
            ErrorKind::InvalidInput,
            format!("{name:?} cannot name a device: {rule}"),
        ));
    }
    let existed = Interface::try_from_name(name).is_ok();
    let device = attach(existed).map_err(|error| explain(&error, name, medium, existed))?;
    let interface = Interface::try_from_name(name)?;
    if !existed {
        interface.set_up(true)?;
    }
    let up = nix::ifaddrs::getifaddrs()?
        .any(|it| it.interface_name == name && it.flags.contains(InterfaceFlags::IFF_UP));
    Ok((
        device,
        Profile {
            name: name.into(),
            medium,
            mtu: interface.mtu()? as usize,
            offloads,
            created: !existed,
            up,
        },
    ))
}

/// Attaches through `tun-rs`, and changes nothing of the device but its offloads.
pub(super) fn attach(name: &str, medium: Medium, offloads: bool) -> io::Result<tun_rs::SyncDevice> {
    let layer = if medium == Medium::Ethernet { tun_rs::Layer::L2 } else { tun_rs::Layer::L3 };
    tun_rs::DeviceBuilder::new()
        .name(name)
        .layer(layer)
        .offload(offloads)
        .inherit_enable_state()
        .build_sync()
}

fn explain(error: &io::Error, name: &str, medium: Medium, existed: bool) -> io::Error {
    let mode = if medium == Medium::Ethernet { "tap" } else { "tun" };
    let make =
        format!("sudo ip tuntap add {name} mode {mode} user $USER\n  sudo ip link set {name} up");
    let node = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/net/tun")
        .map_err(|error| error.kind());
    let advice = match (node, error.kind()) {
        (Err(ErrorKind::PermissionDenied), _) => format!(
            "You may not open /dev/net/tun. Allow that, and have a device of your own:\n  sudo chmod 666 /dev/net/tun\n  {make}"
        ),
        (Err(_), _) => {
            "There is no /dev/net/tun. Run `sudo modprobe tun`, or give the container that device"
                .into()
        }
        (_, ErrorKind::PermissionDenied) if existed => format!(
            "It is another user's. Make it your own:\n  sudo ip link delete {name}\n  {make}"
        ),
        (_, ErrorKind::PermissionDenied) => {
            format!("Making a device needs CAP_NET_ADMIN. Have one made for you:\n  {make}")
        }
        (_, ErrorKind::ResourceBusy) => "Another program has it open".into(),
        (_, ErrorKind::InvalidInput) if existed => {
            format!("It exists, and is no {mode} device with one queue")
        }
        _ => return io::Error::new(error.kind(), format!("cannot open {name}: {error}")),
    };
    io::Error::new(error.kind(), format!("cannot open {name}: {error}. {advice}"))
}

/// Gives the system's side of the device `name` an address, so that its programs can reach the
/// stack. It needs `CAP_NET_ADMIN`, unless the device has the address already.
pub fn add_host_address(name: &str, address: IpNet) -> io::Result<()> {
    let interface = Interface::try_from_name(name)?;
    interface.add_address(address)?;
    // The kernel's answer is not read, so only the result shows a refusal.
    if !interface.addresses()?.contains(&address) {
        let advice = format!(
            "cannot give {name} the address {address}; try `sudo ip address add {address} dev {name}`"
        );
        return Err(io::Error::new(ErrorKind::PermissionDenied, advice));
    }
    Ok(())
}
