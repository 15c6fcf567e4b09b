//! What can be read of a query, however wrong it is.

use crate::wire::{Dns, Edns, EdnsBuilder, EdnsOptionBody, Question, Type};

#[derive(Default)]
pub(crate) struct Request<'q> {
    /// The question, if there is just one.
    pub question: Option<Question<'q>>,
    pub edns: Option<Edns<'q>>,
    /// The client's cookie, and what it has as the server's.
    pub cookie: Option<([u8; 8], &'q [u8])>,
    /// Whether it has a TSIG record; and a SIG record (RFC 2931).
    pub signed: bool,
    pub has_sig: bool,
    /// Whether the message is well formed.
    pub valid: bool,
}

/// Stands for an OPT record that is itself malformed, whose sender must still get one back
/// (RFC 6891 section 7).
static PLAIN_EDNS: std::sync::LazyLock<[u8; 11]> = std::sync::LazyLock::new(|| {
    let mut bytes = [0; 11];
    // It has just this size.
    let _ =
        mpl_runtime::Build::build(&EdnsBuilder { udp_size: 512, ..Default::default() }, &mut bytes);
    bytes
});

impl<'q> Request<'q> {
    #[inline]
    pub(crate) fn read(message: &'q [u8]) -> Self {
        let mut request = Self::default();
        request.valid = request.fill(message).is_some();
        request
    }

    #[inline]
    fn fill(&mut self, message: &'q [u8]) -> Option<()> {
        let message = Dns::parse_exact(message).ok()?;
        self.question = message.questions().next().filter(|_| message.question_count() == 1);
        for record in message.additionals() {
            self.signed |= record.rtype() == Type::TSIG;
            self.has_sig |= record.rtype() == Type::SIG;
            // RFC 6891 section 6.1.1 allows one OPT record, which the root owns.
            if let Some(edns) = record.edns()
                && (self.edns.replace(edns.or_else(|_| Edns::parse(&*PLAIN_EDNS)).ok()?).is_some()
                    || edns.is_err())
            {
                return None;
            }
        }
        // The options of another version may have another form.
        for option in
            self.edns.filter(|edns| edns.version() == 0).into_iter().flat_map(|edns| edns.options())
        {
            if let EdnsOptionBody::Cookie { client, server } = option.ok()?.body() {
                // RFC 7873 section 5.2.2.
                self.cookie.get_or_insert((
                    *client,
                    Some(server).filter(|server| !(1..8).contains(&server.len()))?,
                ));
            }
        }
        Some(())
    }
}
