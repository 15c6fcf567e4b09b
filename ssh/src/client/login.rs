//! Trying what a client has, until the server is content.

use std::sync::Arc;

use super::Dialog;
use crate::auth::client::{Applicant, Reply, Try};
use crate::auth::{Methods, signed_data};
use crate::driver::Handshake;
use crate::keys::Signer;
use crate::{Error, Secret};

/// How often the user is asked in each method, and the most challenges in one attempt.
const PROMPTS: usize = 3;
const MAX_CHALLENGES: usize = 32;

#[derive(Clone, Debug)]
pub(super) struct Credentials {
    pub user: String,
    pub keys: Vec<Arc<dyn Signer>>,
    pub password: Option<Secret>,
    pub dialog: Option<Arc<dyn Dialog>>,
}

struct Talk<'a> {
    own: &'a Credentials,
    handshake: &'a mut Handshake,
    applicant: Applicant,
    /// Why a key could not sign.
    trouble: Option<Error>,
}

impl Credentials {
    pub(super) async fn log_in(&self, handshake: &mut Handshake) -> Result<(), Error> {
        let applicant = Applicant::new(self.user.clone(), &mut handshake.transport.outbox);
        let mut talk = Talk { own: self, handshake, applicant, trouble: None };
        talk.reply().await?;
        let (mut keys, mut given, mut methods) =
            (self.keys.iter(), self.password.clone(), None::<Methods>);
        let (mut dialogs, mut passwords) =
            (0..if self.dialog.is_some() { PROMPTS } else { 0 }, 0..PROMPTS);
        let mut restarts = 0..2;
        loop {
            let untried = keys.len();
            let allows = |method| methods.is_some_and(|methods| methods.contains(method));
            // The first key saves the round trip that asks for the methods.
            let reply = if (methods.is_none() || allows(Methods::PUBLIC_KEY))
                && let Some(key) = keys.next()
            {
                talk.by_key(&**key).await?
            } else if methods.is_none() {
                Some(talk.ask(Try::None).await?)
            } else if allows(Methods::PASSWORD)
                && let Some(password) = given.take()
            {
                Some(talk.ask(Try::Password(&password)).await?)
            } else if allows(Methods::INTERACTIVE) && (given.is_some() || dialogs.next().is_some())
            {
                let reply = talk.by_answers(given.take()).await?;
                dialogs.end = if reply.1 { dialogs.end } else { 0 };
                reply.0
            } else if allows(Methods::PASSWORD)
                && passwords.next().is_some()
                && let Some(dialog) = &self.dialog
                && let Some(password) = dialog.password().await
            {
                Some(talk.ask(Try::Password(&password)).await?)
            } else {
                let trouble = talk
                    .trouble
                    .map(|error| format!("; a key could not sign: {error}"))
                    .unwrap_or_default();
                return Err(Error::Denied(format!("{}{trouble}", methods.unwrap_or_default())));
            };
            match reply {
                Some(Reply::Success) => return Ok(()),
                Some(Reply::Failure { methods: next, partial }) => {
                    // A key that was refused may be wanted after another step.
                    let was_by_key = keys.len() < untried;
                    if partial && !was_by_key && restarts.next().is_some() {
                        keys = self.keys.iter();
                    }
                    methods = Some(next);
                }
                None => {}
                Some(_) => {
                    return Err(Error::Protocol("the server's reply does not fit the attempt"));
                }
            }
        }
    }
}

impl Talk<'_> {
    /// `None` if the key cannot sign.
    async fn by_key(&mut self, key: &dyn Signer) -> Result<Option<Reply>, Error> {
        let (credential, session) =
            (key.credential(), self.handshake.transport.session().ok_or(Error::Closed)?);
        let listed = credential.algorithms().find(|it| {
            session.user_signatures.as_ref().is_some_and(|all| all.contains(&it.signature))
        });
        let Some(algorithm) = listed.or_else(|| credential.algorithms().last()) else {
            return Ok(None);
        };
        let data = signed_data(&session.id, &self.own.user, algorithm, credential)?;
        if !key.is_silent()
            && let reply = self.ask(Try::Key(algorithm, credential, None)).await?
            && reply != Reply::KeyOk
        {
            return Ok(Some(reply));
        }
        match key.sign(algorithm.signature, &data).await {
            Ok(signature) => {
                self.ask(Try::Key(algorithm, credential, Some(&signature))).await.map(Some)
            }
            Err(error) => {
                self.trouble = Some(error);
                Ok(None)
            }
        }
    }

    /// The last reply, unless a challenge was declined; and whether the user has answered any.
    async fn by_answers(
        &mut self,
        mut password: Option<Secret>,
    ) -> Result<(Option<Reply>, bool), Error> {
        let mut reply = self.ask(Try::Interactive).await?;
        for round in 0..MAX_CHALLENGES {
            let Reply::Challenge(challenge) = &reply else { return Ok((Some(reply), round > 0)) };
            let answers = match (challenge.prompts.as_slice(), &self.own.dialog) {
                ([only], _) if !only.echo && password.is_some() => {
                    password.take().map(|password| vec![password])
                }
                ([], None) => Some(Vec::new()),
                ([], Some(dialog)) => dialog.answer(challenge).await.or(Some(Vec::new())),
                (_, Some(dialog)) => dialog.answer(challenge).await,
                (_, None) => None,
            };
            let Some(answers) = answers.filter(|answers| answers.len() == challenge.prompts.len())
            else {
                break;
            };
            reply = self.ask(Try::Answers(&answers)).await?;
        }
        Ok((None, false))
    }

    async fn ask(&mut self, attempt: Try<'_>) -> Result<Reply, Error> {
        self.applicant.send(attempt, &mut self.handshake.transport.outbox);
        self.reply().await
    }

    async fn reply(&mut self) -> Result<Reply, Error> {
        loop {
            let payload = self.handshake.next(self.applicant.phase()).await?;
            match (self.applicant.handle(&payload)?, &self.own.dialog) {
                (Reply::Banner(text), Some(dialog)) => dialog.banner(&text),
                (Reply::Banner(_), None) => {}
                (reply, _) => return Ok(reply),
            }
        }
    }
}
