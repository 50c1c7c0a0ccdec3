//! Receiving webhooks: verify the raw bytes, commit id and job, and only then answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use semel_core::error::chain;
use semel_core::headers::{self, IDEMPOTENCY_REPLAY};
use semel_core::inbox::{Event, MergeRule, OrderRule, Refusal, State, Verifier, Version};
use semel_core::{Prefix, Timestamp};
use semel_store::Urgency;
use semel_store::inbox::{Accept, Accepted, NewEvent};

use crate::buffer::{Buffers, Limits};
use crate::patience::Patience;
use crate::{Code, ErrorFormat, Problem, Store};

/// Slack, the least patient provider, allows 3 s for the whole exchange.
const WAIT_FOR_TWIN: Duration = Duration::from_secs(2);
/// Hashing and scanning a larger body would hold up other requests on the same thread.
const LARGE_BODY: usize = 256 << 10;

/// One sender of webhooks. Event ids are unique within it.
#[derive(Clone, Debug)]
pub struct Source {
    name: Arc<str>,
    verifier: Verifier,
    order: Option<(OrderRule, MergeRule)>,
}

/// What an authentic request turned out to be.
enum Received {
    Event { event: Box<NewEvent>, empty_answer: bool },
    Handshake(String),
}

impl Source {
    /// A source whose events are ordered by `order`, or not at all.
    pub fn new(name: &str, verifier: Verifier, order: Option<OrderRule>) -> Self {
        let order = order.map(|order| {
            let merge = order.merge_rule(&*verifier.provider);
            (order, merge)
        });
        Self { name: name.into(), verifier, order }
    }

    /// Its name.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Its scheme and secrets.
    pub fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    /// How its events are combined into a state.
    pub fn merge_rule(&self) -> Option<&MergeRule> {
        self.order.as_ref().map(|(_, merge)| merge)
    }

    fn examine(&self, mut headers: HeaderMap, body: Bytes) -> Result<Received, Refusal> {
        // First, so that nothing that the signature depends on can be taken away afterwards.
        headers::remove_hop_by_hop(&mut headers);
        for name in [header::HOST, header::CONTENT_LENGTH, header::EXPECT, header::ACCEPT_ENCODING] {
            headers.remove(name);
        }
        let (event, provider) = (Event::new(&headers, &body), &*self.verifier.provider);
        let valid_for = self.verifier.verify(&event, Timestamp::now())?;
        if let Some(answer) = provider.handshake(&event) {
            return Ok(Received::Handshake(answer));
        }
        let event_id = provider.event_id(&event);
        let position = self.order.as_ref().and_then(|(order, _)| order.position(provider, &event));
        let state = position.as_ref().zip(self.merge_rule()).and_then(|(position, merge)| {
            let (json, version) = (event.json()?, Version::new(position.time, event_id.as_deref(), &body));
            let text =
                if json.as_ptr() == body.as_ptr() { body.clone() } else { Bytes::from(json.to_owned()) };
            Some((State::of_event(version, json, merge), text))
        });
        let source = Arc::clone(&self.name);
        let empty_answer = provider.wants_empty_answer(&event);
        let event = Box::new(NewEvent { source, event_id, valid_for, headers, body, position, state });
        Ok(Received::Event { event, empty_answer })
    }
}

/// The door at which webhooks come in.
#[derive(Clone, Debug)]
pub struct Inbox {
    store: Store,
    buffers: Buffers,
}

impl Inbox {
    /// The default limit on an event's body: GitHub's are the largest.
    pub const DEFAULT_EVENT_LIMIT: usize = 25 << 20;

    /// An inbox with the default limits.
    pub fn new(store: Store) -> Self {
        Self::with_limits(store, Limits { request: Self::DEFAULT_EVENT_LIMIT, ..Limits::default() })
    }

    /// An inbox with these limits.
    pub fn with_limits(store: Store, limits: Limits) -> Self {
        Self { store, buffers: Buffers::new(Limits { response: 0, ..limits }) }
    }

    /// Takes a webhook from `source`. The answer is 200 exactly when the event is on disk, now or
    /// from before.
    pub async fn receive<B>(&self, source: &Arc<Source>, request: Request<B>) -> Response<Bytes>
    where
        B: http_body::Body<Data = Bytes>,
    {
        let request_id = headers::request_id(request.headers());
        self.try_receive(source, request).await.unwrap_or_else(|problem| {
            tracing::warn!(source = &*source.name, request_id, reason = problem.message, "refused a webhook");
            problem.to_response(ErrorFormat::Bird, &request_id)
        })
    }

    async fn try_receive<B>(
        &self,
        source: &Arc<Source>,
        request: Request<B>,
    ) -> Result<Response<Bytes>, Problem>
    where
        B: http_body::Body<Data = Bytes>,
    {
        let (head, body) = request.into_parts();
        let body = self
            .buffers
            .read_request(body)
            .await
            .map_err(|unread| unread.into_problem(Code::ServiceUnavailable))?
            .0;
        let received = if body.len() > LARGE_BODY {
            let source = Arc::clone(source);
            let examined = tokio::task::spawn_blocking(move || source.examine(head.headers, body)).await;
            examined.map_err(|error| unavailable(&error))?
        } else {
            source.examine(head.headers, body)
        };
        match received {
            Ok(Received::Event { event, empty_answer }) => {
                self.accept(Accept::new(&self.store, *event), empty_answer).await
            }
            Ok(Received::Handshake(answer)) => Ok(success("text/plain; charset=utf-8", answer)),
            Err(refusal) => {
                Err(Problem::new(Code::InvalidSignature, format!("The webhook was refused: {refusal}.")))
            }
        }
    }

    async fn accept(&self, accept: Accept, empty_answer: bool) -> Result<Response<Bytes>, Problem> {
        let mut patience = Patience::lasting(WAIT_FOR_TWIN);
        let (id, duplicate) = loop {
            // A commit in doubt is a 503 too: the provider's retry is a duplicate if it landed.
            match self
                .store
                .submit(accept.clone(), Urgency::New)
                .await
                .map_err(|error| unavailable(&error))?
            {
                Accepted::New(id) => break (id, false),
                Accepted::Duplicate(id) => break (id, true),
                Accepted::Busy if patience.pause().await => {}
                Accepted::Busy => return Err(unavailable(&semel_store::Fault::TimedOut)),
            }
        };
        let mut response = if empty_answer {
            Response::default()
        } else {
            success("application/json", format!(r#"{{"id":"{}"}}"#, Prefix::INBOX_EVENT.format(id)))
        };
        if duplicate {
            response.headers_mut().insert(IDEMPOTENCY_REPLAY, HeaderValue::from_static("true"));
        }
        Ok(response)
    }
}

/// Exactly 200: several providers take 202 or 204 for a failure.
fn success(content_type: &'static str, body: String) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(body));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn unavailable(error: &(dyn std::error::Error + 'static)) -> Problem {
    tracing::warn!(error = chain(error), "could not store a webhook");
    Problem::new(Code::ServiceUnavailable, "The event could not be stored. Send it again.")
}
