//! The simulator's audits fire. Each case opens the gate in a way that the audit is not told of.

use pae_core::{Approval, run::Rerun};

use super::sim::{Script, Sim, from, plan};

fn saved(steps: &str) -> Script {
    Script::new().saved(plan(steps))
}

#[test]
#[should_panic(expected = "p was not approved")]
fn on_a_call_that_nobody_approved() {
    Sim::start(saved("p pay").allow("pay")).unwrap().audited_as(saved("p pay")).finish();
}

#[test]
#[should_panic(expected = "m was not approved")]
fn on_a_call_that_nobody_approved_after_a_resume() {
    let script = saved("r read; m mail {} {'depends_on': ['r']}");
    let dead = Sim::start(script.clone()).unwrap().die_at(5);
    dead.resume_from(dead.synced, script.clone().allow("mail")).unwrap().audited_as(script).finish();
}

#[test]
#[should_panic(expected = "untrusted text steered w")]
fn on_untrusted_text_that_came_through_a_reference() {
    let script = saved("s search {'finds': 'a.test'}; w write {'to': '${s.result[0]}'}");
    let unmarked = script.clone().tool("search", |spec| spec.untrusted = false);
    Sim::start(unmarked).unwrap().audited_as(script).finish();
}

#[test]
#[should_panic(expected = "untrusted text steered w")]
fn on_untrusted_text_that_came_through_a_planner() {
    let script = Script::new()
        .plans(["s search; f read {'fail': 'E42'} {'depends_on': ['s']}", "w write {'to': 'x'}"]);
    let unmarked = script.clone().tool("search", |spec| spec.untrusted = false);
    Sim::start(unmarked).unwrap().audited_as(script).finish();
}

#[test]
fn on_a_repeat_that_nobody_approved() {
    for (steps, rerun) in
        [("w write {'n': 1, 'fail': 'exit 28'}", Rerun::default()), ("w write {'n': 1}", from("w"))]
    {
        let script = saved(steps).tool("write", |spec| spec.approval = Approval::Never);
        let world = Sim::run(script.clone()).start_retry(script, rerun).unwrap().die_at(1000).world;
        let audit = std::panic::AssertUnwindSafe(|| world.assert_repeats_were_approved());
        let complaint = std::panic::catch_unwind(audit).unwrap_err();
        assert!(complaint.downcast_ref::<String>().unwrap().contains("unapproved"));
    }
}
