//! The record of writes: what counts as the same write, and as one that may have happened.

use pae_core::Answer;
use serde_json::json;

use super::sim::{Script, Sim, asked, plan};

fn asked_after_replan(first: &str, second: &str) -> String {
    let first = format!("{first}; f read {{'fail': 'E42'}} {{'depends_on': ['a']}}");
    asked(&Sim::run(Script::new().plans([&first, &format!("{second}; new read")])))
}

#[test]
fn a_failed_write_asks_before_it_is_repeated_unless_nothing_happened() {
    let again = |kind: &str| {
        asked_after_replan(&format!("a write {{'fail': '{kind}'}}"), &format!("b write {{'fail': '{kind}'}}"))
    };
    for kind in ["exit 28", "transient"] {
        assert_eq!(again(kind), "b: this very call failed before, but may have taken effect");
    }
    for kind in ["refused", "rejected"] {
        assert_eq!(again(kind), "");
    }
}

#[test]
fn the_same_write_spelt_otherwise_asks() {
    for (first, second) in
        [("{'amount': 5}", "{'amount': 5.0}"), ("{'id': '1', 'n': 2}", "{'n': 2, 'id': 1}")]
    {
        let found = asked_after_replan(&format!("a write {first}"), &format!("b write {second}"));
        assert_eq!(found, "b: another plan of this run already made this very call");
    }
    assert_eq!(asked_after_replan("a write {'amount': 5}", "b write {'amount': 6}"), "");
}

#[test]
fn an_edited_write_stands_for_both_its_versions() {
    for restated in ["{'amount': 500}", "{'amount': 250}"] {
        let first = "s search {'give': 500}; a write {'amount': '${s.result}'}; f read {'fail': 'E42'} {'depends_on': ['a']}";
        let script = Script::new().plans([first, &format!("b write {restated}")]);
        let sim = Sim::run(script.answers([Answer::Approve.with_params(json!({"amount": 250}))]));
        assert_eq!(asked(&sim), "b: another plan of this run already made this very call");
    }
}

#[test]
fn only_a_tool_that_opts_in_and_takes_no_code_vouches_for_a_url() {
    let steps = "s search; q read {'base': '${s.result}', 'finds': 'a.test/ada@b.test'}; f fetch {'url': '${q.result[0]}'}";
    let asked_with = |vouches, code: &[&str]| {
        let code = Vec::from_iter(code.iter().map(|name| name.to_string()));
        asked(&Sim::run(
            Script::new()
                .saved(plan(steps))
                .tool("read", |spec| (spec.vouches, spec.code_params) = (vouches, code)),
        ))
    };
    let asks = "f: its address was put together from untrusted text";
    assert_eq!([asked_with(false, &[]), asked_with(true, &["sql"]), asked_with(true, &[])], [asks, asks, ""]);
}

#[test]
fn a_constant_of_a_clean_plan_stays_clean_for_the_same_tool_and_parameter() {
    let first = "s search; f read {'fail': 'E42'} {'depends_on': ['s']}; w note {'path': 'bell.md', 'text': '${f.result}'}";
    let tainted = |second| {
        let requests = Sim::run(Script::new().plans([first, second]).allow("note")).report().requests;
        Vec::from_iter(requests.into_iter().flat_map(|request| request.untrusted_params)).join(", ")
    };
    assert_eq!(tainted("w note {'path': 'bell.md', 'text': '${s.result}'}"), "");
    assert_eq!(tainted("w note {'path': 'other.md'}"), "path");
    assert_eq!(tainted("w note {'path': 'bell.md', 'copy': 'bell.md'}"), "copy");
    assert_eq!(tainted("w write {'path': 'bell.md'}"), "path");
}
