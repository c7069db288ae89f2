//! Models behind an HTTP API. This module makes the call; a [`Protocol`] knows one provider's JSON.

mod advice;
mod anthropic;
mod body;
mod caching;
mod dialect;
mod endpoint;
mod failure;
mod gemini;
mod json;
mod names;
mod ollama;
mod openai;
mod provider;
mod receive;
mod reply;
mod responses;

use std::sync::{Arc, OnceLock, atomic::AtomicBool};

use async_trait::async_trait;
use pae_core::{
    Message, Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, TextSink,
};
use reqwest::{Client, Url, redirect};
use serde_json::{Map, Value};
use tokio::time::timeout;

pub use self::advice::EXAMPLE_MODEL;
pub(crate) use self::provider::Provider;
use self::{
    dialect::{Dialect, Lessons, OutputMode},
    endpoint::Endpoint,
    failure::Failure,
    reply::ReplyBuilder,
    responses::Responses,
};
use crate::{
    ConfigError, ModelConfig, http,
    price::{self, Pricing},
    prompt, prompted_tools,
};

/// One provider's wire format.
trait Protocol: Sync {
    /// The URL of a call to `model`, given the base URL's path.
    fn path(&self, base: &str, model: &str) -> String;

    /// The header that takes the key, if it is not sent as a bearer token.
    fn key_header(&self) -> Option<&'static str> {
        None
    }

    /// Headers that every request carries.
    fn fixed_headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether this is OpenAI's Chat Completions, whose servers may take the Responses protocol too.
    fn is_chat_completions(&self) -> bool {
        false
    }

    /// The strongest mode, up to `ceiling`, in which `schema` can be sent, and the schema to send.
    fn output(&self, schema: &Value, ceiling: OutputMode) -> (OutputMode, Value);

    fn body(&self, call: &Call<'_>) -> Value;

    /// Merges the user's extra fields into `body`.
    fn add_extra(&self, body: &mut Value, extra: &Map<String, Value>) {
        json::merge(body, extra);
    }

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
    is_vertex: bool,
}

pub(crate) struct HostedModel {
    config: ModelConfig,
    provider: &'static Provider,
    model: String,
    endpoint: Endpoint,
    client: OnceLock<Result<Client, ModelError>>,
    lessons: Lessons,
    pricing: Pricing,
    listed_context: OnceLock<Option<u32>>,
    fallback: Option<Arc<dyn Model>>,
    /// Some stream has ended with no finish reason.
    gave_no_reason: AtomicBool,
    /// Some reply has had a finish reason.
    gives_reasons: AtomicBool,
}

impl HostedModel {
    pub(crate) fn new(
        provider: &'static Provider,
        model: &str,
        config: &ModelConfig,
    ) -> Result<Self, ConfigError> {
        let endpoint = Endpoint::resolve(provider, config, http::env)?;
        Ok(Self {
            config: config.clone(),
            provider,
            model: model.to_owned(),
            lessons: Lessons::new(provider.dialect(model, &endpoint, config)),
            pricing: provider.pricing(model, &endpoint, config),
            listed_context: OnceLock::new(),
            fallback: config.connect_fallback()?,
            gave_no_reason: false.into(),
            gives_reasons: false.into(),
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
                return Err(self.explain(&failure, &call));
            };
            dialect.make(concession);
            concessions.push(concession);
        };
        // Only now is it known that what was given up was the cause.
        self.lessons.learn(request, &concessions);

        if dialect.native_tools || request.tools.is_empty() {
            return self.receive(&call, request, response, on_text).await;
        }
        let mut reply = self.receive(&call, &call.request, response, &mut |_| {}).await?;
        prompted_tools::read(request, &mut reply, on_text);
        Ok(reply)
    }

    fn protocol(&self, dialect: &Dialect) -> &'static dyn Protocol {
        if dialect.responses { &Responses } else { self.provider.protocol }
    }

    fn url(&self, call: &Call<'_>) -> Url {
        self.endpoint.url(self.protocol(&call.dialect), &self.model)
    }

    fn fit(&self, request: &ModelRequest, mut dialect: Dialect) -> Call<'_> {
        let mut request = match dialect.native_tools {
            true => names::for_wire(request),
            false => prompted_tools::rewrite(request),
        };
        request.max_tokens = self.config.max_tokens.or(request.max_tokens);
        request.temperature = self.config.temperature.or(request.temperature).filter(|_| dialect.temperature);
        if let Some(schema) = request.schema.take() {
            let (mode, sent) = self.protocol(&dialect).output(&schema, dialect.output);
            if mode < OutputMode::Schema {
                prompt::ask_for_json(&mut request, &schema);
            }
            (dialect.output, request.schema) = (mode, Some(sent));
        }
        if !dialect.system_role {
            prompt::demote_system(&mut request);
        }
        for message in request.messages.iter_mut().filter(|_| !dialect.provider_state) {
            if let Message::Assistant(reply) = message {
                reply.provider_state = Value::Null;
            }
        }
        let context_tokens = self.config.context_tokens.or(self.provider.context_tokens);
        Call {
            model: &self.model,
            request,
            dialect,
            context_tokens,
            is_vertex: endpoint::is_vertex(self.endpoint.base.path()),
        }
    }

    async fn send(&self, call: &Call<'_>) -> Result<reqwest::Response, ModelError> {
        let (url, protocol) = (&self.url(call), self.protocol(&call.dialect));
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
        let mut body = protocol.body(call);
        protocol.add_extra(&mut body, &self.config.extra);
        let request = client.as_ref().map_err(Clone::clone)?.post(url.clone()).json(&body);
        let sent = request.headers(self.endpoint.headers.clone()).send();
        let response = timeout(self.config.stall_timeout, sent).await.map_err(|_| self.stalled())?;
        response.map_err(|error| {
            // A server on this machine that refuses a connection has not been started, and no wait will start it.
            let is_absent = error.is_connect() && http::is_loopback(url);
            let error = http::lost(url, error);
            if is_absent { error } else { self.outage(error) }
        })
    }

    /// `error`, as one that is worth retrying for as long as the settings say.
    fn outage(&self, error: ModelError) -> ModelError {
        error.with_retry_time(self.config.retry_time)
    }

    fn stalled(&self) -> ModelError {
        let message = format!("the reply stalled: nothing came for {:?}", self.config.stall_timeout);
        self.outage(ModelError::new(ModelErrorKind::Transient, message))
    }

    /// The error for `failure`, with the remedy where the server cannot know it.
    fn explain(&self, failure: &Failure, call: &Call<'_>) -> ModelError {
        let advice = match (failure.kind(), failure.status) {
            _ if failure.says(&["anthropic-workspace-id"]) => {
                Some("set `headers = { anthropic-workspace-id = \"…\" }` in the model's options".into())
            }
            (ModelErrorKind::Auth, _) => Some(self.endpoint.key_advice.clone()),
            (_, Some(400)) if !call.dialect.responses && failure.says(&["/responses"]) => Some(
                "set `api = \"responses\"` in the model's options, and use only its fields in `extra`".into(),
            ),
            (_, status) => advice::for_absent_model(self.provider, &self.model, failure).or_else(|| {
                matches!(status, Some(300..400 | 404 | 405))
                    .then(|| format!("check the model's name and the URL, {}", http::shown(&self.url(call))))
            }),
        };
        // Redacted before it is shortened, so that no half of a key is left.
        let message = failure::shorten(&self.endpoint.secrets.redact(&failure.to_string()));
        self.outage(
            failure
                .error(advice.into_iter().fold(message, |message, advice| format!("{message} ({advice})"))),
        )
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
            let message = format!("{}: {}", self.name(), self.endpoint.secrets.redact(&error.to_string()));
            error.with_message(message)
        })
    }

    fn profile(&self) -> ModelProfile {
        let listed = || {
            let url = self.endpoint.is_official.then(|| http::shown(&self.endpoint.base))?;
            *self.listed_context.get_or_init(|| price::listed_context(&url, &self.model))
        };
        let mut profile = ModelProfile::default();
        profile.context_tokens = self.config.context_tokens.or(self.provider.context_tokens).or_else(listed);
        profile.small = self.config.small.unwrap_or(false);
        profile
    }

    fn has_price(&self) -> bool {
        self.pricing.is_known()
    }

    fn fallback(&self) -> Option<Arc<dyn Model>> {
        self.fallback.clone()
    }
}
