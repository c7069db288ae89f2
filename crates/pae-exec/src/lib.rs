//! The tokio runner of pae. An [`Engine`] drives the state machine of `pae-core`: it calls tools, consults
//! planners, meters models and keeps the journal. It knows no prompt, no provider and no particular tool.
//!
//! ```
//! use pae_core::{PlanDraft, Tool, ToolError};
//! use pae_exec::Engine;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Double {
//!     n: i64,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let double = Tool::read("double", "Doubles a number.", |args: Double| async move { Ok::<_, ToolError>(args.n * 2) });
//! let plan = PlanDraft::parse(
//!     r#"{"steps": [{"id": "a", "tool": "double", "params": {"n": 3}},
//!                   {"id": "b", "tool": "double", "params": {"n": "${a.result}"}}],
//!         "output": "${b.result}"}"#,
//! )?;
//! let report = Engine::builder().tool(double).build()?.run(plan).await?;
//! assert_eq!(report.answer(), "12");
//! # Ok(())
//! # }
//! ```

mod builder;
mod driver;
mod engine;
mod error;
mod handle;
mod job;
mod journal;
mod recall;
mod replay;
mod resolver;
mod runs;
mod seen;
mod services;
mod shared;
mod stored;
mod time_zone;

pub use builder::EngineBuilder;
pub use engine::{Engine, TypedReport};
pub use error::{BuildError, Error};
pub use handle::{Canceller, RunHandle};
pub use job::{Job, Resume, Retry};
pub use journal::MemoryJournal;
#[cfg(feature = "postgres")]
pub use journal::PostgresJournal;
#[cfg(feature = "sqlite")]
pub use journal::SqliteJournal;
pub use replay::{Difference, Recording, Replay};
pub use resolver::JsonPathResolver;
pub use runs::{EventStream, Runs};
pub use services::{Services, Turn};
pub use time_zone::TimeZone;
