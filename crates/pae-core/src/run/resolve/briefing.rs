//! What a step that uses a model is shown: the results it refers to or depends on, cut to a budget, and no more.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Map, Value};

use super::Evaluator;
use crate::{
    Material, abridge,
    plan::expr::Source,
    run::state::{NodeId, StepState},
    value::fair_share,
};

/// A `for_each` with more failed instances than this is summed up by its first few.
const FAILURES_SHOWN: usize = 20;

pub(in crate::run) struct Briefing {
    pub(super) params: Arc<Value>,
    pub(in crate::run) materials: Vec<Material>,
    pub(super) cut: bool,
}

impl Evaluator<'_> {
    pub(in crate::run) fn brief(&mut self) -> Result<Briefing, String> {
        let Self { state, id, .. } = *self;
        // A model is told the goal too.
        self.values.taint.add(&state.goal_taint);
        let params = &state.step(id).params;
        let mut references = Vec::new();
        params.each_reference(&mut |reference| references.push(reference));
        let values = references.iter().map(|reference| self.look_up(reference));
        let values = values.collect::<Result<Vec<_>, _>>()?;

        let taken_whole: foldhash::HashSet<NodeId> =
            references.iter().filter(|r| r.is_whole()).filter_map(|r| state.source_of(id, r)).collect();
        let listed: foldhash::HashSet<_> = state.draft(id).depends_on.iter().collect();
        let (mut materials, mut failures) = (Vec::new(), Vec::new());
        let names_its_item = references.iter().any(|r| matches!(r.source, Source::Item | Source::Each(_)));
        if let Some(item) = state.item(id).filter(|_| !names_its_item) {
            self.values.taint.add(&state.item_taint(id));
            materials.push(Material::new("item", "the item to work on", Ok(item.clone())));
        }
        for source in state.sources_shown(id) {
            let node = &state[source];
            let depended_on = listed.contains(&state.step(source).id) && !taken_whole.contains(&source);
            if depended_on && node.failure().is_none() {
                materials.push(self.material(source));
            }
            materials.extend(self.notes(source));
            let parts = state.with_instances(source);
            failures.extend(parts.filter_map(|part| state.culprit(part)).take(FAILURES_SHOWN));
        }
        failures.sort_unstable();
        failures.dedup();
        materials.extend(failures.into_iter().take(FAILURES_SHOWN).map(|failed| self.material(failed)));

        let results = materials.iter().filter_map(|material| material.outcome.as_ref().ok());
        let all: Vec<&Value> = values.iter().chain(results).map(|value| &**value).collect();
        let share = fair_share(&all, self.env.limits.prompt_bytes);
        let mut cut = false;
        let mut fit = |value: &Arc<Value>| {
            if matches!(abridge(value, share), Cow::Borrowed(_)) {
                return value.clone();
            }
            cut = true;
            // JSON text is cut by its structure, and stays text.
            let opened = self.values.reader.open(value.clone());
            let shorter = abridge(&opened, share).into_owned();
            Arc::new(if value.is_string() && !shorter.is_string() {
                shorter.to_string().into()
            } else {
                shorter
            })
        };
        materials
            .iter_mut()
            .filter_map(|material| material.outcome.as_mut().ok())
            .for_each(|value| *value = fit(value));
        let mut values = values.iter();
        let params = params.evaluate(&mut |_| Ok(values.next().map(&mut fit).unwrap_or_default()))?;
        Ok(Briefing { params, materials, cut })
    }

    /// What the tool of a step said beside its result, or beside those of its instances.
    fn notes(&mut self, id: NodeId) -> Option<Material> {
        let (state, node) = (self.state, &self.state[id]);
        let of_instance =
            |id: &NodeId| Some((state[*id].name.to_string(), state[*id].call.note.as_deref()?.into()));
        let of_instances: Map<_, _> = node.instances().iter().filter_map(of_instance).collect();
        let notes = match &node.call.note {
            Some(note) => note.as_str().into(),
            None if of_instances.is_empty() => return None,
            None => of_instances.into(),
        };
        self.values.taint.add(&node.taint);
        Some(Material::new(&node.name, "text that came with its result", Ok(Arc::new(notes))))
    }

    fn material(&mut self, id: NodeId) -> Material {
        let node = &self.state[id];
        self.values.taint.add(&node.taint);
        let mut about =
            self.state.draft(id).description.clone().unwrap_or_else(|| self.state.step(id).tool.to_string());
        let outcome = match node.state() {
            StepState::Failed(failure) => {
                // Which page was dead is in the parameters, not always in the error.
                if let Some(params) = &node.call.params {
                    about = format!("{about} {}", abridge(&params.shown(), 200));
                }
                Err(failure.error[..failure.error.floor_char_boundary(500)].to_owned())
            }
            StepState::Skipped(skip) if !node.is_expanded() => Err(skip.reason.clone()),
            _ => Ok(self.values.reader.open(node.value())),
        };
        Material::new(&node.name, about, outcome)
    }
}
