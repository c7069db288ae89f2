//! Which calls may be made while a plan is still arriving.

use pae_core::run::Lookahead;
use serde_json::json;

use super::sim::{environment, plan};

fn offer(steps: &str) -> Lookahead {
    let mut lookahead = Lookahead::new(environment());
    plan(steps).steps.into_iter().for_each(|step| lookahead.offer(step));
    lookahead
}

fn early(lookahead: &mut Lookahead) -> Vec<String> {
    std::iter::from_fn(|| lookahead.next_call())
        .map(|call| format!("{} {}", call.step, call.params))
        .collect()
}

#[test]
fn a_read_starts_once_its_sources_have_results() {
    let mut lookahead =
        offer("a read; b count {'n': '${a.result.n}'}; c count {'n': '${a.result}'}; a read {'again': 1}");
    assert_eq!(early(&mut lookahead), ["a {}"]);
    lookahead.finish(&"a".into(), json!({"n": 1}));
    assert_eq!(early(&mut lookahead), [r#"b {"n":1}"#]);
}

#[test]
fn nothing_else_starts_early() {
    let mut lookahead = offer("s search; w write; i put; after read {} {'depends_on': ['w']}; m llm {'task': 't'}; q ask_user {'question': 'q'};
         c subplan {'task': 't'}; r rated; f fetch {'url': '${s.result}'}; rm shell {'args': ['rm']}; x nonesuch;
         g read {'x': '${item}'} {'for_each': [1]}; if read {} {'when': '${s.result}'}; later read {} {'depends_on': ['z']}");
    assert_eq!(early(&mut lookahead), ["s {}"]);
    lookahead.finish(&"s".into(), json!("https://a.test"));
    assert!(early(&mut lookahead).is_empty());
}

#[test]
fn an_early_call_is_of_use_only_to_a_plan_that_makes_it() {
    let call = offer("a read {'n': 1}").next_call().unwrap();
    assert!(call.is_part_of(&plan("b read {'n': 1}")) && !call.is_part_of(&plan("a read {'n': 2}")));
}
