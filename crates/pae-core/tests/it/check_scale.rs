//! The checker on large and on random input.

use pae_core::{Plan, PlanDraft, ProblemKind, Problems, StepDraft};
use serde_json::json;

use crate::check::tools;

const LONG: usize = 100_000;

fn check_on_a_small_stack(steps: Vec<StepDraft>) -> Result<Plan, Problems> {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(|| PlanDraft::new(steps).check(&tools())).unwrap().join().unwrap()
}

fn step(number: usize, needs: impl IntoIterator<Item = usize>) -> StepDraft {
    StepDraft::new(format!("s{number}"), "any", json!({}))
        .after(needs.into_iter().map(|need| format!("s{need}")))
}

#[test]
fn a_long_shuffled_chain_passes() {
    let mut steps: Vec<_> = (0..LONG).map(|number| step(number, number.checked_sub(1))).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut steps);
    assert_eq!(check_on_a_small_stack(steps).unwrap().stages().len(), LONG);
}

#[test]
fn one_step_may_wait_for_very_many() {
    let steps = std::iter::once(step(LONG, 0..LONG)).chain((0..LONG).map(|number| step(number, None)));
    assert_eq!(check_on_a_small_stack(steps.collect()).unwrap().stages().len(), 2);
}

#[test]
fn a_long_cycle_is_one_short_problem() {
    let problems =
        check_on_a_small_stack((0..LONG).map(|number| step(number, [(number + 1) % LONG])).collect());
    let problems = problems.unwrap_err();
    assert_eq!((problems.len(), problems[0].kind), (1, ProblemKind::Cycle));
    assert!(problems[0].message.ends_with("`s19` → 99980 more → `s0`"), "{problems}");
}

#[test]
fn the_list_of_problems_is_bounded() {
    let problems =
        check_on_a_small_stack((0..500).map(|number| step(number, [number + LONG])).collect()).unwrap_err();
    assert_eq!(problems.len(), 101);
    assert_eq!(problems[100].message, "there are more problems; only 100 are listed");
}

#[test]
fn input_past_a_limit_is_refused() {
    let kind = |draft: Result<PlanDraft, Problems>| {
        draft.and_then(|draft| draft.check(&tools())).unwrap_err()[0].kind
    };
    let nested = |depth: usize| json!([{"id": "a", "tool": "any", "params": (0..depth).fold(json!(1), |v, _| json!({"v": v}))}]);
    assert_eq!(kind(PlanDraft::parse(&"[".repeat(LONG))), ProblemKind::Limit);
    assert_eq!(kind(PlanDraft::parse(&nested(65).to_string())), ProblemKind::Limit);
    assert_eq!(kind(PlanDraft::from_value(nested(65))), ProblemKind::Limit);
    assert_eq!(kind(PlanDraft::from_value(json!({"steps": vec![(); 1_000_001]}))), ProblemKind::Limit);
    assert_eq!(kind(PlanDraft::from_bytes(&vec![0; PlanDraft::MAX_BYTES + 1])), ProblemKind::Limit);

    // The deepest plan can still be stored inside other JSON and read again.
    let deepest = PlanDraft::parse(&nested(64).to_string()).unwrap().check(&tools()).unwrap();
    let stored = json!([[[[deepest.draft()]]]]).to_string();
    assert_eq!(
        serde_json::from_str::<[[[[PlanDraft; 1]; 1]; 1]; 1]>(&stored).unwrap()[0][0][0][0],
        *deepest.draft()
    );
}

#[test]
fn random_references_never_panic() {
    let pieces = [
        "${",
        "${a.result",
        "${item",
        "${input.",
        "}",
        "}",
        "{{",
        "$",
        "<",
        "a",
        ".each",
        ".rows",
        ".",
        "..",
        "[",
        "]",
        "[?",
        "@",
        "(",
        ")",
        "'",
        "\"",
        "\\",
        "\\u",
        "*",
        "-1",
        "0",
        ":",
        ",",
        " ",
        "==",
        "&&",
        "!",
        "count(",
        "杭",
        "\u{a0}",
        "1e999",
    ];
    let (tools, mut random, mut accepted) = (tools(), fastrand::Rng::with_seed(2), 0);
    for round in 0..10_000 {
        let noise: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = if round % 2 == 0 { format!("${{a.result{noise}}}") } else { noise };
        let source = StepDraft::new("a", "orders", json!({"customer_id": 1}));
        let user = StepDraft::new("b", "mail", json!({"to": "x", "meta": text}));
        accepted += usize::from(PlanDraft::new([source, user]).check(&tools).is_ok());
    }
    assert!((1000..9000).contains(&accepted), "{accepted} accepted: the input is too lopsided to test much");
}

#[test]
fn damaged_files_never_panic_and_cut_ones_never_pass() {
    let file = r#"{"inputs": {"名": [1]}, /* note */ "tasks": [
        {"stepId": 1, "toolName": "orders", "args": {"customer_id": "${input.名[0]}"}},
        {"id": "b", "tool": "mail", "dependsOn": [1], "for_each": "${1.result.rows}", "params": {"to": "n° ${item.id}"},},
    ], "output": "${b.result}"}"#;
    let (tools, mut random) = (tools(), fastrand::Rng::with_seed(3));
    PlanDraft::parse(file).unwrap().check(&tools).unwrap();
    for end in 0..file.len() {
        assert!(PlanDraft::from_bytes(&file.as_bytes()[..end]).is_err(), "cut at {end}");
    }
    for _ in 0..5000 {
        let mut bytes = file.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let (to, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
            bytes[to] = bytes[from];
        }
        let Ok(draft) = PlanDraft::from_bytes(&bytes) else { continue };
        assert_eq!(serde_json::from_value::<PlanDraft>(json!(draft)).unwrap(), draft);
        drop(draft.check(&tools));
    }
}
