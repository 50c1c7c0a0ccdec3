//! The webhook inbox: `/in/{source}`, the job that forwards each event, and the routes that show
//! and repair them.

mod events;
mod forward;
mod repair;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request};
use axum::routing::post;
pub(crate) use forward::Forwarder;
use http::Method;
use semel::{Inbox, Problem};

use crate::api::{self, Call, Routes, not_found};
use crate::app::App;
use crate::config::{Config, ResolvedSource};

/// The configured sources. A URL may spell a name in either letter case.
#[derive(Clone, Debug)]
pub(crate) struct Sources(Arc<BTreeMap<String, Arc<ResolvedSource>>>);

impl Sources {
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        let sources = config.sources.iter().map(|source| {
            let source = source.resolve()?;
            Ok((source.receiver.name().to_ascii_lowercase(), Arc::new(source)))
        });
        sources.collect::<anyhow::Result<_>>().map(Arc::new).map(Self)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<ResolvedSource>> {
        self.0.values()
    }

    fn get(&self, name: &str) -> Result<&Arc<ResolvedSource>, Problem> {
        self.0.get(&name.to_ascii_lowercase()).ok_or_else(|| not_found("source"))
    }
}

/// The source that a `/v1/sources/{name}` route is called for.
fn source_of(call: &Call) -> Result<Arc<semel::inbox::Source>, Problem> {
    Ok(Arc::clone(&call.app.sources.get(call.param("name"))?.receiver))
}

/// The door that providers post to.
pub(crate) fn door(app: &App) -> Router {
    let (limits, sources) = (app.config.limits, app.sources.clone());
    let inbox = Inbox::with_limits(app.store.clone(), limits.buffers(limits.inbound_event));
    let receive = post(async move |Path(name): Path<String>, request: Request| match sources.get(&name) {
        Ok(source) => inbox.receive(&source.receiver, request).await.map(axum::body::Body::from),
        Err(problem) => api::refuse(&problem, request.headers()),
    });
    // Providers do not follow a redirect to the URL without the slash.
    Router::new().route("/in/{source}", receive.clone()).route("/in/{source}/", receive)
}

pub(crate) fn routes(routes: Routes) -> Routes {
    routes
        .read("/v1/sources", events::sources)
        .read("/v1/sources/{name}/state/{*entity}", events::state)
        .read("/v1/sources/{name}/events", events::list)
        .read("/v1/sources/{name}/events/{id}", events::show)
        .write(Method::POST, "/v1/sources/{name}/events/{id}/retry", |call| {
            repair::one(call, repair::Action::Retry)
        })
        .write(Method::POST, "/v1/sources/{name}/events/{id}/discard", |call| {
            repair::one(call, repair::Action::Discard)
        })
        .write(Method::POST, "/v1/sources/{name}/events/retry", |call| {
            repair::many(call, repair::Action::Retry)
        })
        .write(Method::POST, "/v1/sources/{name}/events/discard", |call| {
            repair::many(call, repair::Action::Discard)
        })
}
