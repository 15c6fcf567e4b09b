//! Patterns, the criteria of `Match`, tokens, and lists of keys.

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use ipnet::IpNet;

use super::{Line, Value, fields};
use crate::Endpoint;
use crate::keys::{Certificate, KeyError, PublicKey, matches_patterns};

/// Whether `name` matches patterns that have commas between them.
pub(crate) fn matches_list(list: &str, name: &str) -> bool {
    matches_patterns(list.split(','), name)
}

/// As [`matches_list`], where a pattern may also be a network.
pub(crate) fn matches_address(list: &str, address: IpAddr) -> Result<bool> {
    let (mut found, mut excluded) = (false, false);
    for entry in list.split(',') {
        let pattern = entry.strip_prefix('!').unwrap_or(entry);
        let matches = if pattern.contains('/') {
            let network = pattern.parse().ok().filter(|it: &IpNet| it.trunc() == *it);
            network
                .with_context(|| {
                    format!("{pattern:?} is not a network, or has bits beyond its length")
                })?
                .contains(&address)
        } else {
            pattern.parse() == Ok(address)
                || matches_list(&pattern.to_ascii_lowercase(), &address.to_string())
        };
        *(if entry.starts_with('!') { &mut excluded } else { &mut found }) |= matches;
    }
    Ok(found && !excluded)
}

/// The criteria of a `Match` line in lower case, each with its argument, which those in `alone` lack.
pub(crate) fn criteria<'a>(line: &'a Line, alone: &[&str]) -> Result<Vec<(String, &'a str)>> {
    let (mut words, mut all) = (line.words.iter().map(String::as_str), Vec::new());
    while let Some(word) = words.next() {
        let (name, joined) =
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let name = name.to_ascii_lowercase();
        let argument = if alone.contains(&name.trim_start_matches('!')) {
            Some("")
        } else {
            joined.or_else(|| words.next())
        };
        all.push((name, argument.with_context(|| format!("{word:?} lacks its argument"))?));
    }
    Ok(all)
}

/// `text` with each `%` and its letter replaced by what `token` gives.
pub(crate) fn expand(text: &str, token: impl Fn(char) -> Option<String>) -> Result<String> {
    let (mut letters, mut expanded) = (text.chars(), String::new());
    while let Some(letter) = letters.next() {
        match (letter == '%').then(|| letters.next().unwrap_or(' ')) {
            None | Some('%') => expanded.push(letter),
            Some(name) => {
                expanded +=
                    &token(name).with_context(|| format!("%{name} cannot stand in {text:?}"))?;
            }
        }
    }
    Ok(expanded)
}

/// The keys in a file that has one on each line. A certificate stands for its key.
pub(crate) fn key_list(path: &str) -> Result<Vec<PublicKey>> {
    let text = super::read_file(path)?;
    ensure!(
        !text.starts_with("SSHKRL"),
        "{path}: a binary revocation list is not supported; list the keys, one on each line"
    );
    let lines = text
        .lines()
        .map(str::trim)
        .zip(1_usize..)
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let key = |(line, number): (&str, usize)| match line
        .parse::<Certificate>()
        .map(|it| it.key().clone())
        .or_else(|_| line.parse())
    {
        // No one can present such a key.
        Err(KeyError::Unsupported(_)) => None,
        key => Some(key.with_context(|| format!("{path}:{number}"))),
    };
    lines.filter_map(key).collect()
}

/// Where a connection may go or a port may be opened: `[HOST:]PORT`, with `*` for any, or `any`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Permit {
    host: Option<String>,
    port: Option<u16>,
}

impl Permit {
    /// Only `any` covers a Unix socket. A host to listen on may be a pattern, and one to reach not.
    pub(crate) fn covers(&self, endpoint: &Endpoint, is_listening: bool) -> bool {
        let fits = |host: &String| match endpoint {
            Endpoint::Tcp(place) if is_listening => {
                matches_list(host, &place.host.to_ascii_lowercase())
            }
            Endpoint::Tcp(place) => host.eq_ignore_ascii_case(&place.host),
            Endpoint::Unix(_) => false,
        };
        self.host.as_ref().is_none_or(fits) && self.port.is_none_or(|port| port == endpoint.port())
    }
}

impl Value for Permit {
    fn parse(word: &str) -> Result<Self> {
        let (host, port) = match *fields(word)?.as_slice() {
            ["any"] => ("*", "*"),
            [port] => ("*", port),
            [host, port] => (host, port),
            _ => bail!("expected HOST:PORT, not {word:?}"),
        };
        Ok(Self {
            host: (host != "*").then(|| host.to_ascii_lowercase()),
            port: (port != "*").then(|| Value::parse(port)).transpose()?,
        })
    }

    fn show(&self) -> String {
        match (self.host.as_deref(), self.port.map(|port| port.to_string()).as_deref()) {
            (None, None) => "any".into(),
            (Some(host), port) if host.contains(':') => format!("[{host}]:{}", port.unwrap_or("*")),
            (host, port) => format!("{}:{}", host.unwrap_or("*"), port.unwrap_or("*")),
        }
    }
}
