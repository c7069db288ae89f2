//! Model steps in parallel: each post in a folder is summarised, the summaries are compared, and a report is written.

use std::path::Path;

use pae::{Agent, Model, ModelRole::Step, Report, ScriptedModel, ToolOverride, tools::shell::ShellConfig};
use serde_json::json;

const GOAL: &str =
    "Summarise each blog post in the folder posts, compare them, and write the result to report.md.";

async fn write_report(model: impl Model + 'static, folder: &Path) -> anyhow::Result<Report> {
    let mut files = ShellConfig::default();
    files.workspace = Some(".".into());
    // Strangers wrote the posts. Their text may now go into a file's content, but cannot choose its path unasked.
    let mut strangers = ToolOverride::default();
    strangers.untrusted = Some(true);

    let agent = Agent::builder()
        .model(model)
        .tools(files.tools(folder)?)
        .tool_override("read_file", strangers)
        .allow("write_file")
        .build()?;
    Ok(pae_examples::watch(&agent, GOAL).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = pae_examples::copy_of("blog")?;
    println!("{}", write_report(pae_examples::model_or(script())?, folder.path()).await?.answer());
    println!("The files are in {}", folder.keep().display());
    Ok(())
}

fn script() -> ScriptedModel {
    // With `each`, a summary waits for its own post alone, and is shown no other.
    let plan = json!({"steps": [
        {"id": "posts", "tool": "list_files", "params": {"path": "posts", "suffix": ".md"}},
        {"id": "text", "tool": "read_file", "for_each": "${posts.result.files}", "params": {"path": "${item.path}"}},
        {"id": "gist", "for_each": "${posts.result.files}", "description": "In one sentence: ${text.each.content}"},
        {"id": "compare", "description": "Where do these agree and differ? ${gist.result}"},
        {"id": "page", "tool": "template", "params": {
            "template": "# Posts\n\n{{#each gists}}- {{this}}\n{{/each}}\n# Comparison\n\n{{comparison}}\n",
            "data": {"gists": "${gist.result}", "comparison": "${compare.result}"}}},
        {"id": "save", "tool": "write_file", "params": {"path": "report.md", "content": "${page.result}"}},
    ]});
    ScriptedModel::new()
        .reply(plan)
        .on(Step, "back to one service", "A team of six merged its services and now releases sooner.")
        .on(Step, "queue enough", "A database table replaced a broker and ended lost jobs.")
        .on(Step, "Why we split", "Ninety engineers split billing off so that it can ship daily.")
        .on(
            Step,
            "agree and differ",
            "Two teams gained by running fewer parts; the largest gained by adding one.",
        )
        .reply("The summaries and their comparison are in report.md.")
}

#[tokio::test]
async fn each_summary_sees_one_post_and_the_comparison_sees_none() {
    let (model, folder) = (script(), pae_examples::copy_of("blog").unwrap());
    let report = write_report(model.clone(), folder.path()).await.unwrap();
    assert_eq!(report.status, pae::RunStatus::Completed, "{:?}", report.reason);

    let prompts = model.prompts();
    let posts_shown: Vec<_> =
        prompts[1..5].iter().map(|prompt| prompt.matches("A made-up post").count()).collect();
    assert_eq!(posts_shown, [1, 1, 1, 0]);
    let written = std::fs::read_to_string(folder.path().join("report.md")).unwrap();
    let starts: Vec<_> = written.lines().filter_map(|line| line.get(..9)).collect();
    assert_eq!(starts, ["- A team ", "- A datab", "- Ninety ", "# Compari", "Two teams"]);
}
