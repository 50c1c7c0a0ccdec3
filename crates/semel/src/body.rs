//! The body of the requests and responses that pass the layer.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};

/// Bytes that have been buffered, followed by what is left of the stream `B`. Either can be absent.
pub struct Body<B> {
    buffered: Bytes,
    trailers: Option<Box<HeaderMap>>,
    rest: Option<Pin<Box<B>>>,
}

impl<B> Body<B> {
    /// A body that passes through untouched.
    pub(crate) fn streaming(body: B) -> Self {
        Self::partial(Bytes::new(), Box::pin(body))
    }

    /// A body of which only the start has been read.
    pub(crate) fn partial(start: Bytes, rest: Pin<Box<B>>) -> Self {
        Self { buffered: start, trailers: None, rest: Some(rest) }
    }

    /// A body that has been read to its end.
    pub(crate) fn whole(bytes: Bytes, trailers: HeaderMap) -> Self {
        Self { buffered: bytes, trailers: (!trailers.is_empty()).then(|| Box::new(trailers)), rest: None }
    }
}

impl<B> From<Bytes> for Body<B> {
    fn from(bytes: Bytes) -> Self {
        Self { buffered: bytes, trailers: None, rest: None }
    }
}

impl<B: http_body::Body<Data = Bytes>> http_body::Body for Body<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if !self.buffered.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.buffered)))));
        }
        match &mut self.rest {
            Some(rest) => rest.as_mut().poll_frame(cx),
            None => Poll::Ready(self.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty()
            && self.trailers.is_none()
            && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(SizeHint::with_exact(0), |rest| rest.size_hint());
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower() + self.buffered.len() as u64);
        // With an exact size, HTTP/1.1 would not use chunks, which trailers need.
        if let (Some(upper), None) = (rest.upper(), &self.trailers) {
            hint.set_upper(upper + self.buffered.len() as u64);
        }
        hint
    }
}

impl<B> std::fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Body").field("buffered", &self.buffered.len()).finish_non_exhaustive()
    }
}
