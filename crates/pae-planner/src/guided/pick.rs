//! Chooses what answers a part, once the results are in.
//!
//! The model is asked twice: which label is meant, and what the answer is with the values in view. Its sentence is
//! only searched for those values, and is never shown. Where the two differ, the reader gets both.

use std::cmp::Reverse;

use super::{
    candidates::{Candidate, position_of},
    questions::{Form, Part, Questioner, Stop},
};
use crate::{
    catalog::terms,
    layout::{inline, rows},
};

const MOST_OPTIONS: usize = 30;
const VALUE_BYTES: usize = 60;

pub(super) struct Pick {
    pub(super) best: Candidate,
    pub(super) second: Option<Candidate>,
    /// Neither its label nor the model's reading of the values speaks for it.
    pub(super) is_guess: bool,
}

/// `question` asks for the part alone.
pub(super) async fn pick(
    part: &Part,
    question: &str,
    mut candidates: Vec<Candidate>,
    questioner: &mut Questioner<'_>,
) -> Result<Option<Pick>, Stop> {
    let wanted = part.terms();
    let shared = |candidate: &Candidate| terms(&candidate.label).intersection(&wanted).count();
    let is_named = |candidate: &Candidate| !wanted.is_empty() && shared(candidate) == wanted.len();
    let fits = |candidate: &Candidate| candidate.has_form(part.form);
    let has_named = candidates.iter().any(is_named);
    prefer(&mut candidates, is_named);
    prefer(&mut candidates, |candidate| wanted.contains("id") || !terms(&candidate.label).contains("id"));
    if has_named {
        // "Text" is also what the model says when it cannot tell.
        prefer(&mut candidates, |candidate| part.form == Form::Text || fits(candidate));
    } else {
        // The model is often wrong about the form, so it rules out no field that the words point to.
        let most = candidates.iter().map(shared).max().filter(|most| *most > 0 && part.form != Form::List);
        // It also calls any plural a list.
        let may_be_text =
            part.form == Form::List && !candidates.iter().any(|one| fits(one) && shared(one) > 0);
        prefer(&mut candidates, |candidate| {
            fits(candidate)
                || Some(shared(candidate)) == most
                || (may_be_text && candidate.has_form(Form::Text))
        });
    }
    let mut options: Vec<Candidate> = Vec::new();
    for candidate in candidates {
        options.extend(options.iter().all(|known| known.label != candidate.label).then_some(candidate));
    }
    if options.len() > MOST_OPTIONS {
        options.sort_by_key(|candidate| Reverse(shared(candidate)));
        options.truncate(MOST_OPTIONS);
    }

    let labels = Vec::from_iter(options.iter().map(|candidate| candidate.label.as_str()));
    let Some(by_label) = questioner.option(&part.want, &labels, false).await?.map(|at| &options[at]) else {
        return Ok(None);
    };
    let single = Vec::from_iter(
        options.iter().filter(|option| rows(&option.value).is_none() && option.column().is_none()),
    );
    if single.len() < 2 || (part.form == Form::List && fits(by_label)) {
        return Ok(Some(Pick { best: by_label.clone(), second: None, is_guess: false }));
    }
    let lines =
        single.iter().map(|option| format!("{}: {}", option.label, inline(&option.value, VALUE_BYTES)));
    let sentence = questioner.read(question, lines.collect()).await?;
    let place = |option: &Candidate| {
        let value = inline(&option.value, VALUE_BYTES);
        let found =
            position_of(&value, &sentence).or_else(|| position_of(&value, &sentence.replace(',', "")));
        found.filter(|_| position_of(&value, question).is_none())
    };
    // A column's values were not in view, so only a better label counts against it.
    let may_compete = |option: &Candidate| by_label.column().is_none() || shared(option) > shared(by_label);
    let by_value = single.iter().copied().filter(|option| place(option).is_some() && may_compete(option));
    let by_value = by_value
        .min_by_key(|option| (option.label != by_label.label, Reverse(shared(option)), place(option)));
    let (best, second) = match by_value.filter(|other| other.value != by_label.value) {
        Some(other) if (fits(other), shared(other)) >= (fits(by_label), shared(by_label)) => {
            (other, Some(by_label))
        }
        other => (by_label, other),
    };
    let is_guess = by_value.is_none() && shared(best) == 0 && !best.value.is_array();
    Ok(Some(Pick { best: best.clone(), second: second.cloned(), is_guess }))
}

/// Keeps those that pass, if any does.
pub(super) fn prefer<T>(items: &mut Vec<T>, passes: impl Fn(&T) -> bool) {
    if items.iter().any(&passes) {
        items.retain(passes);
    }
}
