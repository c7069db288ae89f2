//! The stdio transport. `rmcp`'s own skips a line that it cannot read, so the call that the line answers would wait
//! for its time-out. Here that call gets an error.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, Empty},
    process::{ChildStdin, ChildStdout},
    sync::Mutex,
    time::{Instant, timeout_at},
};

use super::failure::{self, UNREADABLE};

const MAX_LINE_BYTES: usize = 16 << 20;
/// What is kept of each end of a longer line, since its id is at one of them.
const END_BYTES: usize = 1024;
/// Some servers log a reply to standard output just before they send it. Then the real one comes within this time,
/// and `rmcp` drops the error that follows it.
const GRACE: Duration = Duration::from_millis(250);

/// A child's standard input and output. Clones share them, so that a second handshake needs no second process.
#[derive(Clone)]
pub(super) struct Pipes {
    writer: Arc<Mutex<AsyncRwTransport<RoleClient, Empty, ChildStdin>>>,
    reader: Arc<Mutex<Reader>>,
}

/// All of a read's state is here, since `rmcp` drops a read whenever it has something to send.
struct Reader {
    stdout: BufReader<ChildStdout>,
    line: Vec<u8>,
    is_cut: bool,
    /// Errors for unreadable replies, each with the time at which it is given.
    errors: VecDeque<(Instant, ServerJsonRpcMessage)>,
}

impl Pipes {
    pub(super) fn new(stdout: ChildStdout, stdin: ChildStdin) -> Self {
        let reader = Reader {
            stdout: BufReader::new(stdout),
            line: Vec::new(),
            is_cut: false,
            errors: VecDeque::new(),
        };
        let writer = AsyncRwTransport::new(tokio::io::empty(), stdin);
        Self { writer: Arc::new(writer.into()), reader: Arc::new(reader.into()) }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writer = self.writer.clone();
        async move { writer.lock().await.send(message).await }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.reader.lock().await.next_message().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.lock().await.close().await
    }
}

impl Reader {
    async fn next_message(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let has_line = match self.errors.front() {
                Some(&(due, _)) => timeout_at(due, self.read_line()).await.unwrap_or(false),
                None => self.read_line().await,
            };
            if !has_line {
                return self.errors.pop_front().map(|(_, error)| error);
            }
            let line = std::mem::take(&mut self.line);
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            let problem = match (std::mem::take(&mut self.is_cut), serde_json::from_slice(line)) {
                (true, _) => failure::too_large(MAX_LINE_BYTES),
                (false, Ok(message)) => return Some(message),
                (false, Err(error)) => explain(line, &error),
            };
            if let Some(id) = reply_id(&String::from_utf8_lossy(line)) {
                let error = ErrorData::new(UNREADABLE, problem, None);
                self.errors.push_back((Instant::now() + GRACE, ServerJsonRpcMessage::error(error, Some(id))));
            }
        }
    }

    /// False at the end of the output.
    async fn read_line(&mut self) -> bool {
        while !self.line.ends_with(b"\n") {
            if self.line.len() > MAX_LINE_BYTES {
                self.line.drain(END_BYTES..self.line.len() - END_BYTES);
                self.is_cut = true;
            }
            let mut rest = (&mut self.stdout).take((MAX_LINE_BYTES + 1 - self.line.len()) as u64);
            if !matches!(rest.read_until(b'\n', &mut self.line).await, Ok(1..)) {
                return false;
            }
        }
        true
    }
}

/// Nothing of the line is quoted, as a cut through a secret would escape masking.
fn explain(line: &[u8], error: &serde_json::Error) -> String {
    let problem = if !line.trim_ascii_start().starts_with(b"{") {
        "other output came before it on its line; a server must print to standard error only".into()
    } else if error.is_data() {
        "it is not a JSON-RPC reply".into()
    } else {
        format!("it is not valid JSON, as happens with `NaN` or `Infinity`: {error}")
    };
    failure::unreadable(&problem)
}

/// The request that a line answers, if it looks like a reply. Other lines are a server's stray output.
fn reply_id(line: &str) -> Option<RequestId> {
    const ID: &str = "\"id\"";
    let body = ["\"result\"", "\"error\""].iter().filter_map(|key| line.find(key)).min()?;
    if !line.contains("\"jsonrpc\"") || line[..body].contains("\"method\"") {
        return None;
    }
    // The id stands before the body or after it, so those inside the body are never taken.
    let at = line[..body].rfind(ID).or_else(|| line.rfind(ID))?;
    let mut digits =
        line[at + ID.len()..].trim_start_matches([':', ' ']).split(|c: char| !c.is_ascii_digit());
    digits.next()?.parse().ok().map(RequestId::Number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_replys_own_id_is_found() {
        for (line, id) in [
            (r#"{"jsonrpc": "2.0", "id": 4, "result": {"id": 9, "x": NaN}}"#, Some(4)),
            (r#"50%{"result":{"id":9,"error":1},"jsonrpc":"2.0","id":4}"#, Some(4)),
            (r#"got {"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"error":1}}"#, None),
            (r#"{"id":4,"error":"a log line"}"#, None),
            ("listening", None),
        ] {
            assert_eq!(reply_id(line), id.map(RequestId::Number), "{line}");
        }
    }
}
