//! Writing a capture, little-endian and with times in nanoseconds.

use std::collections::HashMap;
use std::io::{self, Write};

use melange_protocols::link::LinkType;
use melange_protocols::pcap::{PcapFileBuilder, PcapFileMagic, PcapRecordBuilder};
use melange_protocols::pcapng::{
    BlockBodyBuilder, BlockOption, BlockOptionBuilder, TimeResolutionBuilder,
};
use mpl_runtime::{Build, BuildError, ByteOrder};

use super::{Frame, MAX_INTERFACES, MAX_RECORD};

const ORDER: ByteOrder = ByteOrder::Little;
/// Other programs refuse a longer frame in a pcap file.
const SNAP_LENGTH: u32 = 262_144;

/// The format of a capture file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Container {
    /// For frames of one link type.
    Pcap,
    /// For any frames.
    Pcapng,
}

/// Why a frame cannot be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The stream failed.
    #[error("cannot write the output")]
    Io(#[from] io::Error),
    /// A pcap file would have two link types.
    #[error("the link type changes from {0} to {1}, and a pcap file has one; write pcapng")]
    SecondLink(LinkType, LinkType),
    /// The file cannot hold what is named.
    #[error("{0} is out of the range that the file can hold")]
    Range(&'static str),
    /// A record breaks its spec.
    #[error(transparent)]
    Build(#[from] BuildError),
}

/// Writes frames to a stream.
#[derive(Debug)]
pub struct CaptureWriter<W> {
    output: W,
    container: Container,
    /// For pcap, the file's link type once its header is written.
    link: Option<LinkType>,
    /// For pcapng, the number in the file of each interface that frames name.
    interfaces: HashMap<(u32, LinkType), u32>,
}

impl<W: Write> CaptureWriter<W> {
    /// Starts a capture.
    pub fn new(output: W, container: Container) -> Result<Self, WriteError> {
        let mut writer = Self { output, container, link: None, interfaces: HashMap::new() };
        if container == Container::Pcapng {
            let section = BlockBodyBuilder::Section {
                minor_version: None,
                section_length: None,
                options: &(),
            };
            writer.put(&section.with(ORDER))?;
        }
        Ok(writer)
    }

    /// Appends `frame`. One without a time is from the start of 1970.
    pub fn write(&mut self, frame: &Frame<'_>) -> Result<(), WriteError> {
        let original_length =
            fit(frame.data.len().saturating_add(frame.missing), "the frame's size")?;
        let nanoseconds: u64 = fit(frame.time.unwrap_or_default().as_nanosecond(), "the time")?;
        let (data, most) = (
            &frame.data,
            if self.container == Container::Pcap { SNAP_LENGTH as usize } else { MAX_RECORD - 64 },
        );
        if data.len() > most {
            return Err(WriteError::Range("the frame's size"));
        }
        if self.container == Container::Pcap {
            self.start_pcap(frame.link)?;
            let seconds = fit(nanoseconds / 1_000_000_000, "the time")?;
            let fraction = fit(nanoseconds % 1_000_000_000, "the time")?;
            let record = PcapRecordBuilder {
                seconds,
                fraction,
                original_length,
                data,
                ..Default::default()
            };
            return self.put(&record.with(ORDER));
        }
        let block = BlockBodyBuilder::EnhancedPacket {
            interface: self.interface(frame)?,
            time_high: fit(nanoseconds >> 32, "the time")?,
            time_low: fit(nanoseconds & 0xffff_ffff, "the time")?,
            original_length,
            data,
            options: &(),
        };
        self.put(&block.with(ORDER))
    }

    /// Ends the capture, which is valid even without a frame.
    pub fn finish(mut self) -> Result<W, WriteError> {
        if self.container == Container::Pcap && self.link.is_none() {
            self.start_pcap(LinkType::ETHERNET)?;
        }
        self.output.flush()?;
        Ok(self.output)
    }

    fn start_pcap(&mut self, link: LinkType) -> Result<(), WriteError> {
        match self.link {
            Some(first) if first == link => Ok(()),
            Some(first) => Err(WriteError::SecondLink(first, link)),
            None => {
                self.link = Some(link);
                let (magic, link) = (PcapFileMagic::NANOSECONDS, link.0.into());
                self.put(
                    &PcapFileBuilder {
                        magic,
                        link,
                        snap_length: SNAP_LENGTH,
                        ..Default::default()
                    }
                    .with(ORDER),
                )
            }
        }
    }

    fn interface(&mut self, frame: &Frame<'_>) -> Result<u32, WriteError> {
        let key = (frame.interface, frame.link);
        if let Some(number) = self.interfaces.get(&key) {
            return Ok(*number);
        }
        let number = u32::try_from(self.interfaces.len())
            .ok()
            .filter(|number| (*number as usize) < MAX_INTERFACES);
        let number = number.ok_or(WriteError::Range("the number of interfaces"))?;
        let value = &TimeResolutionBuilder { binary: false, exponent: 9 };
        let unit =
            BlockOptionBuilder { code: BlockOption::TIME_RESOLUTION, value, ..Default::default() };
        let options = &[unit, BlockOptionBuilder { code: BlockOption::END, ..Default::default() }];
        self.put(
            &BlockBodyBuilder::Interface { link_type: frame.link, snap_length: 0, options }
                .with(ORDER),
        )?;
        self.interfaces.insert(key, number);
        Ok(number)
    }

    fn put(&mut self, record: &dyn Build) -> Result<(), WriteError> {
        Ok(self.output.write_all(&record.to_bytes()?)?)
    }
}

fn fit<T>(value: impl TryInto<T>, what: &'static str) -> Result<T, WriteError> {
    value.try_into().map_err(|_| WriteError::Range(what))
}
