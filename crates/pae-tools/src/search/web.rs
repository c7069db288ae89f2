//! SearXNG and Tavily. They are asked differently, but their replies share the fields that matter.

use std::time::Duration;

use pae_core::{Context, Effect, ToolError, text::Secrets};
use reqwest::{RequestBuilder, StatusCode, Url};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Hit, Provider};
use crate::support::{
    first_chars,
    http::{self, LazyClient},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_SNIPPET_CHARS: usize = 2000;
const TAVILY_MAX_RESULTS: usize = 20;

pub(super) struct Service {
    provider: Provider,
    endpoint: Url,
    key: Option<String>,
    secrets: Secrets,
    client: LazyClient,
}

/// What narrows a search. Both services take these words as they are.
#[derive(Clone, Copy)]
pub(super) struct Filters {
    pub(super) topic: Topic,
    pub(super) time_range: Option<Period>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Topic {
    #[default]
    General,
    News,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Period {
    Day,
    Week,
    Month,
    Year,
}

#[derive(Deserialize)]
struct Reply {
    results: Vec<Entry>,
    /// SearXNG's list of `[engine, reason]`.
    #[serde(default)]
    unresponsive_engines: Vec<Value>,
}

#[derive(Deserialize)]
struct Entry {
    title: Option<String>,
    url: Option<String>,
    content: Option<String>,
    score: Option<f64>,
}

impl Service {
    pub(super) fn new(provider: Provider, url: Option<&str>, key_env: Option<&str>) -> Result<Self, String> {
        let (url, key_env) = match provider {
            Provider::Searxng => (url.ok_or("SearXNG needs the `url` of an instance")?, key_env),
            Provider::Tavily => (url.unwrap_or("https://api.tavily.com"), key_env.or(Some("TAVILY_API_KEY"))),
        };
        let mut endpoint = http::web_url(url)?;
        let prefix = endpoint.path().trim_end_matches('/');
        let path = format!("{}/search", prefix.strip_suffix("/search").unwrap_or(prefix));
        endpoint.set_path(&path);
        let mut secrets = Secrets::default();
        let key = key_env.map(|variable| secrets.read(variable, "key_env")).transpose()?;
        Ok(Self { provider, endpoint, key, secrets, client: LazyClient::default() })
    }

    fn name(&self) -> &'static str {
        match self.provider {
            Provider::Searxng => "SearXNG",
            Provider::Tavily => "Tavily",
        }
    }

    pub(super) async fn search(
        &self,
        query: &str,
        limit: usize,
        filters: Filters,
        context: &Context,
    ) -> Result<Vec<Hit>, ToolError> {
        let name = self.name();
        let response =
            http::send(name, Effect::Read, self.request(query, limit, filters)?, MAX_REPLY_BYTES).await?;
        if !response.status.is_success() {
            return Err(self.refusal(&response));
        }
        let reply: Reply = serde_json::from_slice(&response.body).map_err(|error| {
            ToolError::failed(
                self.secrets.redact(&format!("{name} gave no results; check its `url`: {error}")),
            )
        })?;

        if !reply.unresponsive_engines.is_empty() {
            let message = format!("engines of {name} did not answer: {}", json!(reply.unresponsive_engines));
            if reply.results.is_empty() {
                // An outage must not pass for "there is no news". But an engine that is suspended was not asked, and
                // may stay so for days, so a retry would not help; models are told of it instead.
                if !reply.unresponsive_engines.iter().all(is_suspended) {
                    return Err(ToolError::transient(message));
                }
                context.note(format!("Nothing was found, but some {message}"));
            }
            context.warn(format!("search: some {message}"));
        }
        let hits = reply.results.into_iter().filter_map(|entry| {
            Some(Hit {
                url: entry.url?,
                title: entry.title.unwrap_or_default(),
                snippet: first_chars(&entry.content.unwrap_or_default(), MAX_SNIPPET_CHARS).to_owned(),
                score: entry.score.unwrap_or_default(),
            })
        });
        Ok(hits.take(limit).collect())
    }

    fn request(&self, query: &str, limit: usize, filters: Filters) -> Result<RequestBuilder, ToolError> {
        let (client, url) = (self.client.get(|client| client.timeout(TIMEOUT))?, self.endpoint.clone());
        let request = match self.provider {
            Provider::Searxng => client
                .get(url)
                .query(&[("q", &*plain_words(query)), ("format", "json")])
                .query(&[("categories", Some(filters.topic).filter(|topic| *topic != Topic::General))])
                .query(&[("time_range", filters.time_range)]),
            Provider::Tavily => {
                let mut body = json!({
                    "query": query,
                    "search_depth": "basic",
                    "topic": filters.topic,
                    "max_results": limit.min(TAVILY_MAX_RESULTS),
                });
                filters.time_range.into_iter().for_each(|period| body["time_range"] = json!(period));
                client.post(url).json(&body)
            }
        };
        Ok(self.key.iter().fold(request, RequestBuilder::bearer_auth))
    }

    fn refusal(&self, response: &http::Reply) -> ToolError {
        let status = response.status;
        let advice = match (self.provider, status) {
            (Provider::Searxng, StatusCode::FORBIDDEN) => {
                "; add `json` to `search.formats` in its settings.yml"
            }
            (_, StatusCode::UNAUTHORIZED) => "; check the key that `key_env` names",
            _ => "",
        };
        let detail = match serde_json::from_slice::<Value>(&response.body) {
            Ok(detail) => format!(": {}", first_chars(&self.secrets.redact_value(detail).to_string(), 300)),
            Err(_) => String::new(),
        };
        response.error(format!("{} answered HTTP {}{detail}{advice}", self.name(), status.as_u16()))
    }
}

/// SearXNG gives the reason as `Suspended: CAPTCHA`, in its own language. No other reason has a colon.
fn is_suspended(engine: &Value) -> bool {
    engine[1].as_str().is_some_and(|reason| reason.contains(": "))
}

/// SearXNG reads a word that starts with one of these marks as a command, and `!!` redirects to another site.
fn plain_words(query: &str) -> String {
    query
        .split_whitespace()
        .map(|word| word.trim_start_matches(['!', ':', '<']))
        .collect::<Vec<_>>()
        .join(" ")
}
