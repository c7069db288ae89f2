//! HubSpot's wire: the token, the pace that it allows, paging, and what each failure means for a retry.

use std::{collections::VecDeque, time::Duration};

use pae_core::{Effect, ToolError, text::Secrets};
use reqwest::{RequestBuilder, StatusCode, Url, header::RETRY_AFTER};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use crate::{crm::CrmError, support::http};

/// The most records that one question reads. At HubSpot's pace, more would take minutes.
const MAX_RECORDS: usize = 50_000;
const MAX_REPLY_BYTES: usize = 32 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
    secrets: Secrets,
    searches: Pace,
    others: Pace,
}

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub results: Vec<T>,
    /// How many a search found, on all pages.
    pub total: Option<usize>,
    paging: Option<Value>,
}

impl<T> Page<T> {
    pub(super) fn next(&self) -> Option<&str> {
        self.paging.as_ref()?["next"]["after"].as_str()
    }
}

impl Client {
    pub(super) fn new(token: &str, base: &str) -> Result<Self, CrmError> {
        let base = http::web_url(base)
            .map_err(|_| CrmError::Config("`base_url` must start with https:// or http://".into()))?;
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(CrmError::Config(
                "the HubSpot token is empty, or has characters that no token has".into(),
            ));
        }
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(30))
            .build()
            .map_err(|error| CrmError::Config(format!("no HTTP client: {error}")))?;
        let (searches, others) =
            (Pace::new(5, Duration::from_secs(1)), Pace::new(100, Duration::from_secs(10)));
        let mut secrets = Secrets::default();
        secrets.add(token);
        Ok(Self { http, base, token: token.into(), secrets, searches, others })
    }

    fn url(&self, path: &str) -> String {
        format!("{}/crm/{path}", self.base.as_str().trim_end_matches('/'))
    }

    /// Every page of a listing.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, ToolError> {
        let (mut all, mut after) = (Vec::new(), None::<String>);
        loop {
            let request = self.http.get(self.url(path)).query(query).query(&[("after", &after)]);
            let page: Page<T> = self.send(request, &self.others).await?;
            let next = page.next().filter(|_| !page.results.is_empty()).map(str::to_owned);
            all.extend(page.results);
            match next {
                None => return Ok(all),
                Some(_) if next == after => {
                    return Err(ToolError::failed("HubSpot sent the same page twice"));
                }
                Some(_) => check_count(all.len(), "records")?,
            }
            after = next;
        }
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, ToolError> {
        let pace = if path.ends_with("/search") { &self.searches } else { &self.others };
        self.send(self.http.post(self.url(path)).json(body), pace).await
    }

    /// Unless HubSpot certainly did nothing, a passing fault has an unknown outcome: a read is then tried again,
    /// and a write is left to a person.
    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder, pace: &Pace) -> Result<T, ToolError> {
        pace.wait().await;
        let reply =
            http::send("HubSpot", Effect::Write, request.bearer_auth(&self.token), MAX_REPLY_BYTES).await?;
        let status = reply.status;
        if status.is_success() {
            let unreadable =
                |error: serde_json::Error| format!("HubSpot's reply is not as expected: {error}");
            return serde_json::from_slice(&reply.body)
                .map_err(|e| ToolError::unusable_result(self.secrets.redact(&unreadable(e))));
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let message = format!(
            "HubSpot answered {status}: {:.300}",
            self.secrets.redact(body["message"].as_str().unwrap_or("no reason"))
        );
        Err(match status {
            StatusCode::TOO_MANY_REQUESTS if body["policyName"] == "DAILY" => ToolError::refused(message),
            StatusCode::TOO_MANY_REQUESTS if !reply.headers.contains_key(RETRY_AFTER) => {
                reply.error(message).with_retry_after(pace.window)
            }
            // HubSpot locks records while much is being written, and asks for a pause of two seconds.
            StatusCode::LOCKED => {
                let wait = http::retry_after(reply.header(RETRY_AFTER));
                ToolError::nothing_happened(message).with_retry_after(wait.unwrap_or(Duration::from_secs(2)))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                reply.error(format!("{message}; check the token and its scopes"))
            }
            _ => reply.error(message),
        })
    }
}

pub(super) fn check_count(count: usize, what: &str) -> Result<(), ToolError> {
    if count > MAX_RECORDS {
        return Err(ToolError::failed(format!(
            "this needs more than {MAX_RECORDS} {what} from HubSpot; use exports"
        )));
    }
    Ok(())
}

/// Lets at most `calls` start in any `window`.
struct Pace {
    calls: usize,
    window: Duration,
    started: Mutex<VecDeque<Instant>>,
}

impl Pace {
    fn new(calls: usize, window: Duration) -> Self {
        Self { calls, window, started: Mutex::default() }
    }

    async fn wait(&self) {
        // Held while waiting, so that callers go in turn.
        let mut started = self.started.lock().await;
        if started.len() == self.calls {
            // A tenth more, since requests do not arrive as evenly as they leave.
            tokio::time::sleep_until(started[0] + self.window + self.window / 10).await;
            started.pop_front();
        }
        started.push_back(Instant::now());
    }
}
