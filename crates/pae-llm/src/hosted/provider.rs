//! The providers that a spec can name.

use super::{
    Protocol,
    anthropic::Anthropic,
    caching::CacheMark,
    dialect::{Dialect, LimitField, OutputMode, ReplyLimit},
    endpoint::Endpoint,
    gemini::Gemini,
    ollama::Ollama,
    openai::OpenAi,
    responses::Responses,
};
use crate::{ModelConfig, OpenAiApi, http, price::Pricing};

pub(crate) struct Provider {
    pub(super) name: &'static str,
    pub(super) protocol: &'static dyn Protocol,
    pub(super) base_url: &'static str,
    /// The variable by which the provider's own clients are pointed elsewhere.
    pub(super) base_url_variable: Option<&'static str>,
    /// The provider's own domain. Servers there need a key.
    pub(super) domain: Option<&'static str>,
    /// Where its key is looked for, in order.
    pub(super) key_variables: &'static [&'static str],
    pub(super) output: OutputMode,
    /// The least context that the server is made to give, where a request can set it.
    pub(super) context_tokens: Option<u32>,
    /// Where people find the names of its models.
    pub(super) model_list: Option<&'static str>,
}

const fn provider(
    name: &'static str,
    base_url: &'static str,
    domain: Option<&'static str>,
    key_variables: &'static [&'static str],
) -> Provider {
    Provider {
        name,
        protocol: &OpenAi,
        base_url,
        base_url_variable: None,
        domain,
        key_variables,
        output: OutputMode::Strict,
        context_tokens: None,
        model_list: None,
    }
}

static PROVIDERS: [Provider; 9] = [
    Provider {
        base_url_variable: Some("OPENAI_BASE_URL"),
        model_list: Some("https://developers.openai.com/api/docs/models"),
        ..provider("openai", "https://api.openai.com/v1", Some("openai.com"), &["OPENAI_API_KEY"])
    },
    Provider {
        protocol: &Anthropic,
        base_url_variable: Some("ANTHROPIC_BASE_URL"),
        model_list: Some("https://platform.claude.com/docs/en/about-claude/models/overview"),
        ..provider("anthropic", "https://api.anthropic.com", Some("anthropic.com"), &["ANTHROPIC_API_KEY"])
    },
    Provider {
        protocol: &Gemini,
        model_list: Some("https://ai.google.dev/gemini-api/docs/models"),
        ..provider(
            "gemini",
            "https://generativelanguage.googleapis.com",
            Some("generativelanguage.googleapis.com"),
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        )
    },
    Provider {
        output: OutputMode::Object,
        ..provider("deepseek", "https://api.deepseek.com", Some("deepseek.com"), &["DEEPSEEK_API_KEY"])
    },
    // Only some Qwen models take a schema.
    Provider {
        output: OutputMode::Object,
        ..provider(
            "qwen",
            "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            Some("aliyuncs.com"),
            &["DASHSCOPE_API_KEY"],
        )
    },
    provider("openrouter", "https://openrouter.ai/api/v1", Some("openrouter.ai"), &["OPENROUTER_API_KEY"]),
    // These servers enforce any schema, so a strict mode would only lose constraints.
    Provider {
        output: OutputMode::Schema,
        ..provider("vllm", "http://127.0.0.1:8000/v1", None, &["VLLM_API_KEY"])
    },
    Provider {
        output: OutputMode::Schema,
        ..provider("llamacpp", "http://127.0.0.1:8080/v1", None, &["LLAMA_API_KEY"])
    },
    Provider {
        protocol: &Ollama,
        base_url_variable: Some("OLLAMA_HOST"),
        context_tokens: Some(8192),
        ..provider("ollama", "http://127.0.0.1:11434", Some("ollama.com"), &["OLLAMA_API_KEY"])
    },
];

impl Provider {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn names() -> String {
        PROVIDERS.each_ref().map(|provider| provider.name).join(", ")
    }

    /// What to try first.
    pub(super) fn dialect(&self, model: &str, endpoint: &Endpoint, config: &ModelConfig) -> Dialect {
        // OpenAI's reasoning models refuse the old field; Ollama ignores the new one in silence.
        let is_openai = self.name == "openai" && endpoint.is_official;
        let limit_field = if is_openai { LimitField::MaxCompletionTokens } else { LimitField::MaxTokens };
        // Ollama's cloud enforces no schema.
        let output = if self.is_ollamas_cloud(model, endpoint) { OutputMode::Prompt } else { self.output };
        let mut dialect = Dialect::new(output, limit_field);
        if self.protocol.is_chat_completions() {
            let (api, fits) = (config.api.or(endpoint.named_api()), Responses::takes(&config.extra));
            dialect.responses = api.map_or(is_openai && fits, |api| api == OpenAiApi::Responses);
            dialect.may_switch_to_responses = api.is_none() && fits && !dialect.responses;
        }
        let (mark, is_needed) = match self.name {
            "anthropic" => (CacheMark::Control, true),
            "openai" => (CacheMark::Breakpoint, is_openai || dialect.responses),
            "openrouter" => (CacheMark::Control, model.starts_with("anthropic/")),
            _ => (CacheMark::Control, false),
        };
        dialect.cache = config.prompt_cache.unwrap_or(is_needed).then_some(mark);
        dialect.reasoning_in_history = self.name == "deepseek";
        dialect.reply_limit = if self.name == "anthropic" { ReplyLimit::Long } else { ReplyLimit::Short };
        dialect.sets_context = config.context_tokens.is_some() || self.context_tokens.is_none();
        dialect
    }

    pub(super) fn pricing(&self, model: &str, endpoint: &Endpoint, config: &ModelConfig) -> Pricing {
        if let Some(price) = config.price {
            return Pricing::Fixed(price);
        }
        let is_self_hosted =
            self.base_url.starts_with("http://127.") && !self.is_ollamas_cloud(model, endpoint);
        let url = match http::is_loopback(&endpoint.base) {
            true if is_self_hosted => return Pricing::FREE,
            // A hosted provider's model on this machine is reached through a proxy.
            true => self.base_url.to_owned(),
            false => http::shown(&endpoint.base),
        };
        let tier = config.extra.get("service_tier").and_then(|tier| tier.as_str()).map(str::to_owned);
        Pricing::Listed { url, model: model.trim_start_matches("models/").to_owned(), tier }
    }

    /// A local Ollama passes such models on to its cloud.
    fn is_ollamas_cloud(&self, model: &str, endpoint: &Endpoint) -> bool {
        self.name == "ollama"
            && (endpoint.is_official || model.ends_with("-cloud") || model.ends_with(":cloud"))
    }
}
