//! The checker against TaskBench: plans written by CodeLlama and Mistral, many of them broken.

use std::{collections::BTreeSet, path::PathBuf};

use pae_core::{Catalog, PlanDraft, ProblemKind, ToolSpec};
use serde_json::{Value, json};

fn read(name: &str) -> String {
    let folder = PathBuf::from(std::env::var_os("PAE_DATA").expect("PAE_DATA names the data folder"));
    std::fs::read_to_string(folder.join("taskbench").join(name)).unwrap()
}

/// Rewrites each `<node-N>` as a reference, and gives the numbers.
fn translate(arguments: &Value) -> (Value, BTreeSet<usize>) {
    let text = PlanDraft::escape(&arguments.to_string());
    let mut parts = text.split("<node-");
    let (mut translated, mut needs) = (parts.next().unwrap().to_string(), BTreeSet::new());
    for part in parts {
        match part.split_once('>').and_then(|(number, rest)| Some((number.parse::<usize>().ok()?, rest))) {
            Some((number, rest)) => {
                needs.insert(number);
                translated += &format!("${{n{number}.result}}{rest}");
            }
            None => translated += &format!("<node-{part}"),
        }
    }
    (serde_json::from_str(&translated).unwrap(), needs)
}

/// The steps that `from` waits for, directly or not. Deliberately naive, as a second opinion.
fn reachable(from: usize, needs: &[BTreeSet<usize>]) -> BTreeSet<usize> {
    let mut reached = needs[from].clone();
    for _ in needs {
        reached.extend(reached.clone().iter().filter_map(|step| needs.get(*step)).flatten());
    }
    reached
}

#[test]
#[ignore = "needs the outside data in PAE_DATA"]
fn taskbench() {
    let tools: Value = serde_json::from_str(&read("huggingface-tools.json")).unwrap();
    let specs =
        tools["nodes"].as_array().unwrap().iter().map(|tool| ToolSpec::new(tool["id"].as_str().unwrap(), ""));
    let tools = Catalog::new(specs).unwrap();
    let rows = read("huggingface-CodeLlama-13b.jsonl") + "\n" + &read("huggingface-mistral-7b.jsonl");
    let (mut plans, mut accepted, mut broken) = (0, 0, [0; 3]);
    for row in rows.lines().filter(|row| !row.is_empty()) {
        let row: Value = serde_json::from_str(row).unwrap();
        let nodes = row["task_nodes"].as_array().unwrap();
        let (arguments, needs): (Vec<_>, Vec<_>) =
            nodes.iter().map(|node| translate(&node["arguments"])).unzip();
        let steps = (0..nodes.len())
            .map(|n| json!({"id": format!("n{n}"), "tool": nodes[n]["task"], "params": {"arguments": arguments[n]}}));
        let checked = PlanDraft::from_value(steps.collect()).unwrap().check(&tools);

        let problems = checked.as_ref().err().map_or(&[][..], |problems| problems);
        let is_first_of_cycle = |n: usize| {
            let on_cycle = |other: &usize| *other < nodes.len() && reachable(*other, &needs).contains(&n);
            reachable(n, &needs).into_iter().find(on_cycle) == Some(n)
        };
        let faults: [(ProblemKind, &dyn Fn(usize) -> bool); 3] = [
            (ProblemKind::UnknownTool, &|n| tools.get(nodes[n]["task"].as_str().unwrap()).is_none()),
            (ProblemKind::Dangling, &|n| needs[n].iter().any(|need| *need >= nodes.len())),
            (ProblemKind::Cycle, &is_first_of_cycle),
        ];
        for ((kind, has_fault), count) in faults.iter().zip(&mut broken) {
            let expected: BTreeSet<_> =
                (0..nodes.len()).filter(|n| has_fault(*n)).map(|n| format!("n{n}")).collect();
            let found = problems.iter().filter(|problem| problem.kind == *kind);
            let found: BTreeSet<_> =
                found.map(|problem| problem.step.as_ref().unwrap().to_string()).collect();
            assert_eq!(found, expected, "{kind:?} in plan {}", row["id"]);
            *count += usize::from(!found.is_empty());
        }
        assert!(
            problems.iter().all(|problem| faults.iter().any(|(kind, _)| *kind == problem.kind)),
            "{problems:?}"
        );

        plans += 1;
        if let Ok(plan) = &checked {
            // No accepted plan can hang: every step comes after all that it needs.
            let stages = plan.stages();
            let stage = |n: usize| {
                stages.iter().position(|ids| ids.iter().any(|id| id.as_str() == format!("n{n}"))).unwrap()
            };
            assert!((0..nodes.len()).all(|n| needs[n].iter().all(|need| stage(*need) < stage(n))));
            accepted += 1;
        }
    }
    let [unknown, dangling, cyclic] = broken;
    println!(
        "taskbench: {plans} plans, {accepted} accepted; {unknown} with unknown tools, {dangling} with dangling references, {cyclic} with cycles"
    );
    assert_eq!(plans, 986);
}
