//! Files that have words on lines, and text that goes to a terminal.

use std::fmt::{self, Write};

/// A mistake in a hosts file or a topology.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct LineError {
    /// Its line, from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
}

/// Gives `read` the words of each line that has any before a `#`.
pub(crate) fn each(
    text: &str,
    mut read: impl FnMut(&[&str]) -> Result<(), String>,
) -> Result<(), LineError> {
    for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let words: Vec<_> = text.split('#').take(1).flat_map(str::split_whitespace).collect();
        if !words.is_empty() {
            read(&words).map_err(|cause| LineError { line, cause })?;
        }
    }
    Ok(())
}

/// Shows text from a program or a node as one line, with all that could steer a terminal escaped.
pub fn printable(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|letter| match letter {
            '\t' | '\\' | '\'' | '"' => f.write_char(letter),
            // Marks that combine are escaped only at the start of a text.
            _ => format!(" {letter}")
                .escape_debug()
                .skip(1)
                .try_for_each(|letter| f.write_char(letter)),
        })
    })
}
