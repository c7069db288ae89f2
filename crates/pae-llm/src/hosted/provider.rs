//! The providers that a spec can name.

use super::{
    Protocol,
    anthropic::Anthropic,
    dialect::{Dialect, LimitField, OutputMode},
    gemini::Gemini,
    ollama::Ollama,
    openai::OpenAi,
};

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
    pub(super) context_tokens: Option<u32>,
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
    }
}

static PROVIDERS: [Provider; 9] = [
    Provider {
        base_url_variable: Some("OPENAI_BASE_URL"),
        ..provider("openai", "https://api.openai.com/v1", Some("openai.com"), &["OPENAI_API_KEY"])
    },
    Provider {
        protocol: &Anthropic,
        base_url_variable: Some("ANTHROPIC_BASE_URL"),
        ..provider("anthropic", "https://api.anthropic.com", Some("anthropic.com"), &["ANTHROPIC_API_KEY"])
    },
    Provider {
        protocol: &Gemini,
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
    pub(super) fn dialect(&self, is_official: bool) -> Dialect {
        // OpenAI's reasoning models refuse the old field; Ollama ignores the new one in silence.
        let is_openai = self.name == "openai" && is_official;
        Dialect::new(
            self.output,
            if is_openai { LimitField::MaxCompletionTokens } else { LimitField::MaxTokens },
        )
    }
}
