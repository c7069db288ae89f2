use pae_core::{FinishReason, ModelReply};
use pae_planner::{MAX_REPLY_BYTES, extract_json, extract_plan};
use serde_json::json;

use crate::support::ended;

const A: &str = r#"{"steps": [{"id": "a", "tool": "t", "params": {"x": [{"y": "天气"}]}}]}"#;
const B: &str = r#"{"steps": [{"id": "b", "tool": "t"}]}"#;

/// The ids of the plan's steps, or the problem.
fn outcome(text: &str) -> String {
    match extract_plan(&ModelReply::from_text(text)) {
        Ok(plan) => plan.steps.iter().map(|step| step.id.as_str()).collect::<Vec<_>>().join(" "),
        Err(problems) => problems.to_string(),
    }
}

#[test]
fn a_plan_is_found_however_it_is_wrapped() {
    for text in [
        A.to_owned(),
        format!("\u{feff}```json\r\n{A}\r\n```"),
        format!("Here's my plan [1], using ${{x.result}} and {{braces}}:\n{A}\nIt isn't long :-}}"),
        format!("The tool takes {{\"x\": 1}}, so: {A}"),
        format!("It takes {{\"x\": ... and so on.\n```json\n{A}\n```"),
        format!("<think>perhaps {B}</think>{A}"),
        format!("{B}\n</think>\n{A}"),
        format!("{{\"steps\": [{{\"id\": \"b\n</think>\n{A}"),
        format!("{A}\nOnce more: {A}"),
        format!("{A}}}"),
        "{steps: [ // it's short }\n {'id': 'a', tool: \"t\",}, ]}".to_owned(),
        r#"[{"id": "a", "tool": "t"}]"#.to_owned(),
        r#"{"tasks": [{"stepId": "a", "toolName": "t"}]}"#.to_owned(),
    ] {
        assert_eq!(outcome(&text), "a", "{text}");
    }
}

#[test]
fn markup_inside_a_string_arrives_unchanged() {
    let params = json!({"text": format!("```\n}} </think>\n{B} ``` <think>")});
    let plan = json!({"steps": [{"id": "a", "tool": "t", "params": params}]});
    for text in [plan.to_string(), format!("```json\n{plan}\n```")] {
        assert_eq!(extract_plan(&ModelReply::from_text(text)).unwrap().steps[0].params, Some(params.clone()));
    }
}

#[test]
fn nothing_is_merged_or_guessed() {
    for (text, problem) in [
        (format!("{A}\nOr better:\n{B}"), "two different plans"),
        (format!("{A}\nOr better:\n{}", &B[..20]), "cut off"),
        (format!("<think>perhaps {A}"), "cut off"),
        (format!("{{\"steps\": [{{\"id\": oops}}]}} or {B}"), "malformed"),
        (format!("{{\"note\": oops, \"draft\": {B}}}"), "malformed"),
        (format!("{B}, {{\"id\": \"c\"}}]}}"), "closed too early"),
        ("I would rather not.".into(), "no JSON plan"),
        (String::new(), "no JSON plan"),
        (" ".repeat(MAX_REPLY_BYTES + 1), "larger than 16 MiB"),
    ] {
        assert!(outcome(&text).contains(problem), "{text:.200}: {}", outcome(&text));
    }
}

#[test]
fn a_reply_cut_anywhere_says_so_whatever_its_finish_reason() {
    let nested = json!({"steps": [{"id": "a", "tool": "t", "params": {"plan": {"steps": [{"id": "b"}]}, "n": -1.5, "on": true}}]});
    let whole = format!("```json\n{nested:#}");
    for end in "```json\n{".len()..whole.len() {
        for finish in [FinishReason::Length, FinishReason::Stop, FinishReason::Unknown] {
            let problems = extract_plan(&ended(&whole[..end], finish)).unwrap_err();
            assert!(problems.to_string().contains("cut off"), "{}: {problems}", &whole[..end]);
        }
    }
    assert!(extract_plan(&ended(A, FinishReason::Length)).is_err());
}

#[test]
fn any_json_can_be_extracted() {
    for (text, value) in
        [("42", json!(42)), ("```json\n\"hi\"\n```", json!("hi")), ("So: {\"a\": 1}.", json!({"a": 1}))]
    {
        assert_eq!(extract_json(&ModelReply::from_text(text)).unwrap(), value);
    }
}

/// At this size, anything quadratic would not end.
#[test]
fn repetitive_and_deep_replies_are_refused() {
    for unit in
        ["{", "[", "{\"a\":", "[{", "{a:", "{\"a\" x} ", "{\"a\"</think>", "{ ", "{a:/*", "{\"a\":1}]"]
    {
        assert!(extract_plan(&ModelReply::from_text(unit.repeat(50_000))).is_err(), "{unit}");
    }
    let deep = format!("{}1{}", "{a:".repeat(50_000), "}".repeat(50_000));
    assert!(extract_plan(&ModelReply::from_text(deep)).is_err());
}

#[test]
fn random_scraps_never_panic() {
    let scraps = [
        "{", "}", "[", "]", "\"", "'", "\\", ":", ",", "a", "杭", "//", "/*", "*/", "\n", "```", "</think>",
        "<think>", B,
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..14)).map(|_| scraps[random.usize(..scraps.len())]).collect();
        if let Ok(plan) = extract_plan(&ModelReply::from_text(&text)) {
            assert!(text.contains(B) || plan.steps.iter().all(|step| step.tool.is_none()), "{text}");
        }
    }
}
