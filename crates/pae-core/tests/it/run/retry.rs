//! Retrying a run that has ended: as it is, from a step, and with an edited plan.

use pae_core::{Answer, Proposal, RevisionKind, RunStatus::*, run::Rerun};

use super::sim::{Script, Sim, asked, extend, from, plan, with_plan};

const RAN_BEFORE: &str = "this step ran before, and its write may have taken effect";

fn saved(steps: &str) -> Script {
    Script::new().saved(plan(steps))
}

/// The steps that the retry called.
fn called(before: &Sim, after: &Sim) -> String {
    let calls = after.world.calls[before.world.calls.len()..].iter();
    let mut steps = Vec::from_iter(calls.map(|call| call.step.as_str()));
    steps.sort_unstable();
    steps.dedup();
    steps.join(" ")
}

#[test]
fn only_what_fell_short_runs_again() {
    let script =
        saved("a write {'n': 1}; m mail {'to': '${a.result}'}; z write {'n': '${m.result}'}").allow("mail");
    let first = Sim::run(script.clone().down("mail"));
    let second = first.retry(script, Rerun::default());
    let report = second.report();
    assert_eq!(
        (first.report().status, report.status, called(&first, &second)),
        (Partial, Completed, "m z".into())
    );
    assert_eq!((report.steps[1].attempts, report.steps[1].retried.len()), (4, 3));
    let revisions = Vec::from_iter(report.revisions.iter().map(|revision| (revision.number, revision.kind)));
    assert_eq!(revisions, [(1, RevisionKind::Replace), (2, RevisionKind::Retry)]);
}

#[test]
fn approvals_hold_and_denials_stay() {
    let script = saved(
        "p pay {'deny': '${item}'} {'for_each': [false, true]};
         m write {'to': '${p.each}'} {'for_each': [false, true]}; q mail",
    );
    let first = Sim::run(script.clone().diligent_person().down("write").down("mail"));
    let second = first.retry(script, Rerun::default());
    assert_eq!((second.report().status, called(&first, &second)), (Partial, "m[0] q".into()));
    assert_eq!(second.world.requests.len(), first.world.requests.len());
}

#[test]
fn a_write_that_may_have_happened_asks_even_if_it_was_approved() {
    let script = saved("p pay {'fail': 'exit 28'}");
    let first = Sim::run(script.clone().answers([Answer::Approve]));
    assert_eq!(asked(&first.retry(script, Rerun::default())), format!("p: {RAN_BEFORE}"));
}

#[test]
fn a_child_run_carries_on_where_it_stopped() {
    let script =
        Script::new().plans(["c subplan {'task': 't'}", "a write; b mail {} {'depends_on': ['a']} => 'x'"]);
    let script = script.allow("mail");
    let first = Sim::run(script.clone().down("mail"));
    let second = first.retry(script, Rerun::default());
    assert_eq!((second.report().status, called(&first, &second)), (Completed, "c/b".into()));
}

#[test]
fn an_outage_of_the_model_after_a_payment_is_got_over() {
    let steps = "p write; f read {'fail': 'E42'} {'depends_on': ['p']}";
    let first = Sim::run(Script::new().plans([steps]));
    let second = first.retry(Script::new().plans(["r read"]), Rerun::default());
    assert_eq!((first.report().status, second.report().status), (Partial, Completed));

    let first = Sim::run(saved("p write").synthesizer(Err("503")));
    let third = first.retry(saved("p write").synthesizer(Ok("paid".into())), Rerun::default());
    assert_eq!((first.report().status, &*third.report().answer()), (Partial, "paid"));
    assert_eq!([second.world.changes(), third.world.changes()], [["p"], ["p"]]);
}

#[test]
fn budgets_are_fresh() {
    let steps =
        "p write {'ms': 1500}; m llm {'task': 'a'} {'depends_on': ['p']}; n llm {'task': '${m.result}'}";
    let script = saved(steps).limits(|limits| (limits.seconds, limits.model_calls) = (1, 1));
    let first = Sim::run(script.clone());
    let second = first.retry(script.clone(), Rerun::default());
    let third = second.retry(script, Rerun::default());
    assert_eq!([&first, &second, &third].map(|sim| sim.report().status), [Partial, Partial, Completed]);
    assert_eq!((third.world.changes(), third.report().usage.model_calls), (vec!["p"], 2));

    let rounds =
        |proposals: [Proposal; 2]| Script::new().proposals(proposals).limits(|limits| limits.turns = 1);
    let first = Sim::run(rounds([extend("a read"), extend("b read")]));
    let second = first.retry(rounds([extend("b read"), Proposal::done(Some("x".into()))]), Rerun::default());
    assert_eq!((first.report().status, second.report().status), (Partial, Completed));
}

#[test]
fn a_plan_that_was_denied_is_reviewed_again() {
    let script = saved("w write").settings(|settings| settings.review = true);
    let first = Sim::run(script.clone().answers([Answer::Deny]));
    for rerun in [Rerun::default(), from("w")] {
        let second = first.retry(script.clone(), rerun);
        assert_eq!((second.report().status, second.world.calls.len()), (Waiting, 0));
    }
}

#[test]
fn from_runs_a_step_and_its_dependents_again_and_their_writes_ask() {
    let script = saved(
        "other read; r read {'give': [1, 2]}; each read {'give': '${item}'} {'for_each': '${r.result}'};
         w write {'n': '${each.result}'}",
    );
    let first = Sim::run(script.clone());
    let second = first.retry(script, from("r"));
    assert_eq!(
        (called(&first, &second), asked(&second)),
        ("each[0] each[1] r".into(), format!("w: {RAN_BEFORE}"))
    );
}

#[test]
fn from_keeps_the_taint_of_a_plan() {
    let script =
        Script::new().plans(["s search; f read {'fail': 'E42'} {'depends_on': ['s']}", "w put {'to': 'x'}"]);
    let first = Sim::run(script.clone().answers([Answer::Approve]));
    assert_eq!(asked(&first.retry(script, from("w"))), "w: untrusted text reached its parameters");
}

#[test]
fn an_edited_plan_runs_what_changed() {
    let steps =
        "a write {'n': 1}; b read {'fail': 'E42'}; c write {'n': '${b.result}'}; gone read {'fail': 'E42'}";
    let (first, script) = (Sim::run(saved(steps)), saved(steps));
    let mended =
        first.retry(script.clone(), with_plan("a write {'n': 1}; b read; c write {'n': '${b.result}'}"));
    assert_eq!((mended.report().status, called(&first, &mended)), (Completed, "b c".into()));

    let changed = mended.retry(script, with_plan("a write {'n': 2}"));
    assert_eq!(asked(&changed), format!("a: {RAN_BEFORE}"));
}

#[test]
fn an_edited_fan_out_asks_only_for_the_items_that_it_had_written() {
    let over = |params: &str| format!("w write {params} {{'for_each': [null, 'rejected']}}");
    let script = saved(&over("{'fail': '${item}'}"));
    let second = Sim::run(script.clone()).retry(script, with_plan(&over("{'to': '${item}'}")));
    assert_eq!(
        (asked(&second), second.world.changes()),
        (format!("w[0]: {RAN_BEFORE}"), vec!["w[0]", "w[1]"])
    );
}

#[test]
fn what_cannot_be_retried_is_refused() {
    let (done, waiting) = (Sim::run(saved("a read")), Sim::run(saved("a pay")));
    for (sim, rerun, expected) in [
        (&done, Rerun::default(), "it has completed"),
        (&waiting, from("a"), "resume it"),
        (&done, from("b"), "`b` is none; those are: a"),
        (&done, with_plan("a read; b nonesuch"), "nonesuch"),
        (&done, with_plan("a read; a read"), "two steps have this id"),
    ] {
        let error = sim.start_retry(Script::new(), rerun).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
