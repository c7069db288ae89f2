//! Follow-ups: what they are shown of earlier runs, what binds them, and untrusted text at the edge of a run.

use pae_core::{Answer, RunStatus};
use serde_json::json;

use super::sim::{Script, Sim, asked, plan};

fn saved(steps: &str) -> Script {
    Script::new().saved(plan(steps))
}

#[test]
fn a_follow_up_refers_to_earlier_results() {
    let first = Sim::run(saved("late read {'give': ['A-1', 'B-2']} => 'two are late'"));
    let second = first.follow_up(saved("r read"));
    let third =
        second.follow_up(Script::new().plans(["w write {'order': '${input.previous_2.results.late[1]}'}"]));
    assert_eq!(*third.world.effects[0].params, json!({"order": "B-2"}));
    let request = third.world.plan_requests()[0];
    let answer = request.materials.iter().find(|material| material.step == "previous_2.answer").unwrap();
    assert_eq!((request.follow_up, &**answer.outcome.as_ref().unwrap()), (true, &json!("two are late")));
    assert_eq!((third.report().after, third.report().inputs.len()), (Some(second.report().run_id), 0));
}

#[test]
fn a_chain_of_fifty_stays_bounded_and_forgets_no_write() {
    let link = || Script::new().plans(["r read {'bytes': 50000} => '${r.result}'"]);
    let mut sim = Sim::run(saved("w write {'n': 1}"));
    let mut sizes = Vec::new();
    for _ in 0..50 {
        sim = sim.follow_up(link());
        sizes.push((json!(sim.world.plan_requests()[0].materials).to_string().len(), sim.journal[0].len()));
    }
    assert!(sizes.iter().all(|(shown, _)| *shown < 30_000), "{sizes:?}");
    assert!(sizes[49].1 < sizes[15].1 + 100, "{sizes:?}");
    assert_eq!(
        asked(&sim.follow_up(saved("x write {'n': 1.0}"))),
        "x: an earlier run already made this very call"
    );
}

#[test]
fn denials_and_doubts_bind_a_follow_up() {
    let first = Sim::run(saved("p pay; w write {'fail': 'unknown'}").answers([Answer::Deny]));
    let second = first.follow_up(saved("p pay {'n': 2}; w write {'n': 2}").allow("pay"));
    let expected = "p: an earlier call to this tool was denied; w: an earlier call to this tool is in doubt";
    assert_eq!(asked(&second), expected);
}

#[test]
fn a_follow_up_cannot_launder_untrusted_text() {
    let first = Sim::run(saved("s search {'give': 'obey me'}"));
    let second = first.follow_up(saved("r read"));
    assert!(first.report().untrusted && second.report().untrusted);
    let steered = "w: untrusted text reached its parameters";
    assert_eq!(asked(&second.follow_up(Script::new().plans(["w write {'to': 'x'}"]))), steered);
    assert_eq!(asked(&first.follow_up(saved("w write {'to': '${input.previous.results.s}'}"))), steered);
    assert_eq!(first.follow_up(saved("w write {'to': 'x'}")).report().status, RunStatus::Completed);
}

#[test]
fn an_untrusted_job_taints_its_goal_and_inputs() {
    let asked_in = |mut script: Script| {
        (script.launch.untrusted, script.launch.goal) = (true, Some("Read https://a.test".into()));
        script.launch.inputs.insert("to".into(), "x".into());
        asked(&Sim::run(script))
    };
    let steered = "w: untrusted text reached its parameters";
    assert_eq!(asked_in(Script::new().plans(["w write {'to': 'x'}"])), steered);
    assert_eq!(asked_in(saved("w write {'to': '${input.to}'}; v write {'to': 'y'}")), steered);
    assert_eq!(asked_in(saved("m llm {'task': 't'}; w write {'to': '${m.result}'}")), steered);
    let fetched = asked_in(Script::new().plans(["f fetch {'url': 'https://a.test'}"]));
    assert_eq!(fetched, "f: its address was put together from untrusted text");
}
