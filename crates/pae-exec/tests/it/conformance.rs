//! Real runs over outside data: the JSONPath compliance suite, and NESTFUL's nested calls.

use std::{path::PathBuf, sync::Arc};

use jsonpath_rust::parser::{
    model::{Segment, Selector},
    parse_json_path,
};
use pae_core::{Effect, PlanDraft, RunStatus, Tool, ToolError, ToolSpec};
use pae_exec::{Engine, Error};
use serde_json::{Value, json};

fn read(path: &str) -> String {
    let folder = PathBuf::from(std::env::var_os("PAE_DATA").expect("PAE_DATA names the data folder"));
    std::fs::read_to_string(folder.join(path)).unwrap()
}

fn gives_one_value(selector: &str) -> bool {
    let segments = parse_json_path(selector).unwrap().segments;
    segments
        .iter()
        .all(|segment| matches!(segment, Segment::Selector(Selector::Name(_) | Selector::Index(_))))
}

#[tokio::test]
#[ignore = "needs the outside data in PAE_DATA"]
async fn jsonpath_compliance_suite() {
    let suite: Arc<Value> = serde_json::from_str(&read("jsonpath-cts/cts.json")).unwrap();
    let documents = Arc::clone(&suite);
    let document = Tool::new(ToolSpec::new("document", "").with_effect(Effect::Read), move |params, _| {
        std::future::ready(Ok(
            documents["tests"][params["case"].as_u64().unwrap() as usize]["document"].clone()
        ))
    });
    let echo = Tool::new(ToolSpec::new("echo", "").with_effect(Effect::Read), |params, _| {
        std::future::ready(Ok(params["value"].clone()))
    });
    let engine = Engine::builder().tools([document, echo]).build().unwrap();

    let (mut valid, mut invalid) = (0, 0);
    for (number, case) in suite["tests"].as_array().unwrap().iter().enumerate() {
        let (name, selector) = (&case["name"], case["selector"].as_str().unwrap());
        let reference = format!("${{step.result{}}}", selector.strip_prefix('$').unwrap_or(selector));
        let plan = json!([
            {"id": "step", "tool": "document", "params": {"case": number}},
            {"id": "selected", "tool": "echo", "params": {"value": reference}},
        ]);
        let run = engine.run(PlanDraft::from_value(plan).unwrap()).await;
        if case["invalid_selector"] == true {
            assert!(matches!(run, Err(Error::Invalid(_))), "{name} was not refused");
            invalid += 1;
            continue;
        }
        let report = run.unwrap_or_else(|error| panic!("{name}: {error}"));
        let selected = report.step("selected").unwrap();
        // A path of names and indexes gives its value, not a list, and fails if the value is absent.
        let matches = match (gives_one_value(selector), &selected.error) {
            (true, None) => json!([selected.result]),
            (true, Some(error)) if error.contains("there is no") => json!([]),
            (false, None) => json!(selected.result),
            (_, Some(error)) => panic!("{name}: {error}"),
        };
        let allowed = case["results"].as_array().cloned().unwrap_or_else(|| vec![case["result"].clone()]);
        assert!(allowed.contains(&matches), "{name}: {matches} is none of {allowed:?}");
        valid += 1;
    }
    println!("jsonpath-cts: {valid} valid paths gave the right matches, {invalid} invalid ones were refused");
    assert_eq!(valid + invalid, 703);
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Operands {
    arg_0: f64,
    arg_1: f64,
}

fn arithmetic(name: &str, operation: fn(f64, f64) -> f64) -> Tool {
    Tool::read(name, "", move |both: Operands| async move {
        Ok::<_, ToolError>(operation(both.arg_0, both.arg_1))
    })
}

/// Rewrites a NESTFUL call as a step: `$var_1.result$` becomes `${var_1.result}`.
fn step_of(call: &Value) -> Value {
    let mut params = call["arguments"].clone();
    for argument in params.as_object_mut().unwrap().values_mut() {
        if let Some(reference) = argument.as_str() {
            *argument = format!("${{{}}}", reference.trim_matches('$')).into();
        }
    }
    json!({"id": call["label"].as_str().unwrap().trim_matches('$'), "tool": call["name"], "params": params})
}

#[tokio::test]
#[ignore = "needs the outside data in PAE_DATA"]
async fn nestful() {
    let tools = [
        arithmetic("add", |a, b| a + b),
        arithmetic("subtract", |a, b| a - b),
        arithmetic("multiply", |a, b| a * b),
        arithmetic("divide", |a, b| a / b),
    ];
    let engine = Engine::builder().tools(tools).build().unwrap();
    let mut right = 0;
    for row in read("nestful/arithmetic.jsonl").lines() {
        let row: Value = serde_json::from_str(row).unwrap();
        let plan =
            PlanDraft::from_value(row["output"].as_array().unwrap().iter().map(step_of).collect()).unwrap();
        let last = plan.steps.last().unwrap().id.clone();
        let report = engine.run(plan).await.unwrap_or_else(|error| panic!("{}: {error}", row["sample_id"]));
        assert_eq!(report.status, RunStatus::Completed, "{}", row["sample_id"]);

        let result = report.step(last.as_str()).unwrap().result.as_f64().unwrap();
        let gold = row["gold_answer"].as_f64().unwrap();
        // Some answers are rounded. A whole number is taken to give one decimal, as it does in the file.
        let decimals = gold.to_string().split_once('.').map_or(1, |(_, decimals)| decimals.len());
        assert_eq!(format!("{result:.decimals$}"), format!("{gold:.decimals$}"), "{}", row["sample_id"]);
        right += 1;
    }
    println!("nestful: {right} plans gave the gold answer");
    assert_eq!(right, 390);
}
