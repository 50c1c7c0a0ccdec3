//! `semel request`.

use http::{HeaderMap, HeaderValue, Method, header};
use semel_client::Call;
use semel_core::headers::IDEMPOTENCY_KEY;

use crate::client::failure::{Failure, Outcome};
use crate::client::session::Session;
use crate::client::{input, output};

pub const EXAMPLES: &str = r#"A retried write is safe only if the API honours Idempotency-Key, or is behind a Semel gateway.

Examples:
  semel request POST http://127.0.0.1:8471/orders --data '{"item": "tea"}' -H "Authorization: Bearer $TOKEN"
  semel request GET /v1/organizations"#;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as GET or POST
    #[arg(value_parser = |text: &str| text.to_ascii_uppercase().parse::<Method>())]
    method: Method,
    /// A whole URL, or a path on Semel. Only Semel is sent the API key
    url: String,
    /// The body: text, @FILE, or @- for standard input. It is JSON unless a Content-Type says otherwise
    #[arg(short, long)]
    data: Option<String>,
    /// A header, as 'Name: value'; repeat it for more
    #[arg(short = 'H', long)]
    header: Vec<String>,
}

pub fn with_headers<T>(call: Call<T>, headers: &HeaderMap) -> Call<T> {
    headers.iter().fold(call, |call, (name, value)| {
        call.header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()))
    })
}

impl Arguments {
    pub async fn run(self, session: &Session) -> Outcome {
        let mut headers = input::headers(&self.header)?;
        if headers.contains_key(IDEMPOTENCY_KEY) {
            return Err(Failure::usage("give the key with --idempotency-key, not as a header"));
        }
        let mut call = session.client.request(self.method, &self.url);
        if let Some(data) = &self.data {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            call = call.body(input::data(data)?);
        }
        match session.try_send(with_headers(call, &headers), &session.key).await {
            Ok(response) => output::print_body(&response.body),
            Err(error) => {
                // Another API's error has a form of its own, so the caller needs all of it.
                let _the_error_matters_more =
                    error.response().map(|response| output::print_body(&response.body));
                Err(session.explain(&error))
            }
        }
    }
}
