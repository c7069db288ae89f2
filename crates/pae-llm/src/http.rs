//! What all HTTP use shares: base URLs, clients, and errors that give no secret away.

use std::{error::Error, net::IpAddr, time::Duration};

use pae_core::{ModelError, ModelErrorKind};
use reqwest::{Client, ClientBuilder, Url};

use crate::ConfigError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The value of an environment variable, unless it is blank.
pub(crate) fn env(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn parse_base_url(text: &str) -> Result<Url, ConfigError> {
    let url = Url::parse(text.trim()).map_err(|error| ConfigError::BaseUrl { reason: error.to_string() })?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(ConfigError::BaseUrl { reason: "it must start with http:// or https://".into() }),
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// A client for the server at `url`. Building one reads the system's root certificates, so do it late.
pub(crate) fn client(
    url: &Url,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client, ModelError> {
    let mut builder = Client::builder()
        .user_agent(concat!("pae/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    adjust(builder).build().map_err(|error| {
        ModelError::new(ModelErrorKind::Invalid, format!("cannot set up HTTP: {}", causes(&error)))
    })
}

/// `url` without its credentials and query.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// A failure to reach the server at `url`, or to hear it out.
pub(crate) fn lost(url: &Url, error: reqwest::Error) -> ModelError {
    let what = if error.is_connect() { "cannot reach" } else { "lost the connection to" };
    let causes = causes(&error.without_url());
    // An untrusted certificate stays untrusted, however often it is tried.
    let kind =
        if causes.contains("certificate") { ModelErrorKind::Invalid } else { ModelErrorKind::Transient };
    ModelError::new(kind, format!("{what} {}: {causes}", shown(url)))
}

/// The innermost cause: the layers above it only say that a request failed.
fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
