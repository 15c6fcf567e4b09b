//! Keys in an agent, such as `ssh-agent`.

use std::path::{Path, PathBuf};
use std::{env, io};

use mpl_runtime::Build;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::keys::{Credential, Signer};
use crate::wire::{SshAgent, SshAgentBody, SshAgentBodyBuilder};
use crate::{BoxFuture, Error, SignatureAlgorithm};

const REFUSED: Error = Error::Invalid("the agent refuses");

/// An agent at a socket. Each request has a connection of its own, so any can be cancelled.
#[derive(Clone, Debug)]
pub struct Agent(PathBuf);

/// A key that an agent signs with.
#[derive(Clone, Debug)]
pub struct AgentKey {
    agent: Agent,
    credential: Credential,
}

impl Agent {
    /// The agent at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The agent that `SSH_AUTH_SOCK` names, if it is set.
    pub fn from_env() -> Option<Self> {
        env::var_os("SSH_AUTH_SOCK").filter(|path| !path.is_empty()).map(Self::new)
    }

    /// Its socket.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Its keys and certificates, but for those of types that this crate lacks.
    pub async fn keys(&self) -> Result<Vec<AgentKey>, Error> {
        let reply = self.ask(SshAgentBodyBuilder::ListKeys).await?;
        let SshAgentBody::Keys { keys } = SshAgent::parse(&reply)?.body() else {
            return Err(REFUSED);
        };
        Ok(keys
            .flat_map(|it| Credential::from_bytes(it.key()))
            .map(|credential| AgentKey { agent: self.clone(), credential })
            .collect())
    }

    async fn ask(&self, request: SshAgentBodyBuilder<'_>) -> Result<Vec<u8>, Error> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("the agent at {}: {error}", self.0.display()))
        };
        let (mut socket, mut reply) =
            (UnixStream::connect(&self.0).await.map_err(named)?, Vec::new());
        socket.write_all(&request.to_bytes()?).await.map_err(named)?;
        while SshAgent::parse(&reply).is_err_and(|error| error.needed().is_some()) {
            if socket.read_buf(&mut reply).await.map_err(named)? == 0 {
                return Err(REFUSED);
            }
        }
        Ok(reply)
    }
}

impl Signer for AgentKey {
    fn credential(&self) -> &Credential {
        &self.credential
    }

    fn sign<'a>(
        &'a self,
        algorithm: SignatureAlgorithm,
        data: &'a [u8],
    ) -> BoxFuture<'a, Result<Vec<u8>, Error>> {
        let flags = match algorithm {
            SignatureAlgorithm::RsaSha256 => 2,
            SignatureAlgorithm::RsaSha512 => 4,
            _ => 0,
        };
        Box::pin(async move {
            let reply = self
                .agent
                .ask(SshAgentBodyBuilder::Sign {
                    key: &self.credential.as_bytes(),
                    data: &data,
                    flags,
                })
                .await?;
            if let SshAgentBody::Signature { signature } = SshAgent::parse(&reply)?.body() {
                Ok(signature.into())
            } else {
                Err(REFUSED)
            }
        })
    }
}
