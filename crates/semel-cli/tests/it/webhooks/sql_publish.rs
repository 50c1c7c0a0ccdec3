//! `semel.publish()`, inside a caller's own transaction.

use semel_testkit::on_postgres;
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::rig::{Rig, is_signed_with};
use crate::api::client::id;
use crate::support::Engine;

on_postgres!(
    an_event_commits_or_rolls_back_with_its_caller,
    bad_arguments_are_refused,
    a_role_needs_two_grants
);

async fn start() -> (Rig, PgConnection, String) {
    let mut rig = Rig::start(Engine::Postgres, "").await;
    let workspace = id(&rig.api.make("workspaces", json!({ "external_id": "shop" })).await);
    rig.api = rig.api.within(&workspace);
    let connection = PgConnection::connect(rig.database.url().unwrap()).await.unwrap();
    (rig, connection, workspace)
}

async fn run(connection: &mut PgConnection, sql: &str) -> sqlx::Result<()> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await.map(drop)
}

async fn publish(connection: &mut PgConnection, arguments: &str) -> sqlx::Result<String> {
    sqlx::query_scalar(AssertSqlSafe(format!("SELECT semel.publish({arguments})")))
        .fetch_one(connection)
        .await
}

async fn an_event_commits_or_rolls_back_with_its_caller() {
    let (rig, mut connection, workspace) = start().await;
    let endpoint = rig.endpoint("a").await;
    run(&mut connection, "BEGIN; SELECT semel.publish('shop', 'a', '0'); ROLLBACK; BEGIN").await.unwrap();
    let event =
        publish(&mut connection, &format!(r#"'{workspace}', 'a', '{{"b": 1.10,"a":"é"}}'"#)).await.unwrap();

    // The open transaction holds nobody up, and its event is not out yet.
    rig.delivery_is(&rig.publish("a").await, "delivered", 1).await;
    rig.api.get(&format!("/v1/events/{event}")).await.expect(404);
    run(&mut connection, "COMMIT").await.unwrap();
    rig.delivery_is(&event, "delivered", 1).await;
    let seen = &rig.receiver.seen()[1];
    assert!(is_signed_with(&endpoint.secret, seen) && seen.header("webhook-id") == Some(&event));
    assert!(seen.body.ends_with(r#""data":{"b": 1.10,"a":"é"}}"#.as_bytes()), "{seen:?}");

    for data in ["'[1]'::json", "jsonb_build_array(1)", "'[1]'::varchar"] {
        let event = publish(&mut connection, &format!("'shop', 'b', {data}")).await.unwrap();
        assert_eq!(rig.api.read(&format!("/v1/events/{event}")).await["data"], json!([1]));
    }
    assert_eq!(rig.database.rows("events").await, 5);
}

async fn bad_arguments_are_refused() {
    let (rig, mut connection, _) = start().await;
    for (arguments, complaint) in [
        ("'nobody', 'a', '1'", "no workspace"),
        ("'ws_00000000000000000000000000', 'a', '1'", "no workspace"),
        ("NULL, 'a', '1'", "no workspace"),
        ("'shop', NULL, '1'", "type must"),
        ("'shop', '*', '1'", "type must"),
        ("'shop', 'a b', '1'", "type must"),
        ("'shop', repeat('a', 256), '1'", "type must"),
        ("'shop', 'a', NULL", "must not be NULL"),
        ("'shop', 'a', 1", "must be json"),
        ("'shop', 'a', '1, \"type\": \"b\"'", "json"),
        ("'shop', 'a', to_json(repeat('x', 1048576))", "over the limit"),
    ] {
        let error = publish(&mut connection, arguments).await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{arguments}: {error}");
    }
    assert_eq!(rig.database.rows("events").await, 0);
}

/// A role outlives a database, so this borrows a built-in one that has no rights to tables.
async fn a_role_needs_two_grants() {
    let (rig, mut connection, _) = start().await;
    rig.endpoint("a").await;
    let grant = async |connection: &mut PgConnection, what: &str| {
        let sql = format!("RESET ROLE; GRANT {what} TO pg_read_all_settings; SET ROLE pg_read_all_settings");
        run(connection, &sql).await.unwrap();
    };
    grant(&mut connection, "USAGE ON SCHEMA semel").await;
    let refused = publish(&mut connection, "'shop', 'a', '1'").await.unwrap_err();
    assert!(refused.to_string().contains("permission denied"), "{refused}");

    grant(&mut connection, "EXECUTE ON FUNCTION semel.publish").await;
    rig.delivery_is(&publish(&mut connection, "'shop', 'a', '1'").await.unwrap(), "delivered", 1).await;
    let refused = run(&mut connection, "SELECT * FROM semel.events").await.unwrap_err();
    assert!(refused.to_string().contains("permission denied"), "{refused}");
}
