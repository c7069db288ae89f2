//! What outlives a run's workflow: the facts that a retry starts from, and what a follow-up takes over.

use pae_core::run::{Handover, History, Input, Launch, Record, Rerun, Run, Settings};

use super::{Driver, HistoryPosition, cap_concurrency, environment};
use crate::wire::{LARGEST_PAYLOAD, Refusal, WorkerSetup, size};

/// A follow-up's planner is sent all of it, beside the results of its own steps.
const HANDOVER_BYTES: usize = LARGEST_PAYLOAD / 8;

impl Driver {
    /// The driver of a run that has ended, with the facts and events that an earlier workflow left.
    pub(crate) fn restore(
        launch: Launch,
        records: Vec<Record>,
        setup: WorkerSetup,
        at: HistoryPosition,
    ) -> Result<Self, Refusal> {
        let mut events = Vec::new();
        let history = History::replay_with(&records, |event| events.push(event)).map_err(damaged)?;
        let (settings, env) = (history.settings().clone(), environment(&setup, at));
        let run =
            Run::resume(history, settings.clone(), Vec::new(), env.clone()).map_err(Refusal::Invalid)?;
        let mut driver = Self::new(run, &launch, env, setup, at);
        driver.budget.record(size(&records));
        (driver.settings, driver.records, driver.events) = (settings, records, events);
        Ok(driver)
    }

    pub(crate) fn retry(&mut self, mut settings: Settings, rerun: Rerun) -> Result<(), Refusal> {
        settings.check(&self.settings, &self.env.tools).map_err(Refusal::Unsupported)?;
        let warning = cap_concurrency(&mut settings, &self.env);
        self.run = Run::retry(self.history()?, settings.clone(), rerun, self.env.clone())
            .map_err(Refusal::Invalid)?;
        self.settings = settings;
        self.feed(warning.map_or(Input::Tick, Input::Warned));
        Ok(())
    }

    pub(crate) fn handover(&self) -> Result<Handover, Refusal> {
        Ok(self.history()?.into_handover(self.held_answers.clone(), HANDOVER_BYTES))
    }

    pub(super) fn history(&self) -> Result<History, Refusal> {
        History::replay(&self.records).map_err(damaged)
    }
}

fn damaged(damage: impl ToString) -> Refusal {
    Refusal::Unsupported(damage.to_string())
}
