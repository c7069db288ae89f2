//! Model calls: choosing the model for a role, and the one layer that retries and falls back.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use pae_core::{
    EventKind, Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole,
    TextSink, run::ModelExchange, text::Secrets,
};
use tokio::time::Instant;

use super::{Services, model_span};
use crate::journal::lock;

/// For an error that does not say how long retries should last.
const QUICK_RETRIES: u32 = 3;
/// A provider that asks such a call to wait for longer is better reported than waited for.
const LONGEST_QUICK_WAIT: Duration = Duration::from_secs(120);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(20);
/// Ends a chain of fallbacks that leads back to itself.
const MOST_MODELS: usize = 8;

/// What looks secret in this process's environment. A goal or a tool of the user's own may bring it into a prompt.
static SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
    let mut secrets = Secrets::default();
    std::env::vars_os()
        .for_each(|(name, value)| secrets.consider(&name.to_string_lossy(), &value.to_string_lossy()));
    secrets
});

#[derive(Default)]
pub(crate) struct Models {
    pub(crate) general: Option<Arc<dyn Model>>,
    pub(crate) by_role: HashMap<ModelRole, Arc<dyn Model>>,
    pub(crate) omit_prompts: bool,
    /// The models whose latest call went to their fallback. All runs share this.
    unavailable: Mutex<HashSet<ModelKey>>,
}

/// A model's place in its chain of fallbacks, and its name. A fallback may be the same model on another server.
type ModelKey = (usize, String);

impl Models {
    /// The monitor judges plans, so it falls back on the planner's model.
    pub(crate) fn get(&self, role: ModelRole) -> Option<&Arc<dyn Model>> {
        let planners = || self.by_role.get(&ModelRole::Planner).filter(|_| role == ModelRole::Monitor);
        self.by_role.get(&role).or_else(planners).or(self.general.as_ref())
    }

    /// A model that may be called and has no price, if there is one.
    pub(crate) fn unpriced(&self) -> Option<Arc<dyn Model>> {
        self.general
            .iter()
            .chain(self.by_role.values())
            .flat_map(with_fallbacks)
            .find(|model| !model.has_price())
    }
}

fn with_fallbacks(model: &Arc<dyn Model>) -> impl Iterator<Item = Arc<dyn Model>> {
    std::iter::successors(Some(model.clone()), |model| model.fallback()).take(MOST_MODELS)
}

impl Services {
    /// The profile of the model for `role`, if there is one.
    pub fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.models.get(role).map(|model| model.profile())
    }

    /// Calls the model for the request's role, retries transient errors, and falls back. It does not meter.
    pub async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        self.call_model(request, on_text, &|_| {}).await.outcome
    }

    /// Like [`complete`](Self::complete), and gives all that a run journals of the call. `on_wait` gets an
    /// [`EventKind::ModelRetry`] before each wait.
    pub async fn call_model(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
        on_wait: &(dyn Fn(EventKind) + Sync),
    ) -> ModelExchange {
        let began = Instant::now();
        let mut call = Call { request, on_text, on_wait, has_spoken: false };
        let (model, outcome) = match self.models.get(request.role) {
            Some(model) => call.with_fallbacks(model, &self.models.unavailable).await,
            None => (String::new(), Err(ModelError::new(ModelErrorKind::Invalid, "no model is configured"))),
        };
        let mut exchange = ModelExchange::new(request.role, model, began.elapsed(), outcome);
        if !self.models.omit_prompts {
            exchange.prompt = serde_json::to_string(request).ok().map(|prompt| SECRETS.redact(&prompt));
        }
        exchange
    }
}

/// One call, over all its attempts.
struct Call<'a> {
    request: &'a ModelRequest,
    on_text: TextSink<'a>,
    on_wait: &'a (dyn Fn(EventKind) + Sync),
    has_spoken: bool,
}

impl Call<'_> {
    /// Gives the name of the last model called, and its outcome.
    async fn with_fallbacks(
        &mut self,
        first: &Arc<dyn Model>,
        unavailable: &Mutex<HashSet<ModelKey>>,
    ) -> (String, Result<ModelReply, ModelError>) {
        let (mut model, mut fallbacks) = (first.clone(), with_fallbacks(first).skip(1));
        let (mut place, mut first_error) = (0, None);
        loop {
            let (name, fallback) = (model.name().to_owned(), fallbacks.next());
            let key = (place, name.clone());
            // In an outage, each call would otherwise wait for the whole time again.
            let is_unavailable = fallback.is_some() && lock(unavailable).contains(&key);
            let outcome =
                if is_unavailable { self.attempt(&*model).await } else { self.with_retries(&*model).await };
            match (outcome, fallback, &first_error) {
                (Err(error), Some(fallback), _)
                    if error.is_retryable() || error.kind() == ModelErrorKind::Quota =>
                {
                    lock(unavailable).insert(key);
                    first_error.get_or_insert(error);
                    (model, place) = (fallback, place + 1);
                }
                (Ok(mut reply), ..) => {
                    lock(unavailable).remove(&key);
                    reply.warnings.extend(
                        first_error.map(|error| format!("the fallback {name} answered, because of {error}")),
                    );
                    return (name, Ok(reply));
                }
                (Err(error), _, Some(first_error)) => {
                    let message = format!("{first_error}; and its fallback {error}");
                    return (name, Err(error.with_message(message)));
                }
                (Err(error), _, None) => return (name, Err(error)),
            }
        }
    }

    async fn with_retries(&mut self, model: &dyn Model) -> Result<ModelReply, ModelError> {
        let mut retries = Retries::default();
        loop {
            let error = match self.attempt(model).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Some(wait) = retries.wait_after(&error) else { return Err(error) };
            tracing::info!(model = model.name(), ?wait, "retrying a model call");
            let wait_ms = wait.as_millis().try_into().unwrap_or(u64::MAX);
            (self.on_wait)(EventKind::ModelRetry { error: error.to_string(), wait_ms });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&mut self, model: &dyn Model) -> Result<ModelReply, ModelError> {
        // A second attempt would start its text again, so only the first that says anything is passed on.
        let (request, muted) = (self.request, self.has_spoken);
        let mut pass_on = |piece: &str| {
            self.has_spoken = true;
            if !muted {
                (self.on_text)(piece);
            }
        };
        model_span::complete(model, request, &mut pass_on).await
    }
}

#[derive(Default)]
struct Retries {
    made: u32,
    /// Those after errors that did not say how long retries should last.
    quick: u32,
    first_failure: Option<Instant>,
}

impl Retries {
    /// How long to wait before the next attempt, if there is to be one.
    fn wait_after(&mut self, error: &ModelError) -> Option<Duration> {
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        let time_left = match error.retry_time() {
            _ if !error.is_retryable() => return None,
            Some(time) => time.saturating_sub(failing_for),
            None if self.quick == QUICK_RETRIES => return None,
            None => {
                self.quick += 1;
                LONGEST_QUICK_WAIT
            }
        };
        let backoff = (FIRST_BACKOFF * (1 << self.made.min(16))).min(LONGEST_BACKOFF);
        self.made += 1;
        let asked = error.retry_after().unwrap_or_default();
        let wait = backoff.mul_f64(0.75 + fastrand::f64() / 2.0).max(asked);
        (!time_left.is_zero() && asked <= time_left).then(|| wait.min(time_left))
    }
}
