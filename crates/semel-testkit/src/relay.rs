//! A TCP relay on loopback whose link a test can break.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// The state of a relay's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Bytes pass.
    Up,
    /// Bytes are held back, and connections stay open.
    Stalled,
    /// Connections are closed, old and new.
    Cut,
    /// Requests pass, and a connection is closed in place of its answer.
    LosingAnswers,
}

/// Passes connections on to one address.
#[derive(Debug)]
pub struct Relay {
    address: SocketAddr,
    link: watch::Sender<Link>,
    _accepting: AbortOnDropHandle<()>,
}

impl Relay {
    /// Starts with the link up.
    pub async fn start(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (address, (link, state)) = (listener.local_addr().unwrap(), watch::channel(Link::Up));
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target, state.clone()));
            }
        });
        Self { address, link, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// Where to connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Changes the link, for open connections too.
    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn relay(
    mut client: TcpStream,
    target: SocketAddr,
    mut link: watch::Receiver<Link>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (requests, answers) =
        (pass(from_client, to_server, link.clone(), false), pass(from_server, to_client, link.clone(), true));
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link == Link::Cut) => Ok(()),
        ended = requests => ended,
        ended = answers => ended,
    }
}

async fn pass(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut link: watch::Receiver<Link>,
    answers: bool,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = from.read(&mut buffer).await?;
        let state = link.wait_for(|link| *link != Link::Stalled).await.map_or(Link::Cut, |link| *link);
        if read == 0 || state == Link::Cut || (answers && state == Link::LosingAnswers) {
            return Ok(());
        }
        to.write_all(&buffer[..read]).await?;
    }
}
