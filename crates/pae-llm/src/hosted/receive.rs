//! Reads a successful response to its end, and judges whether the reply is whole.

use std::sync::atomic::Ordering;

use pae_core::{FinishReason, Model, ModelError, ModelErrorKind, ModelReply, ModelRequest, TextSink};
use tokio::time::{Instant, timeout};

use super::{
    Call, HostedModel,
    body::{self, Event},
    dialect::Concession,
    failure::Failure,
    reply::{self, ReplyBuilder},
};
use crate::prompt;

/// No tokenizer gets near this on real text, so a server that reports fewer tokens has dropped some.
const MOST_BYTES_PER_TOKEN: u64 = 10;
/// Servers do not cut prompts to less than this.
const SMALLEST_CONTEXT: u64 = 200;

impl HostedModel {
    /// Reads the response to `call`. The tools of `request` give the calls their names.
    pub(super) async fn receive(
        &self,
        call: &Call<'_>,
        request: &ModelRequest,
        response: reqwest::Response,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let mut builder = ReplyBuilder::new(on_text);
        self.read_events(call, response, &mut builder).await.map_err(|error| self.outage(error))?;
        let (was_aborted, is_unexplained) = (builder.was_aborted(), builder.is_unexplained());
        // A model that breaks off is paid for each try, so it gets only the usual few.
        let mut reply =
            builder.build(request).map_err(|error| if was_aborted { error } else { self.outage(error) })?;
        // Ollama and llama-server call a response completed even when the limit has cut it off.
        if call.dialect.responses && reply.finish == FinishReason::Stop && call.is_at_limit(&reply) {
            reply.finish = FinishReason::Length;
        }
        self.check_reason(&mut reply, is_unexplained)?;
        self.check_context(call, &reply)?;
        reply.warnings.extend(truncation_warning(request, &reply));
        reply.cost_usd = self.pricing.cost(reply.tokens);
        Ok(reply)
    }

    async fn read_events(
        &self,
        call: &Call<'_>,
        response: reqwest::Response,
        builder: &mut ReplyBuilder<'_>,
    ) -> Result<(), ModelError> {
        let mut events = body::Events::new(response);
        let (mut progress, mut grew_at) = (0, Instant::now());
        loop {
            let left =
                self.config.stall_timeout.checked_sub(grew_at.elapsed()).ok_or_else(|| self.stalled())?;
            match timeout(left, events.next()).await.map_err(|_| self.stalled())?? {
                Some(Event::Json(event)) => match Failure::within(&event) {
                    Some(failure) => return Err(self.explain(&failure, call)),
                    None => self.protocol(&call.dialect).read(&event, builder),
                },
                Some(Event::Done) => {
                    builder.end_stream();
                    return Ok(());
                }
                None => return Ok(()),
            }
            if builder.progress() != progress {
                (progress, grew_at) = (builder.progress(), Instant::now());
            }
        }
    }

    /// Refuses a stream that ended with no reason, unless this server turns out never to give one.
    fn check_reason(&self, reply: &mut ModelReply, is_unexplained: bool) -> Result<(), ModelError> {
        if !is_unexplained {
            self.gives_reasons.fetch_or(
                !matches!(reply.finish, FinishReason::Unknown | FinishReason::ToolCalls),
                Ordering::Relaxed,
            );
            return Ok(());
        }
        if !self.gave_no_reason.swap(true, Ordering::Relaxed) || self.gives_reasons.load(Ordering::Relaxed) {
            return Err(reply::cut_off());
        }
        reply
            .warnings
            .push(format!("replies of {} may be cut off: its server gives no finish reason", self.name()));
        Ok(())
    }

    /// Refuses a reply that filled the server's own context, if the next call can ask for a larger one.
    fn check_context(&self, call: &Call<'_>, reply: &ModelReply) -> Result<(), ModelError> {
        let promised = call.context_tokens.filter(|_| !call.dialect.sets_context).map_or(0, u64::from);
        let used = reply.tokens.input.saturating_add(reply.tokens.output);
        if reply.finish == FinishReason::Length && !call.is_at_limit(reply) && (1..promised).contains(&used) {
            self.lessons.learn(&call.request, &[Concession::ServersContext]);
            return Err(ModelError::new(
                ModelErrorKind::Transient,
                "the reply filled the server's own context",
            ));
        }
        Ok(())
    }
}

impl Call<'_> {
    fn is_at_limit(&self, reply: &ModelReply) -> bool {
        self.request.max_tokens.is_some_and(|limit| reply.tokens.output >= limit.into())
    }
}

/// Some servers drop the start of a long prompt and say nothing; only the token count gives it away.
fn truncation_warning(request: &ModelRequest, reply: &ModelReply) -> Option<String> {
    // A long run of one character, such as padding or a rule, takes very few tokens.
    let runs = |text: &str| text.as_bytes().chunk_by(|a, b| a == b).count() as u64;
    let (sent, counted) = (prompt::texts(request).map(runs).sum::<u64>(), reply.tokens.input);
    (counted >= SMALLEST_CONTEXT && sent / MOST_BYTES_PER_TOKEN > counted).then(|| {
        let bytes: usize = prompt::texts(request).map(str::len).sum();
        format!(
            "the server counted only {counted} tokens in a prompt of {bytes} bytes, so it has probably cut the \
             prompt to a context size of about {counted} tokens; raise the server's context size"
        )
    })
}
