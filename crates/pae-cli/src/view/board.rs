//! The steps of a run as a view needs them. Neither an event nor a redraw costs more in a larger plan.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use pae::{Report, Revision, RevisionKind, StepId, StepReport, StepStatus};
use pae_report::{
    Tally,
    control::{Control, Controls, full_name, is_instance},
};
use serde_json::Value;

use crate::text;

/// No window has more lines than this.
const RECENT: usize = 200;
/// How many rows are looked at for each line to fill, since those of a folded fan-out fill none.
const SCAN: usize = 20;

#[derive(Default)]
pub(super) struct Board {
    rows: Vec<Row>,
    /// The newest row of each name.
    by_id: HashMap<StepId, usize>,
    /// The rows that have no parent.
    roots: Vec<usize>,
    active: BTreeSet<usize>,
    /// The rows that failed or are in doubt.
    failed: BTreeSet<usize>,
    /// The rows that ended last, the latest first.
    recent: VecDeque<usize>,
    stages: Stages,
    controls: Controls,
    counts: Counts,
}

pub(super) struct Row {
    pub(super) id: StepId,
    pub(super) tool: Arc<str>,
    pub(super) stage: usize,
    pub(super) needs: Vec<StepId>,
    pub(super) parent: Option<usize>,
    children: Vec<usize>,
    /// The statuses of its children.
    pub(super) tally: Tally,
    pub(super) control: Option<Arc<Control>>,
    pub(super) status: StepStatus,
    pub(super) started_ms: Option<f64>,
    pub(super) finished_ms: Option<f64>,
    pub(super) attempts: u32,
    pub(super) tokens: u64,
    pub(super) error: Option<String>,
    pub(super) result: Option<Arc<Value>>,
    pub(super) replaced: bool,
    /// It never began, and a later plan has taken its name.
    superseded: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) total: usize,
    pub(super) completed: usize,
    pub(super) failed: usize,
    pub(super) skipped: usize,
}

/// Each step is one stage after the last of those that it needs.
#[derive(Default)]
struct Stages {
    of: HashMap<StepId, usize>,
    /// By the step that holds the child run.
    last: HashMap<Option<StepId>, usize>,
}

impl Stages {
    /// The steps of `revision` in the order written, each with its stage and its needs.
    fn add(&mut self, revision: &Revision) -> Vec<(StepId, usize, Vec<StepId>)> {
        let last = self.last.entry(revision.parent.clone()).or_default();
        // A round of ReAct follows the round before, without naming it.
        let floor = if revision.kind == RevisionKind::Extend { *last } else { 0 };
        let mut needs_of = HashMap::new();
        for (id, needs) in revision.dependencies() {
            let needs: Vec<StepId> = needs.iter().map(|need| full_name(revision, need)).collect();
            let stage = 1 + needs.iter().filter_map(|need| self.of.get(need)).fold(floor, |a, b| a.max(*b));
            *last = stage.max(*last);
            self.of.insert(full_name(revision, &id), stage);
            needs_of.insert(id, (stage, needs));
        }
        let placed = |id: &StepId| {
            let (stage, needs) = needs_of.remove(id).unwrap_or((1, Vec::new()));
            (full_name(revision, id), stage, needs)
        };
        revision.plan.steps.iter().map(|step| &step.id).map(placed).collect()
    }
}

impl Board {
    pub(super) fn of(report: &Report) -> Self {
        let (mut board, mut stages) = (Self::default(), HashMap::new());
        for revision in &report.revisions {
            board.controls.add(revision);
            let added = board.stages.add(revision).into_iter();
            stages.extend(added.map(|(id, stage, _)| ((revision.number, id), stage)));
        }
        for step in &report.steps {
            board.add_reported(step, stages.get(&(step.revision, step.id.clone())).copied());
            board.update(step);
        }
        board
    }

    pub(super) fn adopt(&mut self, revision: &Revision) {
        let mut removed: Vec<usize> =
            revision.removed.iter().filter_map(|id| self.by_id.get(id).copied()).collect();
        while let Some(index) = removed.pop() {
            self.rows[index].replaced = true;
            removed.extend(&self.rows[index].children);
            if matches!(self.rows[index].status, StepStatus::Pending | StepStatus::Waiting) {
                self.set_status(index, StepStatus::Skipped);
            }
        }
        self.controls.add(revision);
        for ((id, stage, needs), step) in self.stages.add(revision).into_iter().zip(&revision.plan.steps) {
            let never_began = |row: &&mut Row| row.status == StepStatus::Skipped && row.started_ms.is_none();
            if let Some(old) = self.by_id.get(&id).map(|index| &mut self.rows[*index]).filter(never_began) {
                old.superseded = true;
                self.counts.skipped -= 1;
                self.counts.total -= 1;
            }
            let tool = step.tool.as_deref().unwrap_or(step.steps.as_ref().map_or("", |_| StepReport::GROUP));
            self.add(id, tool.into(), revision.parent.as_ref(), (revision.number, stage), needs);
        }
    }

    pub(super) fn expand(&mut self, step: &StepId, instances: usize) {
        let Some(tool) = self.by_id.get(step).map(|index| self.rows[*index].tool.clone()) else { return };
        for number in 0..instances {
            self.add(format!("{step}[{number}]").into(), tool.clone(), Some(step), (1, 1), Vec::new());
        }
    }

    pub(super) fn update(&mut self, step: &StepReport) {
        // No plan announces the rounds of a `repeat`, nor the steps of a group.
        let index = self.find(step).unwrap_or_else(|| self.add_reported(step, None));
        let row = &mut self.rows[index];
        (row.started_ms, row.finished_ms, row.attempts) = (step.started_ms, step.finished_ms, step.attempts);
        (row.error, row.replaced) = (step.error.clone(), step.replaced);
        row.tokens = step.usage.input_tokens + step.usage.output_tokens;
        row.result = (step.status == StepStatus::Completed).then(|| step.result.clone());
        self.set_status(index, step.status);
    }

    /// The row of `step`. One of that name under a parent that a later plan has replaced is not it.
    fn find(&self, step: &StepReport) -> Option<usize> {
        let parent = step.parent.as_ref().and_then(|parent| self.by_id.get(parent)).copied();
        self.by_id.get(&step.id).copied().filter(|index| self.rows[*index].parent == parent)
    }

    fn add_reported(&mut self, step: &StepReport, stage: Option<usize>) -> usize {
        let needed =
            step.depends_on.iter().filter_map(|need| self.by_id.get(need)).filter(|_| !is_instance(&step.id));
        let stage =
            stage.unwrap_or_else(|| 1 + needed.map(|index| self.rows[*index].stage).max().unwrap_or(0));
        let (id, tool, needs) = (step.id.clone(), step.tool.clone(), step.depends_on.clone());
        self.add(id, tool, step.parent.as_ref(), (step.revision, stage), needs)
    }

    fn add(
        &mut self,
        id: StepId,
        tool: Arc<str>,
        parent: Option<&StepId>,
        (revision, stage): (u32, usize),
        needs: Vec<StepId>,
    ) -> usize {
        let (index, parent) = (self.rows.len(), parent.and_then(|parent| self.by_id.get(parent)).copied());
        parent.map_or(&mut self.roots, |parent| &mut self.rows[parent].children).push(index);
        parent.into_iter().for_each(|parent| self.rows[parent].tally.add(StepStatus::Pending));
        self.by_id.insert(id.clone(), index);
        self.counts.total += 1;
        let control =
            self.controls.find(&id, revision, parent.and_then(|at| self.rows[at].control.as_deref()));
        self.rows.push(Row {
            id,
            tool,
            stage,
            needs,
            parent,
            children: Vec::new(),
            tally: Tally::default(),
            control,
            status: StepStatus::Pending,
            started_ms: None,
            finished_ms: None,
            attempts: 0,
            tokens: 0,
            error: None,
            result: None,
            replaced: false,
            superseded: false,
        });
        index
    }

    fn set_status(&mut self, index: usize, status: StepStatus) {
        let before = std::mem::replace(&mut self.rows[index].status, status);
        self.counts.of(before).into_iter().for_each(|count| *count -= 1);
        self.counts.of(status).into_iter().for_each(|count| *count += 1);
        if let Some(parent) = self.rows[index].parent {
            self.rows[parent].tally.remove(before);
            self.rows[parent].tally.add(status);
        }
        self.active.remove(&index);
        self.failed.remove(&index);
        match status {
            StepStatus::Pending => {}
            StepStatus::Failed | StepStatus::InDoubt => {
                self.failed.insert(index);
            }
            StepStatus::Completed | StepStatus::Skipped => {
                self.recent.truncate(RECENT);
                self.recent.push_front(index);
            }
            _ => {
                self.active.insert(index);
            }
        }
    }

    pub(super) fn counts(&self) -> Counts {
        self.counts
    }

    /// `4 steps in 3 stages`.
    pub(super) fn size(&self) -> String {
        let stages = self.stages.last.get(&None).copied().unwrap_or(0);
        format!("{} in {}", text::count(self.roots.len(), "step"), text::count(stages, "stage"))
    }

    /// At most `room` rows, by stage, each after its parent. If not all fit, those that matter most now. A
    /// large fan-out has its failures first, and only a few of its other instances.
    pub(super) fn select(&self, room: usize) -> Vec<Vec<&Row>> {
        let few_roots = if self.roots.len() <= room / 2 { &self.roots[..] } else { &[] };
        let failed = self.failed.iter().take(room.div_ceil(2));
        let latest = self.recent.front().copied().unwrap_or(0);
        let scan = room.saturating_mul(SCAN);
        let busy = self.active.iter().take(scan).chain(&self.recent).chain(self.failed.iter().take(room));
        let others = (latest..self.rows.len()).take(scan).chain((0..latest).take(scan));
        let candidates = few_roots.iter().chain(failed).chain(busy).copied().chain(others);
        let (mut chosen, mut samples) = (BTreeSet::new(), HashMap::<usize, usize>::new());
        for index in candidates.chain(self.roots.iter().copied()) {
            if chosen.len() >= room {
                break;
            }
            let mut missing = self.lineage(index);
            missing.retain(|index| !chosen.contains(index));
            let folds: Vec<usize> = missing.iter().filter_map(|index| self.fold_of(*index)).collect();
            let is_folded = !self.failed.contains(&index)
                && folds.iter().any(|fold| samples.get(fold).is_some_and(|shown| *shown >= Tally::SAMPLE));
            if !is_folded && missing.iter().all(|index| !self.rows[*index].superseded) {
                folds.into_iter().for_each(|fold| *samples.entry(fold).or_default() += 1);
                chosen.extend(missing.into_iter().take(room - chosen.len()));
            }
        }
        let mut lineages: Vec<Vec<usize>> = chosen.into_iter().map(|index| self.lineage(index)).collect();
        lineages.sort_by_cached_key(|lineage| {
            let is_later = |index: &usize| self.fold_of(*index).is_some() && !self.failed.contains(index);
            lineage.iter().map(|index| (self.rows[*index].stage, is_later(index), *index)).collect::<Vec<_>>()
        });
        lineages.iter().map(|lineage| lineage.iter().map(|index| &self.rows[*index]).collect()).collect()
    }

    /// The large fan-out that the row is an instance of.
    fn fold_of(&self, index: usize) -> Option<usize> {
        let row = &self.rows[index];
        row.parent.filter(|at| self.rows[*at].children.len() > Tally::FOLD_ABOVE && is_instance(&row.id))
    }

    /// The row's ancestors from the top, then the row.
    fn lineage(&self, index: usize) -> Vec<usize> {
        let mut lineage: Vec<usize> =
            std::iter::successors(Some(index), |at| self.rows[*at].parent).collect();
        lineage.reverse();
        lineage
    }
}

impl Counts {
    fn of(&mut self, status: StepStatus) -> Option<&mut usize> {
        match status {
            StepStatus::Completed => Some(&mut self.completed),
            StepStatus::Failed => Some(&mut self.failed),
            StepStatus::Skipped => Some(&mut self.skipped),
            _ => None,
        }
    }
}
