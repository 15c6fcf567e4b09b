//! What every response needs, whatever answers it: the checks of the query, EDNS and the size.

use arrayvec::ArrayVec;

use super::memo::Memo;
use super::{BATCH, Client, Handled, Query, Response, Source, Transport};
use crate::wire::{
    Class, Compression, Dns, DnsBuilder, DnsHeader, Edns, EdnsBuilder, MessageWriter, Name, Opcode,
    Question, Rcode, Section, Type,
};

/// What a client without EDNS takes, and the least that any may ask for.
const PLAIN_SIZE: u16 = 512;
/// The size of an OPT record without options.
const OPT_SIZE: usize = 11;
/// The high bits of the response code BADVERS.
const BAD_VERSION: u8 = 1;

/// Makes responses. Keep one for each thread, as it has room to work in.
#[derive(Clone, Debug)]
pub struct Responder {
    udp_size: u16,
    names: Compression,
    memo: Option<Memo>,
}

/// What could be read of a message.
#[derive(Default)]
struct Request<'q> {
    question: Option<Question<'q>>,
    edns: Option<Edns<'q>>,
}

impl Default for Responder {
    fn default() -> Self {
        Self::new(Self::DEFAULT_UDP_SIZE)
    }
}

impl Responder {
    /// The largest datagram that no usual path has to fragment.
    pub const DEFAULT_UDP_SIZE: u16 = 1232;

    /// A responder whose datagrams have at most `udp_size` bytes, or 512 if that is more.
    pub fn new(udp_size: u16) -> Self {
        Self { udp_size: udp_size.max(PLAIN_SIZE), names: Compression::default(), memo: None }
    }

    /// Lets it repeat its answers to datagrams, where the source allows that, from 9 MiB of memory.
    /// Use it with one kind of source.
    #[must_use]
    pub fn memoising(self) -> Self {
        Self { memo: Some(Memo::new()), ..self }
    }

    /// Fetches from memory what `messages` will need. The processor waits for many addresses no
    /// longer than for one, if they are asked for in a row.
    #[inline]
    pub fn prepare(&self, source: &impl Source, messages: &[&[u8]]) {
        if messages.len() < 4 {
            return;
        }
        let name = |message| Name::from_wire(DnsHeader::parse(message).ok()?.unparsed()).ok();
        let mut names: ArrayVec<_, BATCH> =
            messages.iter().take(BATCH).filter_map(|message| name(message)).collect();
        if let Some(memo) = self.memo.as_ref().filter(|_| source.version().is_some()) {
            memo.prepare(&mut names);
        }
        source.prepare(&names);
    }

    /// As [`respond`](Self::respond).
    #[inline]
    pub fn handle(
        &mut self,
        source: &impl Source,
        message: &[u8],
        client: Client,
        buffer: &mut [u8],
    ) -> Handled {
        self.respond(source, message, client, buffer)
            .map_or(Handled::Ignore, |response| Handled::Respond(response.len()))
    }

    /// Writes the response to `message` in `buffer`, which should have 512 bytes or more. There is
    /// none for a response, or for less than a header.
    #[inline]
    pub fn respond<'b>(
        &mut self,
        source: &impl Source,
        message: &[u8],
        client: Client,
        buffer: &'b mut [u8],
    ) -> Option<&'b mut [u8]> {
        let header = DnsHeader::parse(message).ok().filter(|header| !header.response())?;
        let mut request = Request::default();
        let valid = request.read(message);
        let limit = match (client.transport, request.edns) {
            (Transport::Tcp, _) => u16::MAX,
            (Transport::Udp, Some(edns)) => edns.udp_size().clamp(PLAIN_SIZE, self.udp_size),
            (Transport::Udp, None) => PLAIN_SIZE,
        };
        let limit = buffer.len().min(limit.into());
        let mut writer = MessageWriter::new(buffer, &mut self.names).ok()?;
        let room = limit.saturating_sub(request.edns.map_or(0, |_| OPT_SIZE));
        writer.set_limit(room);
        let memo = self
            .memo
            .as_mut()
            .zip(room.try_into().ok())
            .filter(|_| client.transport == Transport::Udp);
        request
            .question
            .map(|question| writer.push(Section::Question, &question))
            .transpose()
            .ok()?;

        let mut response = Response::new(writer);
        let newer = request.edns.is_some_and(|edns| edns.version() > 0);
        let dnssec_ok = request.edns.is_some_and(|edns| edns.dnssec_ok());
        match request.question.filter(|_| valid.is_some()) {
            _ if newer => {}
            _ if header.opcode() != Opcode::QUERY => response.rcode = Rcode::NOT_IMP,
            None => response.rcode = Rcode::FORM_ERR,
            Some(question) => match refusal(&question, &header, client) {
                Some(rcode) => response.rcode = rcode,
                None => response.fill(
                    source,
                    &Query { name: question.name(), rtype: question.rtype(), dnssec_ok, client },
                    memo,
                ),
            },
        }

        let Response { rcode, authoritative, truncated, mut writer, .. } = response;
        if request.edns.is_some() {
            let extended_rcode = if newer { BAD_VERSION } else { 0 };
            writer.set_limit(limit);
            writer
                .push(
                    Section::Additional,
                    &EdnsBuilder {
                        udp_size: self.udp_size,
                        extended_rcode,
                        dnssec_ok,
                        ..Default::default()
                    },
                )
                .ok()?;
        }
        let flags = DnsBuilder {
            id: header.id(),
            response: true,
            opcode: header.opcode(),
            authoritative,
            truncated,
            recursion_desired: header.recursion_desired(),
            checking_disabled: header.checking_disabled(),
            rcode,
            ..Default::default()
        };
        let size = writer.finish(flags).ok()?.len();
        buffer.get_mut(..size)
    }
}

impl<'q> Request<'q> {
    /// `None` if the message is malformed.
    #[inline]
    fn read(&mut self, message: &'q [u8]) -> Option<()> {
        let message = Dns::parse_exact(message).ok()?;
        self.question = message.questions().next().filter(|_| message.question_count() == 1);
        for record in message.additionals() {
            // RFC 6891 section 6.1.1 allows one OPT record, which the root owns.
            if let Some(edns) = record.edns()
                && self.edns.replace(edns.ok()?).is_some()
            {
                return None;
            }
        }
        // The options of another version may have another form.
        self.edns
            .filter(|edns| edns.version() == 0)
            .map_or(Some(()), |edns| edns.options().all(|option| option.is_ok()).then_some(()))
    }
}

/// Why no source is asked about `question`, if none is.
#[inline]
fn refusal(question: &Question<'_>, header: &DnsHeader<'_>, client: Client) -> Option<Rcode> {
    match (question.rtype(), question.class()) {
        (Type::AXFR, _) if client.transport == Transport::Udp => Some(Rcode::NOT_IMP),
        (Type::AXFR | Type::IXFR, _) => Some(Rcode::REFUSED),
        _ if header.answer_count() > 0 || header.authority_count() > 0 => Some(Rcode::FORM_ERR),
        (Type::OPT | Type::TSIG, _) => Some(Rcode::FORM_ERR),
        (Type::MAILA | Type::MAILB | Type::TKEY, _) => Some(Rcode::NOT_IMP),
        (_, Class::IN | Class::ANY) => None,
        _ => Some(Rcode::REFUSED),
    }
}
