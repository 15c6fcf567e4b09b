//! All that a stack has of randomness.

use std::fmt;
use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher24;

/// The key of sequence numbers, cookies, ports and fragment identifiers. On a real network it must
/// be random; in a simulation it is made from the seed.
#[derive(Clone, Copy)]
pub struct Secret(SipHasher24);

impl Secret {
    /// A secret of these bytes.
    pub fn new(key: [u8; 16]) -> Self {
        Self(SipHasher24::new_with_key(&key))
    }

    /// A number that no one without the key can guess. Each use has its own `purpose`.
    #[expect(clippy::cast_possible_truncation, reason = "any 32 bits of the hash will do")]
    pub(crate) fn hash(&self, purpose: &str, value: impl Hash) -> u32 {
        let mut hasher = self.0;
        (purpose, value).hash(&mut hasher);
        hasher.finish() as u32
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
