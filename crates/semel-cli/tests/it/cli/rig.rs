//! Running a command against a server that the test started.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Output;

use semel_testkit::Relay;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::process::Command;

use crate::support::{Database, Engine, Node, eventually};

/// A folder to run commands in, and the URL that they call.
pub struct Cli {
    url: String,
    pub folder: TempDir,
}

impl Cli {
    pub fn to(url: &str) -> Self {
        Self { url: url.into(), folder: tempfile::tempdir().unwrap() }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    /// `semel` with the admin key. `line` is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Node::command();
        command.current_dir(&self.folder).env("SEMEL_URL", &self.url).env("SEMEL_API_KEY", Node::ADMIN_KEY);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line)).await
    }

    /// The JSON that a successful command prints.
    pub async fn json(&self, line: &str) -> Value {
        self.run(line).await.expect(0).json()
    }

    /// The `id` in it.
    pub async fn id(&self, line: &str) -> String {
        self.json(line).await["id"].as_str().unwrap().to_owned()
    }

    /// Repeats a read until its JSON has `wanted` at `pointer`.
    pub async fn until(&self, line: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let (what, wanted) = (format!("`{line}` has its {pointer}"), wanted.into());
        eventually(&what, async || {
            Some(self.json(line).await).filter(|json| json.pointer(pointer) == Some(&wanted))
        })
        .await
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        Self {
            code: status.code(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        command.spawn().unwrap().wait_with_output().await.unwrap().into()
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    /// Asserts that a line of the output starts with these words.
    #[track_caller]
    pub fn has_row(self, words: &str) -> Self {
        let mut rows = self.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        assert!(rows.any(|row| row.starts_with(words)), "no {words:?} in\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

/// A node, and a folder that has its settings too.
pub struct Rig {
    pub cli: Cli,
    pub node: Node,
    pub database: Database,
}

impl Rig {
    pub async fn start(engine: Engine, config: &str) -> Self {
        let database = Database::new(engine).await;
        let node = Node::start(&database, config).await;
        let cli = Cli::to(&node.url(""));
        cli.write("semel.toml", config);
        Self { cli, node, database }
    }

    /// A relay to the node, and its URL.
    pub async fn relay(&self) -> (Relay, String) {
        let relay = Relay::start(self.node.url("").trim_start_matches("http://").parse().unwrap()).await;
        let url = format!("http://{}", relay.address());
        (relay, url)
    }
}

/// A port that refuses connections for as long as the socket is kept, and its URL.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
