//! `/v1/webhooks`: managing endpoints.

use semel::{Code, Problem};
use semel_core::page::Direction;
use semel_core::{Id, Prefix};
use semel_store::sql::{self, Tx};
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::{self, Endpoint, Listing};
use super::events::event_type;
use super::secrets::Secrets;
use crate::accounts;
use crate::api::fields::{self, RateLimit, nullable};
use crate::api::{Call, Effect, Nothing, Outcome, Reply, not_found, refuse_unless};

const WHAT: &str = "webhook endpoint";

fn to_wire(endpoint: &Endpoint) -> Value {
    let health = if endpoint.failing_since.is_some() { "degraded" } else { "active" };
    let mut wire = json!({
        "id": Prefix::ENDPOINT.format(endpoint.id),
        "url": endpoint.url,
        "events": endpoint.event_types,
        "status": if endpoint.paused { "paused" } else { health },
        "failing_since": endpoint.failing_since,
        "rate_limit": endpoint.rate_limit,
        "filter": null,
        "created_at": endpoint.created_at,
        "updated_at": endpoint.updated_at,
    });
    if let Some(description) = &endpoint.description {
        wire["description"] = description.as_str().into();
    }
    wire
}

/// The endpoint that the path names.
pub(super) async fn find(tx: &mut Tx, call: &Call) -> sql::Result<Result<Endpoint, Problem>> {
    let id = refuse_unless!(call.id("id", Prefix::ENDPOINT, WHAT));
    Ok(Endpoint::find(tx, call.principal.workspace().id, id).await?.ok_or_else(|| not_found(WHAT)))
}

/// The endpoint that the path names, with its lane locked.
pub(super) async fn lock(tx: &mut Tx, call: &Call) -> sql::Result<Result<Endpoint, Problem>> {
    let id = refuse_unless!(call.id("id", Prefix::ENDPOINT, WHAT));
    Ok(Endpoint::lock(tx, call.principal.workspace().id, id).await?.ok_or_else(|| not_found(WHAT)))
}

semel_core::worded_enum! {
    enum Status {
        Active = "active",
        Paused = "paused",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    url: Option<String>,
    events: Option<Vec<String>>,
    #[serde(default, deserialize_with = "nullable")]
    description: Option<Option<String>>,
    status: Option<Status>,
    #[serde(default, deserialize_with = "nullable")]
    rate_limit: Option<Option<RateLimit>>,
    filter: Option<Value>,
    destination: Option<Value>,
}

impl Fields {
    async fn of(call: &Call) -> Result<Self, Problem> {
        let mut given: Self = call.json()?;
        if given.filter.is_some() {
            return Err(Problem::invalid("filter", "is not supported; subscribe by event type"));
        }
        if given.destination.as_ref().is_some_and(|destination| *destination != json!({ "type": "webhook" }))
        {
            return Err(Problem::invalid("destination", r#"only {"type":"webhook"} is supported"#));
        }
        if let Some(types) = given.events {
            let check = |param: &str, name: String| {
                if name.trim() == "*" { Ok("*".into()) } else { event_type(param, &name) }
            };
            let (mut types, mut seen) =
                (fields::list("events", types, 1..=100, check)?, std::collections::HashSet::new());
            types.retain(|name| seen.insert(name.clone()));
            given.events = Some(types);
        }
        if let Some(Some(text)) = &given.description {
            if text.chars().count() > 256 || text.contains('\0') {
                return Err(Problem::invalid("description", "must have at most 256 characters, and no NUL"));
            }
            // Bird's Python SDK cannot read an empty one back.
            given.description = Some(Some(text.clone()).filter(|text| !text.is_empty()));
        }
        if let Some(url) = &given.url {
            given.url = Some(call.app.outbound.check(url).await?);
        }
        Ok(given)
    }

    fn applied_to(self, old: Endpoint) -> Endpoint {
        let paused = self.status.map_or(old.paused, |status| status == Status::Paused);
        Endpoint {
            url: self.url.unwrap_or(old.url),
            event_types: self.events.unwrap_or(old.event_types),
            description: self.description.unwrap_or(old.description),
            rate_limit: self.rate_limit.unwrap_or(old.rate_limit),
            // Otherwise the first failure after a resume would pause it again.
            failing_since: old.failing_since.filter(|_| paused == old.paused),
            paused,
            ..old
        }
    }
}

pub(super) async fn create(call: Call) -> Result<Effect, Problem> {
    let fields = Fields::of(&call).await?;
    for (param, given) in [("url", fields.url.is_some()), ("events", fields.events.is_some())] {
        given.then_some(()).ok_or_else(|| Problem::invalid(param, "is required"))?;
    }
    Ok(Effect::new(move |tx, call| {
        Box::pin(async move {
            let (id, now, workspace) = (Id::generate(), tx.now(), call.principal.workspace().id);
            refuse_unless!(
                accounts::lock_workspace(tx, workspace).await?.ok_or_else(|| not_found("workspace"))
            );
            let mut secrets = Secrets::default();
            let secret = refuse_unless!(secrets.rotate(now));
            let endpoint = fields.applied_to(Endpoint {
                id,
                workspace,
                url: String::new(),
                description: None,
                event_types: Vec::new(),
                rate_limit: None,
                paused: false,
                failing_since: None,
                sealed_secrets: secrets.seal(call.app.store.vault(), id),
                created_at: now,
                updated_at: now,
            });
            endpoint.save(tx, None).await?;
            let mut wire = to_wire(&endpoint);
            wire["secret"] = secret.into();
            Ok(Ok(Reply::created(&wire).about(Prefix::ENDPOINT.format(id))))
        })
    }))
}

semel_core::worded_enum! {
    enum Sort {
        CreatedAt = "created_at",
        Url = "url",
    }
}

semel_core::worded_enum! {
    enum Flag {
        True = "true",
        False = "false",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    sort: Option<Sort>,
    #[serde(default)]
    order: Direction,
    include_total: Option<Flag>,
    url: Option<String>,
}

pub(super) async fn list(call: Call) -> Outcome {
    let (query, request) = call.list_query::<ListQuery>()?;
    let listing =
        Listing { workspace: call.principal.workspace().id, url: query.url, direction: query.order };
    let found = call.read(move |tx, _| {
        Box::pin(async move {
            let page = match query.sort {
                Some(Sort::Url) => listing.by_url(tx, request).await?,
                _ => Some(listing.by_age(tx, request).await?),
            };
            Ok((
                page,
                if query.include_total == Some(Flag::True) { Some(listing.count(tx).await?) } else { None },
            ))
        })
    });
    let (page, total) = found.await?;
    let page = page.ok_or_else(|| {
        Problem::new(Code::InvalidCursor, "The cursor's endpoint has been deleted. Start the list again.")
    })?;
    let mut wire = json!(page.map(|endpoint| to_wire(&endpoint)));
    if let Some(total) = total {
        wire["total"] = total.into();
    }
    Ok(Reply::ok(&wire))
}

pub(super) async fn show(call: Call) -> Outcome {
    call.no_query()?;
    Ok(Reply::ok(&to_wire(&call.read(|tx, call| Box::pin(find(tx, call))).await??)))
}

pub(super) async fn update(call: Call) -> Result<Effect, Problem> {
    let fields = Fields::of(&call).await?;
    Ok(Effect::new(move |tx, call| {
        Box::pin(async move {
            let before = refuse_unless!(lock(tx, call).await?);
            let endpoint = Endpoint { updated_at: tx.now(), ..fields.applied_to(before.clone()) };
            endpoint.save(tx, Some(&before)).await?;
            Ok(Ok(Reply::ok(&to_wire(&endpoint)).about(Prefix::ENDPOINT.format(endpoint.id))))
        })
    }))
}

pub(super) async fn delete(_: Call) -> Result<Effect, Problem> {
    Ok(Effect::new(|tx, call| {
        Box::pin(async move {
            let found = [refuse_unless!(lock(tx, call).await?)];
            endpoint::delete(tx, &found).await?;
            Ok(Ok(Reply::no_content().about(Prefix::ENDPOINT.format(found[0].id))))
        })
    }))
}

pub(super) async fn rotate_secret(call: Call) -> Result<Effect, Problem> {
    call.json::<Nothing>()?;
    Ok(Effect::new(|tx, call| {
        Box::pin(async move {
            let (before, vault, now) =
                (refuse_unless!(lock(tx, call).await?), call.app.store.vault(), tx.now());
            let mut secrets = Secrets::unseal(vault, before.id, before.sealed_secrets.clone(), now)?;
            let secret = refuse_unless!(secrets.rotate(now));
            Endpoint { sealed_secrets: secrets.seal(vault, before.id), updated_at: now, ..before.clone() }
                .save(tx, Some(&before))
                .await?;
            Ok(Ok(Reply::ok(&json!({ "secret": secret })).about(Prefix::ENDPOINT.format(before.id))))
        })
    }))
}
