//! Reads the values that references lead to, and collects the untrusted text in them.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    plan::expr::{Layout, Miss, Reader, Reference, Source},
    run::{
        Environment,
        state::{FrameId, NodeId, State},
        taint::Taint,
    },
    value::null,
};

pub(in crate::run) struct Values<'a> {
    state: &'a State,
    pub(in crate::run) reader: Reader<'a>,
    pub(super) taint: Taint,
}

impl<'a> Values<'a> {
    pub(in crate::run) fn new(state: &'a State, env: &'a Environment) -> Self {
        Self { state, reader: Reader::new(&*env.resolver, env.rules.reads_values()), taint: Taint::default() }
    }

    /// The value of a reference of step `id`.
    pub(in crate::run) fn of_step(
        &mut self,
        id: NodeId,
        reference: &Reference,
    ) -> Result<Arc<Value>, String> {
        let state = self.state;
        self.taint.add(&state.taint_behind(id, reference));
        match (&reference.source, state.source_of(id, reference)) {
            (Source::Last(step), round)
                if state.named(state[id].plan, step).and_then(|step| state.own_loop(id, step)).is_some() =>
            {
                // A last page often leaves its cursor out.
                match round.map(|round| self.in_result(round, reference)) {
                    None | Some(Err(Miss::Absent(_))) => Ok(null()),
                    Some(found) => Ok(found?),
                }
            }
            (_, Some(source)) => Ok(self.in_result(source, reference)?),
            (Source::Item, _) if let Some(item) = state.item(id) => {
                Ok(self.reader.select(reference, item, Layout::default)?)
            }
            (Source::Each(_), _) => {
                Err(format!("{reference} has no value: the two steps went over different lists"))
            }
            _ => self.of_frame(state[id].frame, reference),
        }
    }

    /// The value of a reference to an input or the time.
    pub(in crate::run) fn of_frame(
        &mut self,
        frame: FrameId,
        reference: &Reference,
    ) -> Result<Arc<Value>, String> {
        let (state, now) = (self.state, self.state.background.now);
        let root = match &reference.source {
            Source::Input(name) => {
                let saved_plan = state.saved_plan_call(frame).and_then(|call| state[call].child);
                state[saved_plan.unwrap_or_else(|| state.planned_in(frame))].inputs.get(name).cloned()
            }
            Source::Today => now.map(|now| Arc::new(now.today().into())),
            Source::Now => now.map(|now| Arc::new(now.to_string().into())),
            _ => None,
        };
        let root = root.ok_or_else(|| format!("{reference} has no value"))?;
        Ok(self.reader.select(reference, &root, Layout::default)?)
    }

    pub(in crate::run) fn in_result(
        &mut self,
        source: NodeId,
        reference: &Reference,
    ) -> Result<Arc<Value>, Miss> {
        let (node, step) = (&self.state[source], self.state.step(source));
        let goes_in = self.reader.opens_text && !reference.is_whole() && reference.path.is_singular();
        let layers = if node.is_for_each() { step.layers() } else { usize::from(node.is_loop()) };
        self.reader.select(reference, &if goes_in { node.opened_value() } else { node.value() }, || {
            step.layout(layers)
        })
    }
}
