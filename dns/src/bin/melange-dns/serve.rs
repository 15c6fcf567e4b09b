//! `melange-dns serve`: binds, gives up root, loads, and then follows signals.

use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use melange_dns::Catalog;
use melange_dns::server::{Authority, Server, Sockets};
use melange_dns::text::printable;
use nix::sys::signal::Signal;

use crate::config::{Arguments, Config, Process};
use crate::metrics::{Endpoint, Page};
use crate::{system, zones};

pub(crate) fn run(arguments: Arguments) -> Result<ExitCode> {
    let signals = system::prepare()?;
    let config = arguments.resolve()?;
    ensure!(
        !config.zones.is_empty(),
        "there is no zone to serve; name one with --zone ORIGIN=FILE, or a folder of ORIGIN.zone files with --zone-dir"
    );
    let sockets = Sockets::bind(config.process.settings.clone())?;
    let endpoint = config.process.metrics.map(Endpoint::bind).transpose()?;
    system::become_user(config.process.user.as_deref())?;

    // A long load must not delay a stop, so it has its own thread. Reloads asked for during one
    // make one more.
    let (reload, reloads) = mpsc::sync_channel(1);
    let (end, ended) = mpsc::channel();
    let failure = end.clone();
    thread::spawn(move || failure.send(serve(&arguments, &config, sockets, endpoint, &reloads)));
    thread::spawn(move || {
        while signals.wait() == Ok(Signal::SIGHUP) {
            let _ = reload.try_send(());
        }
        tracing::info!("stopping");
        end.send(Ok(()))
    });
    ended.recv()?.map(|()| ExitCode::SUCCESS)
}

fn serve(
    arguments: &Arguments,
    config: &Config,
    sockets: Sockets,
    endpoint: Option<Endpoint>,
    reloads: &mpsc::Receiver<()>,
) -> Result<()> {
    let page = Arc::new(Page::default());
    let (catalog, failed) = load(config, &Catalog::default(), &page);
    ensure!(failed < config.zones.len(), "no zone could be loaded");
    let server = sockets.serve(catalog)?;
    if let Some(endpoint) = endpoint {
        endpoint.serve(server.metrics().clone(), page.clone());
    }
    for address in server.addresses() {
        tracing::info!("listening on {address}");
    }
    for () in reloads {
        reload(arguments, &config.process, &server, &page);
    }
    Ok(())
}

fn reload(
    arguments: &Arguments,
    process: &Process,
    server: &Server<Authority<Catalog>>,
    page: &Page,
) {
    let config = match arguments.resolve() {
        Ok(config) => config,
        Err(error) => {
            return tracing::error!("nothing is reloaded: {}", printable(&format!("{error:#}")));
        }
    };
    if config.process != *process {
        tracing::warn!("only the zones are reloaded; the other settings change at a restart");
    }
    server.service().replace(load(&config, &server.service().source(), page).0);
    tracing::info!("reloaded");
}

fn load(config: &Config, before: &Catalog, page: &Page) -> (Catalog, usize) {
    let start = Instant::now();
    let (catalog, failed) = zones::load(&config.zones, before);
    let records: usize = catalog.zones().map(|zone| zone.record_count()).sum();
    tracing::info!(
        zones = config.zones.len(),
        failed,
        records,
        "loaded in {:.3?}",
        start.elapsed()
    );
    page.describe(&catalog, failed);
    (catalog, failed)
}
