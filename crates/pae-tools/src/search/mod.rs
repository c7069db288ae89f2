//! The `search` tool, over a folder, SearXNG or Tavily. Every source gives results of the same shape.

mod document;
mod folder;
mod index;
mod terms;
mod web;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use pae_core::{Context, Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{
    folder::Folder,
    web::{Filters, Period, Service, Topic},
};
use crate::{ToolsError, blocking};

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;
const MAX_QUERY_CHARS: usize = 2000;

/// The `[search]` table. Give a `folder` or a `provider`, further `sources`, or both.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SearchConfig {
    /// A folder of text, Markdown and HTML files.
    pub folder: Option<PathBuf>,
    /// The encoding of the folder's files that do not declare one, such as `gbk`. UTF-8 by default.
    pub encoding: Option<String>,
    /// A web search service.
    pub provider: Option<Provider>,
    /// The service's address. SearXNG needs one.
    pub url: Option<String>,
    /// The environment variable that holds the service's key. `TAVILY_API_KEY` by default for Tavily.
    pub key_env: Option<String>,
    /// What the planner is told about this source.
    pub description: Option<String>,
    /// How many results a call gives unless it says otherwise. 5 by default.
    pub limit: Option<usize>,
    /// Further sources. The one named `web` becomes the tool `search_web`.
    pub sources: BTreeMap<String, SearchConfig>,
}

/// A web search service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// A SearXNG instance with JSON output switched on.
    Searxng,
    /// Tavily's search API.
    Tavily,
}

impl SearchConfig {
    /// Searches a folder.
    pub fn folder(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..Self::default() }
    }

    /// Searches through the SearXNG instance at `url`.
    pub fn searxng(url: impl Into<String>) -> Self {
        Self { provider: Some(Provider::Searxng), url: Some(url.into()), ..Self::default() }
    }

    /// Searches through Tavily, with the key in `TAVILY_API_KEY`.
    pub fn tavily() -> Self {
        Self { provider: Some(Provider::Tavily), ..Self::default() }
    }

    /// Adds the tool `search_NAME`.
    #[must_use]
    pub fn with_source(mut self, name: impl Into<String>, source: Self) -> Self {
        self.sources.insert(name.into(), source);
        self
    }

    /// Builds a tool for each source. Folders count from `base`, and are indexed under `data_dir` on first use.
    pub fn tools(&self, base: &Path, data_dir: &Path) -> Result<Vec<Tool>, ToolsError> {
        let mut tools = Vec::new();
        if self.folder.is_some() || self.provider.is_some() || self.url.is_some() || self.sources.is_empty() {
            tools.push(self.tool("search", base, data_dir).map_err(|p| ToolsError::config("search", p))?);
        }
        for (name, source) in &self.sources {
            let tool = if !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')) {
                Err("a source's name may hold only ASCII letters, digits, `_` and `-`".into())
            } else if !source.sources.is_empty() {
                Err("a source cannot have `sources` of its own".into())
            } else {
                let source = Self { limit: source.limit.or(self.limit), ..source.clone() };
                source.tool(&format!("search_{name}"), base, data_dir)
            };
            tools.push(tool.map_err(|p| ToolsError::config(&format!("search.sources.{name}"), p))?);
        }
        Ok(tools)
    }

    fn tool(&self, name: &str, base: &Path, data_dir: &Path) -> Result<Tool, String> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let tool = match (&self.folder, self.provider) {
            (Some(folder), None) if self.url.is_none() && self.key_env.is_none() => {
                let about =
                    folder.file_name().map(|name| format!(" in `{}`", name.display())).unwrap_or_default();
                let folder = Arc::new(Folder::new(base, folder, self.encoding.as_deref(), data_dir)?);
                let handler = move |query: Query, context: Context| {
                    Source::Folder(folder.clone()).search(query.query, query.limit.unwrap_or(limit), context)
                };
                Tool::read(name, format!("Searches the documents{about} by keywords."), handler)
            }
            (None, Some(provider)) => {
                let service = Arc::new(Service::new(provider, self.url.as_deref(), self.key_env.as_deref())?);
                let handler = move |query: WebQuery, context: Context| {
                    let filters =
                        Filters { topic: query.topic.unwrap_or_default(), time_range: query.time_range };
                    Source::Web(service.clone(), filters).search(
                        query.query,
                        query.limit.unwrap_or(limit),
                        context,
                    )
                };
                Tool::read(name, "Searches the web.", handler)
            }
            (None, None) => return Err("give a `folder`, or a `provider`: \"searxng\" or \"tavily\"".into()),
            (Some(_), _) => {
                return Err("a `folder` goes with no `provider`, `url` or `key_env`; \
                            put a second source in [search.sources.NAME]"
                    .into());
            }
        };
        Ok(tool.configure(|spec| {
            (spec.untrusted, spec.vouches) = (true, true);
            self.description.iter().for_each(|description| spec.description.clone_from(description));
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Query {
    /// The words to look for.
    query: String,
    /// At most this many results.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WebQuery {
    /// The words to look for.
    query: String,
    /// At most this many results.
    limit: Option<usize>,
    topic: Option<Topic>,
    /// Only pages from the last day, week, month or year.
    time_range: Option<Period>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    /// The best first.
    results: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    title: String,
    /// A web address, or the path of a file.
    url: String,
    /// The text around the match.
    snippet: String,
    score: f64,
}

enum Source {
    Folder(Arc<Folder>),
    Web(Arc<Service>, Filters),
}

impl Source {
    async fn search(self, query: String, limit: usize, context: Context) -> Result<Found, ToolError> {
        if query.trim().is_empty() {
            return Err(ToolError::failed("`query` is empty"));
        } else if query.chars().nth(MAX_QUERY_CHARS).is_some() {
            return Err(ToolError::failed(format!("`query` is longer than {MAX_QUERY_CHARS} characters")));
        }
        let limit = limit.clamp(1, MAX_LIMIT);
        let results = match self {
            Self::Folder(folder) => blocking(move || folder.search(&query, limit, &context)).await?,
            Self::Web(service, filters) => service.search(&query, limit, filters, &context).await?,
        };
        Ok(Found { results })
    }
}
