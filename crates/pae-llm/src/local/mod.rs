//! The model that runs in process. This module is its asynchronous face; the work is done on a blocking thread.

mod cache;
mod decode;
mod engine;
mod grammar;
mod hub;
mod network;
mod prefixes;
mod quantise;
mod size;
mod source;
mod vocabulary;

use std::{
    fmt,
    sync::{self, Arc, PoisonError, Weak},
};

use async_trait::async_trait;
use pae_core::{
    BoxError, Model, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, TextSink,
};
use tokio::{
    sync::{Mutex, mpsc},
    task::spawn_blocking,
};

pub(crate) use self::source::Source;
use self::{engine::Engine, prefixes::Prefixes};
use crate::{
    ConfigError, ModelConfig, Preparation, emit, price::Pricing, prompted_tools, reasoning::ThinkSplitter,
};

/// More than this takes minutes to read on a CPU, and gigabytes to hold.
const DEFAULT_CONTEXT_TOKENS: u32 = 4096;

/// The engine, once loaded. Its lock is fair, so calls are served one at a time in order of arrival.
type Slot = Mutex<Option<Engine>>;

pub(crate) struct LocalModel {
    config: ModelConfig,
    source: Source,
    is_small: bool,
    slot: Arc<Slot>,
    fallback: Option<Arc<dyn Model>>,
}

impl LocalModel {
    pub(crate) fn new(name: &str, config: &ModelConfig) -> Result<Self, ConfigError> {
        let source = Source::parse(name)?;
        Ok(Self {
            config: config.clone(),
            is_small: config.small.unwrap_or_else(|| size::is_small(&source, config)),
            slot: shared_slot(&source),
            source,
            fallback: config.connect_fallback()?,
        })
    }

    fn context_tokens(&self) -> u32 {
        self.config.context_tokens.unwrap_or(DEFAULT_CONTEXT_TOKENS)
    }

    async fn generate(
        &self,
        mut request: ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        request.max_tokens = self.config.max_tokens.or(request.max_tokens);
        request.temperature = self.config.temperature.or(request.temperature);
        let context = self.context_tokens() as usize;

        let mut slot = Arc::clone(&self.slot).lock_owned().await;
        if slot.is_none() {
            let file = self.source.prepare(&self.config).await?;
            (self.config.on_progress)(Preparation::Loading);
            let prefixes =
                source::cache_folder(&self.config).map(|cache| Prefixes::new(cache.join("prefixes"), &file));
            // The lock goes along, so that the engine is kept even if this call is dropped meanwhile.
            let load = move || {
                let cannot = |error| invalid(format!("cannot load {}: {error}", file.display()));
                *slot = Some(Engine::load(&file, prefixes).map_err(cannot)?);
                Ok(slot)
            };
            slot = spawn_blocking(load).await.map_err(invalid)??;
        }

        // Dropping this future closes the channel, which is the worker's sign to stop.
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let work = spawn_blocking(move || {
            // Taken out, so that a panic in a library leaves no half-updated engine behind.
            let mut engine = slot.take().expect("it was loaded above");
            let reply = engine.reply(request, context, &sender);
            *slot = Some(engine);
            reply
        });
        let mut splitter = ThinkSplitter::default();
        while let Some(piece) = pieces.recv().await {
            emit(on_text, splitter.push(&piece));
        }
        emit(on_text, splitter.withheld());

        // The final text can be shorter than the stream, if the model fell into a loop.
        let mut reply = work.await.map_err(invalid)??;
        let mut splitter = ThinkSplitter::default();
        splitter.push(&reply.text);
        (reply.reasoning, reply.text) = splitter.finish();
        Ok(reply)
    }

    async fn answer(&self, request: &ModelRequest, on_text: TextSink<'_>) -> Result<ModelReply, ModelError> {
        let plain = prompted_tools::rewrite(request);
        if request.tools.is_empty() {
            return self.generate(plain, on_text).await;
        }
        let mut reply = self.generate(plain, &mut |_| {}).await?;
        prompted_tools::read(request, &mut reply, on_text);
        Ok(reply)
    }
}

#[async_trait]
impl Model for LocalModel {
    fn name(&self) -> &str {
        &self.config.spec
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let named = |error: ModelError| ModelError::new(error.kind(), format!("{}: {error}", self.name()));
        let mut reply = self.answer(request, on_text).await.map_err(named)?;
        reply.cost_usd = self.config.price.map_or(Pricing::FREE, Pricing::Fixed).cost(reply.tokens);
        Ok(reply)
    }

    fn has_price(&self) -> bool {
        true
    }

    fn fallback(&self) -> Option<Arc<dyn Model>> {
        self.fallback.clone()
    }

    fn profile(&self) -> ModelProfile {
        let mut profile = ModelProfile::default();
        profile.context_tokens = Some(self.context_tokens());
        profile.small = self.is_small;
        profile
    }
}

/// Roles that name the same model share one copy of its gigabytes.
fn shared_slot(source: &Source) -> Arc<Slot> {
    static SLOTS: sync::Mutex<Vec<(Source, Weak<Slot>)>> = sync::Mutex::new(Vec::new());
    let mut slots = SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
    slots.retain(|(_, slot)| slot.strong_count() > 0);
    let shared = slots.iter().find(|(known, _)| known == source).and_then(|(_, slot)| slot.upgrade());
    shared.unwrap_or_else(|| {
        let slot = Arc::default();
        slots.push((source.clone(), Arc::downgrade(&slot)));
        slot
    })
}

pub(crate) fn invalid(error: impl fmt::Display) -> ModelError {
    ModelError::new(ModelErrorKind::Invalid, error)
}

/// The result of work inside the engine, whose libraries each have an error type of their own.
type Fallible<T> = Result<T, BoxError>;
