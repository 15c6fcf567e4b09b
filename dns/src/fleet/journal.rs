//! A zone's differences on disk. An entry is there whole or not at all.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mpl_runtime::checksum::{Checksum, Covered};
use mpl_runtime::{Build, BuildError, Encode, Writer, mpl};

use super::files::{about, store};
use crate::wire::Record;
use crate::zone::{Diff, Rr};

/// A journal is written anew when it has grown by its first size and this much.
const SLACK: u64 = 1 << 20;

mpl! {
    packet Head {
        magic: byte[16] const("melange-journal\n");
        version: uint16 default(1);
        /// The hash of the zone file that the differences apply to; for a secondary's, of its
        /// entry in any catalog.
        base: byte[32];
        check: uint32 checksum(Crc32, ..);
    }

    /// With a check of its own, a damaged size is not taken for an entry that a crash has cut.
    packet Entry {
        size: uint32;
        size_check: uint32 checksum(Crc32, ..=size);
        check: uint32 checksum(Crc32, change..);
        change: byte[size];
    }

    packet Change {
        removed: array(prefix(uint32)) of Record;
        added: array(prefix(uint32)) of Record;
    }
}

struct Crc32;

impl Checksum for Crc32 {
    fn compute(covered: &Covered<'_>) -> u64 {
        let mut crc = crc32fast::Hasher::new();
        covered.parts().into_iter().for_each(|part| crc.update(part));
        crc.finalize().into()
    }
}

impl Encode<Record<'static>> for Rr {
    fn encode(&self, writer: &mut Writer<'_>, (): ()) -> Result<(), BuildError> {
        self.as_bytes().write(writer)
    }
}

#[derive(Debug)]
pub(super) struct Journal {
    path: PathBuf,
    file: File,
    pub base: [u8; 32],
    /// The end of the last whole entry, and of the first.
    end: u64,
    first_end: u64,
    /// Whether there may be bytes after `end`.
    torn: bool,
}

impl Journal {
    /// Replaces any journal at `path`.
    pub(super) fn create(path: &Path, base: [u8; 32], first: &Diff) -> io::Result<Self> {
        let bytes = (HeadBuilder { base, ..Default::default() }, entry(first)?)
            .to_bytes()
            .map_err(io::Error::other)?;
        let (file, end) = (store(path, &bytes, true).map_err(about(path))?, bytes.len() as u64);
        Ok(Self { path: path.into(), file, base, end, first_end: end, torn: false })
    }

    /// The journal at `path` and its entries, if there is one.
    pub(super) fn open(path: &Path) -> io::Result<Option<(Self, Vec<Diff>)>> {
        path.try_exists()
            .and_then(|exists| exists.then(|| Self::read(path)).transpose())
            .map_err(about(path))
    }

    fn read(path: &Path) -> io::Result<(Self, Vec<Diff>)> {
        let (file, bytes) = (File::options().write(true).open(path)?, fs::read(path)?);
        let (head, mut rest) =
            Head::parse_prefix(&bytes).map_err(|_| io::Error::other("not a journal"))?;
        let offset = |rest: &[u8]| bytes.len().saturating_sub(rest.len()) as u64;
        let damaged =
            |rest| io::Error::other(format!("the journal is damaged at byte {}", offset(rest)));
        if head.version() != 1 {
            return Err(io::Error::other(format!(
                "the journal is of version {}, and this program reads version 1",
                head.version()
            )));
        } else if !head.verify_check() {
            return Err(damaged(&bytes));
        }
        let (mut diffs, mut first_end) = (Vec::new(), None);
        while let Ok((entry, after)) = Entry::parse_prefix(rest)
            && entry.verify_size_check()
            && entry.verify_check()
        {
            let change = Change::parse_exact(entry.change()).map_err(|_| damaged(rest))?;
            let [removed, added] = [change.removed(), change.added()]
                .map(|list| list.map(|it| Rr::new(&it.to_builder())).collect::<Result<_, _>>());
            diffs.push(Diff {
                removed: removed.map_err(|_| damaged(rest))?,
                added: added.map_err(|_| damaged(rest))?,
            });
            rest = after;
            first_end.get_or_insert(offset(rest));
        }
        // Only the last entry can have been cut by a crash, and that one was not acknowledged.
        let is_last = EntryHeader::parse(rest).map_or(true, |entry| {
            entry.verify_size_check() && entry.as_bytes().len() == rest.len()
        });
        let first_end = first_end
            .filter(|_| is_last || rest.iter().all(|byte| *byte == 0))
            .ok_or_else(|| damaged(rest))?;
        if !rest.is_empty() {
            tracing::warn!(
                "{}: the last entry is not whole, as after a crash, and is dropped",
                path.display()
            );
        }
        Ok((
            Self {
                path: path.into(),
                file,
                base: *head.base(),
                end: offset(rest),
                first_end,
                torn: !rest.is_empty(),
            },
            diffs,
        ))
    }

    /// Returns once all of `diffs` are on the disk. After an error none of them is.
    pub(super) fn append(&mut self, diffs: &[&Diff]) -> io::Result<()> {
        let bytes = diffs.iter().map(|diff| entry(diff)).collect::<io::Result<Vec<_>>>()?.concat();
        if self.file.metadata()?.nlink() == 0 {
            return Err(about(&self.path)(io::Error::other("it has been deleted")));
        }
        let cleared = if self.torn { self.file.set_len(self.end) } else { Ok(()) };
        let written = cleared
            .and_then(|()| self.file.write_all_at(&bytes, self.end))
            .and_then(|()| self.file.sync_data());
        self.torn = written.is_err() && self.file.set_len(self.end).is_err();
        written.map_err(about(&self.path))?;
        self.end = self.end.saturating_add(bytes.len() as u64);
        Ok(())
    }

    /// Writes it anew as the one entry that `summary` makes of it, if it has grown enough to pay for that.
    pub(super) fn compact(&mut self, summary: impl FnOnce(&Path) -> io::Result<Diff>) {
        if self.end <= self.first_end.saturating_mul(2).saturating_add(SLACK) {
            return;
        }
        match summary(&self.path).and_then(|first| Self::create(&self.path, self.base, &first)) {
            Ok(new) => *self = new,
            Err(error) => {
                tracing::warn!("a journal cannot be compacted: {error}");
                // The new file may have taken the old one's place all the same.
                if let Ok((current, _)) = Self::read(&self.path) {
                    *self = Self { first_end: current.end, ..current };
                }
            }
        }
    }

    /// When it was last written or touched.
    pub(super) fn modified(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }

    pub(super) fn touch(&self) -> io::Result<()> {
        self.file.set_modified(SystemTime::now())
    }
}

fn entry(diff: &Diff) -> io::Result<Vec<u8>> {
    let change =
        &ChangeBuilder { removed: &diff.removed, added: &diff.added, ..Default::default() };
    EntryBuilder { change, ..Default::default() }.to_bytes().map_err(io::Error::other)
}
