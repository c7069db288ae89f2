//! `allow_if`: which calls a tool's rule lets through.

use pae_core::{Answer, Approval, Catalog, StepDraft, ToolSpec, run::Lookahead};
use serde_json::json;

use super::sim::{Script, Sim, asked, plan};

const SMALL: &str = "${params.amount} < 200";

fn ruled(tool: &str, rule: &str) -> Script {
    Script::new().tool(tool, |spec| spec.allow_if = Some(rule.into()))
}

fn asked_in(steps: &str, script: Script) -> String {
    asked(&Sim::run(script.saved(plan(steps))))
}

#[test]
fn calls_that_meet_the_rule_go_through_and_the_others_ask_whatever_else_is_set() {
    let steps = "p pay {'amount': '${item}'} {'for_each': [199.99, 200, '15']}";
    let never = Script::new()
        .tool("pay", |spec| (spec.allow_if, spec.approval) = (Some(SMALL.into()), Approval::Never));
    for script in [ruled("pay", SMALL), ruled("pay", SMALL).allow("pay"), never] {
        let sim = Sim::run(script.saved(plan(steps)));
        assert_eq!(asked(&sim), format!("p[1]: `allow_if` is false: {SMALL}"));
        assert_eq!(sim.world.changes(), ["p[0]", "p[2]"]);
    }
}

#[test]
fn a_rule_that_cannot_be_judged_asks() {
    for (rule, params, why) in [
        (SMALL, "{}", "there is no field `amount`"),
        (SMALL, "{'amount': null}", "cannot be put in order"),
        (SMALL, "{'amount': '1,000'}", "cannot be put in order"),
        ("${params.to} != 'Eve'", "{}", "there is no field `to`"),
        ("!${params.lines[?@.amount > 200]}", "{'lines': [{'amount': '900'}]}", "text that spells one"),
        ("${run.today} < '2100'", "{}", "has no value"),
    ] {
        let found = asked_in(&format!("p pay {params}"), ruled("pay", rule));
        assert!(found.starts_with("p: `allow_if` cannot be judged") && found.contains(why), "{found}");
    }
}

#[test]
fn a_rule_waives_no_more_than_allowing_does() {
    let steered = asked_in("s search {'give': 5}; p pay {'amount': '${s.result}'}", ruled("pay", SMALL));
    assert_eq!(steered, "p: untrusted text reached its parameters");
    let first = Sim::run(ruled("pay", SMALL).saved(plan("p pay {'amount': 5}")));
    let second = first.follow_up(ruled("pay", SMALL).saved(plan("p pay {'amount': 5}")));
    assert_eq!(asked(&second), "p: an earlier run already made this very call");
}

#[test]
fn a_resume_goes_by_todays_rule_and_a_person_may_exceed_it() {
    let steps = "p pay {'amount': '${item}'} {'for_each': [300, 900]}";
    let waiting = Sim::run(ruled("pay", SMALL).saved(plan(steps)));
    assert!(waiting.resume(ruled("pay", SMALL).allow("pay")).world.changes().is_empty());
    let raised = waiting.resume(ruled("pay", "${params.amount} < 500"));
    assert_eq!(raised.world.changes(), ["p[0]"]);
    let edit = Answer::Approve.with_params(json!({"amount": 800}));
    assert_eq!(raised.resume(ruled("pay", SMALL).answers([edit])).world.effects[1].params["amount"], 800);
}

#[test]
fn a_read_keeps_to_its_rule_too_and_does_not_start_early() {
    let script = ruled("read", SMALL);
    let mut lookahead = Lookahead::new(script.env.clone());
    lookahead.offer(StepDraft::new("r", "read", json!({"amount": 900})));
    assert!(lookahead.next_call().is_none());
    assert_eq!(
        asked_in("r read {'amount': 900}; s read {'amount': 1}", script),
        format!("r: `allow_if` is false: {SMALL}")
    );
}

#[test]
fn a_rule_that_could_never_work_is_refused() {
    let pay = || ToolSpec::new("pay", "").with_input(json!({"properties": {"amount": {}}}));
    for (mut spec, rule, why) in [
        (pay(), "amount < 200", "cannot be read"),
        (pay(), "", "cannot be read"),
        (pay(), "${order.result} < 200", "only `params` and `run`"),
        (pay(), "${params.amuont} < 200", "no parameter `amuont`"),
        (ToolSpec::agent(), "${params.task}", "the tools that it calls"),
    ] {
        spec.allow_if = Some(rule.into());
        let error = Catalog::new([spec]).unwrap_err().to_string();
        assert!(error.starts_with("`allow_if` of tool") && error.contains(why), "{error}");
    }
}
