//! The guided planner over a made-up library's tools. The model's answers are scripted: these tests show what is
//! built from them, not how well a real model answers.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use pae::{
    Agent, AgentBuilder, Effect, Job, ModelProfile, ModelRequest, PlanDraft, Report, RunStatus,
    ScriptedModel, StepStatus, Tool, ToolError, ToolSpec,
};
use serde_json::{Value, json};

fn object(fields: Value) -> Value {
    let fields = fields.as_object().unwrap();
    let schema = |shape: &Value| if shape.is_string() { json!({"type": shape}) } else { shape.clone() };
    let properties: Value =
        fields.iter().map(|(name, shape)| (name.trim_end_matches('?'), schema(shape))).collect();
    let required = Vec::from_iter(fields.keys().filter(|name| !name.ends_with('?')));
    json!({"type": "object", "properties": properties, "required": required})
}

fn tool(
    name: &str,
    input: Value,
    output: Value,
    call: impl Fn(&Value) -> Result<Value, ToolError> + Send + Sync + 'static,
) -> Tool {
    let spec = ToolSpec::new(name, "")
        .with_effect(Effect::Read)
        .with_input(object(input))
        .with_output(object(output));
    Tool::new(spec, move |params, _| std::future::ready(call(&params)))
}

/// `books` fails while `is_down` is set.
fn library(is_down: Arc<AtomicBool>) -> AgentBuilder {
    let list = |item| json!({"type": "array", "items": object(item)});
    let author =
        json!({"id": "integer", "town": "string", "agent": "string", "publisher": "string", "fee": "number"});
    let note = tool("add_note", json!({"author_id": "integer", "text": "string"}), json!({}), |_| {
        Ok(json!({"saved": true}))
    });
    Agent::builder().allow("add_note").tools([
        tool("find_author", json!({"name": "string"}), author, |params| match params["name"].as_str() {
            Some("Ines Duarte" | "${x}") => Ok(json!({"id": 1, "town": "Porto", "agent": "Lena Fox", "publisher": "Tejo", "fee": 10.1})),
            Some("Omar Ali" | "王小明") => Ok(json!({"id": 2, "town": "Oslo", "agent": "Tom Reed", "publisher": "Nord", "fee": 30.3})),
            _ => Err(ToolError::failed("no such author")),
        }),
        tool("books", json!({"author_id": "integer"}), json!({"books": list(json!({"isbn": "string", "pages": "integer"}))}), move |_| {
            let books = json!({"books": [{"isbn": "a|1", "pages": 90}, {"isbn": "b\n# 2", "pages": 300}]});
            if is_down.load(Ordering::Relaxed) { Err(ToolError::failed("it is down")) } else { Ok(books) }
        }),
        tool("copies", json!({"isbn": "string"}), json!({"on_shelf": "integer"}), |params| match params["isbn"].as_str() {
            Some("a|1" | "b\n# 2") => Ok(json!({"on_shelf": 4})),
            _ => Err(ToolError::failed("no such book")),
        }),
        tool("shop", json!({"brand": "string"}), json!({"phone": "string"}), |params| match params["brand"] == "Blue Door" {
            true => Ok(json!({"phone": "555-0142"})),
            false => Err(ToolError::failed("no such shop")),
        }),
        tool("search_news", json!({"query": "string"}), json!({"hits": list(json!({"title": "string"}))}), |params| {
            Ok(json!({"hits": [{"title": format!("All about {}", params["query"].as_str().unwrap())}, {"title": "More"}]}))
        }),
        note.configure(|spec| (spec.effect, spec.content_params) = (Effect::Write, vec!["text".into()])),
    ])
}

fn small(answer: impl Fn(&ModelRequest) -> String + Send + Sync + 'static) -> ScriptedModel {
    let mut profile = ModelProfile::default();
    profile.small = true;
    ScriptedModel::from_fn(answer).with_profile(profile)
}

/// Splits the goal into `parts`, each "VERB/WANT/SUBJECT/FORM". Any other question gets the option that ends in one
/// of `choices`, or else the first. Asked for a sentence, it says all of `choices`, and for a condition, the one
/// that starts with "when".
fn model(parts: &[&str], choices: &'static [&'static str]) -> ScriptedModel {
    let part = |part: &&str| match part.split('/').collect::<Vec<_>>()[..] {
        ["find", want, of, form] => json!({"find": want, "of": of, "as": form}),
        [verb, want, of] => json!({verb: want, "of": of}),
        _ => panic!("{part}"),
    };
    let split = json!({"parts": Vec::from_iter(parts.iter().map(part))});
    small(move |request| {
        let Some(fields) = request.schema.as_ref().and_then(|schema| schema["properties"].as_object()) else {
            return choices.join(" ");
        };
        let choose = |field: &Value| {
            let Some(options) = field["enum"].as_array() else {
                return json!(choices.iter().find(|choice| choice.starts_with("when")).unwrap_or(&"none"));
            };
            let is_chosen =
                |option: &&Value| choices.iter().any(|choice| option.as_str().unwrap().ends_with(choice));
            options.iter().rev().find(is_chosen).unwrap_or(&options[0]).clone()
        };
        match fields.contains_key("parts") {
            true => split.to_string(),
            false => Value::from_iter(fields.iter().map(|(name, field)| (name, choose(field)))).to_string(),
        }
    })
}

async fn run(goal: &str, parts: &[&str], choices: &'static [&'static str]) -> Report {
    library(Arc::default()).model(model(parts, choices)).build().unwrap().run(goal).await.unwrap()
}

async fn check(goal: &str, parts: &[&str], choices: &'static [&'static str], answer: &str) {
    let report = run(goal, parts, choices).await;
    assert_eq!((report.status, &*report.answer()), (RunStatus::Completed, answer));
}

fn notes(report: &Report) -> Vec<&Value> {
    report.steps.iter().filter(|step| &*step.tool == "add_note").map(|step| &step.params["text"]).collect()
}

#[tokio::test]
async fn a_value_that_the_model_reads_is_shown_under_its_own_label() {
    let (goal, parts) = ("Who prints for Ines Duarte?", &["find/printer/Ines Duarte/text"]);
    check(goal, parts, &["publisher", "Tejo"], "## Ines Duarte\n\n- Publisher: Tejo").await;
    check(goal, parts, &["agent", "Tejo"], "## Ines Duarte\n\n- Publisher: Tejo\n- Agent: Lena Fox").await;
    check("王小明住在哪里？", &["find/town/王小明/text"], &[], "## 王小明\n\n- Town: Oslo").await;
}

#[tokio::test]
async fn an_invented_value_is_never_shown() {
    let report =
        run("Which street is Ines Duarte on?", &["find/street/Ines Duarte/text"], &["12 Elm Road"]).await;
    assert_eq!(report.status, RunStatus::Partial);
    assert!(report.answer().contains("no result clearly holds street") && !report.answer().contains("Elm"));
}

#[tokio::test]
async fn a_report_has_headings_and_tables_and_its_cells_stay_text() {
    let parts = [
        "find/town/Ines/text",
        "find/copies on shelf/Ines Duarte/list",
        "find/news about her town/Ines Duarte/list",
    ];
    let answer = "## Ines Duarte\n\n- Town: Porto\n\n\
                  ### Copies\n\n| Isbn | On shelf |\n|---|---|\n| a\\|1 | 4 |\n| b # 2 | 4 |\n\n\
                  ### Search news\n\n| Title |\n|---|\n| All about Porto |\n| More |";
    check("Report on Ines Duarte: town, copies, news about her town.", &parts, &["copies"], answer).await;
}

#[tokio::test]
async fn figures_are_combined_and_compared_by_code() {
    // The model drops the second name.
    let (goal, parts) = ("Take the fees of Ines Duarte and Omar Ali.", &["find/fee/Ines Duarte/number"]);
    for (operation, line) in [
        (&["difference"], "- Ines Duarte minus Omar Ali: -20.2"),
        (&["sum"], "- Sum of fee: 40.4"),
        (&["average"], "- Average of fee: 20.2"),
        (&["highest"], "- Highest fee: Omar Ali (30.3)"),
        (&["lowest"], "- Lowest fee: Ines Duarte (10.1)"),
    ] {
        let answer =
            format!("## Ines Duarte\n\n- Fee: 10.1\n\n## Omar Ali\n\n- Fee: 30.3\n\n## Result\n\n{line}");
        check(goal, parts, operation, &answer).await;
    }
}

#[tokio::test]
async fn the_rows_of_a_list_are_ranked() {
    let answer = "## Omar Ali\n\n### Highest pages among the 2 listed\n\n| Isbn | Pages |\n|---|---|\n| b # 2 | 300 |\n| a\\|1 | 90 |";
    check("Which book of Omar Ali is longest?", &["find/pages/Omar Ali/number"], &["highest"], answer).await;
}

#[tokio::test]
async fn a_superlative_outweighs_the_models_operation() {
    let report =
        run("Which is the shortest book of Omar Ali?", &["find/pages/Omar Ali/text"], &["sum"]).await;
    assert!(report.answer().contains("Lowest pages among the 2 listed"), "{}", report.answer());
}

#[tokio::test]
async fn a_tool_that_also_takes_a_name_is_reached_by_an_id() {
    let input = json!({"author_id?": "integer", "name?": "string"});
    let editor =
        tool("get_editor", input, json!({"fax": "string"}), |params| match params["author_id"] == 1 {
            true => Ok(json!({"fax": "555-0199"})),
            false => Err(ToolError::failed("no such editor")),
        });
    let agent = library(Arc::default()).tool(editor).model(model(&["find/fax/Ines Duarte/text"], &[]));
    let report = agent.build().unwrap().run("Fax the editor of Ines Duarte?").await.unwrap();
    assert_eq!(
        (report.status, &*report.answer()),
        (RunStatus::Completed, "## Ines Duarte\n\n- Editor fax: 555-0199")
    );
}

#[tokio::test]
async fn a_plural_may_be_a_field_and_an_operation_is_no_part() {
    let answer = "## Ines Duarte\n\n- Town: Porto";
    let parts = ["find/places/Ines Duarte/list", "find/difference/Ines Duarte/number", "do/or/Ines Duarte"];
    check("Which places is Ines Duarte in, or not?", &parts, &["town", "Porto"], answer).await;
}

#[tokio::test]
async fn a_subject_of_another_kind_than_the_model_thinks_is_still_found() {
    check(
        "Ring Blue Door for me.",
        &["find/phone/Blue Door/text"],
        &["person"],
        "## Blue Door\n\n- Phone: 555-0142",
    )
    .await;
}

#[tokio::test]
async fn what_is_left_out_makes_the_run_partial() {
    for (goal, part, why) in [
        ("Towns of Ines Duarte and Nobody Known?", "find/town/Nobody Known/text", "no such author"),
        (
            "Town of Ines Duarte in 1987?",
            "find/town/Ines Duarte/text",
            "no step takes account of this in the goal: 1987",
        ),
        ("Find the town of Ines Duarte, and fire her.", "do/fire/Ines Duarte", "no tool can do this"),
    ] {
        let report = run(goal, &["find/town/Ines Duarte/text", part], &["none"]).await;
        assert_eq!(report.status, RunStatus::Partial, "{}", report.answer());
        assert!(
            report.answer().contains("Town: Porto") && report.answer().contains(why),
            "{}",
            report.answer()
        );
    }
}

#[tokio::test]
async fn a_retry_finishes_what_a_failed_tool_left_out() {
    let is_down = Arc::new(AtomicBool::new(true));
    let agent = library(is_down.clone()).model(model(&["find/books/Omar Ali/list"], &[])).build().unwrap();
    let report = agent.run(Job::goal("List the books of Omar Ali.").id("r")).await.unwrap();
    assert!(
        report.status == RunStatus::Partial && report.answer().contains("it is down"),
        "{}",
        report.answer()
    );
    is_down.store(false, Ordering::Relaxed);
    let report = agent.retry("r").await.unwrap();
    assert!(
        report.status == RunStatus::Completed && report.answer().contains("| 300 |"),
        "{}",
        report.answer()
    );
}

#[tokio::test]
async fn a_write_holds_only_the_goals_words_and_what_was_found() {
    let report =
        run("Note for \"${x}\": owes ${5}", &["find/fee/${x}/number", "do/add note/${x}"], &[]).await;
    assert_eq!(notes(&report), ["${x}\nfee: 10.1"]);
}

#[tokio::test]
async fn a_write_under_a_condition_is_declined() {
    let parts = ["find/fee/Omar Ali/number", "do/add note/Omar Ali"];
    for (goal, choices) in [
        ("If Omar Ali charges under 20, note it.", &[][..]),
        ("Note the fee of Omar Ali when it is low.", &["when it is low"]),
    ] {
        let report = run(goal, &parts, choices).await;
        assert_eq!((report.status, notes(&report).len()), (RunStatus::Partial, 0));
        assert!(
            report.answer().contains("Fee: 30.3") && report.answer().contains("a write under a condition")
        );
    }
}

#[tokio::test]
async fn a_name_in_a_note_gets_no_note_of_its_own() {
    let report = run("Note on Omar Ali that he met Ines Duarte.", &["do/add note/Omar Ali"], &[]).await;
    assert_eq!(notes(&report).len(), 1);
}

#[tokio::test]
async fn a_saved_plan_is_picked_and_given_its_inputs() {
    let answer = async |inputs: Value, output: &str, choices| {
        let steps = json!([{"id": "who", "tool": "find_author", "params": {"name": "${input.name}"}}]);
        let plan =
            PlanDraft::from_value(json!({"inputs": inputs, "steps": steps, "output": output})).unwrap();
        let agent = library(Arc::default()).saved_plan("author_profile", plan);
        let agent = agent.model(model(&["find/town/Omar Ali/text"], choices)).build().unwrap();
        agent.run("Write an author profile of Omar Ali").await.unwrap().answer().into_owned()
    };
    assert_eq!(answer(json!({"name": "Ines Duarte"}), "# ${who.result.town}", &[]).await, "# Oslo");
    assert_eq!(
        answer(json!({"name": "Ines Duarte", "to": "x"}), "${input.to}: ${who.result.town}", &[]).await,
        "Omar Ali: Oslo"
    );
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
        (Some("array"), _) => (0..random.usize(1..4)).map(|_| any_answer(&schema["items"], random)).collect(),
        (Some("integer"), _) => 7.into(),
        _ => ["pages", "copies", "add note", "fee", "", "${a.result}", "天气"][random.usize(..7)].into(),
    }
}

#[tokio::test]
async fn whatever_a_model_chooses_every_plan_passes_the_checker() {
    let mut answered = 0;
    for seed in 0..60 {
        let random = std::sync::Mutex::new(fastrand::Rng::with_seed(seed));
        let model = small(move |request| {
            // The whole planner's prompt, which would repair a plan, has no schema and far more text.
            assert!(request.max_tokens.is_some(), "seed {seed}");
            request
                .schema
                .as_ref()
                .map_or("300".into(), |schema| any_answer(schema, &mut random.lock().unwrap()).to_string())
        });
        let agent = library(Arc::default()).model(model).build().unwrap();
        let report = agent.run("Did Ines Duarte, \"${x}\" or 王小明 write 3 books?").await.unwrap();
        let reason = report.reason.unwrap_or_default();
        assert!(reason.is_empty() || reason.starts_with("the planner declined"), "seed {seed}: {reason}");
        answered += usize::from(report.steps.iter().any(|step| step.status == StepStatus::Completed));
    }
    assert!(answered > 30, "{answered}");
}
