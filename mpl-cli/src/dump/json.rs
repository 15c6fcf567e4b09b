//! A frame as one JSON object, which `build` reads back.

use melange_protocols::layers::{Layer, Layers};
use mpl_runtime::owned::{Data, Detail, Record, Recorder};

use super::Text;
use crate::capture::Frame;
use crate::json;

pub(super) fn show(
    text: &mut Text,
    number: u64,
    frame: &Frame<'_>,
    layers: Layers<'_>,
    detail: Detail,
) {
    let mut object = Record::default();
    object.set(json::FRAME, i128::from(number));
    if let Some(time) = frame.time {
        object.set(json::TIME, time.to_string());
    }
    object.set(json::LINK, usize::from(frame.link.0));
    for (key, number) in
        [(json::INTERFACE, frame.interface as usize), (json::MISSING, frame.missing)]
    {
        if number > 0 {
            object.set(key, number);
        }
    }
    let layers: Vec<_> = layers.map(|layer| record(&layer, detail).into()).collect();
    if layers.is_empty() {
        object.set(json::DATA, frame.data);
    }
    object.set(json::LAYERS, Data::List(layers));
    // A vector takes every write, and every key is a string.
    let _ = serde_json::to_writer(&mut text.bytes, &object);
}

fn record(layer: &Layer<'_>, detail: Detail) -> Record {
    let descriptor = layer.protocol.descriptor();
    let mut record = Record::default();
    record.set(json::LAYER, layer.protocol.name());
    for (param, arg) in descriptor.params.iter().zip(layer.args) {
        record.set(param.name, *arg);
    }
    let mut recorder = Recorder::new(detail);
    let trailer = layer.walk(&mut recorder);
    record.fields.append(&mut recorder.finish().fields);
    if let Some(payload) = layer.protocol.payload().filter(|_| layer.carries) {
        record.remove(payload);
    }
    if !trailer.is_empty() {
        record.set(json::TRAILER, trailer);
    }
    record
}
