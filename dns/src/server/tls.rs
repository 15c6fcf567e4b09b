//! What a server of DNS over TLS (RFC 7858) presents.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate chain and its key, for [`Sockets::bind_tls`](super::Sockets::bind_tls).
#[derive(Clone, Debug)]
pub struct Identity(pub(super) Arc<ServerConfig>);

impl Identity {
    /// Reads two PEM files, and checks that the key is the first certificate's.
    pub fn load(chain: &Path, key: &Path) -> io::Result<Self> {
        let certificates = items::<CertificateDer<'_>>(chain, "certificate")?;
        let private = items::<PrivateKeyDer<'_>>(key, "private key")?.swap_remove(0);
        #[expect(
            deprecated,
            reason = "for its lack of post-quantum key exchange, which the manual states"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let versions = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions();
        let config = versions
            .and_then(|it| it.with_no_client_auth().with_single_cert(certificates, private));
        let mut config = config.map_err(|error| {
            io::Error::other(format!("{} and {}: {error}", chain.display(), key.display()))
        })?;
        config.alpn_protocols = vec![b"dot".to_vec()];
        Ok(Self(config.into()))
    }
}

/// There is at least one.
fn items<T: PemObject>(path: &Path, kind: &str) -> io::Result<Vec<T>> {
    let read = || match T::pem_slice_iter(&crate::pem::read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(items) if items.is_empty() => Err(io::Error::other(format!("it has no {kind} in PEM"))),
        items => items.map_err(io::Error::other),
    };
    read().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
}
