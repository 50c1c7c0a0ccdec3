//! `semel demo`.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use semel_testkit::DEADLINE;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use super::files_in;
use crate::support::{Node, Request, eventually};

/// Runs the demo in `folder` up to its last line.
async fn start(folder: &Path) -> (Child, String) {
    let mut command = Node::command();
    // The user's own settings must play no part.
    command.env("SEMEL_DATABASE", "their-data").env("SEMEL_ADMIN_KEY", Node::ADMIN_KEY);
    let mut demo = command.arg("demo").current_dir(folder).env("TMPDIR", folder).spawn().unwrap();
    let (mut story, mut output) = (String::new(), BufReader::new(demo.stdout.take().unwrap()));
    while !story.contains("Press Ctrl-C") {
        assert_ne!(
            output.read_line(&mut story).await.unwrap(),
            0,
            "{story}{:?}",
            demo.wait_with_output().await
        );
    }
    (demo, story)
}

async fn stop(mut demo: Child, signal: Signal) {
    kill_process(Pid::from_raw(demo.id().unwrap() as i32).unwrap(), signal).unwrap();
    assert!(tokio::time::timeout(DEADLINE, demo.wait()).await.unwrap().unwrap().success());
}

/// The request that a printed line makes. The tests do not need curl to be installed.
fn as_curl_would(line: &str) -> Request {
    let line = match line.split_once("$(cat '") {
        Some((before, rest)) => {
            let (path, after) = rest.split_once("')").unwrap();
            format!("{before}{}{after}", std::fs::read_to_string(path).unwrap().trim())
        }
        None => line.to_owned(),
    };
    let words = shlex::split(&line).unwrap();
    let url = words.iter().find(|word| word.starts_with("http://127.0.0.1:")).unwrap();
    let values_of = |flag| words.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].clone());
    let request = values_of("-d").next().map_or(Request::get(url), |body| Request::post(url).body(body));
    values_of("-H").fold(request, |request, header| {
        let (name, value) = header.split_once(": ").unwrap();
        request.header(name, value)
    })
}

#[tokio::test]
async fn it_tells_its_story_and_its_curl_lines_work() {
    let folder = tempfile::tempdir().unwrap();
    let (demo, story) = start(folder.path()).await;
    let line = |start| story.lines().map(str::trim).find(|line| line.starts_with(start)).unwrap();
    let replay = "Idempotency-Replay: true";
    assert!(["201", "ch_1", replay].iter().all(|part| line("retry").contains(part)), "{story}");
    assert!(line("request").contains("409 E01005"), "{story}");
    assert!(line("first copy").contains("200") && !line("first copy").contains(replay), "{story}");
    assert!(line("second copy").contains("200") && line("second copy").contains(replay), "{story}");
    assert_eq!(story.matches("charges made: 1\n").count(), 2, "{story}");
    assert_eq!(line("webhooks handled"), "webhooks handled: 1");
    assert!(line("first send").contains("202") && !line("first send").contains(replay), "{story}");
    assert!(line("second send").contains("202") && line("second send").contains(replay), "{story}");
    assert!(line("messages in").ends_with(": 1"), "{story}");

    let curls: Vec<_> = story.lines().filter(|line| line.starts_with("  curl ")).map(as_curl_would).collect();
    let [charge, webhook, totals, keys] = curls.try_into().unwrap();
    for (request, status) in [(charge, 201), (webhook, 200)] {
        let (first, second) = (request.send().await, request.send().await);
        assert_eq!((first.status, first.is_replay()), (status, false));
        assert_eq!((second.status, second.is_replay()), (status, true));
    }
    let each_once = json!({ "charges": 2, "webhooks": 2 });
    eventually("both are counted", async || (totals.send().await.json() == each_once).then_some(())).await;
    assert_eq!(keys.send().await.expect(200)["data"].as_array().unwrap().len(), 3);
    stop(demo, Signal::INT).await;
}

#[tokio::test]
async fn several_run_at_once_and_leave_nothing_however_they_are_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let signals = [Signal::INT, Signal::TERM, Signal::HUP];
    let demos = futures_util::future::join_all(signals.map(|_| start(folder.path()))).await;
    assert_eq!(files_in(folder.path()).len(), 3);
    for ((demo, _), signal) in demos.into_iter().zip(signals) {
        stop(demo, signal).await;
    }
    assert!(files_in(folder.path()).is_empty());
}
