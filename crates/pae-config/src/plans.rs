//! `[plans.NAME]`: saved plans that are offered by name.

use std::{collections::BTreeMap, path::PathBuf};

use pae::PlanDraft;
use serde::Deserialize;

use crate::{Config, Error, files};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlanTable {
    file: PathBuf,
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
}
