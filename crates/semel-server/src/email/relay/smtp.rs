//! An SMTP relay, over connections that are reused.
//!
//! lettre's own `send` has one result for all recipients, so the commands are issued here.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::{ClientId, Extension};
use lettre::transport::smtp::response::Response;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use semel_core::error::chain;
use semel_core::queue::Outcome;
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::Offer;
use crate::config::{Email, Security, SmtpServer};
use crate::email::progress::Verdict;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK: usize = 64 << 10;
const LONGEST_REASON: usize = 512;

/// The relay failed before it could have taken the message.
type Outage = (Outcome, String);

pub(in crate::email) struct SmtpRelay {
    server: SmtpServer,
    tls: Option<TlsParameters>,
    hello: ClientId,
    key_header: Option<String>,
    timeout: Duration,
    final_timeout: Duration,
    idle: Mutex<Vec<(Instant, AsyncSmtpConnection)>>,
}

impl SmtpRelay {
    pub(super) fn new(server: &SmtpServer, settings: &Email) -> anyhow::Result<Self> {
        let tls = (server.security != Security::None).then(|| TlsParameters::new(server.host.clone()));
        Ok(Self {
            server: server.clone(),
            tls: tls.transpose().context("cannot set up TLS for the relay")?,
            hello: ClientId::Domain(settings.hostname.to_string()),
            key_header: settings.relay_idempotency_header.as_ref().map(|name| name.to_string()),
            timeout: settings.timeout.0,
            final_timeout: settings.final_reply_timeout.0,
            idle: Mutex::default(),
        })
    }

    pub(super) async fn offer(&self, offer: &Offer<'_>) -> Result<Vec<Verdict>, Outage> {
        // The relay may have closed a used connection, with a last reply of any code, or take no more
        // mail on it. That says nothing about the message, so a new connection decides.
        if let Some(mut connection) = self.take_idle()
            && self.open_envelope(&mut connection, offer).await == Ok(Verdict::Taken)
            && let Ok(verdicts) = self.transact(connection, offer).await
        {
            return Ok(verdicts);
        }
        let connection = timeout(self.timeout, self.connect()).await.unwrap_or_else(|late| Err(late.into()));
        let mut connection = connection.map_err(|error| (Outcome::Unreachable, chain(&*error)))?;
        match self.open_envelope(&mut connection, offer).await? {
            Verdict::Taken => self.transact(connection, offer).await,
            refusal => Ok(vec![refusal; offer.recipients.len()]),
        }
    }

    fn take_idle(&self) -> Option<AsyncSmtpConnection> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(_, connection)| connection)
    }

    /// A relay that should use TLS and does not offer it gets nothing.
    async fn connect(&self) -> Result<AsyncSmtpConnection, tower::BoxError> {
        let SmtpServer { host, port, security, login } = &self.server;
        let mut connection = if *security == Security::Implicit {
            AsyncSmtpConnection::connect_tokio1(
                (host.as_str(), *port),
                None,
                &self.hello,
                self.tls.clone(),
                None,
            )
            .await?
        } else {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            AsyncSmtpConnection::connect_with_transport(Box::new(stream), &self.hello).await?
        };
        if let (Security::StartTls, Some(tls)) = (security, &self.tls) {
            connection.starttls(tls.clone(), &self.hello).await?;
        }
        if let Some((user, password)) = login {
            let credentials = Credentials::new(user.clone(), password.expose_secret().to_owned());
            connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await?;
        }
        Ok(connection)
    }

    async fn open_envelope(
        &self,
        connection: &mut AsyncSmtpConnection,
        offer: &Offer<'_>,
    ) -> Result<Verdict, Outage> {
        let eight_bit =
            !offer.mime.is_ascii() && connection.server_info().supports_feature(Extension::EightBitMime);
        let mail =
            format!("MAIL FROM:<{}>{}", offer.return_path, if eight_bit { " BODY=8BITMIME" } else { "" });
        self.command(connection, mail, 250..=259).await
    }

    /// What follows MAIL. Only a connection whose message was taken is kept: its state is then known.
    async fn transact(
        &self,
        mut connection: AsyncSmtpConnection,
        offer: &Offer<'_>,
    ) -> Result<Vec<Verdict>, Outage> {
        let mut verdicts = Vec::new();
        for recipient in &offer.recipients {
            verdicts.push(
                match self.command(&mut connection, format!("RCPT TO:<{recipient}>"), 250..=259).await? {
                    // RFC 5321, 4.5.3.1.10: old servers say "too many recipients" with a permanent code.
                    Verdict::Refused(552, reason) => Verdict::Refused(452, reason),
                    verdict => verdict,
                },
            );
        }
        let named: Vec<_> = offer
            .recipients
            .iter()
            .zip(&verdicts)
            .filter(|(_, verdict)| **verdict == Verdict::Taken)
            .collect();
        if named.is_empty() {
            return Ok(verdicts);
        }
        // Other recipients make it another message, which a relay must not take for a repeat.
        let audience = named
            .iter()
            .fold(Sha256::new(), |hash, (recipient, _)| hash.chain_update(recipient).chain_update("\n"))
            .finalize();
        let key_header = self
            .key_header
            .as_ref()
            .map(|name| format!("{name}: {}.{}\r\n", offer.id, hex::encode(&audience[..8])));

        let mut ending = self.command(&mut connection, "DATA".into(), 354..=354).await?;
        if ending == Verdict::Taken {
            ending = self.content(&mut connection, &key_header.unwrap_or_default(), &offer.mime).await?;
        }
        if ending == Verdict::Taken {
            self.idle.lock().push((Instant::now(), connection));
        }
        Ok(verdicts
            .into_iter()
            .map(|verdict| if verdict == Verdict::Taken { ending.clone() } else { verdict })
            .collect())
    }

    async fn command(
        &self,
        connection: &mut AsyncSmtpConnection,
        line: String,
        expected: std::ops::RangeInclusive<u16>,
    ) -> Result<Verdict, Outage> {
        let reply = timeout(self.timeout, connection.command(line + "\r\n")).await;
        verdict(
            reply.map_err(|_| (Outcome::Unavailable, format!("no reply within {:?}", self.timeout)))?,
            expected,
        )
    }

    async fn content(
        &self,
        connection: &mut AsyncSmtpConnection,
        key_header: &str,
        mime: &[u8],
    ) -> Result<Verdict, Outage> {
        // lettre writes the final dot only after it has asked for a chunk past the last.
        let dot_sent = AtomicBool::new(false);
        let end = std::iter::from_fn(|| {
            dot_sent.store(true, Relaxed);
            None
        });
        let chunks = [key_header.as_bytes()].into_iter().chain(mime.chunks(CHUNK)).chain(end);
        let reply = timeout(self.final_timeout, connection.message_iter(chunks)).await;
        let was_refused = matches!(&reply, Ok(Err(error)) if error.status().is_some());
        let late = (
            Outcome::Unavailable,
            format!("the relay did not read the message within {:?}", self.final_timeout),
        );
        match reply.map_or(Err(late), |reply| verdict(reply, 250..=259)) {
            Err(_) if dot_sent.load(Relaxed) && !was_refused => Ok(Verdict::Uncertain),
            known => known,
        }
    }
}

/// A reply that is about the connection or our login says nothing against the message.
fn verdict(
    reply: Result<Response, Error>,
    expected: std::ops::RangeInclusive<u16>,
) -> Result<Verdict, Outage> {
    let error = match reply {
        Ok(reply) if expected.contains(&reply.code().into()) => return Ok(Verdict::Taken),
        Ok(reply) => return Err((Outcome::Unavailable, format!("unexpected reply {}", reply.code()))),
        Err(error) => error,
    };
    let mut reason = chain(&error);
    reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
    match error.status().map(u16::from) {
        None | Some(421 | 530 | 534 | 535 | 538) => Err((Outcome::Unavailable, reason)),
        Some(code) => Ok(Verdict::Refused(code, reason)),
    }
}

impl std::fmt::Debug for SmtpRelay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SmtpRelay").field("server", &self.server).finish_non_exhaustive()
    }
}
