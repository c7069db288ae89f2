//! The names that the release's facade re-exports. `cargo-semver-checks` does not follow those into other crates.

#[expect(unused_imports)]
use pae::{
    Action, Agent, AgentBuilder, Answer, Approval, Attempt, BoxError, BuildError, Canceller, Catalog,
    CatalogError, CheckOptions, ConfigError, Context, Digest, Effect, EffectRule, Engine, Error, Event,
    EventKind, FailureKind, Findings, FinishReason, GuidedPlanner, Handler, IntoModel, Job, Journal,
    JournalError, Judgement, Limits, Material, Memo, MemoryJournal, Message, Model, ModelConfig, ModelError,
    ModelErrorKind, ModelMonitor, ModelProfile, ModelReply, ModelRequest, ModelRole, ModelSynthesizer,
    Monitor, Observation, Occasion, PlainSteps, Plan, PlanDraft, PlanRequest, Planner, PlannerKind,
    Preparation, Problem, ProblemKind, Problems, Progress, PromptError, Prompts, Proposal, ReactPlanner,
    Record, Rejection, ReplanPolicy, Report, Request, RequestId, RequestKind, Resume, Revision, RevisionKind,
    RunFilter, RunHandle, RunId, RunKey, RunKind, RunLog, RunStatus, RunSummary, Scope, ScriptedModel,
    ScriptedReply, Settings, SqliteJournal, StepDraft, StepId, StepReport, StepStatus, Strategy, Synthesizer,
    TextSink, Tokens, Tool, ToolCall, ToolError, ToolErrorKind, ToolOffer, ToolOverride, ToolSpec,
    TypedReport, Usage, Verdict, WholePlanner, abridge, async_trait, check_value, extract_json, extract_plan,
    schema_of, tools,
};
