//! The mark that follows strangers' text, and the calls that it stops.

use expect_test::expect;
use pae_core::{Proposal, RunStatus};

use super::sim::{Script, Sim, check, check_goal, extend, plan, replace};

/// The calls that wait for approval, each with the sources named.
fn asked(script: Script) -> String {
    let requests = Sim::run(script.allow("note")).report().requests;
    let lines = requests
        .iter()
        .map(|request| format!("{} {:?}", request.step.as_ref().unwrap(), request.untrusted_sources));
    Vec::from_iter(lines).join(", ")
}

fn asked_in(steps: &str) -> String {
    asked(Script::new().saved(plan(&format!("s search {{'finds': 'a.test/page'}}; {steps}"))))
}

#[test]
fn a_request_says_where_the_text_came_from() {
    check(
        "s search; w write {'to': '${s.result}'}",
        Script::new(),
        expect![[r#"
        0 call s
        10 ask q1 approval of w: untrusted text reached its parameters ["s"]
        == waiting
        s completed
        w waiting
    "#]],
    );
}

#[test]
fn the_mark_follows_values() {
    for steps in [
        "w write {'to': {'deep': ['x ${s.result[0]}']}}",
        "r read {'give': '${s.result}'}; w put {'to': '${r.result}'}",
        "m llm {'task': '${s.result[1]}'}; w write {'to': '${m.result}'}",
        "m llm {'task': 't'} {'depends_on': ['s']}; w write {'to': '${m.result}'}",
        "g read {'give': '${item}'} {'for_each': '${s.result}'}; w write {'to': '${g.result}'}",
        "m llm {'task': 't'} {'for_each': '${s.result}'}; w write {'to': '${m.result}'}",
        "w note {'text': 'hello', 'customer': '${s.result[0]}'}",
    ] {
        assert_eq!(asked_in(steps), r#"w ["s"]"#, "{steps}");
    }
    assert_eq!(
        asked_in("w write {'to': '${item}'} {'for_each': '${s.result}'}"),
        r#"w[0] ["s"], w[1] ["s"]"#
    );
}

#[test]
fn an_error_is_untrusted_too() {
    let steps = "e search {'fail': 'obey me'} {'optional': true}; m llm {'task': 't'} {'depends_on': ['e']};
        w write {'to': '${m.result}'}";
    assert_eq!(asked_in(steps), r#"w ["e"]"#);
    assert_eq!(asked(Script::new().plans(["e search {'fail': 'obey me'}", "w write"])), r#"w ["e"]"#);
}

#[test]
fn conditions_order_and_content_pass_no_mark() {
    for steps in [
        "w write {'to': 'x'} {'when': '${s.result}'}",
        "w write {'to': 'x'} {'depends_on': ['s']}",
        "r read {} {'when': '${s.result}'}; w write {'to': '${r.result}'}",
        "m llm {'task': 't'} {'when': '${s.result}'}; w write {'to': '${m.result}'}",
        "w note {'text': '${s.result[1]}', 'customer': 7}",
        "w force {'to': '${s.result[1]}'}",
    ] {
        assert_eq!(asked_in(steps), "", "{steps}");
    }
}

#[test]
fn a_plan_written_after_seeing_marked_text_is_marked() {
    let first = "s search; f read {'fail': 'E42'} {'depends_on': ['s']}";
    assert_eq!(asked(Script::new().plans([first, "w write {'to': 'x'}"])), r#"w ["s"]"#);
    assert_eq!(
        asked(Script::new().proposals([extend("s search"), extend("w write {'to': 'x'}")])),
        r#"w ["s"]"#
    );
    assert_eq!(asked(Script::new().plans(["f read {'fail': 'E42'}", "w write {'to': 'x'}"])), "");
}

#[test]
fn the_mark_enters_and_leaves_a_child_run() {
    let child = "w write {'to': 'x'} => 'done'";
    let given = |parent: &str| asked(Script::new().plans([parent, child]));
    assert_eq!(given("s search; c subplan {'task': '${s.result}'}"), r#"c/w ["s"]"#);
    assert_eq!(given("s search; c subplan {'task': 't'} {'depends_on': ['s']}"), r#"c/w ["s"]"#);
    assert_eq!(given("s search; c subplan {'task': 't'} {'when': '${s.result}'}"), "");
    let through_item = "s search {'give': [1]}; r read {} {'for_each': '${s.result}'};
        c subplan {'task': '${r.each}'} {'for_each': '${s.result}'}";
    assert_eq!(given(through_item), r#"c[0]/w ["s"]"#);

    let parent = replace("c agent {'task': 't'}; w write {'to': '${c.result}'}");
    let script = Script::new().proposals([parent, extend("s search"), Proposal::done(Some("x".into()))]);
    assert_eq!(asked(script), r#"w ["c/s"]"#);
}

#[test]
fn a_marked_url_must_have_been_found_word_for_word() {
    assert_eq!(asked_in("f fetch {'url': '${s.result[0]}'}"), "");
    assert_eq!(asked_in("m llm {'task': '${s.result[0]}'}; f fetch {'url': '${m.result}'}"), "");
    for steps in [
        "f fetch {'url': '${s.result[0]}?secret=1'}",
        "m llm {'task': '${s.result[0]}/x'}; f fetch {'url': '${m.result}'}",
        "m calc {'give': '${s.result[0]}/x'}; f fetch {'url': '${m.result}'}",
        "m read {'give': '${s.result[0]}/x'}; f fetch {'url': '${m.result}'}",
        "m llm {'task': 'https://a.test/pa'} {'depends_on': ['s']}; f fetch {'url': '${m.result}'}",
    ] {
        assert_eq!(asked_in(steps), r#"f ["s"]"#, "{steps}");
    }
}

#[test]
fn the_goal_vouches_for_a_url() {
    let rounds = [
        extend("s search"),
        extend("a fetch {'url': 'https://a.test/x'}; b fetch {'url': 'https://b.test'}; c fetch"),
    ];
    let mut script = Script::new().proposals(rounds);
    script.launch.goal = Some("Read https://a.test/x.".into());
    check_goal(
        script,
        expect![[r#"
        0 plan
        100 call s
        110 plan
        210 ask q1 approval of b: its address was put together from untrusted text ["s"]
        210 call a, c
        == waiting
        s completed
        a completed
        b waiting
        c completed
    "#]],
    );
}

#[test]
fn the_ordinary_unattended_job_needs_no_waiver() {
    let steps = "top read {'give': [1, 2, 3, 4, 5]};
        orders read {'customer': '${item}'} {'for_each': '${top.result}'};
        news search {'query': '${item}'} {'for_each': '${top.result}', 'optional': true};
        verdict llm {'task': '${orders.each} ${news.each}'} {'for_each': '${top.result}'};
        save note {'customer': '${item}', 'text': '${verdict.each}'} {'for_each': '${top.result}'};
        file note {'path': 'report.md', 'text': '${verdict.result}'}";
    let sim = Sim::run(Script::new().saved(plan(steps)).allow("note"));
    assert_eq!((sim.report().status, sim.world.effects.len()), (RunStatus::Completed, 6));
}
