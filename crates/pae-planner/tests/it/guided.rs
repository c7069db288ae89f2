//! The guided planner over a made-up library's tools. The model's answers are scripted: these tests show what is
//! built from them, not how well a real model answers.

use std::sync::Arc;

use expect_test::{Expect, expect};
use pae_core::{Action, Effect, ModelReply, PlanRequest, Proposal, StepReport, ToolSpec, check_value};
use pae_planner::{GuidedPlanner, Prompts, llm_tool};
use serde_json::{Value, json};

use crate::support::{Script, completed, draft, failed, object, read, request};

fn library(goal: &str) -> PlanRequest {
    let list = |item| json!({"type": "array", "items": object(item)});
    let mut note =
        read("add_note", "Saves a note.", json!({"author_id": "integer", "text": "string"}), json!({}));
    (note.effect, note.content_params) = (Effect::Write, vec!["text".into()]);
    let year = json!({"type": "integer", "minimum": 1000});
    let tools = [
        read(
            "find_author",
            "Finds an author.",
            json!({"name": "string"}),
            json!({"id": "integer", "town": "string"}),
        ),
        read(
            "books",
            "Lists books.",
            json!({"author_id": "integer", "year?": year}),
            json!({"books": list(json!({"isbn": "string"})), "pages": "integer", "prizes": "integer"}),
        ),
        read("copies", "Counts copies.", json!({"isbn": "string"}), json!({"on_shelf": "integer"})),
        read("weather", "The forecast.", json!({"town": "string"}), json!({"sky": "string"})),
        read("search", "Searches the web.", json!({"query": "string"}), json!({})),
        ToolSpec::new("calc", "")
            .with_effect(Effect::Read)
            .with_input(object(json!({"expression": "string", "values?": "object"}))),
        note,
        llm_tool(Prompts::default()).spec().clone(),
    ];
    request(goal, tools)
}

fn split(parts: &[(&str, &str, &str)], then: &str) -> Value {
    let parts: Vec<Value> = parts.iter().map(|(verb, want, of)| json!({*verb: want, "of": of})).collect();
    json!({"parts": parts, "then": then})
}

fn is_a(value: &str, kind: &str) -> Value {
    json!({"fact": format!("{value} is a {kind}")})
}

fn listing(proposal: &Proposal) -> String {
    let line = |step: &pae_core::StepDraft| {
        let each = step.for_each.as_ref().map(|list| format!(" for {list}")).unwrap_or_default();
        let after =
            if step.depends_on.is_empty() { String::new() } else { format!(" after {:?}", step.depends_on) };
        format!("{} {}{each}{after}\n", step.id, step.params.as_ref().unwrap())
    };
    draft(proposal).steps.iter().map(line).collect()
}

/// Plans with these answers, all of which must be asked for, and checks the plan.
fn check(goal: &str, answers: &[Value], steps: Expect) {
    let (script, request) = (Script::texts(answers), library(goal));
    let proposal = script.plan(&GuidedPlanner::default(), &request);
    steps.assert_eq(&listing(&proposal));
    assert_eq!(script.log().requests.len(), answers.len());
    draft(&proposal).clone().check(&request.tools).unwrap();
}

#[test]
fn lookups_are_chained_shared_and_fanned_out_by_code() {
    let parts =
        [("find", "copies", "Ines"), ("find", "weather", "Ines Duarte"), ("find", "gossip", "Ines Duarte")];
    let answers = [split(&parts, "tell"), is_a("Ines Duarte", "person"), json!({"option": "search"})];
    check(
        "Report on Ines Duarte: copies, weather and gossip.",
        &answers,
        expect![[r#"
        find_author_1 {"name":"Ines Duarte"}
        books_1 {"author_id":"${find_author_1.result.id}"}
        copies_1 {"isbn":"${item.isbn}"} for "${books_1.result.books}"
        weather_1 {"town":"${find_author_1.result.town}"}
        search_1 {"query":"Ines Duarte gossip"}
    "#]],
    );
}

#[test]
fn a_field_that_is_the_topic_of_a_search_becomes_its_query() {
    let answers = |want| [split(&[("find", want, "Ines Duarte")], "tell"), is_a("Ines Duarte", "person")];
    for want in ["gossip about her town", "town on the web"] {
        check(
            &format!("For Ines Duarte, find {want}."),
            &answers(want),
            expect![[r#"
                find_author_1 {"name":"Ines Duarte"}
                search_1 {"query":"${find_author_1.result.town}"}
            "#]],
        );
    }
    check(
        "For Ines Duarte, find her home town.",
        &answers("home town"),
        expect![[r#"
            find_author_1 {"name":"Ines Duarte"}
        "#]],
    );
}

#[test]
fn a_dropped_name_a_filter_and_a_sum_are_all_planned() {
    let answers = [
        split(&[("find", "pages", "Ines Duarte")], "add"),
        is_a("Omar Ali", "person"),
        is_a("Ines Duarte", "person"),
        is_a("2019", "year"),
    ];
    check(
        "How many pages did Ines Duarte and Omar Ali write in 2019 together?",
        &answers,
        expect![[r#"
        find_author_1 {"name":"Ines Duarte"}
        books_1 {"year":2019,"author_id":"${find_author_1.result.id}"}
        find_author_2 {"name":"Omar Ali"}
        books_2 {"year":2019,"author_id":"${find_author_2.result.id}"}
        calc_1 {"expression":"sum(figures)","values":{"figures":["${books_1.result.pages}","${books_2.result.pages}"]}}
    "#]],
    );
}

#[test]
fn two_parts_that_the_goal_has_as_one_are_joined() {
    let parts = [("find", "weather", "Ines"), ("find", "sky", "Ines")];
    let (script, request) = (
        Script::texts([split(&parts, "tell"), is_a("Ines", "person")]),
        library("Tell me the sky of the weather for Ines."),
    );
    let proposal = script.plan(&GuidedPlanner::default(), &request);
    assert_eq!(draft(&proposal).steps[1].description.as_deref(), Some("weather sky of Ines (sky)"));
}

#[test]
fn a_name_is_found_in_a_chinese_goal() {
    check(
        "王小明写了哪些书？",
        &[split(&[("find", "books", "王小明")], "tell"), is_a("王小明", "person")],
        expect![[r#"
            find_author_1 {"name":"王小明"}
            books_1 {"author_id":"${find_author_1.result.id}"}
        "#]],
    );
}

#[test]
fn an_action_follows_the_lookups_and_goal_text_is_no_reference() {
    let parts = [("find", "prizes", "${x}"), ("do", "add note", "${x}")];
    check(
        "Note the prizes of \"${x}\".",
        &[split(&parts, "tell"), is_a("${x}", "person")],
        expect![[r#"
        find_author_1 {"name":"$${x}"}
        books_1 {"author_id":"${find_author_1.result.id}"}
        llm_1 {"task":"Write only the text for this: add note of $${x}"} after ["books_1"]
        add_note_1 {"text":"${llm_1.result}","author_id":"${find_author_1.result.id}"} after ["books_1"]
    "#]],
    );
    let answers =
        [split(&[("do", "add note", "Ines")], "tell"), is_a("Ines", "person"), json!({"text": "owes ${5}"})];
    check(
        "Note that Ines owes money.",
        &answers,
        expect![[r#"
        find_author_1 {"name":"Ines"}
        add_note_1 {"text":"owes $${5}","author_id":"${find_author_1.result.id}"}
    "#]],
    );
}

#[test]
fn a_whole_plan_is_understood_and_prose_goes_back_for_repair() {
    let plan = json!({"tasks": [{"id": 1, "toolName": "search", "args": {"query": "q"}}]});
    let script = Script::texts(["I think so.".into(), plan.to_string(), format!("```json\n{plan}\n```")]);
    let mut request = library("Is it so?");
    let Action::Unreadable(rejection) = script.plan(&GuidedPlanner::default(), &request).action else {
        panic!()
    };
    assert_eq!(draft(&script.plan(&GuidedPlanner::default(), &request)).steps[0].id, "1");
    request.rejected = Some(rejection);
    assert_eq!(draft(&script.plan(&GuidedPlanner::default(), &request)).steps[0].id, "1");
}

/// Plans the books of an author, and re-plans with `answer` after the step `books_1` has failed.
fn replan(answer: &str, more: Vec<StepReport>) -> Proposal {
    let script = Script::texts([
        split(&[("find", "books", "Ines")], "tell"),
        is_a("Ines", "person"),
        json!({"option": answer}),
    ]);
    let mut request = library("List the books of Ines.");
    let first = script.plan(&GuidedPlanner::default(), &request);
    (request.plan, request.state) = (draft(&first).clone(), first.state);
    request.steps =
        vec![completed("find_author_1", "find_author", json!({"id": 4})), failed("books_1", "books", "down")];
    request.steps.extend(more);
    request.trigger = Some("`books_1` failed".into());
    script.plan(&GuidedPlanner::default(), &request)
}

#[test]
fn a_replan_keeps_what_finished_and_avoids_what_failed() {
    assert_eq!(
        listing(&replan("weather", vec![])),
        "weather_1 {\"town\":\"${find_author_1.result.town}\"}\n"
    );
    assert!(matches!(replan("none", vec![]).action, Action::Decline(reason) if reason.contains("books")));
    // Declining would stop the steps that are still under way, so the plan is left as it is.
    let unchanged = replan("none", vec![StepReport::new("other", "search")]);
    assert_eq!(draft(&unchanged).steps.last().unwrap().id, "books_1");
}

/// Some value that fits a schema of the kinds that the planner sends.
fn any_answer(schema: &Value, random: &mut fastrand::Rng) -> Value {
    let mut pick = |options: &Vec<Value>| options[random.usize(..options.len())].clone();
    if let Some(options) = schema["enum"].as_array() {
        return pick(options);
    } else if let Some(options) = schema["anyOf"].as_array() {
        return any_answer(&pick(options), random);
    }
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (_, Some(fields)) => fields.iter().map(|(name, field)| (name, any_answer(field, random))).collect(),
        (Some("array"), _) => (0..random.usize(1..5)).map(|_| any_answer(&schema["items"], random)).collect(),
        _ => ["pages", "copies", "note", "", "${a.result}", "天气"][random.usize(..6)].into(),
    }
}

#[test]
fn whatever_a_model_chooses_the_plan_passes_the_checker() {
    let request = library("Did Ines Duarte, \"${x}\" or 王小明 write 3 books in Porto in 2019?");
    let mut plans = 0;
    for seed in 0..150 {
        let script: Arc<Script> = Script::from_fn(move |request, number| {
            let schema = request.schema.as_ref().unwrap();
            let answer = any_answer(schema, &mut fastrand::Rng::with_seed(seed * 100 + number as u64));
            check_value(schema, &answer).unwrap();
            ModelReply::from_text(answer.to_string())
        });
        match script.plan(&GuidedPlanner::default(), &request).action {
            Action::Replace(plan) => {
                plans += plan.check(&request.tools).map(|_| 1).unwrap_or_else(|e| panic!("seed {seed}: {e}"))
            }
            Action::Decline(_) => {}
            other => panic!("seed {seed}: {other:?}"),
        }
    }
    assert!(plans > 100, "{plans}");
}
