//! No route reads or changes what belongs to someone else.

use http::Method;
use semel_core::Word;
use semel_core::permission::Area;
use serde_json::json;

use super::client::Client;
use super::table::{Caller, routes};
use super::tenant::{Site, Tenant};
use crate::support::{Engine, Request, on_both_engines};

on_both_engines!(
    no_route_crosses_a_workspace_or_an_organization,
    every_route_asks_for_its_kind_of_key_and_a_permission
);

async fn no_route_crosses_a_workspace_or_an_organization(engine: Engine) {
    let site = Site::start(engine, "").await;
    let (owner, stranger) = (Tenant::new(&site).await, Tenant::new(&site).await);
    let next_door = json!({ "workspace_id": owner.things["spare_workspace"] });
    let outsiders = [
        owner.keys(Caller::Organization)[0].new_key(next_door).await,
        stranger.keys(Caller::Workspace)[0].clone(),
        stranger.keys(Caller::Organization)[0].clone(),
    ];
    let before = owner.snapshot().await;
    for route in routes() {
        let names_a_thing = route.path.contains('{') || route.body.contains(":\"{");
        let anonymous = Request::new(route.method.clone(), &site.node.url(&owner.fill(route.path)));
        anonymous.send().await.expect_error(401, "E09004");
        for client in outsiders.iter().flat_map(|key| [key.clone(), key.within(&owner.things["workspace"])]) {
            let answer = owner.request(&client, &route).send().await;
            if names_a_thing || route.caller == Caller::Staff {
                assert!(matches!(answer.status, 403 | 404), "{route:?}: {answer:?}");
            }
            let body = String::from_utf8_lossy(&answer.body);
            let leaked: Vec<_> = owner.things.iter().filter(|(_, thing)| body.contains(*thing)).collect();
            assert!(leaked.is_empty() && answer.status < 500, "{route:?} shows {leaked:?}: {answer:?}");
        }
    }
    assert_eq!(owner.snapshot().await, before);

    // Nor does a thing of the caller's own open the way, nor a filter.
    let [_, workspace, organization] = &outsiders;
    let mixed =
        owner.fill(&stranger.fill("/v1/events/{event}/deliveries/X/resend").replace('X', "{delivery}"));
    workspace.post(&mixed, json!({})).await.expect(404);
    assert_eq!(
        workspace.column("/v1/events?idempotency_key=first", "id").await,
        [&*stranger.things["event"]]
    );
    for list in ["/v1/workspaces", "/v1/api-keys"] {
        organization
            .get(&format!("{list}?organization_id={}", owner.things["organization"]))
            .await
            .expect(404);
    }
    let key = json!({ "name": "n", "organization_id": owner.things["organization"] });
    organization.post("/v1/api-keys", key).await.expect(404);
}

async fn every_route_asks_for_its_kind_of_key_and_a_permission(engine: Engine) {
    let site = Site::start(engine, "").await;
    let (owner, admin) = (Tenant::new(&site).await, Client::admin(&site.node));
    let narrowed = async |permissions: Vec<String>| {
        let fields = json!({ "staff_id": owner.things["spare_staff"], "permissions": permissions });
        admin.new_key(fields).await.within(&owner.things["workspace"])
    };
    let reader = narrowed(Area::ALL.iter().map(|area| format!("{}:read", area.word())).collect()).await;
    let bystander = narrowed(vec!["keys:read".into()]).await;
    // The routes of idempotency keys are open to every kind, and show each only its own.
    for route in routes().iter().filter(|route| !route.path.starts_with("/v1/idempotency-keys")) {
        let lesser =
            [Caller::Workspace, Caller::Organization].into_iter().filter(|kind| *kind < route.caller);
        for client in lesser.map(|kind| &owner.keys(kind)[0]).chain([&bystander]) {
            owner.request(client, route).send().await.expect_error(403, "E09017");
        }
        let answer = owner.request(&reader, route).send().await;
        assert_eq!(answer.status, if route.method == Method::GET { 200 } else { 403 }, "{route:?}");
    }
}
