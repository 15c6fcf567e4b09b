//! The server's side of SOCKS 4, 4a and 5, for connections with no login.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use melange_protocols::socks::{
    Socks4ReplyBuilder, Socks5, Socks5Builder, Socks5ChoiceBuilder, Socks5Host, Socks5HostBuilder,
    SocksGreeting, SocksGreetingBody,
};
use mpl_runtime::Build;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Place, Stream};

const CONNECT: u8 = 1;
const MAX_REQUEST: usize = 1024;
const REQUEST_TIME: Duration = Duration::from_mins(1);

/// Reads the request on `stream`, lets `connect` carry it out, and tells the outcome.
pub(super) async fn serve<T>(
    stream: &mut impl Stream,
    connect: impl AsyncFnOnce(Place) -> Result<T>,
) -> Result<T> {
    let (is_five, command, place) = tokio::time::timeout(REQUEST_TIME, request(stream))
        .await
        .context("no SOCKS request has come")??;
    let outcome = if command == CONNECT {
        connect(place).await
    } else {
        Err(anyhow::anyhow!("only the SOCKS command to connect is supported"))
    };
    let reply = if is_five {
        let code = if command == CONNECT { outcome.is_err().into() } else { 7 };
        Socks5Builder {
            code,
            host: Socks5HostBuilder::Ipv4(Ipv4Addr::UNSPECIFIED),
            ..Default::default()
        }
        .to_bytes()?
    } else {
        Socks4ReplyBuilder { code: if outcome.is_ok() { 90 } else { 91 }, ..Default::default() }
            .to_bytes()?
    };
    stream.write_all(&reply).await?;
    outcome
}

/// Whether it is of version 5, its command and its target.
async fn request(stream: &mut impl Stream) -> Result<(bool, u8, Place)> {
    let greeting = read(stream, |bytes| SocksGreeting::parse(bytes).err()).await?;
    let methods = match SocksGreeting::parse(&greeting).context("not a SOCKS request")?.body() {
        SocksGreetingBody::Five { methods } => methods,
        SocksGreetingBody::Four(request) => {
            let host = request
                .host()
                .map_or_else(|| Ipv4Addr::from_bits(request.address()).to_string(), Into::into);
            return Ok((false, request.command(), Place { host, port: request.port() }));
        }
    };
    let choice = Socks5ChoiceBuilder {
        method: if methods.contains(&0) { 0 } else { 255 },
        ..Default::default()
    }
    .to_bytes()?;
    stream.write_all(&choice).await?;
    ensure!(methods.contains(&0), "the SOCKS client insists on a login");
    let bytes = read(stream, |bytes| Socks5::parse(bytes).err()).await?;
    let request = Socks5::parse(&bytes)?;
    let host = match request.host() {
        Socks5Host::Ipv4(address) => address.to_string(),
        Socks5Host::Ipv6(address) => address.to_string(),
        Socks5Host::Name(name) => name.into(),
    };
    Ok((true, request.code(), Place { host, port: request.port() }))
}

/// Reads while `failure` asks for more, and leaves the data that follows.
async fn read(
    stream: &mut impl Stream,
    failure: impl Fn(&[u8]) -> Option<mpl_runtime::Error>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(needed) = failure(&bytes).and_then(|error| error.needed()) {
        if bytes.len() > MAX_REQUEST
            || (&mut *stream).take(needed as u64).read_to_end(&mut bytes).await? < needed
        {
            bail!("the SOCKS request is cut short, or too long");
        }
    }
    Ok(bytes)
}
