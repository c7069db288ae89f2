//! The steps of a report as a tree and a graph, with the critical path. Steps go by their place in the report,
//! since a re-plan may use an id anew.

use std::{collections::HashMap, ops::Index, sync::Arc};

use pae_core::{AnsweredRequest, Report, StepId, StepReport, StepStatus};

use crate::{
    Tally,
    control::{Control, Controls, is_instance},
    excerpt::label,
    text,
};

/// The most steps that a document lists.
const LISTED_STEPS: usize = 2500;

pub(crate) struct Outline<'a> {
    pub(crate) nodes: Vec<Node<'a>>,
    /// The steps that have no parent.
    pub(crate) top: Vec<usize>,
}

pub(crate) struct Node<'a> {
    pub(crate) step: &'a StepReport,
    pub(crate) parent: Option<usize>,
    pub(crate) depth: usize,
    /// Its instances, or the steps of its child run.
    pub(crate) children: Vec<usize>,
    pub(crate) control: Option<Arc<Control>>,
    /// What people answered about it.
    pub(crate) answers: Vec<&'a AnsweredRequest>,
    /// The statuses of its children.
    pub(crate) tally: Tally,
    pub(crate) needs: Vec<usize>,
    pub(crate) is_critical: bool,
    /// When it ended, or the run's last moment if it has started and not ended.
    pub(crate) end: Option<f64>,
    /// The revision of the run's own plan that it belongs to, then its own.
    generation: (u32, u32),
}

/// A line of a list of steps.
pub(crate) enum Entry {
    Step(usize),
    /// The instances of a large fan-out that are not shown apart.
    Fold {
        parent: usize,
        tally: Tally,
        entries: Vec<Entry>,
    },
}

impl<'a> Outline<'a> {
    pub(crate) fn new(report: &'a Report) -> Self {
        let mut outline = Self { nodes: Vec::with_capacity(report.steps.len()), top: Vec::new() };
        let mut named: HashMap<&StepId, Vec<usize>> = HashMap::new();
        let mut controls = Controls::default();
        report.revisions.iter().for_each(|revision| controls.add(revision));
        for (at, step) in report.steps.iter().enumerate() {
            let parent = step.parent.as_ref().and_then(|id| named.get(id)?.last().copied());
            parent.map_or(&mut outline.top, |parent| &mut outline.nodes[parent].children).push(at);
            parent.into_iter().for_each(|parent| outline.nodes[parent].tally.add(step.status));
            outline.nodes.push(Node {
                step,
                parent,
                depth: parent.map_or(0, |parent| outline[parent].depth + 1),
                children: Vec::new(),
                control: controls.find(
                    &step.id,
                    step.revision,
                    parent.and_then(|at| outline[at].control.as_deref()),
                ),
                answers: Vec::new(),
                tally: Tally::default(),
                needs: Vec::new(),
                is_critical: false,
                end: step.finished_ms.or(step.started_ms.and(Some(report.elapsed_ms))),
                generation: (
                    parent.map_or(step.revision, |parent| outline[parent].generation.0),
                    step.revision,
                ),
            });
            named.entry(&step.id).or_default().push(at);
        }
        for (at, step) in report.steps.iter().enumerate() {
            let was_planned = |source: &usize| outline[*source].generation <= outline[at].generation;
            let meant = |id| named.get(id)?.iter().copied().rfind(was_planned);
            outline.nodes[at].needs = step.depends_on.iter().filter_map(meant).collect();
        }
        for answered in &report.answers {
            let steps =
                answered.request.step.as_ref().and_then(|id| named.get(id)).map_or(&[][..], Vec::as_slice);
            // Of steps that share a name, the one that was given these parameters.
            let params = answered.params.as_ref().unwrap_or(&answered.request.params);
            if let Some(at) =
                steps.iter().rfind(|at| steps.len() == 1 || outline[**at].step.params == *params)
            {
                outline.nodes[*at].answers.push(answered);
            }
        }
        outline.mark_critical_path();
        outline
    }

    /// Walks back from the step that ended last, always to what it waited for longest.
    fn mark_critical_path(&mut self) {
        let mut next = self.latest(self.top.iter().copied().filter(|at| self[*at].step.started_ms.is_some()));
        while let Some(mut at) = next {
            while let Some(child) = self.latest(self[at].children.iter().copied()) {
                at = child;
            }
            let lineage: Vec<usize> = self.lineage(at).collect();
            lineage.iter().for_each(|at| self.nodes[*at].is_critical = true);
            let start = self[at].step.started_ms.or(self[at].end);
            let awaited = lineage.iter().flat_map(|at| self.awaited(*at));
            next = self.latest(awaited.filter(|source| self[*source].end <= start));
        }
    }

    /// The first steps of a later plan also waited for whatever led to that plan.
    fn awaited(&self, at: usize) -> impl Iterator<Item = usize> {
        let node = &self[at];
        let is_older = move |other: &usize| self[*other].step.revision < node.step.revision;
        let opens_plan = node.step.revision > 1 && node.needs.iter().all(is_older);
        let siblings = node.parent.map_or(&self.top, |parent| &self[parent].children);
        let ran = move |other: &usize| is_older(other) && self[*other].step.started_ms.is_some();
        let older = siblings.iter().copied().take(if opens_plan { usize::MAX } else { 0 }).filter(ran);
        node.needs.iter().copied().chain(older)
    }

    /// Of the steps not yet on the critical path, the one that ended last.
    fn latest(&self, steps: impl Iterator<Item = usize>) -> Option<usize> {
        let ends = steps.filter(|at| !self[*at].is_critical).filter_map(|at| Some((at, self[at].end?)));
        ends.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
    }

    fn lineage(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |at| self[*at].parent)
    }

    /// The steps that a document lists, in order: all, or the most important ones with their parents.
    pub(crate) fn listed(&self) -> Vec<usize> {
        let mut ranked: Vec<usize> = (0..self.nodes.len()).collect();
        ranked.sort_by_key(|at| (self[*at].rank(), self[*at].depth));
        let (mut is_listed, mut count) = (vec![false; self.nodes.len()], 0);
        for at in ranked {
            if count >= LISTED_STEPS {
                break;
            }
            for at in self.lineage(at) {
                count += usize::from(!std::mem::replace(&mut is_listed[at], true));
            }
        }
        (0..self.nodes.len()).filter(|at| is_listed[*at]).collect()
    }

    /// The `listed` steps, each followed by its children, with large fan-outs folded and their failures first.
    pub(crate) fn entries(&self, listed: &[usize]) -> Vec<Entry> {
        self.entries_of(&self.top, listed)
    }

    fn entries_of(&self, steps: &[usize], listed: &[usize]) -> Vec<Entry> {
        let mut entries = Vec::new();
        for &at in steps.iter().filter(|at| listed.binary_search(at).is_ok()) {
            entries.push(Entry::Step(at));
            let (apart, folded) = self.fold(at);
            entries.extend(self.entries_of(&apart, listed));
            if !folded.is_empty() {
                let tally = folded.iter().map(|at| self[*at].step.status).collect();
                entries.push(Entry::Fold { parent: at, tally, entries: self.entries_of(&folded, listed) });
            }
        }
        entries
    }

    /// The children of `at` that are shown apart, and those that are folded.
    fn fold(&self, at: usize) -> (Vec<usize>, Vec<usize>) {
        let mut children = self[at].children.clone();
        if children.len() <= Tally::FOLD_ABOVE || self.has_own_steps(at) {
            return (children, Vec::new());
        }
        let tally = self[at].tally;
        let failures = tally.count(StepStatus::InDoubt) + tally.count(StepStatus::Failed);
        children.sort_by_key(|at| (self[*at].rank(), self[*at].step.status != StepStatus::Skipped));
        let mut folded = children.split_off(failures.clamp(Tally::SAMPLE, Tally::FOLD_ABOVE));
        folded.sort_by_key(|at| (self[*at].rank().min(2), *at));
        (children, folded)
    }

    /// The steps of a group, or of its latest round or instance.
    pub(crate) fn group_steps(&self, at: usize) -> &[usize] {
        let node = &self[at];
        match node.children.last() {
            Some(last) if is_instance(&self[*last].step.id) => self.group_steps(*last),
            _ if node.is(|control| control.is_group) => &node.children,
            _ => &[],
        }
    }

    /// Whether its children are the steps of a group or of a child run, and not instances.
    pub(crate) fn has_own_steps(&self, at: usize) -> bool {
        self[at].children.first().is_some_and(|child| !is_instance(&self[*child].step.id))
    }

    /// The tool, and how many instances or inner steps it came to.
    pub(crate) fn call(&self, at: usize) -> String {
        let (tool, children) = (&self[at].step.tool, self[at].children.len());
        let done = self[at].tally.count(StepStatus::Completed);
        match children {
            0 => tool.to_string(),
            _ if self[at].is(|control| control.has_rounds) => {
                format!("{tool}, {}", text::count(children, "round"))
            }
            _ if self.has_own_steps(at) => format!("{tool}, {}", text::count(children, "step")),
            _ if (1..children).contains(&done) => format!("{tool} × {done}/{children}"),
            _ => format!("{tool} × {children}"),
        }
    }
}

/// A step's name within its child run.
pub(crate) fn own_name(id: &StepId) -> &str {
    id.as_str().rsplit('/').next().unwrap_or_default()
}

impl<'a> Index<usize> for Outline<'a> {
    type Output = Node<'a>;

    fn index(&self, at: usize) -> &Node<'a> {
        &self.nodes[at]
    }
}

impl Node<'_> {
    /// Where not all steps fit, the lowest ranks are shown.
    pub(crate) fn rank(&self) -> u8 {
        match self.step.status {
            StepStatus::InDoubt => 0,
            StepStatus::Failed => 1,
            StepStatus::Waiting | StepStatus::Running => 2,
            _ if !self.step.retried.is_empty() || self.planned_params().is_some() => 3,
            _ if self.is_critical => 4,
            _ => 5,
        }
    }

    pub(crate) fn is(&self, test: impl FnOnce(&Control) -> bool) -> bool {
        self.control.as_deref().is_some_and(test)
    }

    /// Its conditions and its `repeat`, in words.
    pub(crate) fn clauses(&self) -> &[String] {
        self.control.as_ref().map_or(&[], |control| &control.clauses)
    }

    /// Its parameters before a person edited them, if one did.
    pub(crate) fn planned_params(&self) -> Option<&serde_json::Value> {
        self.answers
            .iter()
            .find(|answered| answered.params.is_some())
            .map(|answered| &*answered.request.params)
    }

    /// Its status, for people.
    pub(crate) fn label(&self) -> String {
        label(self.shown_status())
    }

    /// The status whose colour and icon it has.
    pub(crate) fn shown_status(&self) -> StepStatus {
        self.tally.shown(self.step.status)
    }

    pub(crate) fn duration(&self) -> Option<String> {
        Some(text::duration(self.step.finished_ms? - self.step.started_ms?))
    }

    /// What sets this step apart, in a word or two each.
    pub(crate) fn tags(&self) -> Vec<String> {
        let step = self.step;
        let tags = [
            self.tally.is_mixed().then(|| self.tally.to_string()),
            (step.attempts > 1).then(|| text::count(step.attempts, "attempt")),
            step.effect.filter(|effect| *effect != pae_core::Effect::Read).map(|effect| effect.to_string()),
            self.planned_params().map(|_| "edited".into()),
            step.optional.then(|| "optional".into()),
            step.replaced.then(|| "replaced".into()),
            (step.revision > 1).then(|| format!("plan {}", step.revision)),
            step.untrusted.then(|| "untrusted text".into()),
            step.cut.then(|| "prompt was cut".into()),
        ];
        tags.into_iter().flatten().collect()
    }
}
