//! The `fetch` tool: the readable text of a web page.

mod guard;

use std::{collections::HashSet, sync::Arc, time::Duration};

use encoding_rs::UTF_8;
use pae_core::{Effect, Tool, ToolError};
use reqwest::{
    Url,
    header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::guard::{Guard, Refused};
use crate::{
    ToolsError, blocking,
    support::{
        first_chars,
        http::{self, LazyClient},
        page::{Page, declared_encoding},
    },
};

const MAX_LINKS: usize = 200;

/// The `[fetch]` table. An empty one gives the tool with its defaults.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FetchConfig {
    /// Switches off the guard against loopback, private and link-local addresses, and lets proxies be used.
    pub allow_private: bool,
    /// Host names and addresses that may be fetched although they are private.
    pub allow_hosts: Vec<String>,
    /// A larger download is refused. 5 MiB by default.
    pub max_bytes: usize,
    /// Longer text is cut. 100,000 by default.
    pub max_chars: usize,
    /// How long a download may take, with its redirects. 30 seconds by default.
    pub timeout_ms: u64,
}

impl Default for FetchConfig {
    fn default() -> Self {
        Self {
            allow_private: false,
            allow_hosts: Vec::new(),
            max_bytes: 5 << 20,
            max_chars: 100_000,
            timeout_ms: 30_000,
        }
    }
}

impl FetchConfig {
    /// Builds the `fetch` tool.
    pub fn tools(&self) -> Result<Vec<Tool>, ToolsError> {
        let guard = Guard::new(&self.allow_hosts).map_err(|problem| ToolsError::config("fetch", problem))?;
        let guard = (!self.allow_private).then_some(guard);
        let fetcher = Arc::new(Fetcher { config: self.clone(), guard, client: LazyClient::default() });
        let handler = move |request: Request| fetcher.clone().fetch(request);
        let tool = Tool::read("fetch", "Gets the text of a web page.", handler).configure(|spec| {
            (spec.untrusted, spec.vouches) = (true, true);
            spec.url_params = vec!["url".into()];
            spec.timeout = spec.timeout.max(Duration::from_millis(self.timeout_ms));
        });
        Ok(vec![tool])
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Request {
    /// An http or https address.
    url: String,
    /// Also list the page's links.
    #[serde(default)]
    links: bool,
}

#[derive(Serialize, JsonSchema)]
struct Fetched {
    /// The address after any redirects.
    url: String,
    title: String,
    text: String,
    /// Whether `text` was cut short.
    truncated: bool,
    links: Vec<String>,
}

struct Fetcher {
    config: FetchConfig,
    guard: Option<Guard>,
    client: LazyClient,
}

struct Download {
    url: Url,
    content_type: String,
    body: Vec<u8>,
}

impl Fetcher {
    async fn fetch(self: Arc<Self>, request: Request) -> Result<Fetched, ToolError> {
        let url = http::web_url(&request.url).map_err(ToolError::failed)?;
        let timeout = Duration::from_millis(self.config.timeout_ms);
        let download = tokio::time::timeout(timeout, self.download(url))
            .await
            .map_err(|_| ToolError::timed_out(timeout))??;
        blocking(move || {
            let page = download.page().map_err(|cause| unreadable(&download.url, &cause))?;
            let text = first_chars(&page.text, self.config.max_chars);
            Ok(Fetched {
                links: if request.links { absolute_links(&download.url, &page.links) } else { Vec::new() },
                url: download.url.into(),
                title: first_chars(&page.title, 500).to_owned(),
                truncated: text.len() < page.text.len(),
                text: text.to_owned(),
            })
        })
        .await
    }

    async fn download(&self, url: Url) -> Result<Download, ToolError> {
        if let Some(guard) = &self.guard {
            guard.check_url(&url).map_err(ToolError::failed)?;
        }
        let client = self.client.get(|client| {
            let client = client.referer(false);
            self.guard.iter().fold(client, |client, guard| guard.install(client))
        })?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let failure = |error: reqwest::Error| {
            let refused = http::chain(&error).find_map(|cause| cause.downcast_ref::<Refused>());
            refused
                .map(|refused| ToolError::failed(refused.clone()))
                .unwrap_or_else(|| http::request_error(&host, Effect::Read, error))
        };
        let request = client.get(url).header(ACCEPT, "text/html, text/*;q=0.9, */*;q=0.5");
        let response = request.send().await.map_err(failure)?;

        let url = response.url().clone();
        if !response.status().is_success() {
            let message = format!("{url} answered HTTP {}", response.status());
            return Err(http::status_error(Effect::Read, response.status(), response.headers(), message));
        }
        let header =
            |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let content_type = header(CONTENT_TYPE).to_ascii_lowercase();
        if !is_text(&content_type) {
            return Err(unreadable(&url, &format!("it is {content_type}, not text")));
        } else if matches!(header(CONTENT_ENCODING), "gzip" | "deflate" | "br" | "zstd") {
            return Err(unreadable(&url, "the server compressed it without being asked"));
        }
        let limit = self.config.max_bytes;
        let body = http::body(response, limit).await.map_err(failure)?;
        let too_large =
            || unreadable(&url, &format!("it is larger than {limit} bytes (`max_bytes` in [fetch])"));
        Ok(Download { body: body.ok_or_else(too_large)?, url, content_type })
    }
}

impl Download {
    fn page(&self) -> Result<Page, String> {
        let is_html = self.content_type.contains("html")
            || self.content_type.is_empty() && self.body.trim_ascii_start().starts_with(b"<");
        let encoding = declared_encoding(self.content_type.as_bytes())
            .or_else(|| declared_encoding(&self.body).filter(|_| is_html));
        let (text, _, _) = encoding.unwrap_or(UTF_8).decode(&self.body);
        match text {
            text if is_html => Page::from_html(&text),
            text if text.contains('\0') => Err("it is not text".into()),
            text => Ok(Page { text: text.into_owned(), ..Page::default() }),
        }
    }
}

fn is_text(content_type: &str) -> bool {
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    media_type.is_empty()
        || media_type.starts_with("text/")
        || ["json", "xml", "yaml", "toml", "javascript"].iter().any(|kind| media_type.ends_with(kind))
}

fn unreadable(url: &Url, cause: &str) -> ToolError {
    ToolError::failed(format!("cannot read {url}: {cause}"))
}

fn absolute_links(page: &Url, links: &[String]) -> Vec<String> {
    let mut seen = HashSet::from([page.clone()]);
    let urls = links.iter().filter_map(|link| page.join(link.split('#').next()?).ok());
    urls.filter(|url| matches!(url.scheme(), "http" | "https") && seen.insert(url.clone()))
        .take(MAX_LINKS)
        .map(String::from)
        .collect()
}
