//! Tells another service that a run needs a person or has ended, signed as Standard Webhooks describes. Messages name
//! runs and requests, and hold no goal, parameter or result: the receiver asks the API for those.

use std::{sync::Arc, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use pae_core::{Report, Request, RunKey};
use reqwest::{Client, header::CONTENT_TYPE, redirect::Policy};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::sync::Semaphore;
use url::Url;

use crate::{
    ConfigError, Options, WebhookConfig,
    app::{console_link, web_url},
    metrics::Metrics,
};

/// The pause before each attempt.
const PAUSES_SECONDS: [u64; 8] = [0, 1, 5, 30, 120, 600, 1800, 3600];
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
const ATTEMPTS_AT_ONCE: usize = 16;
/// More undelivered messages than this are dropped, so that a dead receiver cannot use up the memory.
const MOST_PENDING: u32 = 10_000;
const DRAIN_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Webhook {
    receiver: Arc<Receiver>,
    base_url: String,
    pending: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

struct Receiver {
    client: Client,
    url: Url,
    key: Hmac<Sha256>,
    attempts: Semaphore,
}

impl Webhook {
    pub(crate) fn new(
        config: &WebhookConfig,
        options: &Options,
        base_url: &str,
        metrics: Arc<Metrics>,
    ) -> Result<Self, ConfigError> {
        let key = signing_key(&options.secret(&config.secret_env, "`server.webhook.secret_env`")?)
            .ok_or_else(|| {
                ConfigError("the webhook's secret starts with `whsec_`, but no Base64 follows".into())
            })?;
        let client = Client::builder().redirect(Policy::none()).timeout(ATTEMPT_TIMEOUT).build();
        let receiver = Receiver {
            client: client
                .map_err(|error| ConfigError(format!("the webhook has no HTTP client: {error}")))?,
            url: web_url(&config.url, "server.webhook.url")?,
            key,
            attempts: Semaphore::new(ATTEMPTS_AT_ONCE),
        };
        let pending = Arc::new(Semaphore::new(MOST_PENDING as usize));
        Ok(Self { receiver: Arc::new(receiver), base_url: base_url.into(), pending, metrics })
    }

    pub(crate) fn requests_opened(&self, run: &RunKey, requests: &[Request]) {
        let brief = |it: &Request| json!({"id": it.id, "kind": it.kind, "step": it.step, "tool": it.tool});
        self.send(
            "run.needs_person",
            run,
            json!({"requests": requests.iter().map(brief).collect::<Value>()}),
        );
    }

    pub(crate) fn run_ended(&self, run: &RunKey, report: &Report) {
        self.send("run.ended", run, json!({"status": report.status}));
    }

    /// Gives the messages under way a moment to arrive.
    pub(crate) async fn drain(&self) {
        if tokio::time::timeout(DRAIN_WAIT, self.pending.acquire_many(MOST_PENDING)).await.is_err() {
            tracing::warn!("some messages of the webhook were not delivered before the shutdown");
        }
    }

    fn send(&self, kind: &'static str, run: &RunKey, mut data: Value) {
        (data["run_id"], data["scope"]) = (json!(run.id), json!(run.scope));
        data["url"] = console_link(&self.base_url, &run.id).into();
        let body =
            json!({"type": kind, "timestamp": format!("{:.3}", Timestamp::now()), "data": data}).to_string();
        let (receiver, metrics, run) = (self.receiver.clone(), self.metrics.clone(), run.id.clone());
        let place = self.pending.clone().try_acquire_owned();
        tokio::spawn(async move {
            let outcome = match &place {
                Ok(_) => receiver.deliver(&body).await,
                Err(_) => Err(format!("{MOST_PENDING} earlier messages are undelivered")),
            };
            metrics.webhook_ended(outcome.is_ok());
            if let Err(why) = outcome {
                tracing::warn!("the webhook's `{kind}` for run `{run}` was given up: {why}");
            }
        });
    }
}

impl Receiver {
    async fn deliver(&self, body: &str) -> Result<(), String> {
        let id = format!("msg_{}", uuid::Uuid::new_v4().simple());
        let mut failure = String::new();
        for pause in PAUSES_SECONDS {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let _turn = self.attempts.acquire().await;
            let timestamp = Timestamp::now().as_second();
            let request = (self.client.post(self.url.clone()))
                .header(CONTENT_TYPE, "application/json")
                .header("webhook-id", &id)
                .header("webhook-timestamp", timestamp)
                .header("webhook-signature", sign(self.key.clone(), &id, timestamp, body));
            failure = match request.body(body.to_owned()).send().await {
                Ok(reply) if reply.status().is_success() => return Ok(()),
                Ok(reply) => format!("the receiver answered {}", reply.status()),
                Err(error) => error.without_url().to_string(),
            };
        }
        Err(failure)
    }
}

/// `whsec_` and Base64, as the standard has it, or else any text as it is.
fn signing_key(secret: &str) -> Option<Hmac<Sha256>> {
    let bytes = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok().filter(|bytes| !bytes.is_empty())?,
        None => secret.into(),
    };
    Hmac::new_from_slice(&bytes).ok()
}

fn sign(mut key: Hmac<Sha256>, id: &str, timestamp: i64, body: &str) -> String {
    key.update(format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(key.finalize().into_bytes()))
}
