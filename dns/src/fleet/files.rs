//! The files that a server keeps for a zone.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use data_encoding::{BASE64, HEXLOWER};
use ring::digest::{SHA256, digest};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use tempfile::NamedTempFile;

use super::Signing;
use crate::sign::SigningKey;
use crate::wire::{Name, NameBuf};

/// The file of the zone `origin` in `folder`. A catalog's names come from the network, so a name
/// that is not plain is replaced by its hash.
pub(super) fn path(folder: &Path, origin: Name<'_>, extension: &str) -> PathBuf {
    let origin = NameBuf::from(origin).to_lowercase();
    let plain = origin
        .as_name()
        .labels()
        .flatten()
        .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
    folder.join(match origin.to_string() {
        root if root == "." => format!("@.{extension}"),
        name if plain && name.len() <= 200 => format!("{name}{extension}"),
        _ => {
            format!("@{}.{extension}", HEXLOWER.encode(digest(&SHA256, origin.as_wire()).as_ref()))
        }
    })
}

/// Names `path` in an error about it.
pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Makes `bytes` the file at `path`, which only its owner can read: all of them, or none even
/// after a crash.
pub(super) fn store(path: &Path, bytes: &[u8], replace: bool) -> io::Result<File> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut new = NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    let file = if replace { new.persist(path) } else { new.persist_noclobber(path) }?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}

/// The key of `origin`, in PEM. It is made if there is none, unless the file `ds` shows that there
/// was one, which the parent zone may rely on.
pub(super) fn key(signing: &Signing, origin: Name<'_>, ds: &Path) -> io::Result<SigningKey> {
    let path = path(&signing.key_dir, origin, "pem");
    let read = || {
        if !path.try_exists()? {
            if ds.try_exists()? {
                return Err(io::Error::other(format!(
                    "the key is missing; restore it, or delete {} to get a new one",
                    ds.display()
                )));
            }
            tracing::warn!("zone {origin} gets a new key; give its DS record to the parent zone");
            let new = SigningKey::generate(signing.algorithm)
                .ok_or_else(|| io::Error::other("the system has no randomness"))?;
            let lines: String = new.chunks(48).map(|line| BASE64.encode(line) + "\n").collect();
            store(
                &path,
                format!("-----BEGIN PRIVATE KEY-----\n{lines}-----END PRIVATE KEY-----\n")
                    .as_bytes(),
                false,
            )?;
        }
        let der = PrivatePkcs8KeyDer::from_pem_slice(&crate::pem::read(&path)?);
        der.ok()
            .and_then(|der| SigningKey::from_pkcs8(der.secret_pkcs8_der()))
            .ok_or_else(|| io::Error::other("not a P-256 or Ed25519 key in PKCS#8"))
    };
    let key = read().map_err(about(&path))?;
    let record = format!("{}\n", key.ds(origin).map_err(io::Error::other)?);
    if fs::read_to_string(ds).ok().as_ref() != Some(&record) {
        store(ds, record.as_bytes(), true).map_err(about(ds))?;
    }
    Ok(key)
}
