//! Write routes whose effect is a call to someone else. They go the gateway's way: the key is
//! claimed first, and the answer recorded afterwards.

use std::convert::Infallible;
use std::future::Future;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use semel::{IdempotencyLayer, Store};
use semel_core::headers::REQUEST_ID;
use tower::{Layer, ServiceExt};

use super::reply::render;
use super::{Call, Outcome};
use crate::Config;

pub(crate) fn layer_for_calls(store: &Store, config: &Config) -> IdempotencyLayer {
    let settings = config.idempotency;
    let layer = IdempotencyLayer::builder(store.clone()).name("/v1");

    layer.window(settings.window.0).lease(settings.lease.0).wait(settings.wait.0).build()
}

pub(super) async fn run<F>(call: Call, headers: HeaderMap, route: fn(Call) -> F) -> Response<Bytes>
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let mut request = Request::new(Full::new(call.body.clone()));
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
        (call.method.clone(), call.uri.clone(), headers);
    request.headers_mut().extend(HeaderValue::from_str(&call.request_id).map(|id| (REQUEST_ID, id)));
    request.extensions_mut().insert(call.principal.key_owner(&call.app.store, call.realm));

    let layer = call.app.calls.clone();
    let service = tower::service_fn(move |_: Request<semel::Body<Full<Bytes>>>| {
        let call = call.clone();
        async move { Ok::<_, Infallible>(render(route(call.clone()).await, &call.request_id).map(Full::new)) }
    });
    let Ok(response) = layer.layer(service).oneshot(request).await;
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await;
    Response::from_parts(head, body.to_bytes())
}
