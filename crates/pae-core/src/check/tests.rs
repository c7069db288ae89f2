//! What only a run asks of the checker: a draft among earlier steps, a resume, and resolved parameters.

use serde_json::json;

use super::*;
use crate::{ToolSpec, plan::Program};

fn tools() -> Catalog {
    let count =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": false});
    Catalog::new([ToolSpec::new("any", ""), ToolSpec::new("count", "").with_input(count)]).unwrap()
}

/// Checks `steps` after `done`, which gave `{"n": 1, "rows": []}`, and the unfinished `fan` over `[1, 2]`.
fn replan(steps: Value) -> Result<Plan, Problems> {
    let earlier = json!([{"id": "done", "tool": "any"}, {"id": "fan", "tool": "any", "for_each": [1, 2]}]);
    let (earlier, result) = (PlanDraft::from_value(earlier)?.steps, json!({"n": 1, "rows": []}));
    let surroundings = Surroundings {
        plain_steps: PlainSteps::Llm,
        inputs: &Map::new(),
        reads_values: true,
        inputs_come_later: false,
        earlier: &|id| {
            let step = earlier.iter().find(|step| step.id == *id)?;
            Some(Earlier { step, result: (*id == "done").then_some(&result) })
        },
        earlier_ids: &|| earlier.iter().map(|step| step.id.clone()).collect(),
    };
    PlanDraft::from_value(steps)?.check_in(&tools(), &surroundings)
}

#[test]
fn earlier_results_are_checked_as_they_are() {
    let count = |n: &str| replan(json!([{"id": "a", "tool": "count", "params": {"n": n}}]));
    let problem = |n: &str| count(n).unwrap_err().to_string();
    count("${done.result.n}").unwrap();
    assert!(problem("${done.result.total}").contains("the fields are `n`, `rows`"));
    assert!(problem("${done.result.rows}").contains("is a list"));
    assert!(problem("${done.result.rows[0]}").contains("no item [0]"));
    assert!(problem("${dome.result}").contains("did you mean `done`?"));

    let guarded = json!({"id": "a", "tool": "count", "when": "${done.result.rows}", "params": {"n": "${done.result.rows[0]}"}});
    replan(json!([guarded])).unwrap();
    replan(json!([{"id": "done", "tool": "any"}, {"id": "a", "tool": "count", "params": {"n": "${done.result.total}"}}])).unwrap();
}

#[test]
fn a_resume_compiles_the_same_needs_and_order() {
    let plan = replan(json!([
        {"id": "b", "tool": "any", "for_each": [1, 2], "params": {"x": "${fan.each} ${a.result} ${fan.result}"}, "depends_on": ["a", "done"]},
        {"id": "a", "tool": "any"},
    ]));
    let checked = plan.unwrap().program;
    for program in [Program::compile(Arc::clone(&checked.draft)).unwrap().into(), checked] {
        let needs = program
            .step(0)
            .needs
            .iter()
            .map(|need| (need.step.as_str(), need.listed, need.result, need.each));
        let expected = [("fan", false, true, true), ("a", true, true, false), ("done", true, false, false)];
        assert_eq!(needs.collect::<Vec<_>>(), expected);
        assert_eq!(*program.order, [1, 0]);
    }
}

#[test]
fn resolved_parameters_are_checked_against_the_schema() {
    assert_eq!(check_params(&tools(), "count", &json!({"n": 1})), Ok(()));
    assert_eq!(
        check_params(&tools(), "count", &json!({"n": "1"})).unwrap_err(),
        r#"the parameters do not fit tool `count`: `params.n`: "1" is not of type "integer""#
    );
}
