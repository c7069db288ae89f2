//! Unattended work on a repository: a Go module moves from Go 1.21 to 1.23, a dependency breaks the build, and the
//! new plan mends it. It needs Go 1.23 or later on `PATH`, and changes only a temporary copy of `go-module/`.

use std::path::Path;

use pae::{Agent, Model, ModelRole, ScriptedModel};
use serde_json::{Value, json};

const GOAL: &str = "Move this Go module from Go 1.21 to 1.23, and example.com/wordkit to v0.2.0, its release for \
                    1.23. Check each dependency, and make sure that the module builds and passes its tests.";

fn agent(model: impl Model + 'static, module: &Path) -> anyhow::Result<Agent> {
    let shell = pae_examples::tools_config(module)?.shell.unwrap_or_default();
    // Allowing is enough: the compiler's errors are not strangers' text, so a plan written after them is trusted.
    Ok(Agent::builder().model(model).tools(shell.tools(module)?).allow("shell").allow("edit_file").build()?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let module = pae_examples::copy_of("go-module")?;
    let agent = agent(pae_examples::model_or(script())?, module.path())?;
    println!("{}", pae_examples::watch(&agent, GOAL).await?.answer());
    println!("The module is in {}", module.keep().display());
    Ok(())
}

fn script() -> ScriptedModel {
    ScriptedModel::new().reply(first_plan()).on(ModelRole::Planner, "undefined: wordkit.Split", mending_plan()).on(
        ModelRole::Synthesizer,
        r"ok  \texample.com/wordcount",
        "The module is on Go 1.23 and its tests pass. wordkit v0.2.0 has no Split, so main.go now calls Words.",
    )
}

fn first_plan() -> Value {
    json!({"steps": [
        {"id": "gomod", "tool": "read_file", "params": {"path": "go.mod"}},
        {"id": "modules", "tool": "shell",
         "params": {"program": "go", "args": ["list", "-m", "-json", "all"], "parse": "json_list"}},
        {"id": "check", "tool": "shell", "for_each": "${modules.result.stdout[?@.Version]}",
         "params": {"program": "go", "args": ["build", "${item.Path}/..."]}},
        {"id": "set_go", "tool": "edit_file", "depends_on": ["gomod", "check"],
         "params": {"path": "go.mod", "old_text": "go 1.21", "new_text": "go 1.23"}},
        {"id": "set_wordkit", "tool": "shell", "depends_on": ["set_go"],
         "params": {"program": "go", "args": ["mod", "edit", "-require=example.com/wordkit@v0.2.0"]}},
        go("tidy", &["mod", "tidy"], "set_wordkit"),
        go("build", &["build", "./..."], "tidy"),
        go("test", &["test", "./..."], "build"),
    ]})
}

fn mending_plan() -> Value {
    json!({"steps": [
        {"id": "mend", "tool": "edit_file",
         "params": {"path": "main.go", "old_text": "wordkit.Split", "new_text": "wordkit.Words"}},
        go("build", &["build", "./..."], "mend"),
        go("test", &["test", "./..."], "build"),
    ]})
}

fn go(id: &str, args: &[&str], after: &str) -> Value {
    json!({"id": id, "tool": "shell", "params": {"program": "go", "args": args}, "depends_on": [after]})
}

#[tokio::test]
async fn both_plans_suit_the_tools() {
    let module = pae_examples::copy_of("go-module").unwrap();
    let agent = agent(script(), module.path()).unwrap();
    for plan in [first_plan(), mending_plan()] {
        let checked = agent.check(pae::PlanDraft::from_value(plan).unwrap()).unwrap();
        assert!(checked.warnings().is_empty(), "{:?}", checked.warnings());
    }
}

#[cfg(test)]
mod real {
    use super::*;

    #[tokio::test]
    #[ignore = "needs Go 1.23 or later on PATH"]
    async fn the_new_plan_mends_the_build_unattended() {
        let module = pae_examples::copy_of("go-module").unwrap();
        let report = agent(script(), module.path()).unwrap().run(GOAL).await.unwrap();
        assert_eq!((report.status, report.replans), (pae::RunStatus::Completed, 1), "{}", report.answer());

        let checked = |id| report.step(id).unwrap().params["args"][1].clone();
        assert_eq!(
            ["check[0]", "check[1]"].map(checked),
            ["example.com/plural/...", "example.com/wordkit/..."]
        );
        assert!(report.step("test").unwrap().result["stdout"].as_str().unwrap().starts_with("ok"));
        let read = |file| std::fs::read_to_string(module.path().join(file)).unwrap();
        assert!(read("go.mod").contains("\ngo 1.23") && read("go.mod").contains("wordkit v0.2.0\n"));
        assert!(read("main.go").contains("wordkit.Words"));
    }
}
