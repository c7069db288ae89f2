//! What is done with the figures that were found: `calc` combines them, and code ranks them.

use std::cmp::Ordering;

use pae_core::StepDraft;
use serde_json::{Value, json};

use super::{
    candidates::{Candidate, is_date},
    questions::Then,
    routes::CALC,
    steps::{Call, reference},
    turn::{Progress, Turn},
};
use crate::layout::inline;

const HEADING: &str = "Result";
/// How many rows of a ranking are shown, unless the goal says.
const RANKED_ROWS: usize = 5;

impl Turn<'_, '_> {
    /// `operands` has what was found for each part, in the goal's order.
    pub(super) fn combine(&mut self, operands: &[Candidate]) -> Progress<()> {
        let (expression, name) = match (self.then, operands) {
            (Then::Tell, _) | (_, []) => return Progress::Found(()),
            // A total or a maximum may well be a field of its own.
            (_, [one]) if one.column().is_none() => return Progress::Found(()),
            (Then::Most | Then::Least, _) => return self.rank(operands),
            (Then::Add, _) => ("sum(figures)", format!("sum of {}", labels(operands))),
            (Then::Average, _) => ("avg(figures)", format!("average of {}", labels(operands))),
            (Then::Subtract, [first, second]) => {
                let names = [first, second]
                    .map(|operand| if first.about == second.about { &operand.label } else { &operand.about });
                ("first - second", format!("{} minus {}", names[0], names[1]))
            }
            (Then::Subtract, _) => return Progress::Missing("a difference needs two figures".into()),
        };
        let values = operands
            .iter()
            .flat_map(|operand| operand.column().unwrap_or(std::slice::from_ref(&operand.value)));
        let paths = operands.iter().flat_map(|operand| &operand.paths).zip(values);
        let figures = Vec::from_iter(
            paths.filter(|(_, value)| number(value).is_some()).map(|(path, _)| reference(path)),
        );
        if figures.len() < operands.len() || self.request.tools.get(CALC).is_none() {
            return Progress::Missing(format!("this could not be computed: {name}"));
        }
        let values = match self.then {
            Then::Subtract => json!({"first": figures[0], "second": figures[1]}),
            _ => json!({"figures": figures}),
        };
        match self.steps.add(StepDraft::new("", CALC, json!({"expression": expression, "values": values}))) {
            Call::Planned(_) => Progress::Pending,
            Call::Failed(step) => Progress::failed(name, step),
            Call::Done(step) => {
                self.answer.add(HEADING, &name, &step.result);
                Progress::Found(())
            }
        }
    }

    fn rank(&mut self, operands: &[Candidate]) -> Progress<()> {
        let mut ranked: Vec<(&Value, Value)> = match operands {
            [Candidate { table: Some(table), value: Value::Array(column), .. }] => {
                column.iter().zip(table.value.as_array().into_iter().flatten().cloned()).collect()
            }
            _ => operands.iter().map(|operand| (&operand.value, operand.about.as_str().into())).collect(),
        };
        ranked.retain(|(figure, _)| number(figure).is_some() || figure.as_str().is_some_and(is_date));
        let is_most = self.then == Then::Most;
        ranked.sort_by(|(a, _), (b, _)| if is_most { compare(b, a) } else { compare(a, b) });
        let name = format!("{} {}", if is_most { "highest" } else { "lowest" }, labels(operands));
        let Some((best, _)) = ranked.first().filter(|_| ranked.len() >= operands.len()) else {
            return Progress::Missing(format!("this could not be compared: {name}"));
        };
        if let [column] = operands {
            let asked = self
                .filters
                .iter()
                .find_map(|filter| filter.value.parse().ok().filter(|rows| *rows <= ranked.len()));
            let name = format!("{name} among the {} listed", ranked.len());
            let rows = ranked.iter().take(asked.unwrap_or(RANKED_ROWS)).map(|(_, row)| row.clone());
            self.answer.require(&column.label);
            self.answer.add(&column.about, &name, &rows.collect());
        } else {
            let leaders = ranked.iter().take_while(|(figure, _)| compare(figure, best).is_eq());
            let leaders =
                leaders.map(|(figure, about)| format!("{} ({})", inline(about, 200), inline(figure, 200)));
            self.answer.add(HEADING, &name, &leaders.collect());
        }
        Progress::Found(())
    }
}

fn labels(operands: &[Candidate]) -> String {
    let mut labels = Vec::from_iter(operands.iter().map(|operand| operand.label.as_str()));
    labels.dedup();
    labels.join(" and ")
}

/// Many services give amounts as text.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number: &f64| number.is_finite())
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let key = |value: &Value| number(value).unwrap_or(f64::INFINITY);
    key(a)
        .total_cmp(&key(b))
        .then_with(|| a.as_str().filter(|a| is_date(a)).cmp(&b.as_str().filter(|b| is_date(b))))
}
