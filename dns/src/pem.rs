//! The PEM files of keys and certificates.

use std::path::Path;
use std::{fs, io};

/// The text at `path`, without the byte order marks and the blanks that an editor may have left on its lines.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().flat_map(|line| [line.trim_start_matches('\u{feff}').trim(), "\n"]);
    Ok(lines.collect::<String>().into())
}
