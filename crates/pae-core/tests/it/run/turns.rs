//! Plans that ask to `continue`, and slips that go back for repair.

use expect_test::expect;
use pae_core::{PlanDraft, Proposal};

use super::sim::{Script, Sim, check_goal, plan, replace};

fn start(steps: &str) -> PlanDraft {
    let mut draft = plan(steps);
    draft.continues = true;
    draft
}

fn by_model(steps: &str) -> Proposal {
    let mut proposal = replace(steps);
    proposal.repair_slips = true;
    proposal
}

#[test]
fn the_planner_sees_the_results_and_plans_the_rest() {
    let turns = [
        Proposal::replace(start("a read {'give': 7} => 'too soon'")),
        replace("w write {'give': '${a.result}'}"),
    ];
    let script =
        Script::new().proposals(turns).limits(|limits| limits.replans = 0).synthesizer(Ok("done".into()));
    let sim = check_goal(
        script,
        expect![[r#"
        0 plan
        100 call a
        110 plan
        210 call w
        220 synthesize
        == completed "done"
        a completed 7
        w completed 7
    "#]],
    );
    let (report, asked) = (sim.report(), sim.world.plan_requests());
    assert_eq!((report.replans, asked[1].continued, &asked[1].trigger), (0, true, &None));
    let whole = report.plan().unwrap();
    assert_eq!((whole.steps.len(), whole.continues, whole.output), (2, false, None));
}

#[test]
fn it_may_answer_at_once_or_want_no_more() {
    for (last, answer) in [("=> 'It is ${a.result}.'", "It is 7."), ("", "written")] {
        let turns = [Proposal::replace(start("a read {'give': 7}")), replace(last)];
        let report = Sim::run(Script::new().proposals(turns).synthesizer(Ok("written".into()))).report();
        assert_eq!((report.answer(), report.reason.as_deref()), (answer.into(), None));
    }
}

#[test]
fn turns_are_limited_and_must_add_something() {
    let turn = |id: &str| Proposal::replace(start(&format!("{id} read")));
    check_goal(
        Script::new().proposals(["a", "b"].map(turn)).limits(|limits| limits.turns = 1),
        expect![[r#"
            0 plan
            100 call a
            110 plan
            == partial: the limit of 1 turns was reached
            a completed
        "#]],
    );
    check_goal(
        Script::new().proposals(["a", "a"].map(turn)),
        expect![[r#"
        0 plan
        100 call a
        110 plan
        == partial: the new plan offered nothing new
        a completed
    "#]],
    );
}

#[test]
fn a_saved_plan_continues_only_if_it_may_be_mended() {
    let script = Script::new().saved(start("a read")).plans(["b read"]);
    check_goal(
        script.clone().settings(|settings| settings.replan = false),
        expect![[r#"
        0 call a
        == completed
        a completed
        ! `continue` is ignored, so the plan may be only a start; with `--replan`, a model plans the rest
    "#]],
    );
    check_goal(
        script,
        expect![[r#"
        0 call a
        10 plan
        110 call b
        == completed
        a completed
        b completed
    "#]],
    );
}

const SLIP: &str = "step_1 read; p write {'amount': '{step_1}'}";

#[test]
fn a_slip_goes_back_once_and_a_call_that_keeps_it_asks() {
    let mended = "step_1 read; p write {'amount': '${step_1.result}'}";
    check_goal(
        Script::new().proposals([SLIP, mended].map(by_model)),
        expect![[r#"
        0 plan
        100 plan again
        200 call step_1
        210 call p
        == completed
        step_1 completed
        p completed
    "#]],
    );
    check_goal(
        Script::new().proposals([SLIP, SLIP].map(by_model)),
        expect![[r#"
        0 plan
        100 plan again
        200 ask q1 approval of p: a parameter looks like a placeholder that was not filled in
        200 call step_1
        == waiting
        step_1 completed
        p waiting
        ! step `p`, `params.amount`: `{step_1}` is plain text, not a reference (did you mean `${step_1.result}`?)
    "#]],
    );
}

#[test]
fn a_repair_that_fails_leaves_the_sound_plan() {
    check_goal(
        Script::new().proposals([SLIP, "p nonesuch"].map(by_model)),
        expect![[r#"
        0 plan
        100 plan again
        200 ask q1 approval of p: a parameter looks like a placeholder that was not filled in
        200 call step_1
        == waiting
        step_1 completed
        p waiting
        ! line 1, step `p`, `params.amount`: `{step_1}` is plain text, not a reference (did you mean `${step_1.result}`?)
    "#]],
    );
}

#[test]
fn a_slip_in_a_saved_plan_only_warns() {
    check_goal(
        Script::new().saved(plan(SLIP)),
        expect![[r#"
        0 call step_1, p
        == completed
        step_1 completed
        p completed
        ! step `p`, `params.amount`: `{step_1}` is plain text, not a reference (did you mean `${step_1.result}`?)
    "#]],
    );
}

#[test]
fn an_answer_written_in_advance_stands_only_if_all_goes_as_foreseen() {
    for (rest, declared, answer) in [
        ("w write", true, "foreseen"),
        ("w write", false, "written"),
        ("w write; r read", true, "written"),
        ("w write {'fail': 'no'}", true, "written"),
    ] {
        let mut last = replace(rest);
        last.answer_on_success = Some("foreseen".into());
        let script = Script::new()
            .proposals([Proposal::replace(start("a read")), last])
            .tool("write", |spec| spec.output_schema = declared.then(|| serde_json::json!({})))
            .synthesizer(Ok("written".into()));
        assert_eq!(Sim::run(script).report().answer(), answer, "{rest}");
    }
}

#[test]
fn an_expect_vouches_for_a_write_only_if_a_complaint_would_fail_it() {
    for (expect, answer) in [("${w.result} == 'Sent.'", "foreseen"), ("${w.result}", "written")] {
        let mut draft = plan("w write {'give': 'Sent.'}");
        draft.steps[0].expect = Some(expect.into());
        let mut last = Proposal::replace(draft);
        last.answer_on_success = Some("foreseen".into());
        let turns = [Proposal::replace(start("a read")), last];
        let report = Sim::run(Script::new().proposals(turns).synthesizer(Ok("written".into()))).report();
        assert_eq!(report.answer(), answer);
    }
}

#[test]
fn a_planner_is_told_when_it_counts_the_items_of_plain_text() {
    let mut draft = plan("a read {'give': 'Nothing found.'}; w write");
    draft.steps[1].when = Some("length(${a.result}) > 0".into());
    let guessed = Sim::run(Script::new().proposals([Proposal::replace(draft.clone())])).report();
    assert!(guessed.step("w").unwrap().error.as_ref().unwrap().contains("is text, not JSON"));
    assert_eq!(Sim::run(Script::new().saved(draft)).report().step("w").unwrap().attempts, 1);
}
