//! `[plans.NAME]`: saved plans that are offered by name.

use std::{collections::BTreeMap, path::PathBuf};

use pae::PlanDraft;
use serde::Deserialize;

use crate::{Config, Error, files};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlanTable {
    file: PathBuf,
    /// False keeps it from planners and other plans.
    tool: Option<bool>,
}

impl Config {
    /// Reads the files of `[plans.NAME]`. The plans are not checked against any tools yet.
    pub fn saved_plans(&self) -> Result<BTreeMap<String, PlanDraft>, Error> {
        let read = |(name, table): (&String, &PlanTable)| {
            let plan =
                files::read_text(&self.base().join(&table.file), PlanDraft::MAX_BYTES).and_then(|text| {
                    PlanDraft::parse(&text)
                        .map_err(|problems| format!("{}: {problems}", table.file.display()))
                });
            Ok((
                name.clone(),
                plan.map_err(|problem| self.refuse(format_args!("`plans.{name}`: {problem}")))?,
            ))
        };
        self.plans.iter().map(read).collect()
    }

    /// The saved plans that are tools too.
    pub(crate) fn plan_tools(&self) -> Result<BTreeMap<String, PlanDraft>, Error> {
        Ok(self.saved_plans()?.into_iter().filter(|(name, _)| self.plans[name].tool != Some(false)).collect())
    }
}

/// The plans that can run today, and a warning for each of the others.
pub(crate) fn without_absent_tools(
    mut plans: BTreeMap<String, PlanDraft>,
    is_absent: impl Fn(&str) -> bool,
) -> (BTreeMap<String, PlanDraft>, Vec<String>) {
    let mut left_out = BTreeMap::<String, String>::new();
    loop {
        let lacks =
            |tool: &&str| left_out.contains_key(*tool) || (!plans.contains_key(*tool) && is_absent(tool));
        let lacking = plans.iter().find_map(|(name, plan)| {
            let calls = plan.all_steps().filter(|step| step.steps.is_none());
            let tool = calls.map(|step| step.tool.as_deref().unwrap_or("llm")).find(lacks)?;
            Some((
                name.clone(),
                format!("`plans.{name}` is not offered as a tool, as `{tool}` is not available"),
            ))
        });
        let Some((name, warning)) = lacking else { return (plans, left_out.into_values().collect()) };
        plans.remove(&name);
        left_out.insert(name, warning);
    }
}
