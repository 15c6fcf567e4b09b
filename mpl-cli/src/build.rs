//! Frames from the JSON that a dump prints.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use melange_protocols::layers::{Layers, Protocol, Table};
use melange_protocols::link::LinkType;
use mpl_runtime::Writer;
use mpl_runtime::owned::{Carried, Data, EncodeError, Record};
use mpl_runtime::reflect::walk;

use crate::capture::{CaptureWriter, Frame, MAX_RECORD};
use crate::json;

/// The most bytes of one line: room for the hex digits of the largest frame.
pub const MAX_LINE: usize = 4 * MAX_RECORD;

/// Writes a frame for each line of `input` that is not blank. An error names its line.
///
/// `warn` is told of each frame that comes out malformed though its JSON has no `_error`.
pub fn build(
    mut input: impl BufRead,
    capture: &mut CaptureWriter<impl Write>,
    mut warn: impl FnMut(u64, mpl_runtime::Error),
) -> Result<()> {
    let mut line = Vec::new();
    for number in 1_u64.. {
        line.clear();
        if input.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let fault = build_line(&line, capture).with_context(|| format!("line {number}"))?;
        fault.inspect(|fault| warn(number, *fault));
    }
    Ok(())
}

fn build_line(
    line: &[u8],
    capture: &mut CaptureWriter<impl Write>,
) -> Result<Option<mpl_runtime::Error>> {
    ensure!(line.len() < MAX_LINE, "it is longer than the limit of {MAX_LINE} bytes");
    let text =
        str::from_utf8(line).context("it is not UTF-8")?.trim_start_matches('\u{feff}').trim_end();
    if text.is_empty() {
        return Ok(None);
    }
    let mut object: Record = serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        anyhow!(
            "{cause}{}",
            if error.is_eof() { "; a frame is one object on one line" } else { "" }
        )
    })?;
    let layers = layers(object.remove(json::LAYERS))?;
    let data = match (object.remove(json::DATA), layers.as_slice()) {
        (Some(data), []) => bytes(&data, json::DATA)?,
        (None, [_, ..]) => Record::collect(|writer| write_layers(&layers, writer))?,
        _ => bail!("a frame has either {:?} or {:?}", json::LAYERS, json::DATA),
    };
    let time = match object.remove(json::TIME) {
        Some(Data::Text(time)) => Some(time.parse().with_context(|| format!("{:?}", json::TIME))?),
        Some(_) => bail!("{:?} is a string, as in \"2026-01-31T12:00:00.5Z\"", json::TIME),
        None => None,
    };
    let frame = Frame {
        time,
        link: number(&mut object, json::LINK)?
            .map_or_else(|| link_for(&layers), |link| Ok(LinkType(link)))?,
        interface: number(&mut object, json::INTERFACE)?.unwrap_or(0),
        missing: number(&mut object, json::MISSING)?.unwrap_or(0),
        data: &data,
    };
    object.remove(json::FRAME);
    if let Some((key, _)) = object.fields.first() {
        bail!("a frame has no key {key:?}; it has layers, time, link, interface, missing and data");
    }
    capture.write(&frame)?;
    let meant = layers.iter().any(|layer| layer.record.get(Record::ERROR).is_some());
    Ok(if meant { None } else { first_fault(&frame) })
}

fn first_fault(frame: &Frame<'_>) -> Option<mpl_runtime::Error> {
    let mut whole =
        Layers::new(frame.link, frame.data).take_while(|layer| !layer.quoted && !layer.partial);
    whole.find_map(|layer| {
        walk(layer.protocol.descriptor(), layer.args, None, layer.bytes, &mut ()).err()
    })
}

fn number<T: TryFrom<u128>>(object: &mut Record, key: &str) -> Result<Option<T>> {
    match object.remove(key) {
        None => Ok(None),
        Some(Data::Unsigned(number)) => {
            T::try_from(number).map(Some).map_err(|_| anyhow!("{key:?}: {number} is too large"))
        }
        Some(Data::Bool(flag)) if let Ok(number) = T::try_from(flag.into()) => Ok(Some(number)),
        Some(_) => bail!("{key:?} is a number from 0 up"),
    }
}

fn bytes(data: &Data, key: &str) -> Result<Vec<u8>> {
    data.to_bytes().map(Vec::from).map_err(|cause| anyhow!("{key:?}: {cause}"))
}

fn link_for(layers: &[Layer]) -> Result<LinkType> {
    match layers.first().map(|first| first.protocol) {
        Some(Protocol::Ipv4 | Protocol::Ipv6) => Ok(LinkType::RAW),
        Some(first) if let Some(link) = first.number(Table::Link) => Ok(LinkType(link)),
        _ => bail!(
            "the frame needs a {:?} type, or a first layer such as ethernet or ipv4",
            json::LINK
        ),
    }
}

struct Layer {
    protocol: Protocol,
    args: Vec<i128>,
    record: Record,
    trailer: Vec<u8>,
}

fn layers(list: Option<Data>) -> Result<Vec<Layer>> {
    let list = match list {
        None => Vec::new(),
        Some(Data::List(list)) => list,
        Some(_) => bail!("{:?} is a list of objects", json::LAYERS),
    };
    let read = |(data, position)| Layer::read(data).with_context(|| format!("layer {position}"));
    let mut layers = list.into_iter().zip(1_usize..).map(read).collect::<Result<Vec<_>>>()?;
    let nested = layers.iter().take_while(|layer| !layer.protocol.is_framed()).count();
    ensure!(
        nested <= Layers::MAX_DEPTH,
        "a frame has at most {} layers, one in another",
        Layers::MAX_DEPTH
    );
    let mut inner: Option<Protocol> = None;
    for layer in layers.iter_mut().rev() {
        // The number that names the next layer follows from that layer.
        if let Some((key, table)) = layer.protocol.selector()
            && let Some(number) = inner.and_then(|inner| inner.number(table))
            && layer.record.get(key).is_none()
        {
            layer.record.set(key, usize::from(number));
        }
        inner = Some(layer.protocol);
    }
    Ok(layers)
}

impl Layer {
    fn read(data: Data) -> Result<Self> {
        let Data::Record(mut record) = data else { bail!("expected an object") };
        let Some(Data::Text(name)) = record.remove(json::LAYER) else {
            bail!("it needs the key {:?}, with the name of a protocol", json::LAYER);
        };
        let protocol = crate::protocol_named(&name)?;
        let params = protocol.descriptor().params.iter();
        let args = params.map(|param| {
            let arg = number(&mut record, param.name)?.unwrap_or(0);
            ensure!(arg <= param.max, "{:?} is at most {}", param.name, param.max);
            Ok(arg)
        });
        let args = args.collect::<Result<_>>()?;
        let trailer = record.remove(json::TRAILER).map(|data| bytes(&data, json::TRAILER));
        Ok(Self { protocol, args, record, trailer: trailer.transpose()?.unwrap_or_default() })
    }
}

/// Each layer lies in the one before it, but the messages of a stream lie side by side.
fn write_layers(mut layers: &[Layer], writer: &mut Writer<'_>) -> Result<(), EncodeError> {
    while let Some((layer, rest)) = layers.split_first() {
        let next_message =
            rest.iter().position(|next| layer.protocol.is_framed() && next.protocol.is_framed());
        let (inner, after) = rest.split_at(next_message.unwrap_or(rest.len()));
        let name = layer.protocol;
        let write = &|writer: &mut Writer<'_>| write_layers(inner, writer);
        let carried = match (inner.first(), name.payload()) {
            (None, _) => None,
            (Some(next), None) => {
                return Err(EncodeError(format!("{name} cannot carry {}", next.protocol)));
            }
            (Some(_), Some(_)) if name.is_framed() && inner.len() > 1 => {
                return Err(EncodeError(format!("{name} carries one layer")));
            }
            (Some(next), Some(field)) if layer.record.get(field).is_some() => {
                return Err(EncodeError(format!(
                    "{name} has {field:?}, and also the layer {} in it",
                    next.protocol
                )));
            }
            (Some(_), Some(field)) => Some(Carried { field, write }),
        };
        layer.record.encode(name.descriptor(), &layer.args, carried, writer)?;
        writer.put_bytes(&layer.trailer);
        layers = after;
    }
    Ok(())
}
