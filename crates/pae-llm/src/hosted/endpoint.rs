//! Where a model's requests go, and which key goes with them.

use pae_core::text::Secrets;
use reqwest::Url;

use super::Provider;
use crate::{ConfigError, ModelConfig, http};

/// The key for servers that are not the provider's own.
const OTHER_SERVER_KEY: &str = "PAE_API_KEY";

pub(super) struct Endpoint {
    pub(super) url: Url,
    pub(super) key: Option<String>,
    /// Whether the server is the provider's own.
    pub(super) is_official: bool,
    /// Where the key came from, or should be put.
    key_variable: String,
}

impl Endpoint {
    pub(super) fn resolve(
        provider: &Provider,
        model: &str,
        config: &ModelConfig,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let inherited = provider.base_url_variable.and_then(&env);
        let base = match (&config.base_url, &inherited) {
            (Some(url), _) => http::parse_base_url(url)?,
            (None, Some(address)) => complete_address(address, provider)?,
            (None, None) => http::parse_base_url(provider.base_url)?,
        };
        let host = base.host_str().unwrap_or_default();
        let is_official = base.scheme() == "https"
            && provider.domain.is_some_and(|domain| host == domain || host.ends_with(&format!(".{domain}")));

        // The provider's variable is meant for this server if it is the provider's, or on this machine, or
        // named by the variable that the provider's clients pair with it, or if there is no hosted service.
        let is_meant = http::is_loopback(&base) || config.base_url.is_none() || provider.domain.is_none();
        let variables = match &config.api_key_env {
            Some(variable) => vec![variable.as_str()],
            None if is_official => provider.key_variables.to_vec(),
            None if is_meant => [&[OTHER_SERVER_KEY], provider.key_variables].concat(),
            None => vec![OTHER_SERVER_KEY],
        };
        let found = variables.iter().find_map(|variable| Some((*variable, env(variable)?)));
        let variable = found.as_ref().map_or(variables[0], |(variable, _)| variable).to_owned();
        let key = found.map(|(_, key)| key);
        match &key {
            None if is_official || config.api_key_env.is_some() => {
                return Err(ConfigError::MissingKey { spec: config.spec.clone(), variable });
            }
            Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') => {
                return Err(ConfigError::MalformedKey { variable });
            }
            _ => {}
        }

        let target = provider.protocol.path(base.path().trim_end_matches('/'), model);
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let query: Vec<_> = base.query().into_iter().chain([query]).filter(|part| !part.is_empty()).collect();
        let mut url = base.clone();
        url.set_path(path);
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(Self { url, key, is_official, key_variable: variable })
    }

    pub(super) fn key_advice(&self) -> String {
        match self.key {
            Some(_) => format!("check the key in {}", self.key_variable),
            None => format!("no key was sent: set {}", self.key_variable),
        }
    }

    /// `message` without the key or the URL's credentials, which servers do quote back.
    pub(super) fn scrub(&self, message: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add_url(self.url.as_str());
        self.key.iter().for_each(|key| secrets.add(key));
        secrets.redact(message)
    }
}

/// Reads a URL, or an address without a scheme and perhaps a port, as `OLLAMA_HOST` often is.
fn complete_address(address: &str, provider: &Provider) -> Result<Url, ConfigError> {
    if address.contains("://") {
        return http::parse_base_url(address);
    }
    let usual = http::parse_base_url(provider.base_url)?;
    let has_port =
        address.rsplit_once(':').is_some_and(|(_, port)| port.starts_with(|c: char| c.is_ascii_digit()));
    let mut url = http::parse_base_url(&format!("{}://{address}", usual.scheme()))?;
    if !has_port {
        // Fails only for URLs without a host, which HTTP ones are not.
        let _ = url.set_port(usual.port());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The URL and the key, or the error. Nothing is contacted.
    fn resolve(config: &ModelConfig, variables: &[(&str, &str)]) -> String {
        let (provider, model) = config.spec.split_once(':').unwrap();
        let env =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        match Endpoint::resolve(Provider::named(provider).unwrap(), model, config, env) {
            Ok(endpoint) => format!("{} {}", endpoint.url, endpoint.key.unwrap_or("-".into())),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_key_goes_only_where_it_is_meant_to() {
        let openai = ModelConfig::new("openai:m");
        let at = |url: &str| openai.clone().base_url(url);
        let own = [("OPENAI_API_KEY", "own")];
        let both = [own[0], ("PAE_API_KEY", "other")];
        assert_eq!(resolve(&openai, &both), "https://api.openai.com/v1/chat/completions own");
        assert_eq!(resolve(&at("https://a.example/v1"), &own), "https://a.example/v1/chat/completions -");
        assert_eq!(
            resolve(&at("https://a.example/v1"), &both),
            "https://a.example/v1/chat/completions other"
        );
        assert!(resolve(&at("https://api.openai.com.example"), &own).ends_with(" -"));
        assert!(resolve(&at("http://api.openai.com"), &own).ends_with(" -"));
        assert!(resolve(&at("http://localhost:1"), &own).ends_with(" own"));
        assert!(resolve(&at("https://a.example").api_key_env("OPENAI_API_KEY"), &both).ends_with(" own"));
        let paired = [own[0], ("OPENAI_BASE_URL", "https://b.example/v1")];
        assert_eq!(resolve(&openai, &paired), "https://b.example/v1/chat/completions own");
    }

    #[test]
    fn a_missing_or_broken_key_names_its_variable() {
        let config = ModelConfig::new("deepseek:m");
        let missing = resolve(&config, &[("OPENAI_API_KEY", "own")]);
        assert_eq!(missing, "`deepseek:m` needs a key: set the environment variable DEEPSEEK_API_KEY");
        let broken = resolve(&config, &[("DEEPSEEK_API_KEY", "top\nsecret")]);
        assert!(broken.contains("DEEPSEEK_API_KEY") && !broken.contains("secret"), "{broken}");
    }

    #[test]
    fn base_urls_are_taken_as_people_write_them() {
        for (spec, base, url) in [
            ("openai:m", "http://h/v1/", "http://h/v1/chat/completions"),
            ("openai:m", "http://h/v1/chat/completions?v=1", "http://h/v1/chat/completions?v=1"),
            ("anthropic:m", "http://h/v1", "http://h/v1/messages"),
            ("ollama:m:7b", "http://h/v1", "http://h/api/chat"),
            ("gemini:models/m", "http://h", "http://h/v1beta/models/m:streamGenerateContent?alt=sse"),
        ] {
            assert_eq!(resolve(&ModelConfig::new(spec).base_url(base), &[]), format!("{url} -"));
        }
        let ollama = ModelConfig::new("ollama:m");
        assert_eq!(resolve(&ollama, &[("OLLAMA_HOST", "box")]), "http://box:11434/api/chat -");
        assert_eq!(resolve(&ollama, &[("OLLAMA_HOST", "box:80")]), "http://box/api/chat -");
        assert!(resolve(&ollama.base_url("localhost:1"), &[]).contains("must start with http://"));
    }
}
