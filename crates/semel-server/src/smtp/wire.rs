//! Reading lines and messages from a client, within limits.

use std::io;
use std::time::Duration;

use semel::buffer::Charge;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::reply::Reply;

/// What RFC 4954 asks for an AUTH line.
const LONGEST_COMMAND: u64 = 12_288;
/// A longer line of a message is read in pieces.
const PIECE: u64 = 64 << 10;
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(super) struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    /// Replies wait here while pipelined commands are at hand.
    replies: Vec<u8>,
}

/// A message, and the memory that it has been charged.
pub(super) type Received = (Vec<u8>, Charge);

/// Why a message that was read to its end is not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    TooLarge,
    BareCarriageReturn,
}

impl Wire {
    pub(super) fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: BufReader::new(Box::new(stream)), replies: Vec::new() }
    }

    /// Drops what has been read ahead, so that nothing sent before STARTTLS counts as sent after it.
    pub(super) fn into_stream(self) -> Box<dyn Stream> {
        self.stream.into_inner()
    }

    pub(super) fn reply(&mut self, reply: impl Into<Reply>) {
        self.replies.extend(reply.into().0.bytes().chain(*b"\r\n"));
    }

    pub(super) async fn flush(&mut self) -> io::Result<()> {
        let replies = std::mem::take(&mut self.replies);
        let write = async { self.stream.write_all(&replies).await.and(self.stream.flush().await) };
        timeout(WRITE_TIMEOUT, write).await?
    }

    /// Sends the waiting replies, unless another whole command is at hand.
    pub(super) async fn flush_if_idle(&mut self) -> io::Result<()> {
        if self.stream.buffer().contains(&b'\n') { Ok(()) } else { self.flush().await }
    }

    pub(super) async fn close(mut self, reply: impl Into<Reply>) -> io::Result<()> {
        self.reply(reply);
        self.flush().await?;
        timeout(WRITE_TIMEOUT, self.stream.shutdown()).await?
    }

    /// A line with its line break, or nothing if it is too long.
    pub(super) async fn line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        self.piece(LONGEST_COMMAND, &mut line).await?;
        Ok(line.ends_with(b"\n").then_some(line))
    }

    /// Reads up to a line feed, or `limit` bytes.
    async fn piece(&mut self, limit: u64, piece: &mut Vec<u8>) -> io::Result<()> {
        let read = (&mut self.stream).take(limit).read_until(b'\n', piece).await?;
        if piece.ends_with(b"\n") || read as u64 == limit {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// Reads a message up to its final dot, without the dots that the client has doubled.
    ///
    /// Only CRLF, dot, CRLF ends it. Programs do send bare line feeds, so one is taken for a line
    /// break and written as CRLF, but a dot beside one is just text.
    pub(super) async fn message(
        &mut self,
        limit: usize,
        mut charge: Charge,
    ) -> io::Result<Result<Received, Flaw>> {
        let (mut message, mut piece, mut flaw) = (Vec::new(), Vec::new(), None);
        let (mut at_line_start, mut after_crlf) = (true, true);
        loop {
            self.piece(PIECE, &mut piece).await?;
            if after_crlf && piece == b".\r\n" {
                return Ok(flaw.map_or(Ok((message, charge)), Err));
            }
            let ends_line = piece.ends_with(b"\n");
            // A carriage return at the end of a piece is carried over, to meet its line feed.
            let text = piece.strip_suffix(b"\n").unwrap_or(&piece);
            let (text, has_return) = text.strip_suffix(b"\r").map_or((text, false), |text| (text, true));
            let text =
                text.strip_prefix(b".").filter(|rest| at_line_start && !rest.is_empty()).unwrap_or(text);
            let ending: &[u8] = if ends_line { b"\r\n" } else { b"" };

            if message.len() + text.len() + ending.len() > limit {
                flaw = flaw.or(Some(Flaw::TooLarge));
            } else if memchr::memchr(b'\r', text).is_some() {
                flaw = flaw.or(Some(Flaw::BareCarriageReturn));
            }
            if flaw.is_none() {
                charge.add(text.len() + ending.len()).await;
                message.extend_from_slice(text);
                message.extend_from_slice(ending);
            }
            (at_line_start, after_crlf) = (ends_line, ends_line && has_return);
            piece.clear();
            piece.extend((has_return && !ends_line).then_some(b'\r'));
        }
    }
}
