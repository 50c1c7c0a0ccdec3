//! One operation, over all of its tries.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, header};
use semel_core::Timestamp;
use semel_core::headers::IDEMPOTENCY_KEY;
use semel_core::idempotency::{self, Key};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::absolute;
use crate::{Client, Error, ErrorKind, Failure, Reply, Response, retry};

const USER_AGENT: &str = concat!("semel-client/", env!("CARGO_PKG_VERSION"));

/// A request whose success is a `T`. A part that is not valid fails it when it is sent.
#[must_use = "a call does nothing until it is sent"]
pub struct Call<T> {
    client: Client,
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Bytes,
    invalid: Option<String>,
    answer: PhantomData<fn() -> T>,
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("method", &self.method).finish_non_exhaustive()
    }
}

impl<T> Call<T> {
    pub(crate) fn new(client: Client, method: Method, url: String) -> Self {
        Self {
            client,
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            invalid: None,
            answer: PhantomData,
        }
    }

    /// Whether keys apply to its method.
    pub fn is_write(&self) -> bool {
        idempotency::applies_to(&self.method)
    }

    /// Uses `key` in place of a new one.
    pub fn idempotency_key(self, key: &str) -> Self {
        self.header(IDEMPOTENCY_KEY.as_str(), key)
    }

    /// Adds a query parameter, such as a list's filter, `limit` or `starting_after`.
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        let mut pair = form_urlencoded::Serializer::new(String::new());
        self.url.push_str(&pair.append_pair(name, &value.to_string()).finish());
        self
    }

    /// Adds those of the query parameters that have a value.
    pub fn filters<'a, V: Display>(self, filters: impl IntoIterator<Item = (&'a str, Option<V>)>) -> Self {
        let given = filters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.fold(self, |call, (name, value)| call.query(name, value))
    }

    /// Adds a header, beside any of the same name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => _ = self.headers.append(name, value),
            (Ok(name), Err(_)) => self.invalid = Some(format!("the {name} header has a control character")),
            (Err(_), _) => self.invalid = Some("a header's name is not valid".into()),
        }
        self
    }

    /// Sets the body. Every try sends these very bytes, so an upload keeps its multipart boundary.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body. A later call with the same key must serialize to the same bytes, which a
    /// `HashMap` does not.
    pub fn json(mut self, body: &(impl Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(body) {
            Ok(body) => self.body = body.into(),
            Err(error) => self.invalid = Some(format!("the body cannot be written as JSON ({error})")),
        }
        self.headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        self
    }

    /// Sends it, with retries, and parses the answer.
    pub async fn send(self) -> Result<Reply<T>, Error>
    where
        T: DeserializeOwned,
    {
        let response = self.send_raw().await?;
        match serde_json::from_slice(if response.body.is_empty() { b"null" } else { &response.body }) {
            Ok(value) => Ok(Reply { value, response }),
            Err(error) => Err(Error {
                key: response.key.clone(),
                kind: Box::new(ErrorKind::Unreadable(response, error)),
                outcome_unknown: false,
            }),
        }
    }

    /// Sends it, with retries, and gives a 2xx answer as it arrived.
    pub async fn send_raw(self) -> Result<Response, Error> {
        let (client, request, key) = self.prepare()?;
        let fail = |kind, in_doubt: bool| Error {
            kind: Box::new(kind),
            key: key.clone(),
            outcome_unknown: in_doubt && key.is_some(),
        };
        // The steady clock stops while the machine sleeps, and the wall clock can be set back.
        let started = (Instant::now(), Timestamp::now());
        let elapsed = || started.0.elapsed().max(Timestamp::now().since(started.1));
        let (retries, mut tries, mut may_have_run) = (client.retries, 0, false);
        loop {
            tries += 1;
            let limit = retries.timeout.min(retries.window.saturating_sub(elapsed()));
            let answer = client.transport.send(request.clone(), limit).await;
            let last = match answer.map(|response| Response { key: key.clone(), ..response }) {
                Ok(response) if response.status.is_success() => return Ok(response),
                Ok(response) if retry::is_retried(&response) => Failure::Answered(Box::new(response)),
                Ok(refusal) => {
                    let in_doubt = retry::is_in_doubt(&refusal, may_have_run);
                    return Err(fail(ErrorKind::Refused(refusal), in_doubt));
                }
                Err(failure) => failure,
            };
            may_have_run |= retry::may_have_run(&last);
            let wait = retries.wait(tries, &last, elapsed(), rand::random());
            if let Some(wait) = wait {
                client.on_retry.iter().for_each(|observer| observer(&last, wait));
                tokio::time::sleep(wait).await;
            }
            if wait.is_none() || elapsed() >= retries.window {
                return Err(fail(ErrorKind::GaveUp { tries, last }, may_have_run));
            }
        }
    }

    /// Fixes the bytes and the key that every try will have.
    fn prepare(self) -> Result<(Client, Request<Bytes>, Option<String>), Error> {
        let is_write = self.is_write();
        let Self { client, method, url, mut headers, body, invalid, .. } = self;
        invalid.map_or(Ok(()), |message| Err(Error::invalid(message)))?;
        let url = absolute(&url)?;
        for (name, value) in client.credentials_for(&url).into_iter().flatten() {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        if is_write {
            let new_key = || uuid::Uuid::new_v4().to_string().try_into().expect("a UUID is ASCII");
            headers.entry(IDEMPOTENCY_KEY).or_insert_with(new_key);
            // Some servers refuse a write that does not say that it has no body.
            headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let key = Key::from_headers(&headers)
            .map_err(|why| Error::invalid(format!("the idempotency key {why}")))?;
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, url, headers);
        Ok((client, request, key.filter(|_| is_write).map(|key| key.as_str().to_owned())))
    }
}
