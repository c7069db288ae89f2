//! Models behind an HTTP API. This module makes the call; a [`Protocol`] knows one provider's JSON.

mod anthropic;
mod body;
mod dialect;
mod endpoint;
mod failure;
mod gemini;
mod json;
mod names;
mod ollama;
mod openai;
mod provider;
mod reply;

use std::sync::OnceLock;

use async_trait::async_trait;
use pae_core::{Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, TextSink};
use reqwest::{Client, RequestBuilder, redirect};
use serde_json::Value;
use tokio::time::timeout;

pub(crate) use self::provider::Provider;
use self::{
    body::Event,
    dialect::{Dialect, Lessons, OutputMode},
    endpoint::Endpoint,
    failure::Failure,
    reply::ReplyBuilder,
};
use crate::{ConfigError, ModelConfig, http, prompt, prompted_tools};

/// No tokenizer gets near this on real text, so a server that reports fewer tokens has dropped some.
const MOST_BYTES_PER_TOKEN: u64 = 10;
/// Servers do not cut prompts to less than this.
const SMALLEST_CONTEXT: u64 = 200;

/// One provider's wire format.
trait Protocol: Sync {
    /// The URL of a call to `model`, given the base URL's path.
    fn path(&self, base: &str, model: &str) -> String;

    /// Adds the key, and whatever else every request carries.
    fn sign(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        match key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    /// The strongest mode, up to `ceiling`, in which `schema` can be sent, and the schema to send.
    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value);

    fn body(&self, call: &Call<'_>) -> Value;

    /// Takes in one event of a stream, or a whole reply. Unknown fields and values are ignored.
    fn read(&self, event: &Value, reply: &mut ReplyBuilder<'_>);
}

/// A request, fitted to what the server takes.
struct Call<'a> {
    model: &'a str,
    /// Its schema is the one for `dialect.output`, and its tools bear their wire names.
    request: ModelRequest,
    dialect: Dialect,
    context_tokens: Option<u32>,
}

pub(crate) struct HostedModel {
    config: ModelConfig,
    provider: &'static Provider,
    model: String,
    endpoint: Endpoint,
    client: OnceLock<Result<Client, ModelError>>,
    lessons: Lessons,
}

impl HostedModel {
    pub(crate) fn new(
        provider: &'static Provider,
        model: &str,
        config: &ModelConfig,
    ) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::resolve(provider, model, config, http::env)?;
        Ok(Self {
            config: config.clone(),
            provider,
            model: model.to_owned(),
            lessons: Lessons::new(provider.dialect(endpoint.is_official)),
            endpoint,
            client: OnceLock::new(),
        })
    }

    /// Sends `request`, and again with less for as long as the server refuses something dispensable.
    async fn negotiate(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let mut dialect = self.lessons.dialect_for(request);
        let mut concessions = Vec::new();
        let (call, response) = loop {
            let call = self.fit(request, dialect);
            let response = self.send(&call).await?;
            if response.status().is_success() {
                break (call, response);
            }
            let failure = Failure::read(response, self.config.stall_timeout).await;
            let Some(concession) = call.concession_to(&failure) else {
                return Err(self.explain(&failure));
            };
            dialect.make(concession);
            concessions.push(concession);
        };
        // Only now is it known that what was given up was the cause.
        self.lessons.learn(request, &concessions);

        if dialect.native_tools || request.tools.is_empty() {
            return self.receive(request, response, on_text).await;
        }
        let mut reply = self.receive(&call.request, response, &mut |_| {}).await?;
        prompted_tools::read(request, &mut reply, on_text);
        Ok(reply)
    }

    fn fit(&self, request: &ModelRequest, mut dialect: Dialect) -> Call<'_> {
        let mut request = match dialect.native_tools {
            true => names::for_wire(request),
            false => prompted_tools::rewrite(request),
        };
        request.max_tokens = self.config.max_tokens.or(request.max_tokens);
        request.temperature = self.config.temperature.or(request.temperature).filter(|_| dialect.temperature);
        if let Some(schema) = request.schema.take() {
            let (mode, sent) = self.provider.protocol.output(&schema, dialect.output);
            if mode < OutputMode::Schema {
                prompt::ask_for_json(&mut request, &schema);
            }
            (dialect.output, request.schema) = (mode, Some(sent));
        }
        if !dialect.system_role {
            prompt::demote_system(&mut request);
        }
        Call { model: &self.model, request, dialect, context_tokens: self.profile().context_tokens }
    }

    async fn send(&self, call: &Call<'_>) -> Result<reqwest::Response, ModelError> {
        let url = &self.endpoint.url;
        let client = self.client.get_or_init(|| {
            http::client(url, |builder| {
                // A redirect would carry the key to a host that nobody named.
                let builder = builder.redirect(redirect::Policy::none());
                // Plain HTTP needs no root certificates, and a slim container may have none. Its connections
                // are cheap, and llama-server closes a kept one just as the next request sets out on it.
                if url.scheme() == "http" {
                    builder.tls_certs_only([]).pool_max_idle_per_host(0)
                } else {
                    builder
                }
            })
        });
        let mut body = self.provider.protocol.body(call);
        json::merge(&mut body, &self.config.extra);
        let request = client.as_ref().map_err(Clone::clone)?.post(url.clone()).json(&body);
        let sent = self.provider.protocol.sign(request, self.endpoint.key.as_deref()).send();
        let response = timeout(self.config.stall_timeout, sent).await.map_err(|_| self.stalled())?;
        response.map_err(|error| http::lost(url, error))
    }

    async fn receive(
        &self,
        request: &ModelRequest,
        response: reqwest::Response,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let mut builder = ReplyBuilder::new(on_text);
        let mut events = body::Events::new(response);
        loop {
            let event =
                timeout(self.config.stall_timeout, events.next()).await.map_err(|_| self.stalled())?;
            match event? {
                Some(Event::Json(event)) => match Failure::within(&event) {
                    Some(failure) => return Err(self.explain(&failure)),
                    None => self.provider.protocol.read(&event, &mut builder),
                },
                Some(Event::Done) => break builder.end(),
                None => break,
            }
        }
        let mut reply = builder.build(request)?;
        reply.warnings.extend(truncation_warning(request, &reply));
        Ok(reply)
    }

    fn stalled(&self) -> ModelError {
        let waited = self.config.stall_timeout;
        ModelError::new(ModelErrorKind::Transient, format!("the reply stalled: nothing came for {waited:?}"))
    }

    /// The error for `failure`, with the remedy where the server cannot know it.
    fn explain(&self, failure: &Failure) -> ModelError {
        let hint = match (failure.kind(), failure.status) {
            (ModelErrorKind::Auth, _) => format!(" ({})", self.endpoint.key_advice()),
            (_, Some(300..400 | 404 | 405)) => {
                format!(" (check the model's name and the URL, {})", http::shown(&self.endpoint.url))
            }
            _ => String::new(),
        };
        // Scrubbed before it is shortened, so that no half of a key is left.
        let message = failure::shorten(&self.endpoint.scrub(&failure.to_string()));
        failure.error(message + &hint)
    }
}

#[async_trait]
impl Model for HostedModel {
    fn name(&self) -> &str {
        &self.config.spec
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        self.negotiate(request, on_text).await.map_err(|error| {
            let message = format!("{}: {}", self.name(), self.endpoint.scrub(&error.to_string()));
            error
                .retry_after()
                .into_iter()
                .fold(ModelError::new(error.kind(), message), ModelError::with_retry_after)
        })
    }

    fn profile(&self) -> ModelProfile {
        let mut profile = ModelProfile::default();
        profile.context_tokens = self.config.context_tokens.or(self.provider.context_tokens);
        profile.small = self.config.small.unwrap_or(false);
        profile
    }
}

/// Some servers drop the start of a long prompt and say nothing; only the token count gives it away.
fn truncation_warning(request: &ModelRequest, reply: &ModelReply) -> Option<String> {
    // A long run of one character, such as padding or a rule, takes very few tokens.
    let runs = |text: &str| text.as_bytes().chunk_by(|a, b| a == b).count() as u64;
    let (sent, counted) = (prompt::texts(request).map(runs).sum::<u64>(), reply.tokens.input);
    (counted >= SMALLEST_CONTEXT && sent / MOST_BYTES_PER_TOKEN > counted).then(|| {
        let bytes: usize = prompt::texts(request).map(str::len).sum();
        format!(
            "the server counted only {counted} tokens in a prompt of {bytes} bytes, so it has probably cut the \
             prompt to a context size of about {counted} tokens; raise the server's context size"
        )
    })
}
