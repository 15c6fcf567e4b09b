//! Values that arguments and files give as text.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

/// A value that the file has as a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Text<T>(pub T);

impl<T: FromStr> FromStr for Text<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.parse().map(Self)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|error| serde::de::Error::custom(format!("{text:?}: {error}")))
    }
}

/// An address whose port is `PORT` unless it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address<const PORT: u16 = 53>(pub SocketAddr);

impl<const PORT: u16> FromStr for Address<PORT> {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.parse().or_else(|_| text.parse().map(|ip: IpAddr| (ip, PORT).into()));
        address
            .map(Self)
            .map_err(|_| "expected an address such as 192.0.2.1:53 or [2001:db8::1]:53")
    }
}

/// A network, or one address.
pub(crate) fn network(text: &str) -> Result<IpNet, &'static str> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "expected a network such as 192.0.2.0/24, or an address")
}
