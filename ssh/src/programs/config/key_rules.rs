//! What the client asks of a host's key, and the daemon of a user's.

use crate::SignatureAlgorithm;
use crate::keys::{Certificate, Credential, PublicKey};

/// The options that refuse a key whoever trusts it.
pub(crate) struct KeyRules<'a> {
    pub revoked: &'a [PublicKey],
    pub required_rsa_size: u32,
    pub ca_signature_algorithms: &'a [SignatureAlgorithm],
}

impl KeyRules<'_> {
    /// The rule that the key, or the authority of its certificate, breaks.
    pub(crate) fn check(&self, credential: &Credential) -> Result<(), &'static str> {
        let certificate = credential.certificate();
        let mut keys =
            [Some(credential.key()), certificate.map(Certificate::authority)].into_iter().flatten();
        if keys.clone().any(|key| self.revoked.contains(key)) {
            Err("the key or its authority is revoked")
        } else if keys
            .any(|key| key.rsa_bits().is_some_and(|bits| bits < self.required_rsa_size as usize))
        {
            Err("the key or its authority is shorter than RequiredRSASize")
        } else if certificate
            .is_some_and(|it| !self.ca_signature_algorithms.contains(&it.algorithm()))
        {
            Err("the certificate is not signed by one of the CASignatureAlgorithms")
        } else {
            Ok(())
        }
    }
}
