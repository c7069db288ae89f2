//! What a tool, planner, monitor or synthesizer is given besides its input.

use std::{
    any::Any,
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use event_listener::Event;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole, RunId, RunTime,
    Scope, StepDraft, StepId, TextSink, run::Ticket,
};

const MAX_NOTE_BYTES: usize = 256 << 10;

/// The surroundings of one call. Cloning is cheap, and clones share their cancellation.
///
/// The default belongs to no run and has no model; with the `with_` methods, it serves to test a tool or a
/// planner alone.
#[derive(Clone, Default)]
pub struct Context {
    run: Arc<RunPart>,
    ticket: Ticket,
    step: Option<StepId>,
    attempt: u32,
    key: Option<Arc<str>>,
    briefing: Option<Arc<(String, Vec<Material>)>>,
    background: Option<Arc<Background>>,
    call: Arc<CallState>,
}

#[derive(Clone, Default)]
struct RunPart {
    id: Option<RunId>,
    scope: Scope,
    instructions: Arc<str>,
    data: Vec<Arc<dyn Any + Send + Sync>>,
    host: Option<Arc<dyn Host>>,
}

/// What every model call of a run is told, however deep in child runs it is made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Background {
    pub(crate) goal: String,
    pub(crate) now: Option<RunTime>,
}

/// What the clones of one call's context share.
#[derive(Default)]
struct CallState {
    cancelled: AtomicBool,
    cancellation: Event,
    /// How many [untimed](Context::untimed) waits are under way.
    waits: AtomicUsize,
    restarts_timeout: AtomicBool,
    note: OnceLock<String>,
}

/// What became of a step that a model step depends on, cut to a budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Material {
    /// The step.
    pub step: StepId,
    /// Its description, or else its tool's name.
    pub about: String,
    /// Its result, or why there is none.
    pub outcome: Result<Arc<Value>, String>,
}

impl Material {
    /// Material with these parts.
    pub fn new(
        step: impl Into<StepId>,
        about: impl Into<String>,
        outcome: Result<Arc<Value>, String>,
    ) -> Self {
        Self { step: step.into(), about: about.into(), outcome }
    }
}

/// The driver's side of a [`Context`]. Only those who write a driver implement it.
#[async_trait]
pub trait Host: Send + Sync {
    /// The profile of the model for `role`, if there is one.
    fn model_profile(&self, role: ModelRole) -> Option<ModelProfile>;

    /// Makes a model call for `caller`: metered, retried and journaled.
    async fn complete(
        &self,
        caller: &Context,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError>;

    /// See [`Context::warn`].
    fn warn(&self, _caller: &Context, _message: String) {}

    /// See [`Context::preview_step`].
    fn preview_step(&self, _caller: &Context, _step: StepDraft) {}

    /// See [`Context::preview_answer`].
    fn preview_answer(&self, _caller: &Context, _piece: &str) {}
}

impl Context {
    /// The run that this call belongs to.
    pub fn run_id(&self) -> Option<&RunId> {
        self.run.id.as_ref()
    }

    /// Whose run it is.
    pub fn scope(&self) -> &Scope {
        &self.run.scope
    }

    /// The step being run. For a planner, monitor or synthesizer: the step that holds the child run, if any.
    pub fn step(&self) -> Option<&StepId> {
        self.step.as_ref()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt.max(1)
    }

    /// A key that is the same for every attempt at this call, also after a crash, and differs for every other
    /// call. Calls that are a `read` have none.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The caller's own value of this type, such as a tenant or a connection pool.
    pub fn data<T: Any>(&self) -> Option<&T> {
        self.run.data.iter().rev().find_map(|value| value.downcast_ref())
    }

    /// The goal of the run. Given only to tools that [use a model](crate::ToolSpec::uses_model).
    pub fn goal(&self) -> &str {
        self.briefing.as_ref().map_or("", |briefing| &briefing.0)
    }

    /// The steps that this one depends on without referring to them, and any optional failures behind those it
    /// refers to. Given only to tools that [use a model](crate::ToolSpec::uses_model).
    pub fn materials(&self) -> &[Material] {
        self.briefing.as_ref().map_or(&[], |briefing| &briefing.1)
    }

    /// The goal that the user gave, also in a child run. Like [`now`](Self::now), it is given to planners, monitors,
    /// synthesizers and tools that [use a model](crate::ToolSpec::uses_model).
    pub fn run_goal(&self) -> &str {
        self.background.as_ref().map_or("", |background| &background.goal)
    }

    /// When the run started. It stays the same after a resume.
    pub fn now(&self) -> Option<&RunTime> {
        self.background.as_ref()?.now.as_ref()
    }

    /// The user's standing instructions for planners and answers. It may be empty.
    pub fn instructions(&self) -> &str {
        &self.run.instructions
    }

    /// Whether the call has been given up: it timed out, or the run was cancelled.
    ///
    /// The handler's future is dropped then, so only work that outlives it, such as a thread, needs to look.
    pub fn is_cancelled(&self) -> bool {
        self.call.cancelled.load(Ordering::Acquire)
    }

    /// Waits until the call is given up.
    pub async fn cancelled(&self) {
        let listener = self.call.cancellation.listen();
        if !self.is_cancelled() {
            listener.await;
        }
    }

    /// Awaits something that comes before the call's own work, such as its turn or a connection. The time-out stands
    /// still meanwhile and then starts again, so `wait` needs a limit of its own.
    pub async fn untimed<T>(&self, wait: impl Future<Output = T>) -> T {
        self.call.waits.fetch_add(1, Ordering::Relaxed);
        let _wait = WaitGuard(self);
        wait.await
    }

    /// Gives the call its whole time-out again, since its work may only now have begun.
    pub fn restart_timeout(&self) {
        self.call.restarts_timeout.store(true, Ordering::Relaxed);
    }

    /// Attaches text to the call's result. Models and people are shown it with the result, but references do not
    /// reach it. A call has one note, the first that is not blank, of at most 256 KiB.
    pub fn note(&self, text: impl Into<String>) {
        let mut text = text.into();
        if text.len() > MAX_NOTE_BYTES {
            text.replace_range(text.floor_char_boundary(MAX_NOTE_BYTES).., "… (cut)");
        }
        if !text.trim().is_empty() {
            let _ = self.call.note.set(text);
        }
    }

    /// The profile of the model for `role`, or `None` if the run has no model.
    pub fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.run.host.as_ref()?.model_profile(role)
    }

    /// Calls the run's model. The call counts against the budget, is retried, and is not paid for again after a
    /// resume.
    pub async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ModelError> {
        self.stream(request, &mut |_| {}).await
    }

    /// Like [`complete`](Self::complete), and passes on the text as it is written. If the call had to be retried,
    /// the pieces may stop short; the reply is what counts.
    pub async fn stream(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        match &self.run.host {
            Some(host) => host.complete(self, request, on_text).await,
            None => Err(ModelError::new(ModelErrorKind::Invalid, "no model is configured")),
        }
    }

    /// Adds a warning to the run's report. Repeats are dropped.
    pub fn warn(&self, message: impl Into<String>) {
        if let Some(host) = &self.run.host {
            host.warn(self, message.into());
        }
    }

    /// For planners: announces a step of the plan being written, so that a `read` can start early. It is a hint;
    /// only the plan that the planner returns counts.
    pub fn preview_step(&self, step: StepDraft) {
        if let Some(host) = &self.run.host {
            host.preview_step(self, step);
        }
    }

    /// For synthesizers: passes on a piece of the answer being written.
    pub fn preview_answer(&self, piece: &str) {
        if let Some(host) = &self.run.host {
            host.preview_answer(self, piece);
        }
    }

    pub(crate) fn cancel_on_drop(&self) -> CancelGuard {
        CancelGuard(Some(self.call.clone()))
    }
}

/// Making contexts, for drivers and tests.
impl Context {
    /// Names the run.
    #[must_use]
    pub fn with_run(mut self, scope: Scope, id: RunId) -> Self {
        let run = Arc::make_mut(&mut self.run);
        (run.scope, run.id) = (scope, Some(id));
        self
    }

    /// Adds a value for [`data`](Self::data). It hides an earlier one of the same type.
    #[must_use]
    pub fn with_data(mut self, value: Arc<dyn Any + Send + Sync>) -> Self {
        Arc::make_mut(&mut self.run).data.push(value);
        self
    }

    /// Connects the context to a driver.
    #[must_use]
    pub fn with_host(mut self, host: Arc<dyn Host>) -> Self {
        Arc::make_mut(&mut self.run).host = Some(host);
        self
    }

    /// Sends model calls straight to `model`, with no budget, retry or journal.
    #[must_use]
    pub fn with_model(self, model: impl Model + 'static) -> Self {
        self.with_host(Arc::new(Unmetered(model)))
    }

    /// Sets the [idempotency key](Self::idempotency_key).
    #[must_use]
    pub fn with_idempotency_key(mut self, key: impl Into<Arc<str>>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets the [goal](Self::goal) and the [materials](Self::materials).
    #[must_use]
    pub fn with_materials(mut self, goal: impl Into<String>, materials: Vec<Material>) -> Self {
        self.briefing = Some(Arc::new((goal.into(), materials)));
        self
    }

    /// Sets the [goal of the run](Self::run_goal) and its [time](Self::now).
    #[must_use]
    pub fn with_run_goal(mut self, goal: impl Into<String>, now: Option<RunTime>) -> Self {
        self.background = Some(Arc::new(Background { goal: goal.into(), now }));
        self
    }

    /// Sets the [instructions](Self::instructions).
    #[must_use]
    pub fn with_instructions(mut self, instructions: impl Into<Arc<str>>) -> Self {
        Arc::make_mut(&mut self.run).instructions = instructions.into();
        self
    }

    pub(crate) fn with_background(self, background: Option<Arc<Background>>) -> Self {
        Self { background, ..self }
    }

    /// The [note](Self::note) that the call has left.
    pub fn noted(&self) -> Option<&str> {
        self.call.note.get().map(String::as_str)
    }

    /// Whether the time-out is to count from now. A driver asks after each poll of the call.
    pub fn take_timeout_restart(&self) -> bool {
        self.call.restarts_timeout.swap(false, Ordering::Relaxed)
            || self.call.waits.load(Ordering::Relaxed) > 0
    }

    /// The command that this call was started by.
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// A context for another call in the same run, with a cancellation of its own.
    pub(crate) fn for_call(&self, ticket: Ticket, step: Option<StepId>, attempt: u32) -> Self {
        Self {
            ticket,
            run: self.run.clone(),
            step,
            attempt,
            key: None,
            briefing: None,
            background: None,
            call: Arc::default(),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("run", &self.run.id).field("step", &self.step).finish_non_exhaustive()
    }
}

struct WaitGuard<'a>(&'a Context);

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.0.call.waits.fetch_sub(1, Ordering::Relaxed);
        self.0.restart_timeout();
    }
}

pub(crate) struct CancelGuard(Option<Arc<CallState>>);

impl CancelGuard {
    pub(crate) fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        if let Some(call) = &self.0 {
            call.cancelled.store(true, Ordering::Release);
            call.cancellation.notify(usize::MAX);
        }
    }
}

struct Unmetered<M>(M);

#[async_trait]
impl<M: Model> Host for Unmetered<M> {
    fn model_profile(&self, _: ModelRole) -> Option<ModelProfile> {
        Some(self.0.profile())
    }

    async fn complete(
        &self,
        _: &Context,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        self.0.complete(request, on_text).await
    }
}
