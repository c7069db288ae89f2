//! A REST service's operations as tools, from its OpenAPI 3 or Swagger 2.0 document.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use pae_tools::openapi::ApiConfig;
//!
//! # let folder = tempfile::tempdir()?;
//! # let base = folder.path();
//! # std::fs::write(base.join("openapi.yaml"), "openapi: 3.1.0\npaths: {/orders: {get: {operationId: listOrders}}}")?;
//! let shop = ApiConfig::new("openapi.yaml", "http://127.0.0.1:8000");
//! let tools = shop.tools("shop", base).await?;
//! assert_eq!(tools[0].spec().name, "shop_listOrders");
//! # Ok(())
//! # }
//! ```

mod body;
mod document;
mod encode;
mod file;
mod names;
mod operation;
mod paging;
mod parameter;
mod request;
mod schema;
mod service;
mod yaml;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::Path,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use pae_core::{Effect, Tool, text::Secrets};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderValue},
};
use serde::Deserialize;

use self::{document::Document, names::Namer, operation::Operation, schema::Schemas, service::Service};
use crate::{
    Loaded, ToolsError,
    server::Server,
    support::{
        Hidden,
        http::{self, LazyClient},
        paths,
    },
};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// An `[api.NAME]` table: one service, and the document that describes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ApiConfig {
    /// The document, in JSON or YAML: a file, or an `http` or `https` URL.
    pub spec: String,
    /// Where every request goes. The hosts that the document names are never contacted.
    pub base_url: String,
    /// The environment variable that holds a bearer token.
    pub token_env: Option<String>,
    /// The user's name for basic authentication.
    pub username: Option<String>,
    /// The environment variable that holds the password for basic authentication.
    pub password_env: Option<String>,
    /// Headers with fixed values that are no secret, such as an API's version.
    pub headers: BTreeMap<String, String>,
    /// Headers, each with the environment variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// The header in which the service honours an idempotency key. With it, writes are `idempotent`.
    pub idempotency_header: Option<String>,
    /// What goes before each tool's name. The API's name and `_` by default.
    pub prefix: Option<String>,
    /// The operations to offer, by name, tag or route; `*` stands for any text. All by default.
    pub only: Option<Vec<String>>,
    /// Treat the service's results as trusted.
    pub trust: bool,
    /// Let plans use fields of an object that the document does not list.
    pub extra_fields: bool,
    #[serde(skip)]
    token: Option<Hidden>,
}

impl ApiConfig {
    /// The service at `base_url`, which the file or URL `spec` describes.
    pub fn new(spec: impl Into<String>, base_url: impl Into<String>) -> Self {
        Self { spec: spec.into(), base_url: base_url.into(), ..Self::default() }
    }

    /// Sets a bearer token that does not come from the environment.
    #[must_use]
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(Hidden(token.into()));
        self
    }

    /// Builds the tools of the API called `name`, in the document's order. A relative `spec` counts from `base`.
    ///
    /// The operations that cannot be tools are listed, with the reasons, in the first tool's
    /// [`setup_notes`](pae_core::ToolSpec::setup_notes).
    pub async fn tools(&self, name: &str, base: &Path) -> Result<Vec<Tool>, ToolsError> {
        let load = async {
            let service = self.service(name)?;
            let bytes = self.read_spec(base, &service).await?;
            let (config, name) = (self.clone(), name.to_owned());
            crate::blocking(move || {
                let document = Document::parse(&bytes).map_err(|problem| format!("`spec`: {problem}"))?;
                config.build(&name, &document, service)
            })
            .await
        };
        load.await.map_err(|problem| ToolsError::config(&format!("api.{name}"), problem))
    }

    fn build(&self, name: &str, document: &Document, mut service: Service) -> Result<Vec<Tool>, String> {
        if let Some(path) = document.relative_server().filter(|_| service.base.path() == "/") {
            service.base.set_path(path);
        }
        let service = Arc::new(service);
        let prefix = self.prefix(name);
        let (mut namer, mut schemas) = (Namer::new(&prefix), Schemas::new(document, !self.extra_fields));
        let mut unused: Vec<&String> = self.only.iter().flatten().collect();
        let (mut tools, mut left_out) = (Vec::new(), Vec::new());
        for (path, entries) in document.paths() {
            let entries = entries.unwrap_or_else(|reason| {
                left_out.push(format!("{path}: {reason}"));
                Vec::new()
            });
            for entry in entries {
                // Named before it is selected, so that `only` changes no name.
                let name = namer.name(&entry);
                let selects = |pattern: &String| names::selects(pattern, &entry, &name, &prefix);
                if self.only.as_ref().is_some_and(|only| !only.iter().any(selects)) {
                    continue;
                }
                unused.retain(|pattern| !selects(pattern));
                match Operation::read(document, &entry, &name, &service, &mut schemas) {
                    Ok((operation, mut spec)) => {
                        spec.untrusted = !self.trust;
                        tools.push(service.tool(operation, spec));
                    }
                    Err(reason) => left_out.push(format!("{name} ({}): {reason}", entry.route())),
                }
            }
        }
        if let Some(pattern) = unused.first() {
            return Err(format!(
                "`only` holds `{pattern}`, which is no operation's name, tag or route; \
                 without `only`, `pae tools` lists them"
            ));
        }
        with_note(name, tools, &left_out, schemas.unread())
    }

    fn service(&self, name: &str) -> Result<Service, String> {
        if self.spec.trim().is_empty() || self.base_url.trim().is_empty() {
            return Err(
                "give `spec`, the OpenAPI document, and `base_url`, the address of the service".into()
            );
        }
        let base = http::web_url(&self.base_url).map_err(|problem| problem.replace("`url`", "`base_url`"))?;
        if !base.username().is_empty() || base.password().is_some() {
            return Err("`base_url` must hold no user or password; give `username` and `password_env`".into());
        }
        let mut secrets = Secrets::default();
        base.query_pairs().for_each(|(name, value)| secrets.consider(&name, &value));
        let mut headers = http::secret_headers(self.token_env.as_deref(), &self.headers_env, &mut secrets)?;
        for (header, text) in &self.headers {
            let value =
                HeaderValue::try_from(text).map_err(|_| format!("`headers.{header}` cannot be sent"))?;
            headers.insert(http::header_name(header, "headers")?, value);
        }
        for authorization in self.authorizations(&mut secrets)? {
            secrets.add(authorization.rsplit(' ').next().unwrap_or_default());
            if headers.insert(AUTHORIZATION, http::secret_value(authorization, "the credential")?).is_some() {
                return Err("give either a token or a `username`, not both".into());
            }
        }
        let idempotency_header =
            self.idempotency_header.as_deref().map(|header| http::header_name(header, "idempotency_header"));
        Ok(Service {
            peer: format!("the API `{name}`"),
            base,
            headers,
            idempotency_header: idempotency_header.transpose()?,
            secrets,
            client: LazyClient::default(),
        })
    }

    /// The values for `Authorization` that do not come from `token_env`.
    fn authorizations(&self, secrets: &mut Secrets) -> Result<Vec<String>, String> {
        let basic = match (&self.username, &self.password_env) {
            (Some(user), Some(variable)) => {
                Some(format!("{user}:{}", secrets.read(variable, "password_env")?))
            }
            (None, None) => None,
            _ => return Err("`username` and `password_env` go together".into()),
        };
        let basic = basic.map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair)));
        Ok(self.token.iter().map(|token| format!("Bearer {}", token.0.trim())).chain(basic).collect())
    }

    async fn read_spec(&self, base: &Path, service: &Service) -> Result<Vec<u8>, String> {
        if let Ok(url) = http::web_url(&self.spec) {
            return download(url, service).await.map_err(|problem| format!("`spec`: {problem}"));
        }
        let (path, mut bytes) = (paths::resolve(base, self.spec.as_ref()), Vec::new());
        File::open(&path)
            .and_then(|file| file.take(document::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("`spec` is {}, which cannot be read: {error}", path.display()))?;
        if bytes.len() > document::MAX_BYTES {
            return Err(format!("`spec` is larger than {} MiB", document::MAX_BYTES >> 20));
        }
        Ok(bytes)
    }
}

#[async_trait]
impl Server for ApiConfig {
    fn prefix(&self, name: &str) -> String {
        names::plain(&self.prefix.clone().unwrap_or_else(|| format!("{name}_")))
    }

    async fn load(&self, name: &str, base: &Path, _: &Path) -> Result<Loaded, ToolsError> {
        Ok(Loaded { tools: self.tools(name, base).await?, ..Loaded::default() })
    }
}

/// Tells `pae tools` how many operations are tools, why the others are not, and which schemas could not be read.
fn with_note(
    name: &str,
    mut tools: Vec<Tool>,
    left_out: &[String],
    unread: &BTreeSet<String>,
) -> Result<Vec<Tool>, String> {
    let mut reasons: String = left_out.iter().map(|reason| format!("\nleft out {reason}")).collect();
    if let Some(first) = unread.first() {
        reasons +=
            &format!("\nschemas that cannot be read allow anything ({} in all): {first}", unread.len());
    }
    let (offered, all) = (tools.len(), tools.len() + left_out.len());
    let first = tools.first_mut().ok_or_else(|| format!("no operation can be a tool{reasons}"))?;
    let note = format!("[api.{name}] {offered} of {all} operations are tools{reasons}");
    *first = first.clone().configure(|spec| spec.setup_notes.push(note));
    Ok(tools)
}

/// A document on the service's own host is asked for with its credentials, and any other without.
async fn download(url: Url, service: &Service) -> Result<Vec<u8>, String> {
    let peer = url.origin().ascii_serialization();
    let is_own = url.origin() == service.base.origin();
    let client = if is_own { service.client() } else { LazyClient::default().get(|client| client) };
    let request = client.map_err(|error| error.to_string())?.get(url).timeout(DOWNLOAD_TIMEOUT);
    let reply = http::send(&peer, Effect::Read, request, document::MAX_BYTES)
        .await
        .map_err(|error| error.to_string())?;
    if !reply.status.is_success() {
        return Err(format!("{peer} answered {}", reply.status));
    }
    Ok(reply.body)
}
