//! One turn of planning: it takes each part of the goal as far as the results so far allow.
//!
//! Every turn starts from the goal again. The model's answers are kept, so only new questions cost a call.

use std::{collections::BTreeSet, fmt::Display};

use pae_core::{PlanDraft, PlanRequest, Proposal, StepDraft, StepReport};
use serde_json::json;

use super::{
    candidates::Candidate,
    pick::{Pick, pick, prefer},
    questions::{Form, Part, Questioner, Stop, Then, Want},
    routes::Node,
    steps::{Call, Steps},
    subjects::{self, Filter},
    words::Words,
};
use crate::{
    catalog::{content_terms, one_line},
    layout::{Layout, inline, rows},
};

const LLM: &str = "llm";

pub(super) struct Turn<'a, 'i> {
    pub(super) request: &'a PlanRequest,
    pub(super) nodes: &'a [Node<'a>],
    pub(super) steps: Steps<'a>,
    pub(super) questioner: &'a mut Questioner<'i>,
    pub(super) filters: Vec<Filter<'a>>,
    pub(super) then: Then,
    pub(super) answer: Layout,
    /// Why parts of the goal are not in the answer.
    pub(super) missing: Vec<String>,
    /// Parts for which the answer has only the closest field.
    guessed: Vec<String>,
    /// The values that were found by name, a line for each.
    pub(super) facts: Vec<String>,
}

pub(super) enum Progress<T> {
    /// It needs the results of steps that this turn plans.
    Pending,
    Found(T),
    Missing(String),
}

impl<T> Progress<T> {
    pub(super) fn failed(what: impl Display, step: &StepReport) -> Self {
        Self::Missing(format!("{what}: {}", one_line(step.error.as_deref().unwrap_or("it failed"), 300)))
    }
}

impl<'a, 'i> Turn<'a, 'i> {
    pub(super) async fn take(
        request: &'a PlanRequest,
        nodes: &'a [Node<'a>],
        steps: Steps<'a>,
        questioner: &'a mut Questioner<'i>,
    ) -> Result<Proposal, Stop> {
        let words = Words::new(questioner.goal);
        let mut parts = subjects::with_whole_values(questioner.split(&words).await?, &words, nodes);
        let (answer, then) = (Layout::new(questioner.goal), Then::Tell);
        let mut turn = Self {
            request,
            nodes,
            steps,
            questioner,
            filters: Vec::new(),
            then,
            answer,
            missing: Vec::new(),
            guessed: Vec::new(),
            facts: Vec::new(),
        };
        if nodes.iter().all(Node::is_calc)
            && !parts[0].has_figures(&request.goal)
            && request.tools.get(LLM).is_some()
        {
            turn.ask_the_model();
        } else if let Some(plan) = turn.saved_plan(&parts).await? {
            for part in subjects::one_for_each_subject(parts, plan) {
                let progress = turn.run_plan(&part, plan, &words).await?;
                turn.note(progress);
            }
        } else {
            turn.filters = subjects::place_other_values(&mut parts, &words, nodes, turn.questioner).await?;
            turn.serve(&parts).await?;
        }
        Ok(turn.conclude(&words))
    }

    /// With no tools, the model's own knowledge is all there is.
    fn ask_the_model(&mut self) {
        match self.steps.add(StepDraft::new("", LLM, json!({"task": PlanDraft::escape(&self.request.goal)})))
        {
            Call::Planned(_) => {}
            Call::Done(step) => self.answer.add("", "", &step.result),
            Call::Failed(step) => drop(self.note::<()>(Progress::failed("the model's answer", step))),
        }
    }

    /// Lookups first and side by side, then arithmetic, then writes one by one.
    async fn serve(&mut self, parts: &[Part]) -> Result<(), Stop> {
        let (finds, actions): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| matches!(part.want, Want::Find(_)));
        let mut lookups = Vec::new();
        for part in &finds {
            let progress = self.look_up(part).await?;
            lookups.extend(self.note(progress).map(|candidates| (*part, candidates)));
        }
        if self.steps.has_new() {
            return Ok(());
        }
        self.then = self.operation(&finds, &lookups).await?;
        // "Which shop sells most, and how much?" is one ranking.
        let is_one_ranking =
            matches!(self.then, Then::Most | Then::Least) && finds.iter().all(|part| part.of == finds[0].of);
        if is_one_ranking {
            prefer(&mut lookups, |(part, _)| part.is_figure());
            lookups.truncate(1);
        }
        let is_alone = finds.len() == 1 || is_one_ranking;
        let mut found: Vec<(&Part, Candidate)> = Vec::new();
        for (part, mut candidates) in lookups {
            // The same thing of another subject is the same field.
            if let Some((_, earlier)) = found.iter().find(|(other, _)| other.want == part.want) {
                prefer(&mut candidates, |candidate| candidate.label == earlier.label);
            }
            found.extend(self.choose(part, candidates, is_alone).await?.map(|best| (part, best)));
        }
        if self.missing.is_empty() {
            found.retain(|(part, _)| is_alone || part.is_figure());
            let progress = self.combine(&Vec::from_iter(found.into_iter().map(|(_, figure)| figure)));
            self.note(progress);
        }
        for part in actions {
            if self.steps.has_new() {
                break;
            } else if let Some(progress) = self.write(part).await? {
                self.note(progress);
            } else {
                let progress = self.look_up(part).await?;
                if let Some(candidates) = self.note(progress) {
                    self.choose(part, candidates, parts.len() == 1).await?;
                }
            }
        }
        Ok(())
    }

    /// What is to be done with the figures. It is not asked where there are none to combine.
    async fn operation(
        &mut self,
        finds: &[&Part],
        lookups: &[(&Part, Vec<Candidate>)],
    ) -> Result<Then, Stop> {
        let has_figures = match lookups {
            [] => false,
            [(part, candidates)] => {
                let tables = candidates.iter().filter(|one| rows(&one.value).is_some());
                let columns = Vec::from_iter(tables.clone().flat_map(Candidate::columns));
                let ranking = Words::new(self.questioner.goal).superlative().filter(|(_, form)| {
                    finds.len() == 1 && columns.iter().any(|column| column.has_form(*form))
                });
                match (part.form, ranking) {
                    (_, Some((ranking, _))) => return Ok(ranking),
                    _ if columns.is_empty() => false,
                    (Form::Count, _) => false,
                    (Form::Text, _) => part.of.is_empty(),
                    (Form::List, _) => {
                        part.of.is_empty() || tables.chain(&columns).any(|one| part.fit(&one.label) > 0)
                    }
                    (Form::Number | Form::Date, _) => true,
                }
            }
            _ => {
                finds.iter().filter(|part| part.is_figure()).count() > 1
                    || finds.iter().all(|part| part.of.is_empty())
            }
        };
        if has_figures { self.questioner.then().await } else { Ok(Then::Tell) }
    }

    /// Adds to the answer the candidate that a part asks for, and gives it.
    async fn choose(
        &mut self,
        part: &Part,
        mut candidates: Vec<Candidate>,
        is_alone: bool,
    ) -> Result<Option<Candidate>, Stop> {
        let (mut part, ranks) = (part.clone(), matches!(self.then, Then::Most | Then::Least));
        if is_alone && self.then != Then::Tell {
            candidates.extend(Vec::from_iter(candidates.iter().flat_map(Candidate::columns)));
            prefer(&mut candidates, |candidate| {
                ranks && (part.of.is_empty() || part.form == Form::List) && candidate.column().is_some()
            });
            // What is ranked is in a list, unless a field's name speaks of it.
            prefer(&mut candidates, |one| !ranks || one.column().is_some() || part.fit(&one.label) > 0);
            // "Who did her latest repair?" ranks by a date, and is answered by another field or by the row.
            let ranked = Words::new(self.questioner.goal).superlative().map(|(_, form)| form);
            let has_own_field =
                candidates.iter().any(|one| one.column().is_none() && one.has_form(part.form));
            part.form = match ranked {
                _ if part.form == Form::Date || (part.form == Form::Number && has_own_field) => part.form,
                ranked => ranked.unwrap_or(Form::Number),
            };
            prefer(&mut candidates, |candidate| candidate.has_form(part.form));
        }
        let question =
            if is_alone { self.questioner.goal.to_owned() } else { format!("What is the {part}?") };
        let Some(Pick { best, second, is_guess }) =
            pick(&part, &question, candidates, self.questioner).await?
        else {
            return Ok(self.note(Progress::Missing(format!("no result holds {part}"))));
        };
        if is_guess {
            self.guessed.push(format!("no result clearly holds {part}, so the closest field is shown"));
        } else if part.fit(&best.label) > 0 && !best.value.is_array() {
            self.facts.push(format!("{}: {}", best.label, inline(&best.value, 2000)));
        }
        let is_noise = |second: &Candidate| second.value.is_array() && part.fit(&best.label) > 0;
        let second = second.filter(|second| (is_alone || self.then == Then::Tell) && !is_noise(second));
        for shown in [&best].into_iter().chain(&second).filter(|shown| !ranks || shown.column().is_none()) {
            let whole = shown.table.as_deref().unwrap_or(shown);
            self.answer.require(&shown.label);
            self.answer.add(&whole.about, &whole.label, &whole.value);
        }
        Ok(Some(best))
    }

    fn note<T>(&mut self, progress: Progress<T>) -> Option<T> {
        match progress {
            Progress::Found(found) => return Some(found),
            Progress::Missing(why) if !self.missing.contains(&why) => self.missing.push(why),
            Progress::Missing(_) | Progress::Pending => {}
        }
        None
    }

    fn conclude(mut self, words: &Words<'_>) -> Proposal {
        if self.steps.has_new() {
            return Proposal::replace(self.steps.into_draft());
        }
        let summary = self.answer.render();
        self.missing.append(&mut self.guessed);
        if self.missing.is_empty() {
            let mut known: BTreeSet<String> = self.nodes.iter().flat_map(Node::vocabulary).collect();
            known.extend(content_terms(&format!("{summary} {}", self.steps.all_params())));
            let unused =
                Vec::from_iter(words.marked().filter(|value| content_terms(value).is_disjoint(&known)));
            if !unused.is_empty() && !unused.iter().all(|value| content_terms(value).is_empty()) {
                self.missing
                    .push(format!("no step takes account of this in the goal: {}", unused.join(", ")));
            }
        }
        let mut proposal = match self.missing.is_empty() {
            true => Proposal::done(None),
            false => Proposal::decline(self.missing.join("; ")),
        };
        proposal.summary = Some(summary);
        proposal
    }
}
