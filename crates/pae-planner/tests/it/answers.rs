//! The `llm` tool, the synthesizer and the monitor.

use std::sync::Arc;

use expect_test::expect;
use futures::executor::block_on;
use pae_core::{
    FailureKind, Findings, FinishReason, Judgement, Material, Monitor, Observation, Occasion, StepReport,
    Synthesizer, Verdict, check_value,
};
use pae_planner::{ModelMonitor, ModelSynthesizer, Prompts, llm_tool};
use serde_json::{Value, json};

use crate::support::{Script, completed, ended, failed};

fn llm(script: &Arc<Script>, params: Value) -> Result<Value, String> {
    let materials = vec![
        Material::new("a", "search", Ok(Arc::new(json!("found")))),
        Material::new("b", "fetch", Err("404".into())),
    ];
    let context = script.context().with_materials("the goal", materials);
    block_on(llm_tool(Prompts::default()).call(params, context)).map_err(|e| e.to_string())
}

fn answer(script: &Arc<Script>, findings: &Findings) -> Result<Value, String> {
    block_on(ModelSynthesizer::default().answer(findings, &script.context())).map_err(|e| e.to_string())
}

fn part_of(parent: &str, mut step: StepReport) -> StepReport {
    step.parent = Some(parent.into());
    step
}

#[test]
fn a_model_step_sees_its_goal_task_and_materials() {
    for text in ["Short.", "<think>hm</think>Short.", "hm\n</think>\n\nShort."] {
        let script = Script::texts([text]);
        assert_eq!(llm(&script, json!({"task": "Sum up."})).unwrap(), "Short.");
        assert!(
            ["the goal", "Sum up.", "\"found\"", "FAILED: \"404\""]
                .iter()
                .all(|part| script.prompt(0).contains(part))
        );
    }
}

#[test]
fn a_model_step_fails_on_a_reply_that_is_not_whole() {
    for (text, finish, error) in [
        ("Half", FinishReason::Length, "cut off"),
        ("", FinishReason::Refused, "refused"),
        (" ", FinishReason::Stop, "empty"),
    ] {
        assert!(
            llm(&Script::replies([ended(text, finish)]), json!({"task": "t"})).unwrap_err().contains(error)
        );
    }
}

#[test]
fn a_value_is_checked_and_repaired_twice_at_most() {
    let params = json!({"task": "t", "schema": {"type": "array", "items": {"type": "integer"}}});
    let script = Script::texts(["Prose.", r#"{"value": ["x"]}"#, "```json\n[1]\n```"]);
    assert_eq!(llm(&script, params.clone()).unwrap(), json!([1]));
    assert!(script.prompt(2).contains("does not fit the schema"));

    let script = Script::texts(["no"; 9]);
    assert!(llm(&script, params).is_err() && script.log().requests.len() == 3);

    let script = Script::texts(["{}"]);
    assert!(
        llm(&script, json!({"task": "t", "schema": {"type": "strin"}}))
            .unwrap_err()
            .contains("schema is invalid")
    );
    assert!(script.log().requests.is_empty());
}

#[test]
fn a_schema_that_is_no_object_is_sent_inside_one_with_its_references_intact() {
    let schema = json!({"$defs": {"n": {"type": "integer"}}, "type": "array", "items": {"anyOf": [{"$ref": "#/$defs/n"}, {"$ref": "#"}]}});
    let script = Script::texts([r#"{"value": [1, [2]]}"#]);
    assert_eq!(llm(&script, json!({"task": "t", "schema": schema})).unwrap(), json!([1, [2]]));
    let sent = script.log().requests[0].schema.clone().unwrap();
    assert!(
        check_value(&sent, &json!({"value": [1, [2]]})).is_ok()
            && check_value(&sent, &json!({"value": [["x"]]})).is_err()
    );
}

#[test]
fn a_long_task_is_cut_to_a_small_context_and_keeps_its_ends() {
    let script = Script::texts(["ok"]).with_profile(|profile| profile.context_tokens = Some(2048));
    llm(&script, json!({"task": format!("Read {} and count.", "天气 ".repeat(9000))})).unwrap();
    assert!(script.prompt(0).len() < 3000 && script.prompt(0).ends_with("and count."));
    assert_eq!(script.log().warnings.len(), 1);
}

#[test]
fn the_synthesizer_is_shown_each_result_once_and_every_failure() {
    let (mut findings, mut pages, mut old) =
        (Findings::default(), failed("pages", "fetch", "1 failed"), failed("old", "news", "E42"));
    (pages.failure, old.replaced) = (Some(FailureKind::Part), true);
    findings.steps = vec![
        completed("all", "t", json!(["once"])),
        part_of("all", completed("all[0]", "t", json!("once"))),
        pages,
        part_of("pages", completed("pages[0]", "fetch", json!("kept"))),
        part_of("pages", failed("pages[1]", "fetch", "404")),
        old,
    ];
    (findings.goal, findings.shortfall) = ("总结".into(), Some("`pages` failed".into()));
    let script = Script::texts(["答案"]);
    assert_eq!(answer(&script, &findings).unwrap(), "答案");
    assert_eq!((script.log().answer.as_str(), script.log().requests.len()), ("答案", 1));
    expect![[r#"
        Step all: t
        Result: ["once"]
        Step pages[0]: fetch
        Result: "kept"
        Step pages[1]: fetch
        FAILED: "404"
        Step old: news
        FAILED (then planned anew): "E42"
        </data>

        The work is incomplete, and the answer must say so, along with what was found. The reason: `pages` failed

        Goal: 总结"#]].assert_eq(script.prompt(0).split_once("<data>\n").unwrap().1);
}

#[test]
fn code_writes_a_small_models_answer_unless_it_has_a_type() {
    let (mut findings, mut books) = (
        Findings::default(),
        completed(
            "books",
            "list_books",
            json!({"author_id": 4, "book_count": 2, "note": null, "books": [{"title": "Tides"}, {"title": "Salt\n---\n"}]}),
        ),
    );
    (books.description, books.depends_on) = (Some("books: Ines".into()), vec!["author".into()]);
    findings.steps =
        vec![completed("author", "find_author", json!({"id": 4})), books, failed("hours", "hours", "closed")];
    findings.goal = "What has Ines written?".into();
    findings.shortfall = Some("`hours` failed".into());
    let script = Script::texts(["2"]).with_profile(|profile| profile.small = true);
    expect![[r#"
        ## books: Ines

        - Author id: 4
        - Book count: 2
        - Note: none

        ### Books

        | Title |
        |---|
        | Tides |
        | Salt --- |

        ## hours

        - Failed: closed

        Incomplete: `hours` failed"#]]
    .assert_eq(answer(&script, &findings).unwrap().as_str().unwrap());
    assert!(script.log().requests.is_empty());

    findings.answer_schema = Some(json!({"type": "integer"}));
    assert_eq!(answer(&script, &findings).unwrap(), 2);
    assert!(script.prompt(0).contains("- Book count: 2"));
}

#[test]
fn an_answer_is_never_passed_off_as_whole() {
    let script = Script::replies([ended("The total is 4", FinishReason::Length)]);
    assert_eq!(answer(&script, &Findings::default()).unwrap(), "The total is 4… [cut off]");
    assert!(script.log().warnings[0].contains("cut off"));
    for finish in [FinishReason::Length, FinishReason::Refused, FinishReason::Stop] {
        assert!(answer(&Script::replies([ended("", finish)]), &Findings::default()).is_err());
    }
}

#[test]
fn a_typed_answer_is_repaired() {
    let mut findings = Findings::default();
    findings.answer_schema = Some(json!({"type": "object", "required": ["n"]}));
    assert_eq!(answer(&Script::texts(["{\"m\": 1}", "{\"n\": 1}"]), &findings).unwrap(), json!({"n": 1}));
}

fn judge(occasion: Occasion, reply: &str) -> (Verdict, String) {
    let (script, mut observation) = (Script::texts([reply]), Observation::default());
    (observation.occasion, observation.answer) = (occasion, "the answer".into());
    (block_on(ModelMonitor::default().judge(&observation, &script.context())).unwrap(), script.prompt(0))
}

#[test]
fn a_verdict_is_read_leniently_but_never_assumed() {
    let reply = r#"So: {"verdict": "Needs adjustment", "reason": "r", "suggestion": "", "question": "Which?", "x": 1}"#;
    let (verdict, prompt) = judge(Occasion::Checkpoint, reply);
    assert_eq!(
        (verdict.judgement, verdict.suggestion, verdict.question),
        (Judgement::NeedsAdjustment, None, Some("Which?".into()))
    );
    assert!(prompt.contains("under way"));

    let (verdict, prompt) = judge(Occasion::Outcome, reply);
    assert!(verdict.question.is_none() && prompt.contains("\"the answer\""));
    for reply in ["All is on_track.", r#"{"verdict": "fine"}"#, r#"{"verdict": "on_track", "reason": "cu"#] {
        assert_eq!(judge(Occasion::Checkpoint, reply).0.judgement, Judgement::Unreadable);
    }
}

#[test]
fn the_answer_is_told_what_was_written_and_what_was_skipped() {
    let mut mail = completed("mail", "send", json!(["sent"]));
    mail.depends_on = vec!["find".into(), "list".into()];
    let mut sent = part_of("mail", completed("mail[0]", "send", json!("sent")));
    (sent.effect, sent.params) = (Some(pae_core::Effect::Write), json!({"to": "ana@example.org"}).into());
    let mut chart = failed("chart", "plot", "its condition is false");
    chart.status = pae_core::StepStatus::Skipped;
    let mut wanted = completed("list", "t", json!("y".repeat(5000)));
    wanted.description = Some("all the names".into());
    let mut findings = Findings::default();
    findings.steps = vec![completed("find", "t", json!("x".repeat(5000))), wanted, mail, sent, chart];
    findings.warnings = vec!["`next` was never there".into()];
    let script = Script::texts(["ok"]);
    answer(&script, &findings).unwrap();
    let prompt = script.prompt(0);
    for part in [
        "Step mail[0]: send {\"to\":\"ana@example.org\"}\nResult: \"sent\"",
        "SKIPPED chart (plot): its condition is false",
        "- `next` was never there",
        &"y".repeat(5000),
    ] {
        assert!(prompt.contains(part), "{part}");
    }
    assert!(!prompt.contains(&"x".repeat(1300)) && script.log().warnings.is_empty());
}
