//! The constants that plans give to tools. One that a clean plan chose stays clean when a tainted plan keeps it.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::{Adoption, NodeId, State};
use crate::plan::{Step, expr::Expr};

/// A tool, one of its parameters, and a value.
pub(in crate::run) type Constants = HashSet<(Arc<str>, String, Value)>;

impl State {
    /// Whether a step gives `param` a constant that a clean plan, of its frame or one around it, gave its tool there.
    pub(in crate::run) fn is_clean_constant(&self, id: NodeId, param: &str) -> bool {
        let step = self.step(id);
        let changes_by_round = step
            .repeat
            .as_ref()
            .is_some_and(|repeat| repeat.add.contains_key(param) || repeat.with.field(param).is_some());
        let Some((_, value)) =
            constants(step).into_iter().find(|(name, _)| *name == param && !changes_by_round)
        else {
            return false;
        };
        let wanted = (step.tool.clone(), param.to_owned(), value.clone());
        let frames = self.frames_around(self[id].frame);
        let mut plans = frames.flat_map(|frame| &self[frame].plans).map(|plan| &self[*plan]);
        plans.any(|plan| plan.taint.is_empty() && plan.constants().contains(&wanted))
    }
}

impl Adoption {
    fn constants(&self) -> &Constants {
        self.constants.get_or_init(|| {
            let owned = |step: &Step| {
                let given = constants(step).into_iter();
                Vec::from_iter(given.map(|(name, value)| (step.tool.clone(), name.to_owned(), value.clone())))
            };
            let (mut found, mut programs) = (Constants::default(), vec![&self.program]);
            while let Some(program) = programs.pop() {
                found.extend(program.steps().flat_map(owned));
                programs.extend(program.steps().filter_map(|step| step.group.as_ref()));
            }
            found
        })
    }
}

fn constants(step: &Step) -> Vec<(&str, &Value)> {
    match &step.params {
        Expr::Literal(params) => {
            params.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value)).collect()
        }
        Expr::Object(fields) => (fields.iter())
            .filter_map(|(name, field)| match field {
                Expr::Literal(value) => Some((name.as_str(), &**value)),
                _ => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}
