//! Cuts a response body into JSON events, whether it is server-sent events, JSON lines or one document.
//!
//! The first byte decides, not the content type: servers ignore `stream`, and proxies relabel.

use std::{error::Error, io::Cursor};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use pae_core::{ModelError, ModelErrorKind};
use reqwest::Response;
use serde_json::Value;
use sse_stream::SseByteStream;

use crate::http;

/// The most bytes that a reply may take on the wire. A stream of 128,000 tokens takes about 40 MiB.
const MAX_REPLY_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

type Chunks = BoxStream<'static, Result<Vec<u8>, ModelError>>;

pub(super) enum Event {
    Json(Value),
    /// The stream says that it is complete.
    Done,
}

/// The events of a body. Keep-alives are not events, so a server that sends only those has stalled.
pub(super) struct Events(BoxStream<'static, Result<Event, ModelError>>);

impl Events {
    pub(super) fn new(response: Response) -> Self {
        Self(stream::once(frame(chunks(response))).try_flatten().boxed())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Event>, ModelError> {
        self.0.try_next().await
    }
}

fn chunks(response: Response) -> Chunks {
    let url = response.url().clone();
    let mut received = 0;
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| http::lost(&url, error))?;
        received += chunk.len();
        if received > MAX_REPLY_BYTES {
            let message = format!("the reply is larger than the limit of {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(ModelError::new(ModelErrorKind::Invalid, message));
        }
        Ok(chunk.into())
    });
    // Ends a last line or event that the server left open.
    chunks.chain(stream::iter([Ok(b"\n\n".to_vec())])).boxed()
}

async fn frame(mut chunks: Chunks) -> Result<BoxStream<'static, Result<Event, ModelError>>, ModelError> {
    while let Some(mut chunk) = chunks.try_next().await? {
        let is_content = |byte: &u8| !byte.is_ascii_whitespace() && !BYTE_ORDER_MARK.contains(byte);
        let Some(start) = chunk.iter().position(is_content) else { continue };
        let first = chunk[start];
        let chunks = stream::iter([Ok(chunk.split_off(start))]).chain(chunks).boxed();
        return match first {
            b'{' | b'[' => Ok(json_values(chunks)),
            b'<' => Err(ModelError::new(
                ModelErrorKind::Invalid,
                "the server sent a web page, not a model's reply: check the base URL",
            )),
            _ => Ok(server_sent(chunks)),
        };
    }
    Ok(stream::empty().boxed())
}

fn server_sent(chunks: Chunks) -> BoxStream<'static, Result<Event, ModelError>> {
    let blocks = SseByteStream::new(chunks.map_ok(Cursor::new)).map_err(|error| {
        let own = match &error {
            sse_stream::Error::Body(cause) => cause.downcast_ref::<ModelError>().cloned(),
            _ => None,
        };
        own.unwrap_or_else(|| unreadable(&error))
    });
    let events = blocks.try_filter_map(async |block| {
        let event = match (block.event.as_deref(), block.data.as_deref().unwrap_or_default().trim()) {
            (Some("ping"), _) | (_, "") => return Ok(None),
            (_, "[DONE]") => return Ok(Some(Event::Done)),
            (Some("error"), data) => match serde_json::from_str(data).unwrap_or_else(|_| Value::from(data)) {
                wrapped if wrapped.get("error").is_some() => wrapped,
                bare => serde_json::json!({"error": bare}),
            },
            (_, data) => serde_json::from_str(data).map_err(|error| unreadable(&error))?,
        };
        Ok(Some(Event::Json(event)))
    });
    events.boxed()
}

/// A value for each line, or if the first line is not a whole value, one for the whole body.
fn json_values(chunks: Chunks) -> BoxStream<'static, Result<Event, ModelError>> {
    let batches = stream::try_unfold((chunks, Vec::new()), async |(mut chunks, mut pending)| {
        let mut by_line = true;
        while let Some(chunk) = chunks.try_next().await? {
            let line_end = chunk.iter().rposition(|&byte| byte == b'\n').map(|at| pending.len() + at + 1);
            pending.extend(chunk);
            let Some(line_end) = line_end.filter(|_| by_line) else { continue };
            match values(&pending[..line_end]) {
                Ok(values) if values.is_empty() => drop(pending.drain(..line_end)),
                Ok(values) => return Ok(Some((values, (chunks, pending.split_off(line_end))))),
                Err(_) => by_line = false,
            }
        }
        let last = values(&pending).map_err(|error| unreadable(&error))?;
        Ok::<_, ModelError>((!last.is_empty()).then(|| (last, (stream::empty().boxed(), Vec::new()))))
    });
    batches.map_ok(|values| stream::iter(values).map(|value| Ok(Event::Json(value)))).try_flatten().boxed()
}

fn values(bytes: &[u8]) -> serde_json::Result<Vec<Value>> {
    let mut values = Vec::new();
    for value in serde_json::Deserializer::from_slice(bytes).into_iter() {
        match value? {
            // Gemini's stream, where a proxy has dropped `alt=sse`.
            Value::Array(events) => values.extend(events),
            event => values.push(event),
        }
    }
    Ok(values)
}

fn unreadable(error: &dyn Error) -> ModelError {
    ModelError::new(ModelErrorKind::Transient, format!("the reply was cut off or garbled: {error}"))
}
