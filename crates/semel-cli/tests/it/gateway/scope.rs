//! Whose key it is.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::rig::{CREDENTIAL_CHANGED, Rig, UNAVAILABLE, assert_ran, assert_replays, config};
use crate::support::{Database, Engine, Mock, Node, Request, on_both_engines, reply};

on_both_engines!(
    a_chosen_key_belongs_to_its_credential,
    other_credentials_neither_run_nor_replay,
    a_chosen_key_belongs_to_the_subject_of_a_jwt,
    gateways_do_not_share_keys,
    a_trusted_header_survives_a_token_refresh,
    forward_auth_says_who_is_calling,
    forward_auth_takes_a_target_that_is_not_ascii,
    forward_auth_is_asked_only_about_the_caller,
    a_request_that_forward_auth_does_not_vouch_for_is_not_run,
);

const RANDOM_KEY: &str = "3f2b8c1e-7a4d-4e9b-9c55-0d6f1a2b3c4d";
const UNAUTHORIZED: &str = "E09004";

async fn a_chosen_key_belongs_to_its_credential(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let order = rig.order("order-1");
    let callers = [
        order.clone().bearer("one"),
        order.clone().bearer("two"),
        order.clone().header("x-api-key", "one"),
        order.clone().header("x-api-key", "two"),
        order,
    ];
    for check in [assert_ran, assert_replays] {
        for (index, caller) in callers.iter().enumerate() {
            check(&caller.send().await, index + 1);
        }
    }
}

async fn other_credentials_neither_run_nor_replay(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    for (index, (key, header)) in
        [(RANDOM_KEY, "authorization"), ("a", "cookie"), ("b", "x-access-token"), ("c", "host")]
            .iter()
            .enumerate()
    {
        let (first, other) = (rig.order(key).header(header, "one"), rig.order(key).header(header, "two"));
        assert_ran(&first.send().await, index + 1);
        // Not even that the body differs is given away.
        for stranger in [other.clone(), other.body("other"), rig.order(key)] {
            assert!(stranger.send().await.expect_error(409, CREDENTIAL_CHANGED).contains("`scope`"));
        }
        assert_replays(&first.header("user-agent", "newer").send().await, index + 1);
    }
}

async fn a_chosen_key_belongs_to_the_subject_of_a_jwt(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let send = async |issuer: &str, subject: &str, issued: u32| {
        let claims = json!({ "iss": issuer, "sub": subject, "iat": issued }).to_string();
        rig.order("order-1").bearer(&format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims))).send().await
    };
    assert_ran(&send("a", "1", 0).await, 1);
    assert_ran(&send("a", "2", 0).await, 2);
    assert_ran(&send("b", "1", 0).await, 3);
    send("a", "1", 60).await.expect_error(409, CREDENTIAL_CHANGED);
    assert_replays(&send("a", "1", 0).await, 1);
}

async fn gateways_do_not_share_keys(engine: Engine) {
    let (database, upstream) = (Database::new(engine).await, Mock::answering(201).await);
    let both = ["name = 'a'\n", "name = 'b'\n"].map(|name| config(&upstream.url(), name)).concat();
    let node = Node::start(&database, &both).await;
    let gateways = node.listed("gateway");
    assert_ran(&Request::post(gateways[0]).key(RANDOM_KEY).send().await, 1);
    assert_ran(&Request::post(gateways[1]).key(RANDOM_KEY).send().await, 2);
}

async fn a_trusted_header_survives_a_token_refresh(engine: Engine) {
    let rig = Rig::start(engine, "scope = { trusted_header = 'X-Tenant' }").await;
    let of = |tenant: &str| rig.order(RANDOM_KEY).header("x-tenant", tenant);
    assert_ran(&of("a").bearer("old").send().await, 1);
    assert_replays(&of("a").bearer("new").send().await, 1);
    assert_ran(&of("b").bearer("old").send().await, 2);
    for unclear in [rig.order(RANDOM_KEY), of(""), of("b").header("x-tenant", "a")] {
        unclear.send().await.expect_error(401, UNAUTHORIZED);
    }
    assert_ran(&Request::post(&rig.node.gateway("/orders")).send().await, 3);
}

/// The app reads the token `WORKSPACE.ANYTHING`. One that is a number is the status to answer with.
async fn behind_forward_auth(engine: Engine) -> (Rig, Mock) {
    let app = Mock::start(async |seen| {
        let token = seen.header("authorization").unwrap().trim_start_matches("Bearer ");
        let Some((workspace, _)) = token.split_once('.') else {
            return reply(token.parse().unwrap(), "from the app");
        };
        let mut response = reply(200, "");
        response.headers_mut().insert("x-workspace-id", workspace.parse().unwrap());
        response
    })
    .await;
    let scope = format!("scope = {{ forward_auth = '{}/whoami', header = 'X-Workspace-Id' }}", app.url());
    (Rig::start(engine, &scope).await, app)
}

async fn forward_auth_says_who_is_calling(engine: Engine) {
    let (rig, app) = behind_forward_auth(engine).await;
    assert_ran(&rig.order("k").bearer("a.old").send().await, 1);
    assert_replays(&rig.order("k").bearer("a.new").send().await, 1);
    assert_ran(&rig.order("k").bearer("b.old").header("x-workspace-id", "a").send().await, 2);
    assert_ran(&Request::post(&rig.node.gateway("/orders")).send().await, 3);
    assert_eq!(app.runs(), 3);
}

async fn forward_auth_takes_a_target_that_is_not_ascii(engine: Engine) {
    let (rig, app) = behind_forward_auth(engine).await;
    assert_ran(&Request::post(&rig.node.gateway("/café")).key("k").bearer("a.1").send().await, 1);
    assert_eq!(app.seen()[0].headers["x-forwarded-uri"].as_bytes(), "/café".as_bytes());
}

async fn forward_auth_is_asked_only_about_the_caller(engine: Engine) {
    let (rig, app) = behind_forward_auth(engine).await;
    // The app would hold these against its own resource, and answer 304 or 412.
    let conditions = ["if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "range"];
    let request = Request::post(&rig.node.gateway("/orders?x=1")).key("k").bearer("a.1").json(&json!({}));
    let request = conditions.iter().fold(request, |request, name| request.header(name, "*"));
    assert_ran(&request.header("cookie", "a=b").send().await, 1);

    let (asked, sent) = (&app.seen()[0], &rig.upstream.seen()[0]);
    assert_eq!((asked.method.as_str(), asked.uri.path(), asked.body.len()), ("GET", "/whoami", 0));
    let told = ["cookie", "x-forwarded-method", "x-forwarded-uri"].map(|name| asked.header(name));
    assert_eq!(told, [Some("a=b"), Some("POST"), Some("/orders?x=1")]);
    for name in conditions.into_iter().chain(["content-type", "idempotency-key"]) {
        assert_eq!((asked.header(name), sent.header(name).is_some()), (None, true), "{name}");
    }
}

async fn a_request_that_forward_auth_does_not_vouch_for_is_not_run(engine: Engine) {
    let (rig, app) = behind_forward_auth(engine).await;
    let with = async |token| rig.order("k").bearer(token).send().await;
    assert_ran(&with("a.1").await, 1);
    let refusal = with("403").await;
    assert_eq!((refusal.status, &refusal.body[..]), (403, &b"from the app"[..]));
    with("200").await.expect_error(401, UNAUTHORIZED);
    with("500").await.expect_error(503, UNAVAILABLE);
    drop(app);
    with("a.1").await.expect_error(503, UNAVAILABLE);
    assert_eq!((rig.upstream.runs(), rig.database.rows("keys").await), (1, 1));
}
