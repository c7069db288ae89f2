//! Retrying a run that has ended: as it is, from a step, and with an edited plan.

use pae_core::{Answer, Proposal, RevisionKind, RunStatus::*, run::Rerun};

use super::{
    generate::{for_seeds, wild},
    properties::assert_no_quiet_repeat,
    sim::{Script, Sim, asked, extend, from, plan, replace, with_plan},
};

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
    for rerun in [Rerun::default(), from("w"), with_plan("w write"), with_plan("v write")] {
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
fn a_retry_keeps_the_taint_of_a_plan() {
    let script =
        Script::new().plans(["s search; f read {'fail': 'E42'} {'depends_on': ['s']}", "w put {'to': 'x'}"]);
    let first = Sim::run(script.clone().answers([Answer::Approve]));
    for rerun in [from("w"), with_plan("w put {'to': 'x', 'mine': 1}")] {
        assert_eq!(asked(&first.retry(script.clone(), rerun)), "w: untrusted text reached its parameters");
    }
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
fn a_group_keeps_its_finished_steps_and_so_does_a_loop_its_rounds() {
    let steps = "( n read {'rounds': [2, 1, 0]} | w write {'n': '${n.result}'} | m mail {'n': '${w.result}', 'k': '${n.result}'} )";
    let script = saved(&format!("g {steps} {{'repeat': {{'while': '${{g.last.n}}'}}}}")).allow("mail");
    let first = Sim::run(script.clone().down("mail"));
    let second = first.retry(script, Rerun::default());
    assert_eq!((first.report().status, second.report().status), (Partial, Completed));
    assert_eq!(second.world.changes(), ["g[0]/w", "g[0]/m", "g[1]/w", "g[1]/m", "g[2]/w", "g[2]/m"]);
    assert_eq!(second.report().step("g").unwrap().result.as_array().unwrap().len(), 3);
}

#[test]
fn a_loop_that_reached_its_max_or_made_no_progress_goes_on() {
    for (rounds, max) in [("[3, 2, 1, 0]", 2), ("[1, 1, 2, 0]", 9)] {
        let repeat = format!("{{'repeat': {{'while': '${{all.last}}', 'max': {max}}}}}");
        let script = saved(&format!("all read {{'rounds': {rounds}}} {repeat}"));
        let first = Sim::run(script.clone());
        let second = first.retry(script, Rerun::default());
        assert_eq!((second.report().status, called(&first, &second)), (Completed, "all[2] all[3]".into()));
    }
}

#[test]
fn an_edited_fan_out_of_loops_keeps_the_loops_that_finished() {
    let over = |items: &str| {
        let repeat = "'repeat': {'while': '${w.last}', 'add': {'n': 1}}";
        format!("w write {{'n': 0, 'rounds': [1, 0], 'fail': '${{item}}'}} {{'for_each': {items}, {repeat}}}")
    };
    let script = saved(&over("['rejected', null]"));
    let first = Sim::run(script.clone());
    let second = first.retry(script, with_plan(&format!("{} => '${{w.result[0][1]}}'", over("[null]"))));
    assert_eq!((second.report().status, &*second.report().answer()), (Completed, "0"));
    assert_eq!(called(&first, &second), "");
}

#[test]
fn from_asks_in_every_round_and_group_that_had_written() {
    for (steps, expected) in [
        ("g ( r read | w write {'n': '${r.result}'} )", "g/w"),
        ("g write {'n': 0, 'rounds': [1, 0]} {'repeat': {'while': '${g.last}', 'add': {'n': 1}}}", "g[0]"),
        ("g ( w write {'fail': '${item}'} ) {'for_each': ['rejected', null]}", "g[1]/w"),
    ] {
        let second = Sim::run(saved(steps)).retry(saved(steps), from("g"));
        assert_eq!(asked(&second), format!("{expected}: {RAN_BEFORE}"));
    }
}

#[test]
fn a_write_whose_result_was_not_expected_asks_or_can_be_built_on() {
    let script = saved("w write {'give': 7} {'expect': '${w.result} == 8'}; r read {'give': '${w.result}'}");
    let first = Sim::run(script.clone());
    assert_eq!(asked(&first.retry(script.clone(), Rerun::default())), format!("w: {RAN_BEFORE}"));

    let second = first.retry(script, with_plan("r read {'give': '${w.result}'} => '${r.result}'"));
    assert_eq!((second.report().status, &*second.report().answer()), (Completed, "7"));
    assert_eq!(second.world.changes(), ["w"]);
}

#[test]
fn a_planner_that_was_to_continue_is_asked_again() {
    let mut start = plan("w write");
    start.continues = true;
    let first = Sim::run(Script::new().proposals([Proposal::replace(start.clone())]));
    assert_eq!(first.report().status, Partial);
    let rest = || Script::new().proposals([replace("r read {'give': '${w.result}'}")]);
    let mut edited = Rerun::default();
    edited.plan = Some(start);
    for rerun in [Rerun::default(), edited.clone()] {
        let second = first.retry(rest(), rerun);
        assert_eq!((second.report().status, called(&first, &second)), (Completed, "r".into()));
        assert!(second.world.plan_requests().last().unwrap().continued);
    }
    let unplanned = first.retry(Script::new(), edited).report();
    assert!(unplanned.status == Completed && unplanned.warnings[0].contains("`continue` is ignored"));
}

#[test]
fn a_retry_keeps_the_doubt_about_a_placeholder() {
    let mut slip = replace("a read {'fail': 'E42'}; w write {'to': '{a}'} {'depends_on': ['a']}");
    slip.repair_slips = true;
    let first = Sim::run(Script::new().proposals([slip.clone(), slip]));
    let second = first.retry(Script::new(), with_plan("a read; w write {'to': '{a}'} {'depends_on': ['a']}"));
    assert_eq!(asked(&second), "w: a parameter looks like a placeholder that was not filled in");
}

/// The random runs have groups, loops, turns, child runs and tight budgets.
#[test]
fn any_run_can_be_retried() {
    for_seeds(100, |seed| {
        let mut sim = Sim::run(wild(seed).down(["write", "read", "mail"][seed as usize % 3]));
        for round in 0..2 {
            let report = sim.report();
            let listed =
                Vec::from_iter(report.steps.iter().filter(|step| step.parent.is_none() && !step.replaced));
            let mut rerun = Rerun::default();
            match (seed / 3 + round) % 4 {
                0 if !listed.is_empty() => rerun = from(listed[seed as usize % listed.len()].id.as_str()),
                1 => rerun.plan = report.plan(),
                _ => {}
            }
            // A plan may be refused where its planner gave an id a second meaning.
            let may_be_refused =
                rerun.check(report.status).is_err() || rerun.plan.is_some() || rerun.from.is_some();
            match sim.start_retry(wild(seed), rerun) {
                Ok(retried) => sim = retried.finish(),
                Err(problems) => assert!(may_be_refused, "{problems}\n{}", sim.story()),
            }
            assert!(sim.report().status.is_final(), "{}", sim.story());
            assert_no_quiet_repeat(&sim);
        }
    });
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
