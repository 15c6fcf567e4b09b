//! The layers of one view, and the loop that runs them. Each view has a new stack, so no layer
//! has to tell one view's messages from another's.

mod bypass;
mod context;
mod layer;
mod memory;
mod message;
mod timer;

use std::time::Duration;

use bytes::Bytes;

pub(crate) use bypass::Short;
pub(crate) use context::Context;
use context::Hop;
pub(crate) use layer::{Charter, Draft, Layer, Name, Signal, Verdict};
pub(crate) use memory::{Memory, Outgoing};
pub use message::MAX_MESSAGE;
pub(crate) use message::{Message, Mode, cost};
pub(crate) use timer::{Clock, Timer};

use crate::layers::bottom::{self, FrameBody};
use crate::rank::Rank;
use crate::transport::Notice;
use crate::{Refusal, layers};

pub(crate) struct Stack {
    pub(crate) cx: Context,
    /// From the bottom.
    layers: Vec<(Name, Box<dyn Layer>)>,
    /// By name, the height of each layer that there is.
    heights: [Option<u8>; 32],
    bypass: Option<Vec<usize>>,
    /// The first thing that was wrong with the input at hand.
    refusal: Option<Refusal>,
}

impl Stack {
    /// Enters a view, or gives the memory back if this member is not in it.
    pub(crate) fn new(
        charter: Charter,
        memory: Box<Memory>,
        now: Duration,
    ) -> Result<Self, Box<Memory>> {
        let mut cx = Context::new(charter, memory, now)?;
        if let Some(properties) = cx.memory.switch {
            layers::switch::wish(properties, &mut cx);
        }
        let chosen = layers::chosen(cx.charter.view.properties);
        let layers: Vec<_> = chosen.map(|(name, make)| (name, make(&mut cx))).collect();
        let names: Vec<_> = layers.iter().map(|&(name, _)| name).collect();
        let height = |number| (0..).zip(&names).find(|(_, name)| usize::from(name.0) == number);
        let heights = std::array::from_fn(|number| height(number).map(|(height, _)| height));
        let mut stack = Self { cx, layers, heights, bypass: bypass::route(&names), refusal: None };
        stack.signal(Signal::Start);
        Ok(stack)
    }

    /// Ends the view, and gives up what outlasts it.
    pub(crate) fn end(mut self) -> Box<Memory> {
        self.cx.gate.blocked = true;
        self.signal(Signal::End);
        self.cx.transmit();
        self.cx.memory
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        self.cx.signal(signal);
        self.run();
    }

    /// Takes the frames of an authentic datagram.
    pub(crate) fn handle_frames(&mut self, from: Rank, frames: &Bytes) -> Verdict {
        let mut rest = &frames[..];
        self.refusal = None;
        while let Some(frame) = bottom::next_frame(from, &mut rest, &mut self.cx)? {
            match frame {
                FrameBody::Short { seq, advance, payload } => {
                    self.short_up(from, seq, advance, frames.slice_ref(payload));
                }
                FrameBody::Reliable { send, owner, content } => {
                    let mode = if send { Mode::Send } else { Mode::Cast };
                    self.enter(Message::new(mode, from, owner, frames.slice_ref(content)));
                }
                FrameBody::Gossip { layer, content } => {
                    let content = frames.slice_ref(content);
                    self.call(self.height(layer), |layer, cx| layer.gossip(from, &content, cx));
                }
            }
            self.run();
        }
        self.refusal.map_or(Ok(()), Err)
    }

    pub(crate) fn handle_notice(&mut self, notice: &Notice) -> Verdict {
        self.refusal = None;
        self.call(self.height(notice.layer), |layer, cx| layer.notice(notice, cx));
        self.run();
        self.refusal.map_or(Ok(()), Err)
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        self.cx.clock.wake
    }

    pub(crate) fn tick(&mut self) {
        self.cx.clock.wake = None;
        self.each(|layer, cx| layer.tick(cx));
    }

    /// Lets in what the application has waiting, and flushes the layers, until nothing moves.
    pub(crate) fn settle(&mut self) {
        self.admit();
        while self.cx.next.is_none() && self.each(|layer, cx| layer.flush(cx)) | self.admit() {}
    }

    /// Says whether any of the application's messages were let in.
    fn admit(&mut self) -> bool {
        let waiting = |memory: &Memory| (memory.casts.len(), memory.sends.len());
        let before = waiting(&self.cx.memory);
        while self.cx.admits(Mode::Cast)
            && let Some(outgoing) = self.cx.memory.casts.pop()
        {
            match outgoing {
                Outgoing::Switch(properties) => layers::switch::wish(properties, &mut self.cx),
                Outgoing::Cast(payload) => {
                    if let Err(payload) = self.short_down(payload) {
                        self.submit(Mode::Cast, self.cx.roster.me, payload);
                    }
                }
            }
            self.run();
        }
        while self.cx.admits(Mode::Send)
            && let Some(to) =
                self.cx.memory.sends.front().map(|&(to, _)| self.cx.roster.rank_of(to))
            && !to.is_some_and(|to| self.cx.gate.starved.contains(to))
        {
            // A send is lost with its receiver, whether it was on its way or still waiting.
            if let (Some((_, payload)), Some(to)) = (self.cx.memory.sends.pop(), to) {
                self.submit(Mode::Send, to, payload);
                self.run();
            }
        }
        waiting(&self.cx.memory) != before
    }

    fn submit(&mut self, mode: Mode, peer: Rank, payload: Bytes) {
        let message = Message::new(mode, peer, Name::APPL, payload);
        self.cx.hops.push_back(Hop::Down(self.height(Name::APPL), message));
    }

    fn enter(&mut self, message: Message) {
        self.cx.hops.push_back(Hop::Up(0, message));
    }

    /// Visits each layer from the bottom, and says whether any had a message or news for another.
    fn each(&mut self, visit: impl Fn(&mut dyn Layer, &mut Context)) -> bool {
        let mut moved = false;
        for height in 0..self.layers.len() {
            self.visit(height, &visit);
            if !(self.cx.hops.is_empty() && self.cx.signals.is_empty()) {
                self.run();
                moved = true;
            }
        }
        moved
    }

    /// Runs all messages and signals to their ends.
    #[inline]
    fn run(&mut self) {
        self.run_hops();
        while let Some(mut signal) = self.cx.signals.pop_front() {
            for height in 0..self.layers.len() {
                self.visit(height, |layer, cx| layer.signal(&mut signal, cx));
                self.run_hops();
            }
        }
    }

    #[inline]
    fn run_hops(&mut self) {
        while let Some(hop) = self.cx.hops.pop_front() {
            match hop {
                Hop::Up(height, message) => self.call(height, |layer, cx| layer.up(message, cx)),
                Hop::Down(height, message) => {
                    self.visit(height, |layer, cx| layer.down(message, cx))
                }
            }
        }
    }

    #[inline]
    fn visit(&mut self, height: usize, visit: impl FnOnce(&mut dyn Layer, &mut Context)) {
        self.call(height, |layer, cx| {
            visit(layer, cx);
            Ok(())
        });
    }

    #[inline]
    fn call(&mut self, height: usize, call: impl FnOnce(&mut dyn Layer, &mut Context) -> Verdict) {
        let verdict =
            self.layers.get_mut(height).map_or(Err(Refusal::Misplaced), |(name, layer)| {
                self.cx.at = (height, *name);
                call(layer.as_mut(), &mut self.cx)
            });
        if let Err(refusal) = verdict {
            self.refusal.get_or_insert(refusal);
        }
    }

    /// The height of a layer; for one that this view lacks, a height that none has.
    #[inline]
    fn height(&self, name: Name) -> usize {
        self.heights.get(usize::from(name.0)).copied().flatten().map_or(usize::MAX, Into::into)
    }
}
