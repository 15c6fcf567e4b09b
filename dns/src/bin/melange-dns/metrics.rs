//! The page that Prometheus reads.

use std::fmt::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, anyhow};
use arc_swap::ArcSwap;
use melange_dns::Catalog;
use melange_dns::server::Metrics;
use tiny_http::Response;

/// What is said of the zones.
#[derive(Default)]
pub(crate) struct Page(ArcSwap<String>);

impl Page {
    pub(crate) fn describe(&self, catalog: &Catalog, failed: usize) {
        let mut text = format!(
            "# HELP melange_dns_zones_failed Zones whose last load failed.\n\
             # TYPE melange_dns_zones_failed gauge\nmelange_dns_zones_failed {failed}\n\
             # HELP melange_dns_zone_serial The version of a zone that is served.\n\
             # TYPE melange_dns_zone_serial gauge\n"
        );
        for zone in catalog.zones() {
            // A name is printable ASCII, whose backslashes and quotes `Debug` escapes as Prometheus does.
            let _ = writeln!(
                text,
                "melange_dns_zone_serial{{zone={:?}}} {}",
                zone.origin().to_string(),
                zone.serial()
            );
        }
        self.0.store(text.into());
    }
}

pub(crate) struct Endpoint(tiny_http::Server);

impl Endpoint {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        tiny_http::Server::http(address)
            .map(Self)
            .map_err(|error| anyhow!("cannot serve metrics on {address}: {error}"))
    }

    pub(crate) fn serve(self, metrics: Arc<Metrics>, page: Arc<Page>) {
        tracing::info!("metrics at http://{}/metrics", self.0.server_addr());
        thread::spawn(move || {
            for request in self.0.incoming_requests() {
                let response = match request.url() {
                    "/metrics" => Response::from_string(format!("{metrics}{}", page.0.load())),
                    _ => Response::from_string("see /metrics\n").with_status_code(404),
                };
                // The client may have gone.
                let _ = request.respond(response);
            }
        });
    }
}
