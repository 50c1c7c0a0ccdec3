//! `/v1/idempotency-keys`: finding out what became of a key, and resolving the unknown ones.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue, Method, StatusCode, header};
use semel::{Code, Problem};
use semel_core::idempotency::{self, Answer, Key, KeyState};
use semel_core::{Prefix, Word};
use semel_store::ledger::{self, KeyFilter, KeyInfo, Resolution, Resolved};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::{Call, Effect, Outcome, Reply, Routes, not_found};

const WHAT: &str = "idempotency key";

pub(crate) fn lookup_routes(routes: Routes) -> Routes {
    routes.read("/v1/idempotency-keys", list).read("/v1/idempotency-keys/{id}", show)
}

pub(crate) fn repair_routes(routes: Routes) -> Routes {
    routes.write(Method::POST, "/v1/idempotency-keys/{id}/resolve", resolve)
}

fn to_wire(key: KeyInfo) -> Value {
    json!({
        "id": Prefix::KEY.format(key.id),
        "key": key.key,
        "door": key.door,
        "state": key.state,
        "cause": key.cause,
        "method": key.method,
        "path": key.path,
        "status": key.status,
        "request_id": key.request_id,
        "resource_id": key.resource_id,
        "created_at": key.created_at,
        "finished_at": key.finished_at,
        "expires_at": key.expires_at,
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    key: Option<String>,
    state: Option<KeyState>,
}

async fn list(call: Call) -> Outcome {
    let (query, page) = call.list_query::<ListQuery>()?;
    let key = query
        .key
        .map(|key| Key::parse(&key))
        .transpose()
        .map_err(|invalid| Problem::invalid("key", invalid.to_string()))?;
    let filter = KeyFilter { key, state: query.state };
    let keys = call.read(move |tx, call| {
        Box::pin(async move {
            ledger::list(tx, call.app.store.vault(), &call.principal.visible_key_owners(), &filter, page)
                .await
        })
    });
    Ok(Reply::ok(&keys.await?.map(to_wire)))
}

async fn show(call: Call) -> Outcome {
    call.no_query()?;
    let id = call.id("id", Prefix::KEY, WHAT)?;
    let key = call.read(move |tx, call| {
        Box::pin(async move { ledger::find(tx, &call.principal.visible_key_owners(), id).await })
    });
    Ok(Reply::ok(&to_wire(key.await?.ok_or_else(|| not_found(WHAT))?)))
}

semel_core::worded_enum! {
    enum Verdict {
        Retry = "retry",
        Completed = "completed",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResolveBody {
    outcome: Verdict,
    response: Option<GivenResponse>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenResponse {
    status: u16,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A string is the body's text. Any other JSON is the body as it stands.
    body: Option<Box<RawValue>>,
}

impl GivenResponse {
    fn into_answer(self) -> Result<Answer, Problem> {
        let status = StatusCode::from_u16(self.status).ok();
        let status =
            status.filter(|status| (200..500).contains(&status.as_u16()) && idempotency::is_kept(*status));
        let unkept =
            || Problem::invalid("response.status", "must be a status that is kept, such as 200, 201 or 400");
        let mut answer = Answer { status: status.ok_or_else(unkept)?, ..Answer::default() };
        for (name, value) in self.headers {
            let header = Option::zip(HeaderName::try_from(&name).ok(), HeaderValue::try_from(value).ok());
            let invalid = || Problem::invalid(format!("response.headers.{name}"), "is not a valid header");
            let (header, value) = header.ok_or_else(invalid)?;
            answer.headers.try_append(header, value).map_err(|_| invalid())?;
        }
        if let Some(body) = self.body {
            let (content_type, text) = match serde_json::from_str::<String>(body.get()) {
                Ok(text) => ("text/plain; charset=utf-8", text),
                Err(_) => ("application/json", body.get().to_owned()),
            };
            answer.headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
            answer.body = text.into();
        }
        Ok(answer)
    }
}

async fn resolve(call: Call) -> Result<Effect, Problem> {
    let id = call.id("id", Prefix::KEY, WHAT)?;
    let resolution = match call.json()? {
        ResolveBody { outcome: Verdict::Retry, response: None } => Resolution::Retry,
        ResolveBody { outcome: Verdict::Retry, .. } => {
            return Err(Problem::invalid("response", "goes only with the outcome `completed`"));
        }
        ResolveBody { response, .. } => {
            Resolution::Completed(response.map(GivenResponse::into_answer).transpose()?)
        }
    };
    Ok(Effect::new(move |tx, call| {
        Box::pin(async move {
            let owners = call.principal.visible_key_owners();
            Ok(match ledger::resolve(tx, call.app.store.vault(), &owners, id, &resolution).await? {
                Resolved::Now(key) => Ok(Reply::ok(&to_wire(*key)).about(Prefix::KEY.format(id))),
                Resolved::NotFound => Err(not_found(WHAT)),
                Resolved::NotUnknown(state) => Err(Problem::new(
                    Code::InvalidState,
                    format!("Only an unknown key can be resolved; this one is {}.", state.word()),
                )),
            })
        })
    }))
}
