//! Starting and stopping a server.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use http::{HeaderMap, StatusCode};
use semel::buffer::Buffers;
use semel::{Code, Options, Problem, Retention, Store, Worker};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::accounts::Directory;
use crate::api;
use crate::app::App;
use crate::config::Address;
use crate::email::{self, Mailer};
use crate::inbox::{self, Forwarder, Sources};
use crate::net::{self, Listener, ListenerLimits};
use crate::webhooks::{Deliverer, FanOut, Outbound};
use crate::{Config, Credentials, credentials, gateway, schema, smtp};

/// A running server. Its [`Display`](fmt::Display) form says where everything is.
#[derive(Debug)]
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
    inbox_address: SocketAddr,
    gateway_addresses: Vec<SocketAddr>,
    /// With whether each has TLS from the first byte.
    smtp_addresses: Vec<(SocketAddr, bool)>,
    key_files: Vec<(&'static str, PathBuf)>,
    /// The gateways, SMTP and the workers, which stop first.
    work: Stage,
    /// The listeners that answer health checks and commit before they answer, which stop last.
    doors: Stage,
}

#[derive(Debug, Default)]
struct Stage {
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Stage {
    async fn finish(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Server {
    /// Opens the store and starts serving. If anything is wrong, nothing is served.
    pub async fn start(config: Config, credentials: Credentials) -> anyhow::Result<Self> {
        credentials.require_for(&config.database.0)?;
        let limits = ListenerLimits {
            connections: config.limits.connections.0 as usize,
            header_timeout: config.limits.header_timeout.0,
            write_timeout: config.limits.body_timeout.0,
        };
        let bind = |Address(address)| {
            Listener::bind(address, limits).with_context(|| format!("cannot listen on {address}"))
        };
        let main = bind(config.listen)?;
        let own_inbox = config.inbox.listen.map(bind).transpose()?;
        let gateways =
            config.gateways.iter().map(|gateway| bind(gateway.listen)).collect::<Result<Vec<_>, _>>()?;

        let smtp_tls = config.smtp.as_ref().map(smtp::acceptor).transpose()?.flatten();
        let mut smtp_sockets = Vec::new();
        for (address, implicit_tls) in
            config.smtp.iter().flat_map(|smtp| [(Some(smtp.listen), false), (smtp.tls_listen, true)])
        {
            let Some(Address(address)) = address else { continue };
            let socket = net::bind(address).with_context(|| format!("cannot listen on {address}"))?;
            smtp_sockets.push((socket.local_addr()?, socket, implicit_tls));
        }

        let (app, key_files) = open(config, credentials).await?;
        let services =
            app.config.gateways.iter().map(|settings| gateway::build(&app.store, &app.config, settings));
        let services = services.collect::<anyhow::Result<Vec<_>>>()?;
        let (forwarder, mailer) = (Forwarder::new(&app)?, Mailer::new(&app)?);

        let server = Self {
            address: main.address(),
            inbox_address: own_inbox.as_ref().unwrap_or(&main).address(),
            gateway_addresses: gateways.iter().map(Listener::address).collect(),
            smtp_addresses: smtp_sockets
                .iter()
                .map(|(address, _, implicit_tls)| (*address, *implicit_tls))
                .collect(),
            work: Stage::default(),
            doors: Stage::default(),
            app,
            key_files,
        };
        let (work, doors) = (&server.work, &server.doors);
        server.start_worker(forwarder);
        server.start_worker(Deliverer::new(&server.app));
        server.start_worker(FanOut);
        if let Some(mailer) = mailer {
            server.start_worker(mailer);
        }
        if let Some(settings) = &server.app.config.smtp {
            let door = smtp::Door::new(&server.app, settings, smtp_tls, work.stop.clone());
            for (_, socket, implicit_tls) in smtp_sockets {
                work.tasks.spawn(Arc::clone(&door).serve(socket, implicit_tls));
            }
        }
        for (listener, (layer, service)) in gateways.into_iter().zip(services) {
            let serving = listener.serve(service, work.stop.clone());
            work.tasks.spawn(async move {
                serving.await;
                // Requests whose callers have gone are still running.
                layer.drained().await;
            });
        }
        let api = api::routes().into_router(Arc::clone(&server.app));
        let routers = match own_inbox {
            Some(listener) => vec![(main, api), (listener, inbox::door(&server.app))],
            None => vec![(main, api.merge(inbox::door(&server.app)))],
        };
        for (listener, router) in routers {
            doors.tasks.spawn(listener.serve(with_health(router, work.stop.clone()), doors.stop.clone()));
        }
        Ok(server)
    }

    fn start_worker(&self, handler: impl semel::worker::Handler) {
        let worker = Worker::new(self.app.store.clone(), handler).lease(self.app.config.idempotency.lease.0);
        self.work.tasks.spawn(worker.run(self.work.stop.clone().cancelled_owned()));
    }

    /// Where `/v1` is served.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where the gateways listen, in the order of the settings.
    pub fn gateway_addresses(&self) -> &[SocketAddr] {
        &self.gateway_addresses
    }

    /// Lets running work finish, for up to `drain`, and closes the store.
    pub async fn drain(self) {
        let finish = async {
            self.work.finish().await;
            self.doors.finish().await;
            self.app.calls.drained().await;
            self.app.store.close().await;
        };
        if timeout_at(Instant::now() + self.app.config.drain.0, finish).await.is_err() {
            tracing::warn!(
                "`drain` is over: running keys will turn unknown, and running jobs will be tried again"
            );
        }
    }
}

async fn open(
    config: Config,
    credentials: Credentials,
) -> anyhow::Result<(Arc<App>, Vec<(&'static str, PathBuf)>)> {
    let location = &config.database.0;
    let master_file = location.master_key_file().filter(|_| credentials.master_key.is_none());
    let admin_file = credentials::admin_key_file(location).filter(|_| credentials.admin_key.is_none());
    let retention =
        Retention { event_ids: config.retention.event_ids.0, history: config.retention.history.0 };
    let store = Store::open(
        location,
        Options {
            master_key: credentials.master_key,
            retention,
            schema: Some(schema::SCHEMA),
            ..Options::default()
        },
    )
    .await?;
    let admin_key = match &admin_file {
        Some(file) => credentials::admin_key_in(file)?,
        None => credentials.admin_key.context("there is no admin key")?,
    };
    let app = App {
        directory: Directory::open(&store, &admin_key).await?,
        outbound: Outbound::new(&config)?,
        calls: api::layer_for_calls(&store, &config),
        sources: Sources::new(&config)?,
        buffers: Buffers::new(config.limits.buffers(config.limits.largest_api_request())),
        store,
        config,
    };
    let files = [("admin key", admin_file), ("master key", master_file)];
    Ok((
        Arc::new(app),
        files.into_iter().filter_map(|(name, file)| Some((name, file?.path().to_owned()))).collect(),
    ))
}

/// Neither check asks the store: with the store down, reads still pass the gateway.
fn with_health(router: Router, draining: CancellationToken) -> Router {
    let ready = async move || match draining.is_cancelled() {
        true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        false => (StatusCode::OK, "ready\n"),
    };
    router
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .fallback(async |headers: HeaderMap| api::refuse(&api::not_found("route"), &headers))
        .method_not_allowed_fallback(async |headers: HeaderMap| {
            api::refuse(
                &Problem::new(Code::MethodNotAllowed, "This route does not take this method."),
                &headers,
            )
        })
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let absolute = |path: &std::path::Path| {
            std::path::absolute(path).unwrap_or_else(|_| path.into()).display().to_string()
        };
        let mut line = |label: &str, text: String| writeln!(f, "  {label:<11} {text}");
        line("api", format!("http://{}", self.address))?;
        for (gateway, address) in self.app.config.gateways.iter().zip(&self.gateway_addresses) {
            line("gateway", format!("http://{address} -> {} ({})", gateway.upstream, &*gateway.name))?;
        }
        for source in self.app.sources.iter() {
            line(
                "source",
                format!("http://{}/in/{} -> {}", self.inbox_address, source.receiver.name(), source.forward),
            )?;
        }
        for (address, implicit_tls) in &self.smtp_addresses {
            line(if *implicit_tls { "smtps" } else { "smtp" }, address.to_string())?;
        }
        line(
            "relay",
            self.app.config.email.relay.as_ref().map_or(email::NO_RELAY.into(), ToString::to_string),
        )?;
        let database = self.app.config.database.0.folder();
        line(
            "database",
            database.map_or("PostgreSQL".into(), |folder| format!("SQLite in {}", absolute(folder))),
        )?;
        self.key_files.iter().try_for_each(|(name, path)| line(name, absolute(path)))
    }
}
