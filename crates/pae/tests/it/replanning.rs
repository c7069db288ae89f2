//! Steps that fail.

use pae::{ModelRole::*, RunStatus, ScriptedModel, StepStatus};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn one_bad_item_costs_only_its_own_summary() {
    let pages = json!(["p0", "p1", "dead", "p3", "p4"]);
    let fetch = json!({"id": "page", "tool": "look", "for_each": pages, "optional": true, "params": {"text": "${item}"}});
    let gist = json!({"id": "gist", "for_each": pages, "description": "Summarise ${page.each.found}"});
    let world =
        World::new(ScriptedModel::new().reply(plan([fetch, gist])).on_role(Step, "A gist.").reply("Four."));
    let report = world.complete("Summarise the pages.").await;

    assert_eq!(
        *report.step("gist").unwrap().result,
        json!(["A gist.", "A gist.", null, "A gist.", "A gist."])
    );
    assert_eq!((world.prompts(Step).len(), report.replans), (4, 0));
    assert_eq!(report.step("page[2]").unwrap().status, StepStatus::Failed);
    assert_holds(&world.prompts(Synthesizer)[0], ["page[2]", "dead", "E42"]);
}

#[tokio::test]
async fn the_replanner_is_shown_the_error_and_the_results() {
    let charge = step("pay", "charge", "5");
    let mail = step("tell", "mail", "${pay.result.receipt}");
    // A model may leave the finished step out, or state it again.
    for second in [plan([mail.clone()]), plan([charge.clone(), mail.clone()])] {
        let first = plan([charge.clone(), after("pay", step("ship", "look", "dead"))]);
        let world = World::replying([first, second, "Done.".into()]);
        assert_eq!(world.complete("Charge and ship.").await.replans, 1);
        assert_holds(&world.prompts(Planner)[1], ["E42", "rcpt_7"]);
        assert_eq!([world.calls("charge"), world.calls("mail")], [["5"], ["rcpt_7"]]);
        assert_holds(&world.prompts(Synthesizer)[0], ["E42"]);
    }
}

#[tokio::test]
async fn a_replan_that_offers_nothing_new_ends_the_run() {
    for id in ["bad", "renamed"] {
        let first = plan([step("good", "look", "owls"), after("good", step("bad", "look", "dead"))]);
        let again = plan([step(id, "look", "dead")]);
        let world = World::replying([first, again.clone(), again, "Only owls.".into()]);
        let report = world.run("Look up both.").await;
        assert_status(&report, RunStatus::Partial);
        assert_holds(report.reason.as_ref().unwrap(), ["nothing new"]);
        assert_eq!(world.calls("look"), ["owls", "dead", "dead"]);
        assert_eq!(report.step("good").unwrap().result["found"], "all about owls");
        assert_eq!(report.answer(), "Only owls.");
    }
}

#[tokio::test]
async fn a_model_cannot_call_a_failure_a_success() {
    let shrugs = [json!({"steps": []}), json!({"steps": [], "decline": "All went well."})];
    for shrug in shrugs {
        let first = plan([step("good", "look", "owls"), after("good", step("bad", "look", "dead"))]);
        let model = ScriptedModel::new().on_role(Synthesizer, "All went well.").on(Planner, "E42", shrug);
        let world = World::new(model.reply(first));
        let report = world.run("Look up both.").await;
        assert_status(&report, RunStatus::Partial);
        assert_holds(&report.reason.unwrap(), ["`bad`"]);
        assert_holds(&world.prompts(Synthesizer)[0], ["incomplete", "E42"]);
    }
}

#[tokio::test]
async fn replans_end_after_three() {
    let attempt =
        |n: u32| plan([json!({"id": "bad", "tool": "calc", "params": {"expression": format!("{n} / 0")}})]);
    let world = World::replying((0..5).map(attempt));
    let report = world.run("Divide.").await;
    assert_status(&report, RunStatus::Failed);
    assert_eq!((report.replans, world.model.remaining()), (3, 1));
    assert_holds(&report.reason.unwrap(), ["limits.replans"]);
}
