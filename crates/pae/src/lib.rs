//! A plan-and-execute agent engine. A model writes the whole plan as a graph of tool calls; pae checks it like a
//! program, runs it in parallel, re-plans when reality disagrees, survives crashes without repeating a side effect,
//! and writes the answer.
//!
//! This crate is a builder and re-exports. Start at [`Agent::builder`]; what an agent can do is listed under
//! [`Engine`].
//!
//! ```
//! use pae::{Agent, ScriptedModel, Tool, ToolError};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Lookup {
//!     /// The number printed on the receipt.
//!     order: u64,
//! }
//!
//! # #[cfg(not(feature = "planner"))] fn main() {}
//! # #[cfg(feature = "planner")]
//! # #[tokio::main]
//! # async fn main() -> Result<(), pae::BoxError> {
//! let status = Tool::read("order_status", "Finds where an order is.", |args: Lookup| async move {
//!     Ok::<_, ToolError>(format!("order {} has shipped", args.order))
//! });
//! // A script stands in for a real model, such as "ollama:qwen3".
//! let model = ScriptedModel::new()
//!     .reply(r#"{"steps": [{"id": "a", "tool": "order_status", "params": {"order": 1042}}]}"#)
//!     .reply("It has shipped.");
//! let agent = Agent::builder().model(model).tool(status).build()?;
//! let report = agent.run("Where is order 1042?").await?;
//! assert_eq!(*report.steps[0].result, "order 1042 has shipped");
//! assert_eq!(report.answer(), "It has shipped.");
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `planner` | yes | The model-backed planners, monitor, synthesizer and model steps |
//! | `sqlite` | yes | The journal that survives crashes |
//! | `postgres` | no | The journal that several machines share |
//! | `local` | no | `local:` models, which run in process |
//! | `crm`, `hubspot`, `search`, `fetch`, `shell`, `files`, `mcp`, `openapi`, `db`, `all-tools` | no | The modules of [`tools`] |

mod agent;
mod replay;
#[cfg(feature = "planner")]
mod stock;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod store;

pub use agent::{Agent, AgentBuilder, BuildError, IntoModel};
pub use pae_core::{
    Action, Answer, AnsweredRequest, Approval, Attempt, BoxError, Catalog, CatalogError, CheckOptions,
    Context, DetailedAnswer, Digest, Effect, EffectRule, Event, EventKind, FailureKind, Findings,
    FinishReason, Handler, Journal, JournalError, Judgement, Material, Memo, Message, Model, ModelCall,
    ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole, Monitor, Notice,
    Observation, Occasion, OpenRequest, PlainSteps, Plan, PlanDraft, PlanRequest, Planner, Problem,
    ProblemKind, Problems, Progress, Proposal, Rejection, Repeat, ReplanPolicy, Report, Request,
    RequestFilter, RequestId, RequestKind, Revision, RevisionKind, RunFilter, RunId, RunKey, RunKind, RunLog,
    RunStatus, RunSummary, RunTime, Scope, SeenResult, StepDraft, StepId, StepReport, StepStatus,
    Synthesizer, TextSink, Tokens, Tool, ToolCall, ToolError, ToolErrorKind, ToolOffer, ToolOverride,
    ToolSpec, Usage, Usd, Verdict, abridge, async_trait, check_value, json_in_text,
    run::{Limits, Record, Settings, SettingsChange, Strategy},
    schema_of,
};
#[cfg(feature = "postgres")]
pub use pae_exec::PostgresJournal;
#[cfg(feature = "sqlite")]
pub use pae_exec::SqliteJournal;
pub use pae_exec::{
    Canceller, Difference, Engine, Error, EventStream, Job, MemoryJournal, Recording, Replay, Resume, Retry,
    RunHandle, Runs, TimeZone, TypedReport,
};
pub use pae_llm::{
    ConfigError, EXAMPLE_MODEL, ModelConfig, ModelOptions, OpenAiApi, Preparation, Price, ScriptedModel,
    ScriptedReply,
};
#[cfg(feature = "planner")]
pub use pae_planner::{
    GuidedPlanner, ModelMonitor, ModelSynthesizer, PromptError, Prompts, ReactPlanner, WholePlanner,
    extract_json, extract_plan,
};
/// The built-in tools, and the CRM, search, shell, file, MCP, REST API and database tools, each behind its feature.
pub use pae_tools as tools;
#[cfg(feature = "planner")]
pub use stock::PlannerKind;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use store::store_url;
