//! From the state machine's commands, and from steps still being planned, to tasks.

use std::time::Duration;

use pae_core::{
    Action, RunKind, RunStatus,
    run::{Command, Consultation, EarlyCall, Input, Question},
};

use super::{
    Driver, Message,
    early::{Claim, EarlyReads, Outcome},
    tasks::TaskId,
};
use crate::{recall, seen};

impl Driver<'_> {
    /// Starts a command, or gives its outcome if an early read has it already.
    pub(super) fn start(&mut self, command: Command) -> Option<Input> {
        let shared = self.shared.clone();
        match command {
            Command::Call(call) => {
                let (ticket, task) = (call.ticket, TaskId::Ticket(call.ticket));
                match self.early.as_mut().map(|early| early.claim(&call)) {
                    Some(Claim::Finished(outcome)) => return Some(outcome.into_input(ticket)),
                    Some(Claim::UnderWay) => return None,
                    _ => {}
                }
                let (context, turn) = (call.context(&self.context), self.turns.remove(&call.tool));
                self.tasks.spawn(task.clone(), async move {
                    let _turn = turn;
                    let outcome =
                        shared.services.call(&call.tool, call.params, call.timeout, context.clone()).await;
                    Message::Done(task, Input::returned(ticket, outcome, context.noted()))
                });
            }
            Command::Consult(consultation) => self.consult(*consultation),
            Command::Permit(tool) => {
                self.tasks.spawn(TaskId::Permit(tool.clone()), async move {
                    // In this order, or calls that had saved up their permits would start in a burst.
                    let turn = shared.services.turn(&tool).await;
                    shared.services.permit(&tool).await;
                    Message::Permitted(tool, turn)
                });
            }
            Command::Abort(ticket) => self.tasks.abort(&TaskId::Ticket(ticket)),
            _ => return Some(Input::Stop("this driver is older than its state machine".into())),
        }
        None
    }

    fn consult(&mut self, mut consultation: Consultation) {
        self.early.iter_mut().for_each(EarlyReads::start_over);
        let (shared, scope, settings) = (self.shared.clone(), self.key.scope.clone(), self.settings.clone());
        let (context, task) = (consultation.context(&self.context), TaskId::Ticket(consultation.ticket));
        self.tasks.spawn(task.clone(), async move {
            if let Question::Plan(request) = &mut consultation.question
                && request.kind == RunKind::Root
                && shared.memory
            {
                match recall::similar(&shared, &scope, &request.goal).await {
                    Ok(memos) => request.memos = memos,
                    Err(error) => context.warn(format!("past runs could not be recalled: {error}")),
                }
            }
            if let Question::Plan(request) = &mut consultation.question {
                seen::inform(&*shared.journal, &scope, request).await;
            }
            let input = shared.services.consult(&consultation, &settings, &context).await;
            if let (Question::Plan(request), Input::Planned(_, Ok(proposal))) =
                (&consultation.question, &input)
                && let Action::Replace(draft) = &proposal.action
            {
                seen::warnings(draft, request).into_iter().for_each(|warning| context.warn(warning));
            }
            Message::Done(task, input)
        });
    }

    pub(super) fn update_early_reads(&mut self) {
        let Some(early) = &mut self.early else { return };
        if early.is_stale() {
            self.drop_early_reads(|_| true);
            return;
        }
        if self.run.status() != RunStatus::Created {
            if let Some(plan) = early.close() {
                self.drop_early_reads(|call| !call.is_part_of(&plan));
            }
            return;
        }
        while let Some((index, call)) = early.next_call() {
            let (shared, context) = (self.shared.clone(), call.context(&self.context));
            let timeout = shared
                .services
                .environment()
                .tools
                .get(&call.tool)
                .map_or(Duration::ZERO, |spec| spec.timeout);
            self.tasks.spawn(TaskId::Early(index), async move {
                let result = shared.services.call(&call.tool, call.params, timeout, context.clone()).await;
                Message::ReadEarly(index, Outcome { result, note: context.noted().map(String::from) })
            });
        }
    }

    fn drop_early_reads(&mut self, useless: impl Fn(&EarlyCall) -> bool) {
        for index in self.early.as_mut().map(|early| early.discard(useless)).unwrap_or_default() {
            self.tasks.abort(&TaskId::Early(index));
        }
    }
}
