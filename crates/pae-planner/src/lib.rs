//! The parts of pae that prompt a model: three planners, a monitor, a synthesizer and the `llm` tool.
//!
//! They reach a model only through the [`Context`](pae_core::Context) of their call, so this crate knows no
//! provider and no executor. The same request always gives the same prompt, which lets a resumed run reuse the
//! replies that it has paid for.
//!
//! ```
//! use pae_core::{
//!     Action, Catalog, Context, Model, ModelError, ModelReply, ModelRequest, PlanRequest, Planner, TextSink,
//!     ToolSpec, async_trait,
//! };
//! use pae_planner::WholePlanner;
//!
//! /// Stands in for a real model.
//! struct Scripted;
//!
//! #[async_trait]
//! impl Model for Scripted {
//!     fn name(&self) -> &str {
//!         "scripted"
//!     }
//!
//!     async fn complete(&self, _: &ModelRequest, _: TextSink<'_>) -> Result<ModelReply, ModelError> {
//!         Ok(ModelReply::from_text(r#"Here it is: {"steps": [{"id": "now", "tool": "clock"}]}"#))
//!     }
//! }
//!
//! # futures::executor::block_on(async {
//! let tools = Catalog::new([ToolSpec::new("clock", "Tells the time.")])?;
//! let request = PlanRequest::new("What time is it?", tools);
//! let proposal = WholePlanner::default().plan(&request, &Context::default().with_model(Scripted)).await?;
//! assert!(matches!(proposal.action, Action::Replace(plan) if plan.steps[0].id == "now"));
//! # Ok::<_, pae_core::BoxError>(()) }).unwrap();
//! ```

mod budget;
mod catalog;
mod extract;
mod guided;
mod layout;
mod llm;
mod monitor;
mod prompts;
mod react;
mod replies;
mod results;
mod synthesizer;
mod whole;

pub use extract::{MAX_REPLY_BYTES, extract_json, extract_plan};
pub use guided::GuidedPlanner;
pub use llm::llm_tool;
pub use monitor::ModelMonitor;
pub use prompts::{PromptError, Prompts};
pub use react::ReactPlanner;
pub use synthesizer::ModelSynthesizer;
pub use whole::WholePlanner;
