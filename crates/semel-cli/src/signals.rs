//! The signals that stop a server.

use std::io;

use semel_server::Server;
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// What SIGHUP means. Left alone, it would end the process with requests still running.
#[derive(Clone, Copy)]
pub enum OnHangUp {
    /// Service managers send it to ask for a reload.
    CarryOn,
    /// The terminal has been closed.
    Stop,
}

/// Collects signals from the moment that it is made.
#[cfg(unix)]
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
    on_hang_up: OnHangUp,
}

#[cfg(unix)]
impl Signals {
    pub fn listen(on_hang_up: OnHangUp) -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
            on_hang_up,
        })
    }

    /// The next request to stop.
    pub async fn stop(&mut self) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.interrupt.recv() => return,
                _ = self.hang_up.recv() => match self.on_hang_up {
                    OnHangUp::Stop => return,
                    OnHangUp::CarryOn => tracing::warn!("SIGHUP is ignored; restart to apply new settings"),
                },
            }
        }
    }
}

/// Collects Ctrl-C from the moment that it is made.
#[cfg(windows)]
pub struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub fn listen(_: OnHangUp) -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    /// The next request to stop.
    pub async fn stop(&mut self) {
        self.0.recv().await;
    }
}

impl Signals {
    /// Drains `server`, unless a further signal says "now".
    pub async fn drain(mut self, server: Server) {
        tracing::info!("draining; a second signal stops at once");
        tokio::select! {
            () = server.drain() => {}
            () = self.stop() => tracing::warn!("stopped at once: running keys will turn unknown"),
        }
    }
}
