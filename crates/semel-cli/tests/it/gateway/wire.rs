//! HTTP by hand, for what a library will not do: stall, break off, or act at an exact byte.

use semel_testkit::DEADLINE;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::support::Node;

/// One end of a connection.
pub struct Wire(BufReader<TcpStream>);

impl Wire {
    /// Connects to the node's gateway, and sends `text`.
    pub async fn open(node: &Node, text: &str) -> Self {
        let stream = TcpStream::connect(node.gateway("").trim_start_matches("http://")).await.unwrap();
        let mut wire = Self(BufReader::new(stream));
        wire.send(text).await;
        wire
    }

    pub async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Ends this side. Dropping a wire with unread input would reset the connection instead.
    pub async fn finish(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Reads up to and including `end`.
    pub async fn read_until(&mut self, end: &str) -> String {
        let mut read = Vec::new();
        while !read.ends_with(end.as_bytes()) {
            let byte = timeout(DEADLINE, self.0.read_u8()).await.unwrap();
            read.push(byte.unwrap_or_else(|_| panic!("no {end:?} in {:?}", String::from_utf8_lossy(&read))));
        }
        String::from_utf8_lossy(&read).into_owned()
    }

    pub async fn read_head(&mut self) -> String {
        self.read_until("\r\n\r\n").await
    }

    /// Reads the head of an answer, and asserts its status.
    pub async fn expect(&mut self, status: u16) -> String {
        let head = self.read_head().await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
        head
    }

    /// Waits until there is something to read, which is for ever if the other end closes.
    pub async fn request_arrives(&mut self) {
        if self.0.fill_buf().await.unwrap_or_default().is_empty() {
            std::future::pending().await
        }
    }

    /// Waits until the other end closes, and asserts that it sends nothing more.
    pub async fn expect_close(&mut self) {
        assert_eq!(timeout(DEADLINE, self.0.fill_buf()).await.unwrap().unwrap_or_default(), b"");
    }
}

/// An upstream whose every byte the test writes.
pub struct RawUpstream(pub TcpListener);

impl RawUpstream {
    pub async fn start() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    pub async fn accept(&self) -> Wire {
        Wire(BufReader::new(timeout(DEADLINE, self.0.accept()).await.unwrap().unwrap().0))
    }

    /// Reads one order on a new connection, and sends `answer`.
    pub async fn answer(&self, answer: &str) -> Wire {
        let mut wire = self.accept().await;
        wire.read_until("\r\n\r\n{}").await;
        wire.send(answer).await;
        wire
    }

    /// Reads one order, sends `answer`, and closes the connection.
    pub async fn answer_and_close(&self, answer: &str) {
        self.answer(answer).await;
    }
}
