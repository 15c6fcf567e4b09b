//! The forms in which a socket takes an address.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

/// An address and a port, in any form that tokio takes but a host's name: this stack has no resolver.
pub trait ToAddress {
    /// The address.
    fn to_address(&self) -> io::Result<SocketAddr>;
}

macro_rules! by_conversion {
    ($($ty:ty),*) => {$(
        impl ToAddress for $ty {
            fn to_address(&self) -> io::Result<SocketAddr> {
                Ok((*self).into())
            }
        }
    )*};
}
by_conversion!(
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6,
    (IpAddr, u16),
    (Ipv4Addr, u16),
    (Ipv6Addr, u16)
);

impl ToAddress for str {
    fn to_address(&self) -> io::Result<SocketAddr> {
        self.parse().map_err(|_| {
            invalid(self, "an address and port, such as 192.0.2.1:80 or [2001:db8::1]:80")
        })
    }
}

impl ToAddress for String {
    fn to_address(&self) -> io::Result<SocketAddr> {
        self.as_str().to_address()
    }
}

impl ToAddress for (&str, u16) {
    fn to_address(&self) -> io::Result<SocketAddr> {
        Ok(SocketAddr::new(self.0.parse().map_err(|_| invalid(self.0, "an IP address"))?, self.1))
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> io::Result<SocketAddr> {
        (**self).to_address()
    }
}

fn invalid(text: &str, wanted: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidInput,
        format!("{text:?} is not {wanted}; names are not looked up"),
    )
}
