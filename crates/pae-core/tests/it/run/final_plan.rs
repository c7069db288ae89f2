//! The plan that a run ends with.

use expect_test::expect;
use pae_core::RunStatus;

use super::sim::{Script, Sim, summary};

#[test]
fn the_final_plan_runs_again_with_no_planner() {
    let plans = [
        "a write {'give': 1}; f read {'fail': 'E42'} {'depends_on': ['a']}; z read {'x': '${f.result}'}",
        "g write {'n': 2}; z read {'give': ['${a.result}', '${g.result}']} => '${z.result}'",
    ];
    let exported = Sim::run(Script::new().plans(plans)).report().plan().unwrap();
    expect![[r#"
        == completed [1,"ok"]
        a completed 1
        g completed
        z completed [1,"ok"]
    "#]]
    .assert_eq(&summary(&Sim::run(Script::new().saved(exported.clone())).report()));
    assert_eq!(exported.steps[1].depends_on, ["a"]);
}

#[test]
fn the_final_plan_leaves_out_an_output_whose_step_was_replaced() {
    let script = Script::new()
        .plans(["f read {'fail': 'E42'} => '${f.result}'", "g read"])
        .synthesizer(Ok("prose".into()));
    let exported = Sim::run(script).report().plan().unwrap();
    assert_eq!(Sim::run(Script::new().saved(exported)).report().status, RunStatus::Completed);
}
