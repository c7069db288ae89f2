//! Adaptive runs, in which a monitor looks at results before they are built on, and the closing evaluation.

use expect_test::expect;
use pae_core::{Answer, Judgement, Verdict};

use super::sim::{Script, check, verdict};

const STEPS: &str = "a read; b write {} {'depends_on': ['a']}; slow read {'ms': 500}";

fn adaptive(first: Result<Verdict, String>) -> Script {
    Script::new().plans(["c read"]).verdicts([first]).settings(|settings| settings.adaptive = true)
}

#[test]
fn dependents_wait_for_the_verdict_while_other_steps_run() {
    check(
        STEPS,
        adaptive(Ok(verdict(Judgement::OnTrack))),
        expect![[r#"
        0 call a, slow
        10 judge checkpoint
        110 call b
        500 judge checkpoint
        == completed
        a completed
        b completed
        slow completed
    "#]],
    );
}

#[test]
fn the_rest_of_the_plan_can_be_refined() {
    let mut adjust = verdict(Judgement::NeedsAdjustment);
    adjust.suggestion = Some("use c".into());
    let sim = check(
        STEPS,
        adaptive(Ok(adjust)),
        expect![[r#"
            0 call a, slow
            10 judge checkpoint
            500 plan
            600 call c
            610 judge checkpoint
            == completed
            a completed
            b skipped: replaced by a re-plan (replaced)
            slow completed
            c completed
        "#]],
    );
    assert_eq!(sim.world.plan_requests()[0].trigger.as_deref(), Some("so it seems\nSuggestion: use c"));
}

#[test]
fn a_refinement_that_changes_nothing_keeps_the_plan() {
    check(
        STEPS,
        adaptive(Ok(verdict(Judgement::NeedsAdjustment))).plans([STEPS]),
        expect![[r#"
            0 call a, slow
            10 judge checkpoint
            500 plan
            600 call b
            610 judge checkpoint
            == completed
            a completed
            b completed
            slow completed
        "#]],
    );
}

#[test]
fn a_run_that_is_off_track_stops() {
    check(
        STEPS,
        adaptive(Ok(verdict(Judgement::OffTrack))),
        expect![[r#"
        0 call a, slow
        10 judge checkpoint
        == partial: the monitor judged the run off track: so it seems; 1 step was skipped
        a completed
        b skipped: the run was stopped: the monitor judged the run off track: so it seems
        slow completed
    "#]],
    );
}

#[test]
fn an_unreadable_verdict_is_reported() {
    check(
        STEPS,
        adaptive(Err("garbled".into())),
        expect![[r#"
        0 call a, slow
        10 judge checkpoint
        110 call b
        500 judge checkpoint
        == completed
        a completed
        b completed
        slow completed
        ! the monitor gave no usable verdict: garbled
    "#]],
    );
}

#[test]
fn the_answer_to_a_monitors_question_reaches_the_planner() {
    let mut asks = verdict(Judgement::OnTrack);
    asks.question = Some("Which Ada?".into());
    let sim = check(
        STEPS,
        adaptive(Ok(asks)).answers([Answer::Text("Lindqvist".into())]),
        expect![[r#"
        0 call a, slow
        10 judge checkpoint
        110 ask q1 question of the run: Which Ada?
        1110 answer q1 Text("Lindqvist")
        1110 plan
        1210 call c
        1220 judge checkpoint
        == completed
        a completed
        b skipped: replaced by a re-plan (replaced)
        slow completed
        c completed
    "#]],
    );
    assert!(sim.world.plan_requests()[0].trigger.as_ref().unwrap().contains("Lindqvist"));
}

#[test]
fn an_evaluation_changes_nothing() {
    let script = Script::new()
        .verdicts([Ok(verdict(Judgement::OffTrack))])
        .settings(|settings| settings.evaluate = true);
    let sim = check(
        "a read",
        script,
        expect![[r#"
        0 call a
        10 judge outcome
        == completed
        a completed
    "#]],
    );
    assert_eq!(sim.report().evaluation, Some(verdict(Judgement::OffTrack)));
}
