//! What a server is told: by its arguments, and by its file.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use melange_dns::server::Settings;
use melange_dns::wire::NameBuf;
use serde::{Deserialize, Deserializer};

/// The newest format of the file.
const VERSION: u32 = 1;

/// Answer queries from zone files. SIGHUP reloads them, and SIGTERM stops the server
#[derive(clap::Args, Clone)]
#[command(after_help = "\
Examples:
  melange-dns serve --listen 127.0.0.1:5300 --zone example.org=example.org.zone
  melange-dns serve --listen 0.0.0.0:53 --listen [::]:53 --zone-dir /etc/zones --user nobody
  melange-dns serve --config melange-dns.toml")]
pub(crate) struct Arguments {
    /// A TOML file. The other arguments add zones to it, and replace its settings
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// An address for UDP and TCP [default: 127.0.0.1:53]
    #[arg(long, value_name = "ADDR:PORT")]
    listen: Vec<Text<Address>>,
    /// The UDP workers for each address [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<u16>>,
    /// A zone, and its file
    #[arg(long, value_name = "ORIGIN=FILE", value_parser = zone_argument)]
    zone: Vec<ZoneEntry>,
    /// A folder of ORIGIN.zone files; the root's is root.zone
    #[arg(long, value_name = "DIR")]
    zone_dir: Vec<PathBuf>,
    /// The user to become once the addresses are bound
    #[arg(long)]
    user: Option<String>,
    /// Where to serve Prometheus metrics, at /metrics
    #[arg(long, value_name = "ADDR:PORT")]
    metrics: Option<SocketAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    version: Option<u32>,
    listen: Vec<Text<Address>>,
    threads: Option<NonZero<u16>>,
    user: Option<String>,
    metrics: Option<SocketAddr>,
    udp_size: Option<u16>,
    tcp_idle_seconds: Option<NonZero<u16>>,
    tcp_connections: Option<NonZero<usize>>,
    zone_dirs: Vec<PathBuf>,
    zone: Vec<ZoneEntry>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ZoneEntry {
    pub origin: Text<NameBuf>,
    pub file: PathBuf,
}

/// What takes effect only at the start.
#[derive(Clone, PartialEq)]
pub(crate) struct Process {
    pub settings: Settings,
    pub user: Option<String>,
    pub metrics: Option<SocketAddr>,
}

pub(crate) struct Config {
    pub process: Process,
    pub zones: Vec<ZoneEntry>,
}

impl Arguments {
    /// Reads the file, and lists the folders of zones.
    pub(crate) fn resolve(&self) -> Result<Config> {
        let read = |path: &Path| File::read(path).with_context(|| path.display().to_string());
        let file = self.config.as_deref().map(read).transpose()?.unwrap_or_default();
        let mut zones = [file.zone, self.zone.clone()].concat();
        for folder in file.zone_dirs.iter().chain(&self.zone_dir) {
            zones.extend(zones_in(folder).with_context(|| folder.display().to_string())?);
        }
        let mut files = HashMap::new();
        for ZoneEntry { origin, file } in &zones {
            if let Some(other) = files.insert(origin.0, file) {
                bail!(
                    "the zone {} is given twice: {} and {}",
                    origin.0,
                    other.display(),
                    file.display()
                );
            }
        }

        let mut settings = Settings::default();
        if let Some(listen) =
            [&self.listen, &file.listen].into_iter().find(|listen| !listen.is_empty())
        {
            settings.listen = listen.iter().map(|address| address.0.0).collect();
        }
        settings.threads = self.threads.or(file.threads).map_or(settings.threads, Into::into);
        settings.udp_size = file.udp_size.unwrap_or(settings.udp_size);
        ensure!((512..=4096).contains(&settings.udp_size), "udp_size is from 512 to 4096");
        settings.tcp_idle = file
            .tcp_idle_seconds
            .map_or(settings.tcp_idle, |seconds| Duration::from_secs(seconds.get().into()));
        settings.tcp_connections = file.tcp_connections.unwrap_or(settings.tcp_connections);
        let process = Process {
            settings,
            user: self.user.clone().or(file.user),
            metrics: self.metrics.or(file.metrics),
        };
        Ok(Config { process, zones })
    }
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path)?;
        let mut file: Self = toml::from_str(&text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            anyhow!("line {}: {}", before.split('\n').count(), error.message())
        })?;
        ensure!(
            file.version.is_none_or(|version| version == VERSION),
            "this program reads version {VERSION} of the file"
        );
        let folder = path.parent().unwrap_or(path);
        for path in file.zone_dirs.iter_mut().chain(file.zone.iter_mut().map(|zone| &mut zone.file))
        {
            *path = folder.join(&path);
        }
        Ok(file)
    }
}

fn zones_in(folder: &Path) -> Result<Vec<ZoneEntry>> {
    let mut zones = Vec::new();
    for entry in fs::read_dir(folder)? {
        let file = entry?.path();
        let is_zone = file.extension().is_some_and(|end| end.eq_ignore_ascii_case("zone"));
        // Editors and copying programs leave hidden files.
        let origin = match file.file_stem().unwrap_or_default().to_string_lossy() {
            stem if stem == "root" || stem == "." => Ok(NameBuf::ROOT),
            stem if stem.starts_with('.') => continue,
            stem => stem.parse(),
        };
        match origin {
            _ if !is_zone => {}
            Ok(origin) => zones.push(ZoneEntry { origin: Text(origin), file }),
            Err(error) => tracing::error!("{:?} is not named after a zone: {error}", file),
        }
    }
    Ok(zones)
}

fn zone_argument(text: &str) -> Result<ZoneEntry> {
    let (origin, file) =
        text.split_once('=').context("write it as in example.org=example.org.zone")?;
    Ok(ZoneEntry { origin: origin.parse()?, file: file.into() })
}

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

/// An address whose port is 53 unless it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.parse().or_else(|_| text.parse().map(|ip: IpAddr| (ip, 53).into()));
        address
            .map(Self)
            .map_err(|_| "expected an address such as 192.0.2.1:53 or [2001:db8::1]:53")
    }
}
