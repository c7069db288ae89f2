//! Which numbers of an answer are flagged.

use pae_core::Report;
use serde_json::{Value, json};

fn report(answer: impl Into<Value>, steps: &[(&str, Value)]) -> Report {
    let step = |(index, (tool, result)): (usize, &(&str, Value))| {
        json!({"id": format!("s{index}"), "tool": tool, "status": "completed", "result": result, "attempts": 1,
               "revision": 1, "depends_on": Vec::from_iter(index.checked_sub(1).map(|last| format!("s{last}")))})
    };
    let report = json!({
        "run_id": "r", "scope": "", "goal": "the top 77", "inputs": {"year": 1999}, "status": "completed",
        "answer": answer.into(), "replans": 0, "elapsed_ms": 0, "requests": [], "revisions": [], "warnings": [],
        "progress": {"completed": 0, "failed": 0, "total": 0, "percent": 0},
        "usage": {"model_calls": 1, "input_tokens": 0, "output_tokens": 0},
        "steps": steps.iter().enumerate().map(step).collect::<Vec<_>>(),
    });
    serde_json::from_value(report).unwrap()
}

#[track_caller]
fn check(result: Value, answer: &str, flagged: &[&str]) {
    assert_eq!(report(answer, &[("crm", result)]).unsupported_numbers(), flagged, "in {answer:?}");
}

#[test]
fn separators_do_not_matter() {
    check(json!(2328.6), "$2,328.60, 2.328,60 €, 2'328.6 or 2\u{202f}328,6; not 2,382.60", &["2,382.60"]);
    check(json!("1,234,567.00"), "1234567 or 12,34,567", &[]);
    check(json!([1, 200]), "1,200 but [1,200]", &["1,200"]);
    check(json!([4, 9]), "ids 4,9 and 4,8", &["4,8"]);
}

#[test]
fn a_number_may_be_rounded_to_the_digits_written() {
    check(json!(39.619_999), "39.62, 39.6, 40, 39.620; 39.61, 39, 39.7", &["39.61", "39", "39.7"]);
    check(json!(2.675), "2.67 or 2.68", &[]);
    check(json!(99.96), "100.0", &[]);
    check(json!(0.1251), "12.5%, 13 percent, 12.5 apples", &["12.5"]);
    check(json!(1_234_567), "1.2 million, 1,235k, 123.5万, 1.3M", &["1.3"]);
    check(json!([1e-7, 0.1 + 0.2]), "0.0000001 and 0.30000000000000004", &[]);
    check(json!(9_007_199_254_740_993_u64), "9007199254740993 9007199254740992", &["9007199254740992"]);
}

#[test]
fn dates_are_compared_whole() {
    let result = || json!({"date": "2024-03-05T00:00:00"});
    check(
        result(),
        "2024-03-05, 3/5/2024, 5.3.2024, 2024-03, March 5, 2024, 5th of March, 2024年3月5日",
        &[],
    );
    check(result(), "2024-03-06, March 7, 2025", &["2024-03-06", "7", "2025"]);
    check(result(), "5 orders", &["5"]);
}

#[test]
fn evidence_is_found_in_text_lengths_goal_and_inputs() {
    check(
        json!({"note": "paid -18.5 on go1.21.3", "2021": []}),
        "18.50, 1.21.3, 2021, 0, 1.21.4",
        &["1.21.4"],
    );
    check(json!(["a", "b", "c"]), "3 of the 77 in 1999, 4 and 4 again", &["4"]);
    check(json!("id,total\n17,250"), "17 paid 250", &[]);
}

#[test]
fn numbering_and_names_are_no_figures() {
    check(json!(null), "1. Q3\n  2) page[4]\n### 3. E42\n4、甲\n**5.** b\n6 orders", &["6"]);
}

#[test]
fn digits_are_found_in_chinese() {
    check(json!({"n": 12, "sum": "共３４５元"}), "共１２笔订单，合计345元，退款67元", &["67"]);
}

#[test]
fn what_models_wrote_is_no_evidence() {
    let steps = [
        ("template", json!("10")),
        ("llm", json!("11")),
        ("template", json!("11")),
        ("agent", json!(12)),
        ("subplan", json!(13)),
    ];
    assert_eq!(report("10 11 12 13", &steps).unsupported_numbers(), ["11", "12", "13"]);
}

#[test]
fn a_typed_answer_is_checked_and_a_missing_one_is_not() {
    let steps = [("calc", json!(5))];
    assert_eq!(report(json!({"a": [5, 6.5], "b": "7"}), &steps).unsupported_numbers(), ["6.5", "7"]);
    assert!(report(Value::Null, &steps).unsupported_numbers().is_empty());
}

#[test]
fn long_answers_and_results_are_handled() {
    let answer: Vec<String> = (100..20_101).map(|n| format!("{n} items")).collect();
    check(json!((100..20_100).collect::<Vec<_>>()), &answer.join(" "), &["20100"]);
    check(json!("9".repeat(100_000)), &"9".repeat(100_000), &[]);
}

#[test]
fn any_text_backs_itself() {
    let pieces: Vec<char> = "0159１,.-/' %k万[\n天\u{a0}".chars().collect();
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..3000 {
        let text: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        check(json!(text), &text, &[]);
    }
}
