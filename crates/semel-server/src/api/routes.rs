//! Registering routes.

use std::future::Future;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::routing::{MethodFilter, on};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Response};
use semel::{Code, Problem};
use semel_core::headers::{self, REQUEST_ID};
use semel_core::idempotency::Key;

use super::auth::Principal;
use super::reply::render;
use super::{Call, Effect, Outcome, write};
use crate::app::App;

/// The routes of `/v1`.
#[derive(Default)]
pub(crate) struct Routes(Router<Arc<App>>);

impl Routes {
    /// Adds a GET route.
    pub(crate) fn read<F>(self, path: &str, route: fn(Call) -> F) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        self.add(Method::GET, path, move |call, _, _, request_id| async move {
            Ok(render(route(call).await, &request_id))
        })
    }

    /// Adds a write route. It may be called more than once for a request, and only checks and
    /// prepares: what it returns is committed together with the key and the answer, or not at all.
    pub(crate) fn write<F>(self, method: Method, path: &str, route: fn(Call) -> F) -> Self
    where
        F: Future<Output = Result<Effect, Problem>> + Send + 'static,
    {
        self.add(method, path, move |mut call, head, body, request_id| async move {
            let key = Key::from_headers(&head.headers)?;
            let body = call.app.buffers.read_request(body).await;
            call.body = body.map_err(|unread| unread.into_problem(Code::IdempotencyUnavailable))?.0;
            write::run(call, &head.method, key, request_id, route).await
        })
    }

    pub(crate) fn into_router(self, app: Arc<App>) -> Router {
        self.0.with_state(app)
    }

    /// Callers are authenticated before anything else, a replay included.
    fn add<F>(
        self,
        method: Method,
        path: &str,
        serve: impl Fn(Call, Parts, axum::body::Body, Arc<str>) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<Bytes>, Problem>> + Send + 'static,
    {
        let handler = move |State(app): State<Arc<App>>, request: Request| async move {
            let (mut head, body) = request.into_parts();
            let request_id: Arc<str> = headers::request_id(&head.headers).into();
            let answer = async {
                let principal = Principal::authenticate(&app, &head.headers)?;
                let path = RawPathParams::from_request_parts(&mut head, &()).await;
                let path =
                    path.map_err(|_| Problem::new(Code::InvalidRequest, "The path is not valid UTF-8."))?;
                let path = path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
                let call = Call { app, principal, uri: head.uri.clone(), path, body: Bytes::new() };
                serve(call, head, body, Arc::clone(&request_id)).await
            };
            let mut response = answer.await.unwrap_or_else(|problem| render(Err(problem), &request_id));
            // A replayed error has the id that its body has.
            if let Ok(request_id) = HeaderValue::from_str(&request_id) {
                response.headers_mut().entry(REQUEST_ID).or_insert(request_id);
            }
            response.map(axum::body::Body::from)
        };
        let method = MethodFilter::try_from(method).expect("routes use standard methods");
        Self(self.0.route(path, on(method, handler)))
    }
}
