//! Why settings give no model.

use crate::{EXAMPLE_MODEL, hosted::Provider};

/// Why a [`ModelConfig`](crate::ModelConfig) gives no model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The spec is not `PROVIDER:MODEL`, or the provider is unknown.
    #[error(
        "`{spec}` is not a model spec: write PROVIDER:MODEL, such as `{EXAMPLE_MODEL}`; the providers are {}, local",
        Provider::names()
    )]
    #[non_exhaustive]
    Spec {
        /// What was given.
        spec: String,
    },
    /// The key is not in the environment.
    #[error("`{spec}` needs a key: set the environment variable {variable}")]
    #[non_exhaustive]
    MissingKey {
        /// The model that needs it.
        spec: String,
        /// Where it was looked for.
        variable: String,
    },
    /// The key cannot be put in a header.
    #[error("the key in {variable} holds a line break or another character that no key has")]
    #[non_exhaustive]
    MalformedKey {
        /// Where it came from.
        variable: String,
    },
    /// A setting that names an environment variable names none that is set. It is not quoted, as it may be a key.
    #[error("`{setting}` must be the name of an environment variable that is set, not the secret itself")]
    #[non_exhaustive]
    NotAVariable {
        /// Which setting.
        setting: &'static str,
    },
    /// A header cannot be sent. Its value is not quoted, since it may hold credentials.
    #[error("the header `{name}` cannot be sent: {reason}")]
    #[non_exhaustive]
    Header {
        /// Its name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The base URL cannot be used. It is not quoted, since it may hold credentials.
    #[error("the base URL is not valid ({reason}): write one such as http://127.0.0.1:8080/v1")]
    #[non_exhaustive]
    BaseUrl {
        /// What is wrong with it.
        reason: String,
    },
    /// A setting makes no sense.
    #[error("{setting} must be {range}")]
    #[non_exhaustive]
    OutOfRange {
        /// Which one.
        setting: &'static str,
        /// What it may be.
        range: &'static str,
    },
    /// A `local:` spec names nothing that could be a model.
    #[error("`{name}` is no file or folder here, nor a hub name such as HuggingFaceTB/SmolLM2-1.7B-Instruct")]
    #[non_exhaustive]
    NoSuchModel {
        /// What follows `local:`.
        name: String,
    },
    /// A `local:` spec was given to a build without the embedded model.
    #[error("`local:` models need the cargo feature `local`, which this build lacks")]
    LocalDisabled,
}
