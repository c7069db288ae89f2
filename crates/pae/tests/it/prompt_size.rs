//! Prompts stay small, however large the results are.

use pae::{Job, ModelRole::*, ScriptedModel, ScriptedReply, Strategy};
use serde_json::json;

use crate::support::*;

const SHAPES: [&str; 3] = ["text", "rows", "fields"];

/// Runs the job, and checks that every prompt after the first shows some of the 5 MB, and under 2% of them.
async fn assert_cut(job: Job, replies: impl IntoIterator<Item = ScriptedReply>) -> pae::Report {
    let world = World::replying(replies);
    let report = world.complete(job).await;
    assert!(report.steps[0].result.to_string().len() > 5_000_000, "the report keeps it whole");
    for (request, prompt) in world.model.requests().iter().zip(world.model.prompts()).skip(1) {
        assert!(prompt.len() < 100_000, "{:?} was shown {} bytes", request.role, prompt.len());
        assert!(prompt.contains("line 0000"), "{:?} was shown none of it:\n{prompt}", request.role);
    }
    report
}

#[tokio::test]
async fn a_model_step_does_not_grow_with_unrelated_results() {
    let prompt_beside = async |unrelated: usize| {
        let others = (0..unrelated).map(|n| step(&format!("other{n}"), "look", "bats"));
        // They have all finished before the model step starts.
        let mut owls = step("a", "look", "owls");
        owls["depends_on"] = (0..unrelated).map(|n| format!("other{n}")).collect();
        let steps = others.chain([owls, json!({"id": "gist", "description": "Sum up ${a.result}"})]);
        let world = World::new(ScriptedModel::new().reply(plan(steps)).reply("Hoots.").reply("Done."));
        world.complete("Study owls.").await;
        world.prompts(Step).remove(0)
    };
    let alone = prompt_beside(0).await;
    assert_holds(&alone, ["all about owls"]);
    assert_eq!(prompt_beside(50).await, alone);
}

#[tokio::test]
async fn a_large_result_is_cut_for_model_steps_and_the_synthesizer() {
    for shape in SHAPES {
        let by_reference = json!({"id": "b", "description": "Sum up ${big.result}"});
        let by_order = after("big", json!({"id": "c", "description": "Sum it up."}));
        let steps = [step("big", "dump", shape), by_reference, by_order];
        let report =
            assert_cut("Read it.".into(), [plan(steps), "Long.".into(), "Long.".into(), "Done.".into()])
                .await;
        assert!(report.step("b").unwrap().cut && report.step("c").unwrap().cut);
    }
}

#[tokio::test]
async fn a_large_result_is_cut_for_the_monitor_and_the_replanner() {
    for shape in SHAPES {
        let replies = [
            plan([step("big", "dump", shape)]),
            verdict("needs_adjustment", "More is needed."),
            // It becomes a parameter too, which prompts also show.
            plan([step("again", "look", "copy: ${big.result}")]),
            verdict("on_track", "Good."),
            "Done.".into(),
            verdict("on_track", "Good."),
        ];
        assert_cut(goal_with(Strategy::Adaptive).settings(|settings| settings.evaluate = true), replies)
            .await;
    }
}

#[tokio::test]
async fn a_large_result_is_cut_for_react_and_child_runs() {
    for shape in SHAPES {
        assert_cut(goal_with(Strategy::React), [call("dump", shape), "Done.".into()]).await;
        let child =
            |kind: &str| json!({"id": "child", "tool": kind, "params": {"task": "Study ${big.result}"}});
        let agent = [plan([step("big", "dump", shape), child("agent")]), "Long.".into(), "Done.".into()];
        assert_cut("Read it.".into(), agent).await;
        let first = plan([step("big", "dump", shape), child("subplan")]);
        assert_cut(
            "Read it.".into(),
            [first, plan([step("a", "look", "owls")]), "Long.".into(), "Done.".into()],
        )
        .await;
    }
}
