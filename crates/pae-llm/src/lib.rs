//! Language models for pae: OpenAI and compatible servers, Anthropic, Gemini, Ollama, a model that runs in
//! process (feature `local`), and a scripted one for tests.
//!
//! [`ModelConfig`] turns a spec, `PROVIDER:MODEL`, into a [`pae_core::Model`]. Adapters classify
//! errors and leave retrying to the run.
//!
//! ```
//! use pae_core::{Message, Model, ModelRequest, ModelRole};
//! use pae_llm::{ModelConfig, ScriptedModel};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Nothing is contacted until the first call.
//! let real = ModelConfig::new("ollama:qwen3").context_tokens(16_384).connect()?;
//! assert_eq!(real.name(), "ollama:qwen3");
//!
//! let scripted = ScriptedModel::new().on_prompt("France", "Paris");
//! let request = ModelRequest::new(ModelRole::Step, vec![Message::User("The capital of France?".into())]);
//! let reply = scripted.complete(&request, &mut |piece| print!("{piece}")).await?;
//! assert_eq!(reply.text, "Paris");
//! # Ok(())
//! # }
//! ```

mod config;
mod error;
mod hosted;
mod http;
#[cfg(feature = "local")]
mod local;
mod options;
mod price;
mod prompt;
mod prompted_tools;
mod reasoning;
mod schema;
mod scripted;

pub use config::{ModelConfig, OpenAiApi, Preparation};
pub use error::ConfigError;
pub use hosted::EXAMPLE_MODEL;
pub use options::ModelOptions;
pub use price::Price;
pub use scripted::{ScriptedModel, ScriptedReply};

/// Twelve hex digits that tell `text` from others, and are the same in every release.
fn digest(text: &str) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(text)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Passes `piece` on, unless it is empty.
fn emit(on_text: pae_core::TextSink<'_>, piece: &str) {
    if !piece.is_empty() {
        on_text(piece);
    }
}
