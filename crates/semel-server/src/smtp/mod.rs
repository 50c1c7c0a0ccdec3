//! SMTP submission. Every message needs an API key, and goes through the same function and the same
//! write wrapper as one sent over HTTP.

mod identity;
mod message;
mod reply;
mod session;
mod submit;
mod wire;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use semel::buffer::Buffers;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::app::App;
use crate::config::Smtp;

/// What all sessions share.
pub(crate) struct Door {
    app: Arc<App>,
    settings: Smtp,
    tls: Option<TlsAcceptor>,
    buffers: Buffers,
    stop: CancellationToken,
}

/// Reads the certificate, if there is one.
pub(crate) fn acceptor(settings: &Smtp) -> anyhow::Result<Option<TlsAcceptor>> {
    let (Some(cert), Some(key)) = (&settings.tls_cert, &settings.tls_key) else { return Ok(None) };
    let unreadable = |setting, path: &Path| format!("smtp.{setting}: cannot read {}", path.display());
    let chain = CertificateDer::pem_file_iter(cert)
        .and_then(Iterator::collect)
        .with_context(|| unreadable("tls_cert", cert))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| unreadable("tls_key", key))?;
    let tls =
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key);
    Ok(Some(
        Arc::new(tls.context("smtp.tls_cert and smtp.tls_key are not a certificate and its key")?).into(),
    ))
}

impl Door {
    pub(crate) fn new(
        app: &Arc<App>,
        settings: &Smtp,
        tls: Option<TlsAcceptor>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let buffers = Buffers::new(app.config.limits.buffers(app.config.limits.mail));
        Arc::new(Self { app: Arc::clone(app), settings: settings.clone(), tls, buffers, stop })
    }

    /// Serves until the stop, and then until the messages that are arriving have been answered.
    pub(crate) async fn serve(self: Arc<Self>, socket: TcpListener, implicit_tls: bool) {
        let (slots, sessions) =
            (Arc::new(Semaphore::new(self.app.config.limits.connections.0 as usize)), TaskTracker::new());
        while let Some((mut stream, peer)) = self.stop.run_until_cancelled(crate::net::accept(&socket)).await
        {
            let (door, slot) = (Arc::clone(&self), Arc::clone(&slots).try_acquire_owned());
            sessions.spawn(async move {
                // However a session ends, there is nobody left to tell.
                let _ended = match slot {
                    Ok(_slot) => session::run(&door, stream, peer, implicit_tls).await,
                    Err(_) => {
                        stream.write_all(b"421 4.3.2 Too many connections are open; try again\r\n").await
                    }
                };
            });
        }
        drop(socket);
        sessions.close();
        sessions.wait().await;
    }

    fn allows_plaintext(&self, peer: SocketAddr) -> bool {
        self.settings.plaintext_networks.iter().any(|network| network.0.contains(&peer.ip().to_canonical()))
    }
}
