//! The address policy, shown on the test's own loopback listeners.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::Full;
use semel_core::address::AddressPolicy;
use semel_server::net::{self, ClientSettings, Resolver};
use serde_json::json;

use super::rig::Rig;
use crate::api::client::{Client, assert_invalid};
use crate::support::{Database, Engine, Mock, Node, on_both_engines, reply};

on_both_engines!(no_spelling_of_loopback_is_let_through, the_policy_holds_for_an_endpoint_that_exists);

#[track_caller]
fn assert_untouched(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

async fn no_spelling_of_loopback_is_let_through(engine: Engine) {
    let (database, listener) = (Database::new(engine).await, TcpListener::bind("127.0.0.1:0").unwrap());
    let (node, port) = (Node::start(&database, "").await, listener.local_addr().unwrap().port());
    for host in [
        "127.0.0.1",
        "localhost",
        "[::ffff:127.0.0.1]",
        "[::ffff:7f00:1]",
        "2130706433",
        "0x7f000001",
        "0177.1",
    ] {
        for scheme in ["http", "https"] {
            let endpoint = json!({ "url": format!("{scheme}://{host}:{port}/"), "events": ["*"] });
            assert_invalid(&Client::admin(&node).post("/v1/webhooks", endpoint).await, "url");
        }
    }
    assert_untouched(&listener);
}

async fn the_policy_holds_for_an_endpoint_that_exists(engine: Engine) {
    let (rig, listener) = (Rig::start(engine, "").await, TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = rig.endpoint_at(&format!("http://{}", listener.local_addr().unwrap()), "a").await;
    let rig = rig.crash("[webhooks]\nretry = []").await;

    rig.delivery_is(&rig.publish("a").await, "failed", 1).await;
    let result = rig.api.post(&format!("{}/test", endpoint.path), json!({})).await.expect(200);
    for reason in [&rig.attempts(&endpoint, "").await[0]["failure_reason"], &result["error"]] {
        assert!(reason.as_str().unwrap().contains("allow_networks"), "{reason}");
    }
    assert_untouched(&listener);
}

#[test]
fn a_name_is_checked_on_each_connection() {
    semel_testkit::run(async {
        let [allowed, denied] = [2, 3].map(|last| IpAddr::from(Ipv4Addr::new(127, 0, 0, last)));
        let receiver = Mock::start_at((allowed, 0).into(), async |_| reply(200, "")).await;
        let port = receiver.address.port();
        let listener = TcpListener::bind((denied, port)).unwrap();

        let answers = Mutex::new(vec![vec![denied, allowed], vec![denied], vec![allowed]]);
        let resolver =
            Resolver::new(move |_| Box::pin(std::future::ready(Ok(answers.lock().unwrap().pop().unwrap()))));
        let resolver = resolver.under(Arc::new(AddressPolicy { allowed: vec![allowed.into()] }));
        let client = net::Client::new(ClientSettings { resolver, ..ClientSettings::default() }).unwrap();
        for connects in [true, false, true] {
            let request =
                http::Request::post(format!("http://hooks.test:{port}/")).header("connection", "close");
            let sent = client.send(request.body(Full::new(Bytes::new())).unwrap()).await;
            assert_eq!(sent.is_ok(), connects, "{sent:?}");
        }
        assert_untouched(&listener);
    });
}
