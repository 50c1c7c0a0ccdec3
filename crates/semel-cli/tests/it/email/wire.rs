//! Either end of an SMTP connection, line by line.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A self-signed certificate for loopback.
pub struct Certificate {
    pub acceptor: TlsAcceptor,
    connector: TlsConnector,
    folder: TempDir,
}

impl Certificate {
    pub fn new() -> Self {
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let (folder, provider) = (tempfile::tempdir().unwrap(), Arc::new(default_provider()));
        std::fs::write(folder.path().join("cert"), cert.pem()).unwrap();
        std::fs::write(folder.path().join("key"), signing_key.serialize_pem()).unwrap();

        let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der());
        let server = rustls::ServerConfig::builder_with_provider(Arc::clone(&provider));
        let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let server = server.with_single_cert(vec![cert.der().clone()], key.into()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(cert.der().clone()).unwrap();
        let client = rustls::ClientConfig::builder_with_provider(provider);
        let client = client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        Self {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client.with_no_client_auth()).into(),
            folder,
        }
    }

    /// Of `cert` or `key`.
    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }
}

pub struct Wire(BufReader<Box<dyn Stream>>);

pub fn plain_login(password: &str) -> String {
    format!("AUTH PLAIN {}", STANDARD.encode(format!("\0anyone\0{password}")))
}

impl Wire {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    pub async fn connect(address: &str) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self::new(stream)
    }

    pub async fn into_tls_client(self, certificate: &Certificate) -> Self {
        let name = "127.0.0.1".try_into().unwrap();
        Self::new(certificate.connector.connect(name, self.0.into_inner()).await.unwrap())
    }

    pub async fn into_tls_server(self, acceptor: &TlsAcceptor) -> Option<Self> {
        acceptor.accept(self.0.into_inner()).await.ok().map(Self::new)
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    /// With its line break. Nothing once the other end has gone.
    pub async fn line(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).await.ok().filter(|read| *read > 0).map(|_| line)
    }

    /// Reads a whole reply, and asserts how it starts.
    pub async fn hear(&mut self, start: &str) -> String {
        let mut reply = String::new();
        while let Some(line) = self.line().await {
            reply += str::from_utf8(&line).unwrap();
            if line[3] == b' ' {
                break;
            }
        }
        assert!(reply.starts_with(start), "expected {start:?}, got {reply:?}");
        reply.trim_end().into()
    }

    pub async fn say(&mut self, command: &str, reply: &str) -> String {
        self.write(format!("{command}\r\n")).await;
        self.hear(reply).await
    }

    pub async fn log_in(&mut self, password: &str) {
        self.say("EHLO client.test", "250").await;
        self.say(&plain_login(password), "235").await;
    }

    /// Goes up to the 354, with the commands pipelined.
    pub async fn begin(&mut self, from: &str, to: &[&str]) {
        let recipients: String = to.iter().map(|to| format!("RCPT TO:<{to}>\r\n")).collect();
        self.write(format!("MAIL FROM:<{from}> BODY=8BITMIME\r\n{recipients}DATA\r\n")).await;
        for _ in 0..=to.len() {
            self.hear("250 2.1.").await;
        }
        self.hear("354").await;
    }

    /// Submits `data`, whose dots are doubled already, and gives the reply to its end.
    pub async fn submit(&mut self, to: &[&str], data: impl AsRef<[u8]>, reply: &str) -> String {
        self.begin(super::rig::SHOP, to).await;
        self.write([data.as_ref(), b".\r\n"].concat()).await;
        self.hear(reply).await
    }

    /// Like [`submit`](Self::submit), and gives the message's id.
    pub async fn queue(&mut self, to: &[&str], data: impl AsRef<[u8]>) -> String {
        const QUEUED: &str = "250 2.0.0 Ok: queued as ";
        self.submit(to, data, QUEUED).await[QUEUED.len()..].into()
    }
}
