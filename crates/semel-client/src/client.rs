//! The client's settings, and which requests get its credentials.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use serde_json::Value;

use crate::transport::Transport;
use crate::{Call, Error, Failure, Retries};

type Observer = dyn Fn(&Failure, Duration) + Send + Sync;

/// Makes calls. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    base: Uri,
    credentials: HeaderMap,
    pub(crate) retries: Retries,
    pub(crate) on_retry: Option<Arc<Observer>>,
    pub(crate) transport: Arc<Transport>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("base", &self.base)
            .field("retries", &self.retries)
            .finish_non_exhaustive()
    }
}

impl Client {
    /// A client of the Semel at `url`, which is given without `/v1`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let base = absolute(url.trim())?;
        if base.query().is_some() {
            return Err(Error::invalid("the server's URL cannot have a query"));
        }
        Ok(Self {
            base,
            credentials: HeaderMap::new(),
            retries: Retries::default(),
            on_retry: None,
            transport: Arc::default(),
        })
    }

    /// Sets the key that opens `/v1`.
    pub fn api_key(self, key: &str) -> Result<Self, Error> {
        self.credential(header::AUTHORIZATION, format!("Bearer {}", key.trim()), "API key")
    }

    /// Picks the workspace that an organization or staff key acts in, by id or external id.
    pub fn in_workspace(self, workspace: &str) -> Result<Self, Error> {
        if workspace.trim().is_empty() {
            // The server would take a blank one for the default workspace.
            return Err(Error::invalid("the workspace is empty"));
        }
        self.credential(HeaderName::from_static("x-workspace-id"), workspace.to_owned(), "workspace")
    }

    fn credential(mut self, name: HeaderName, value: String, what: &str) -> Result<Self, Error> {
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| Error::invalid(format!("the {what} has a control character")))?;
        value.set_sensitive(true);
        self.credentials.insert(name, value);
        Ok(self)
    }

    /// Sets how calls are retried.
    pub fn retries(self, retries: Retries) -> Self {
        Self { retries, ..self }
    }

    /// Calls `observer` with each failure that will be retried, and the wait before the next try.
    pub fn on_retry(self, observer: impl Fn(&Failure, Duration) + Send + Sync + 'static) -> Self {
        Self { on_retry: Some(Arc::new(observer)), ..self }
    }

    /// A call to a path on Semel, such as `/v1/staff`, or to the whole URL of any API.
    pub fn request(&self, method: Method, target: &str) -> Call<Value> {
        self.call(method, target)
    }

    pub(crate) fn call<T>(&self, method: Method, target: &str) -> Call<T> {
        let url = match target.starts_with('/') {
            true => format!("{}{target}", self.base.to_string().trim_end_matches('/')),
            false => target.to_owned(),
        };
        Call::new(self.clone(), method, url)
    }

    /// The headers that tell Semel who is calling, if `url` is Semel's.
    pub(crate) fn credentials_for(&self, url: &Uri) -> Option<&HeaderMap> {
        let below = url.path().strip_prefix(self.base.path().trim_end_matches('/'));
        let below =
            below.is_some_and(|rest| rest.starts_with('/') && !rest.split('/').any(|part| part == ".."));
        (below && origin(url) == origin(&self.base)).then_some(&self.credentials)
    }
}

/// The scheme, host and port. Unlike the rest of a URL, they hold no secret.
pub(crate) fn origin(url: &Uri) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    format!("{scheme}://{}:{port}", url.host().unwrap_or_default().to_ascii_lowercase())
}

pub(crate) fn absolute(url: &str) -> Result<Uri, Error> {
    let url: Uri =
        url.parse().map_err(|error| Error::invalid(format!("the URL cannot be read ({error})")))?;
    let (Some("http" | "https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        return Err(Error::invalid("the URL must start with http:// or https://"));
    };
    if authority.as_str().contains('@') {
        return Err(Error::invalid("the URL has a user name; send credentials in a header"));
    }
    // A port that is no number would otherwise be read as the default one.
    if authority.host().is_empty() || (authority.port().is_none() && authority.as_str() != authority.host()) {
        return Err(Error::invalid("the URL's host or port is not valid"));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_only_below_the_base_url() {
        let client = Client::new("https://semel.example/api/").unwrap();
        let sent = |url: &str| client.credentials_for(&url.parse().unwrap()).is_some();
        assert!(sent("https://semel.example/api/v1/events") && sent("https://SEMEL.example:443/api/v1"));
        for other in [
            "http://semel.example/api/v1",
            "http://semel.example:443/api/v1",
            "https://semel.example:8471/api/v1",
            "https://semel.example.net/api/v1",
            "https://semel.example/apiary",
            "https://semel.example/api/../shop",
        ] {
            assert!(!sent(other), "{other}");
        }
    }

    #[test]
    fn an_unusable_url_is_refused_without_showing_it() {
        for url in [
            "",
            "host:8470",
            "ftp://host",
            "http://me:hunter2@host",
            "http://host:99999",
            "http://host?hunter2",
        ] {
            assert!(!Client::new(url).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
