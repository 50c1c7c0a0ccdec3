//! What reaches the upstream, and over which protocols.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::rig::{Rig, assert_ran, assert_replays, config, order, record};
use super::wire::{RawUpstream, Wire};
use crate::support::{Database, Engine, Mock, Node, Request, on_both_engines};

on_both_engines!(
    the_upstream_sees_the_original_request,
    only_keyed_requests_lose_compression,
    the_upstream_sees_one_request_id,
    a_client_cannot_strip_what_protects_its_request,
    uploads_and_events_stream,
    websockets_pass,
    http2_clients_share_keys_with_others,
    the_upstream_can_speak_http2,
    the_upstream_can_use_tls,
);

async fn the_upstream_sees_the_original_request(engine: Engine) {
    let upstream = Mock::answering(201).await;
    let (node, _database) = Rig::in_front_of(engine, &format!("{}/api/", upstream.url()), "").await;
    let request = Request::post(&node.gateway("/a%2Fb//c?x=%20&x=2")).header("host", "shop.test:8443");
    let request = request.header("connection", "x-hop").header("x-hop", "1").body(&b"\0\xff"[..]);
    request.send().await;
    let from_proxy = [("for", "192.0.2.7"), ("host", "front.test"), ("proto", "https")];
    let request = from_proxy
        .iter()
        .fold(request, |request, (name, value)| request.header(&format!("x-forwarded-{name}"), value));
    request.key("k").send().await;

    let expected = [["127.0.0.1", "shop.test:8443", "http"], ["192.0.2.7, 127.0.0.1", "front.test", "https"]];
    for (seen, forwarded) in upstream.wait_for(2).await.iter().zip(expected) {
        assert_eq!(
            (seen.uri.to_string().as_str(), &seen.body[..]),
            ("/api/a%2Fb//c?x=%20&x=2", &b"\0\xff"[..])
        );
        assert_eq!((seen.header("host"), seen.header("x-hop")), (Some("shop.test:8443"), None));
        assert_eq!(
            from_proxy.map(|(name, _)| seen.header(&format!("x-forwarded-{name}")).unwrap()),
            forwarded
        );
    }
}

async fn only_keyed_requests_lose_compression(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let request = Request::post(&rig.node.gateway("/orders")).header("accept-encoding", "gzip");
    request.send().await;
    request.key("k").send().await;
    let seen = rig.upstream.seen();
    assert_eq!(
        Vec::from_iter(seen.iter().flat_map(|it| it.headers.get_all("accept-encoding"))),
        ["gzip", "identity"]
    );
}

async fn the_upstream_sees_one_request_id(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    for (index, (key, id, is_kept)) in
        [("a", "trace-1", true), ("b", "unfit for a log", false)].iter().enumerate()
    {
        rig.order(key).header("x-request-id", id).send().await;
        let listed = record(&rig.node, key).await["request_id"].take();
        let seen = &rig.upstream.seen()[index];
        assert_eq!(Vec::from_iter(seen.headers.get_all("x-request-id")), [listed.as_str().unwrap()]);
        assert_eq!(listed == *id, *is_kept);
    }
}

async fn a_client_cannot_strip_what_protects_its_request(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let names = ["idempotency-key", "accept-encoding", "x-request-id", "x-hop"];
    rig.order("k").header("connection", names.join(", ")).header("x-hop", "1").send().await;
    let seen = &rig.upstream.seen()[0];
    assert_eq!(names.map(|name| seen.header(name).is_some()), [true, true, true, false]);
}

/// Each part is sent only once the one before it has arrived, so any buffering would hang.
async fn relay_in_step(from: &mut Wire, to: &mut Wire) {
    for part in ["data: one\n\n", "data: two\n\n"] {
        from.send(&format!("{:x}\r\n{part}\r\n", part.len())).await;
        to.read_until(part).await;
    }
    from.send("0\r\n\r\n").await;
    to.read_until("0\r\n\r\n").await;
}

async fn uploads_and_events_stream(engine: Engine) {
    let upstream = RawUpstream::start().await;
    let (node, _database) = Rig::in_front_of(engine, &upstream.url(), "").await;
    for start in ["POST /upload HTTP/1.1", "GET /events HTTP/1.1\r\nidempotency-key: k"] {
        let head = format!("{start}\r\nhost: shop.test\r\ntransfer-encoding: chunked\r\n\r\n");
        let mut client = Wire::open(&node, &head).await;
        let mut server = upstream.accept().await;
        relay_in_step(&mut client, &mut server).await;
        let fields = "content-type: text/event-stream\r\nconnection: close\r\ntransfer-encoding: chunked";
        server.send(&format!("HTTP/1.1 200 OK\r\n{fields}\r\n\r\n")).await;
        assert!(client.expect(200).await.contains("text/event-stream"));
        relay_in_step(&mut server, &mut client).await;
    }
}

async fn websockets_pass(engine: Engine) {
    let upstream = RawUpstream::start().await;
    let (node, _database) = Rig::in_front_of(engine, &upstream.url(), "").await;
    let upgrade = "connection: upgrade\r\nupgrade: websocket";
    let (offer, accept) = ("sec-websocket-key: b2ZmZXI=", "sec-websocket-accept: dGFrZW4=");
    let mut client =
        Wire::open(&node, &format!("GET /chat HTTP/1.1\r\nhost: shop.test\r\n{upgrade}\r\n{offer}\r\n\r\n"))
            .await;
    let mut server = upstream.accept().await;
    let asked = server.read_head().await;
    assert!(upgrade.lines().chain([offer]).all(|line| asked.contains(line)), "{asked}");
    server.send(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n{accept}\r\n\r\nhello")).await;
    let answered = client.expect(101).await;
    assert!(upgrade.lines().chain([accept]).all(|line| answered.contains(line)), "{answered}");

    assert_eq!(client.read_until("hello").await, "hello");
    client.send("ping").await;
    assert_eq!(server.read_until("ping").await, "ping");
    drop(server);
    client.expect_close().await;
}

async fn http2_clients_share_keys_with_others(engine: Engine) {
    let rig = Rig::start(engine, "").await;
    let split = rig.order("k").header("cookie", "a=1").header("cookie", "b=2").http2();
    assert_ran(&split.send().await, 1);
    assert_replays(&split.send().await, 1);
    assert_replays(&rig.order("k").header("cookie", "a=1; b=2").send().await, 1);
    let seen = &rig.upstream.seen()[0];
    assert_eq!(seen.header("cookie"), Some("a=1; b=2"));
    assert_eq!(seen.header("host"), rig.node.gateway("").strip_prefix("http://"));
}

async fn the_upstream_can_speak_http2(engine: Engine) {
    let rig = Rig::start(engine, "upstream_http2 = true").await;
    let request = rig.order("k").header("host", "shop.test");
    assert_ran(&request.send().await, 1);
    assert_replays(&request.send().await, 1);
    // Only HTTP/2 carries the host name in the URL.
    let seen = &rig.upstream.seen()[0];
    assert_eq!((seen.uri.to_string().as_str(), &seen.body[..]), ("http://shop.test/orders", &b"{}"[..]));
    assert_ran(&Request::get(&rig.node.gateway("/orders")).http2().send().await, 2);
}

fn certificate() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

/// Ends TLS in front of `target`. Gives its URL and its certificate.
async fn tls_in_front_of(target: SocketAddr) -> (String, String) {
    let rcgen::CertifiedKey { cert, signing_key } = certificate();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(signing_key.serialize_der());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    let mut tls = tls.with_single_cert(vec![cert.der().clone()], key.into()).unwrap();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(target).await?)
                    .await
            });
        }
    });
    (url, cert.pem())
}

async fn the_upstream_can_use_tls(engine: Engine) {
    let (database, upstream) = (Database::new(engine).await, Mock::answering(201).await);
    let (url, trusted) = tls_in_front_of(upstream.address).await;
    let send = async |root: &str, settings, key| {
        let roots = database.folder().join("roots.pem");
        std::fs::write(&roots, root).unwrap();
        let node = Node::start_with(&database.setting(), &config(&url, settings), |command| {
            command.env("SSL_CERT_FILE", &roots).env_remove("SSL_CERT_DIR");
        })
        .await;
        // The certificate is checked against the upstream's name, not the caller's `Host`.
        let answer = order(&node, key).header("host", "shop.test").send().await;
        node.kill().await;
        answer
    };
    send(&certificate().cert.pem(), "", "k").await.expect_error(502, "E09013");
    assert_ran(&send(&trusted, "", "k").await, 1);
    assert_ran(&send(&trusted, "upstream_http2 = true", "other").await, 2);
    assert_eq!(upstream.seen()[1].uri, "https://shop.test/orders");
}
