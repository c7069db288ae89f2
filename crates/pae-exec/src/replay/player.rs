//! Drives the state machine from a recording, one entry at a time.

use std::time::Duration;

use futures::FutureExt;
use pae_core::{
    Answer, Context, Effect, ModelError, ModelErrorKind, ModelRequest, Report, Request, RequestKind,
    run::{Call, Command, Entry, Input, ModelExchange, Run},
};
use serde_json::Value;

use super::{
    Difference, Models, Recording,
    recording::ROLES,
    script::{Key, Script},
    task::{Pause, PendingCall, Profiles, Task},
};
use crate::Engine;

/// The one tool that a replay runs, since all that it does is call the model.
const MODEL_STEP: &str = "llm";

pub(super) struct Player<'a> {
    engine: &'a Engine,
    pub(super) recording: &'a Recording,
    pub(super) models: Models,
    profiles: Profiles,
    context: Context,
    pub(super) script: Script<'a>,
    run: Run,
    /// It moves only to end a wait.
    now: Duration,
    waiting: Vec<Waiting<'a>>,
    prompts: Vec<(usize, ModelRequest)>,
}

/// A replay that found no difference.
pub(super) struct Played {
    pub(super) report: Report,
    /// Each request, with the position of the entry that answered it.
    pub(super) prompts: Vec<(usize, ModelRequest)>,
}

/// Something that waits for an entry.
pub(super) enum Waiting<'a> {
    Tool(Call),
    Model(Task<'a>, Box<PendingCall>),
}

/// Who is to get an entry.
enum Receiver {
    /// The one at this index of those waiting.
    Waiting(usize),
    Request(Request),
}

impl<'a> Player<'a> {
    pub(super) async fn play(
        engine: &'a Engine,
        recording: &'a Recording,
        models: Models,
    ) -> Result<Played, Difference> {
        let (job, services) = (&recording.job, engine.services());
        let run = Run::start(job.clone(), recording.environment(services.environment().clone()));
        let profiles = match models {
            Models::Live => {
                ROLES.into_iter().filter_map(|role| Some((role, services.model_profile(role)?))).collect()
            }
            _ => recording.model_profiles().collect(),
        };
        let mut player = Self {
            run: run.map_err(|problems| {
                Difference::new(None, format!("the recorded job is refused: {problems}"))
            })?,
            context: engine.scoped(job.scope.clone()).context(&job.id),
            script: Script::new(&recording.entries, models == Models::Live),
            engine,
            recording,
            models,
            profiles,
            now: Duration::ZERO,
            waiting: Vec::new(),
            prompts: Vec::new(),
        };
        player.feed(Input::Tick);
        while player.advance().await? {
            // A long replay never waits, and must not keep other tasks from running.
            tokio::task::coop::consume_budget().await;
        }
        let report = player.run.report(player.now);
        player.compare(&report).map_or(Ok(Played { report, prompts: player.prompts }), Err)
    }

    fn feed(&mut self, input: Input) {
        self.run.handle(self.now, input);
        // Nothing is journaled.
        self.run.take_batch();
    }

    /// Does the next thing that can be done. False if there is none.
    async fn advance(&mut self) -> Result<bool, Difference> {
        if self.run.is_over() {
            return Ok(false);
        }
        if let Some(command) = self.run.poll_command() {
            self.start(command).await;
            return Ok(true);
        }
        let time_limit = Duration::from_secs(self.recording.limits.seconds);
        let timer = self.run.wake_at().filter(|at| *at < time_limit);
        match (self.earliest_entry(), timer) {
            // An earlier entry may be for a retry that has yet to start.
            (Some((position, receiver)), _) if timer.is_none() || self.script.is_due(position) => {
                self.deliver(position, receiver).await?;
            }
            (_, Some(at)) => {
                self.now = self.now.max(at);
                self.feed(Input::Tick);
            }
            _ => return self.waiting.first().map_or(Ok(false), |waiting| Err(self.not_recorded(waiting))),
        }
        Ok(true)
    }

    async fn start(&mut self, command: Command) {
        let (services, settings, profiles) =
            (self.engine.services(), &self.recording.job.settings, self.profiles.clone());
        match command {
            Command::Call(call) if &*call.tool == MODEL_STEP => {
                let task = Task::new(call.context(&self.context), profiles, |context| {
                    async move {
                        Input::Returned(
                            call.ticket,
                            services.call(MODEL_STEP, call.params, call.timeout, context).await,
                        )
                    }
                    .boxed()
                });
                self.resume(task).await;
            }
            Command::Call(call) => self.waiting.push(Waiting::Tool(call)),
            Command::Consult(consultation) => {
                let task = Task::new(consultation.context(&self.context), profiles, |context| {
                    async move { services.consult(&consultation, settings, &context).await }.boxed()
                });
                self.resume(task).await;
            }
            Command::Permit(tool) => self.feed(Input::Permitted(tool)),
            Command::Abort(ticket) => self.waiting.retain(|waiting| match waiting {
                Waiting::Tool(call) => call.ticket != ticket,
                Waiting::Model(task, _) => task.ticket != ticket,
            }),
            _ => self.feed(Input::Stop("this driver is older than its state machine".into())),
        }
    }

    /// Runs a task until it has finished, or needs a recorded reply.
    async fn resume(&mut self, mut task: Task<'a>) {
        loop {
            match task.run().await {
                Pause::Finished(input) => return self.feed(*input),
                Pause::Warning(message) => self.feed(Input::Warned(message)),
                Pause::ModelCall(call) => match self.run.begin_model_call(self.now, task.ticket, "") {
                    Err(spent) => call.answer(Err(spent)),
                    Ok(_) if self.models == Models::Live => {
                        let exchange =
                            self.engine.services().call_model(&call.request, &mut |_| {}, &|_| {}).await;
                        self.end_model_call(&task, *call, exchange);
                    }
                    Ok(_) => return self.waiting.push(Waiting::Model(task, call)),
                },
            }
        }
    }

    fn end_model_call(&mut self, task: &Task<'_>, call: PendingCall, exchange: ModelExchange) {
        call.answer(exchange.outcome.clone());
        self.run.finish_model_call(self.now, task.ticket, String::new(), exchange);
    }

    /// The position of the earliest entry that something waits for.
    fn earliest_entry(&self) -> Option<(usize, Receiver)> {
        let calls = self.waiting.iter().enumerate().filter_map(|(index, waiting)| {
            let position = match waiting {
                Waiting::Tool(call) => self.script.next(Key::of_call(call)).or_else(|| {
                    let may_repeat = self.models == Models::Live && call.effect == Effect::Read;
                    self.script.latest(Key::of_call(call)).filter(|_| may_repeat)
                }),
                Waiting::Model(task, _) => self.script.next(Key::of_model(task.step.as_ref())),
            };
            Some((position?, index))
        });
        let requests = self.run.requests().filter_map(|request| {
            // A call that was made without an answer had been allowed by then.
            let tool = request.tool.as_ref().filter(|_| request.kind == RequestKind::Approval);
            let allowed = || self.script.next(Key::of_tool(request.step.as_ref(), tool?, &request.params));
            Some((self.script.next(Key::of_request(request)).or_else(allowed)?, request))
        });
        let call = calls.min().map(|(position, index)| (position, Receiver::Waiting(index)));
        let request = requests.min_by_key(|(position, _)| *position);
        let request = request.map(|(position, request)| (position, Receiver::Request(request.clone())));
        call.into_iter().chain(request).min_by_key(|(position, _)| *position)
    }

    fn answer(&mut self, position: usize, request: Request) -> Result<(), Difference> {
        let answer = match &self.recording.entries[position] {
            Entry::Answer { answer, .. } => {
                self.script.take(position);
                answer.clone()
            }
            _ => Answer::Approve,
        };
        request.accepts(&answer).map_err(|why| Difference::new(request.step.as_ref(), why))?;
        self.feed(Input::Answered(request.id, answer));
        Ok(())
    }

    async fn deliver(&mut self, position: usize, receiver: Receiver) -> Result<(), Difference> {
        let index = match receiver {
            Receiver::Waiting(index) => index,
            Receiver::Request(request) => return self.answer(position, request),
        };
        match (self.waiting.remove(index), self.script.take(position)) {
            (Waiting::Tool(call), Entry::ToolCall { result, note, error, .. }) => {
                let outcome = error.clone().map_or_else(|| Ok(Value::clone(result)), Err);
                self.feed(Input::returned(call.ticket, outcome, note.as_deref()));
            }
            (Waiting::Model(task, call), Entry::ModelCall(recorded)) => {
                self.check_prompt(&call.request, recorded)?;
                self.prompts.push((position, call.request.clone()));
                let none = || ModelError::new(ModelErrorKind::Invalid, "the recording has no reply");
                let outcome =
                    recorded.reply.clone().ok_or_else(|| recorded.error.clone().unwrap_or_else(none));
                let exchange = ModelExchange::new(call.request.role, String::new(), Duration::ZERO, outcome);
                self.end_model_call(&task, *call, exchange);
                self.resume(task).await;
            }
            _ => unreachable!("an entry is found by its kind"),
        }
        Ok(())
    }
}
