//! A stand-in for the user's API, handler or receiver, which records what it is sent.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use semel_testkit::DEADLINE;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// A request that a mock got.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Counts the mock's requests, from 1.
    pub number: usize,
    pub method: http::Method,
    pub uri: http::Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub fn reply(status: u16, body: impl Into<Body>) -> Response {
    Response::builder().status(status).body(body.into()).unwrap()
}

/// Dropping it closes its port and its connections.
pub struct Mock {
    pub address: SocketAddr,
    seen: watch::Sender<Vec<Seen>>,
    _serving: AbortOnDropHandle<()>,
}

impl Mock {
    /// Answers every request with `status` and `{"run": N}`.
    pub async fn answering(status: u16) -> Self {
        Self::start(move |seen| async move { reply(status, format!(r#"{{"run":{}}}"#, seen.number)) }).await
    }

    pub async fn start<F>(answer: impl Fn(Seen) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        Self::start_at((Ipv4Addr::LOCALHOST, 0).into(), answer).await
    }

    pub async fn start_at<F>(address: SocketAddr, answer: impl Fn(Seen) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let listener = TcpListener::bind(address).await.unwrap();
        let (address, seen, answer) =
            (listener.local_addr().unwrap(), watch::Sender::new(Vec::new()), Arc::new(answer));
        let log = seen.clone();
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let (log, answer) = (log.clone(), Arc::clone(&answer));
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                let mut seen =
                    Seen { number: 0, method: head.method, uri: head.uri, headers: head.headers, body };
                log.send_modify(|log| {
                    seen.number = log.len() + 1;
                    log.push(seen.clone());
                });
                Ok::<_, hyper::Error>(answer(seen).await)
            }
        });
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (http, service) = (auto::Builder::new(TokioExecutor::new()), service.clone());
                connections
                    .spawn(async move { http.serve_connection(TokioIo::new(stream), service).await.is_ok() });
            }
        });
        Self { address, seen, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    pub fn runs(&self) -> usize {
        self.seen.borrow().len()
    }

    /// Waits until it has had at least `count` requests, and gives them all.
    pub async fn wait_for(&self, count: usize) -> Vec<Seen> {
        self.wait_until(|seen| seen.len() >= count).await
    }

    pub async fn wait_until(&self, enough: impl Fn(&[Seen]) -> bool) -> Vec<Seen> {
        let mut seen = self.seen.subscribe();
        let waited = tokio::time::timeout(DEADLINE, seen.wait_for(|seen| enough(seen))).await;
        waited
            .unwrap_or_else(|_| panic!("the mock waited in vain, after {} requests", self.runs()))
            .unwrap()
            .clone()
    }
}
