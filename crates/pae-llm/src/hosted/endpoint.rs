//! Where a model's requests go, and which key and headers go with them.

use pae_core::text::Secrets;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use super::{Protocol, Provider};
use crate::{ConfigError, ModelConfig, OpenAiApi, config::Source, http};

/// The key for servers that are not the provider's own.
const OTHER_SERVER_KEY: &str = "PAE_API_KEY";
/// A user who sets one of these has given a key.
const KEY_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

pub(super) struct Endpoint {
    pub(super) base: Url,
    /// The key among them.
    pub(super) headers: HeaderMap,
    /// Whether the server is the provider's own.
    pub(super) is_official: bool,
    /// The key, secret headers and the URL's credentials, which servers do quote back.
    pub(super) secrets: Secrets,
    /// What to check if the server refuses the key.
    pub(super) key_advice: String,
}

impl Endpoint {
    pub(super) fn resolve(
        provider: &Provider,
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
        let mut secrets = Secrets::default();
        secrets.add_url(base.as_str());
        let mut endpoint =
            Self { base, headers: HeaderMap::new(), is_official, secrets, key_advice: String::new() };

        for (name, value) in provider.protocol.fixed_headers() {
            endpoint.headers.insert(*name, HeaderValue::from_static(value));
        }
        let own_key_header = config.headers.iter().map(|(name, _)| name).find(|name| is_key_header(name));
        match own_key_header {
            Some(name) if config.api_key.is_none() => {
                endpoint.key_advice = format!("check the header `{name}`")
            }
            _ => endpoint.add_key(provider, config, &env)?,
        }
        for (name, source) in &config.headers {
            endpoint.add_header(&config.spec, name, source, &env)?;
        }
        Ok(endpoint)
    }

    fn add_key(
        &mut self,
        provider: &Provider,
        config: &ModelConfig,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<(), ConfigError> {
        // The provider's variable is meant for this server if it is the provider's, or on this machine, or
        // named by the variable that the provider's clients pair with it, or if there is no hosted service.
        let is_meant =
            http::is_loopback(&self.base) || config.base_url.is_none() || provider.domain.is_none();
        let variables = match &config.api_key {
            Some(Source::Value(key)) => return self.set_key(provider, key.trim(), "`api_key`"),
            Some(Source::Variable(variable)) => vec![variable.as_str()],
            None if self.is_official => provider.key_variables.to_vec(),
            None if is_meant => [&[OTHER_SERVER_KEY], provider.key_variables].concat(),
            None => vec![OTHER_SERVER_KEY],
        };
        match variables.iter().find_map(|variable| Some((variable, env(variable)?))) {
            Some((variable, key)) => self.set_key(provider, &key, variable),
            None if !may_be_shown(variables[0]) => Err(ConfigError::NotAVariable { setting: "api_key_env" }),
            None if self.is_official || config.api_key.is_some() => {
                Err(ConfigError::MissingKey { spec: config.spec.clone(), variable: variables[0].to_owned() })
            }
            None => {
                self.key_advice = format!("no key was sent: set {}", variables[0]);
                Ok(())
            }
        }
    }

    fn set_key(&mut self, provider: &Provider, key: &str, origin: &str) -> Result<(), ConfigError> {
        let (name, value) = match provider.protocol.key_header().filter(|_| !is_vertex(self.base.path())) {
            Some(name) => (name, key.to_owned()),
            None => ("authorization", format!("Bearer {key}")),
        };
        let value =
            secret_value(&value).ok_or_else(|| ConfigError::MalformedKey { variable: origin.to_owned() })?;
        self.headers.insert(name, value);
        self.secrets.add(key);
        self.key_advice = format!("check the key in {origin}");
        Ok(())
    }

    fn add_header(
        &mut self,
        spec: &str,
        name: &str,
        source: &Source,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<(), ConfigError> {
        let refused = |name: &str, reason: String| ConfigError::Header { name: name.to_owned(), reason };
        // Someone may have written the whole header, value and all, as its name.
        let start = name.split([':', ' ', '=']).next().unwrap_or_default();
        let header =
            HeaderName::try_from(name).map_err(|_| refused(start, "its name is not valid".into()))?;
        let value = match source {
            Source::Value(value) => value.trim().to_owned(),
            Source::Variable(variable) => env(variable).ok_or_else(|| match may_be_shown(variable) {
                true => ConfigError::MissingKey { spec: spec.to_owned(), variable: variable.clone() },
                false => ConfigError::NotAVariable { setting: "headers_env" },
            })?,
        };
        let sent = secret_value(&value)
            .ok_or_else(|| refused(name, "its value must be one line of ASCII".into()))?;
        self.headers.insert(header, sent);
        // A value may be `Bearer TOKEN`, and the token may be repeated alone.
        let token = value.rsplit(' ').next().unwrap_or_default();
        match source {
            Source::Value(_) if !is_key_header(name) => self.secrets.consider(name, token),
            _ => self.secrets.add(token),
        }
        Ok(())
    }

    /// The URL of a call to `model`.
    pub(super) fn url(&self, protocol: &dyn Protocol, model: &str) -> Url {
        let target = protocol.path(self.path(), model);
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let query: Vec<_> =
            self.base.query().into_iter().chain([query]).filter(|part| !part.is_empty()).collect();
        let mut url = self.base.clone();
        url.set_path(path);
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        url
    }

    /// The protocol of OpenAI's that the base URL ends in, if any.
    pub(super) fn named_api(&self) -> Option<OpenAiApi> {
        let apis = [("/responses", OpenAiApi::Responses), ("/chat/completions", OpenAiApi::Chat)];
        apis.into_iter().find(|(ending, _)| self.path().ends_with(ending)).map(|(_, api)| api)
    }

    fn path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }
}

/// Whether a base URL's path is that of a publisher's models on Vertex AI, which takes a bearer token.
pub(super) fn is_vertex(path: &str) -> bool {
    path.contains("/projects/") && path.contains("/publishers/")
}

fn is_key_header(name: &str) -> bool {
    KEY_HEADERS.iter().any(|header| header.eq_ignore_ascii_case(name))
}

/// Whether `variable` is made of words, as names are, and so is not a key that was pasted in a name's place.
fn may_be_shown(variable: &str) -> bool {
    let is_word = |word: &str| {
        word.len() < 16 && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
    };
    variable.split('_').all(is_word)
}

/// `text` as a header's value that no log shows.
fn secret_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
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
    use super::{super::Responses, *};

    /// The URL and the key, or the error. Nothing is contacted.
    fn resolve(config: &ModelConfig, variables: &[(&str, &str)]) -> String {
        let (provider, model) = config.spec.split_once(':').unwrap();
        let env =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        let provider = Provider::named(provider).unwrap();
        match Endpoint::resolve(provider, config, env) {
            Ok(endpoint) => {
                let is_responses = provider.dialect(model, &endpoint, config).responses;
                let url = endpoint.url(if is_responses { &Responses } else { provider.protocol }, model);
                let key = endpoint.headers.get("authorization").map(|value| value.to_str().unwrap());
                format!("{url} {}", key.unwrap_or("-").trim_start_matches("Bearer "))
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_key_goes_only_where_it_is_meant_to() {
        let openai = ModelConfig::new("openai:m");
        let at = |url: &str| openai.clone().base_url(url);
        let own = [("OPENAI_API_KEY", "own")];
        let both = [own[0], ("PAE_API_KEY", "other")];
        assert_eq!(resolve(&openai, &both), "https://api.openai.com/v1/responses own");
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
    fn openai_is_spoken_to_in_chat_completions_only_for_a_reason() {
        let openai = ModelConfig::new("openai:m").api_key("given");
        for (config, path) in [
            (openai.clone().extra("reasoning_effort", "low"), "responses"),
            (openai.clone().extra("seed", 1), "chat/completions"),
            (openai.clone().api(OpenAiApi::Chat), "chat/completions"),
            (openai.base_url("https://api.openai.com/v1/chat/completions"), "chat/completions"),
        ] {
            assert_eq!(resolve(&config, &[]), format!("https://api.openai.com/v1/{path} given"));
        }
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
