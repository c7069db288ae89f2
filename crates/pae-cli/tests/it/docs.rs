//! The manual and the template say what the binary does.

use std::{fs, path::Path};

use crate::support::{Ran, Sandbox};

fn manual() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

/// Reads `config` in full, but starts none of its tools and contacts no model.
#[track_caller]
fn loads(config: &str) {
    let sandbox = Sandbox::with_config(config);
    sandbox.write("prompts/answer.hbs", "{{goal}}");
    sandbox.write("plan.json", r#"[{"id": "a", "tool": "sleep", "params": {"ms": 0}}]"#);
    // A variable that holds a header must be set.
    let variables = config.split('"').filter(|text| text.ends_with("_KEY"));
    let ran = Ran::of(sandbox.command("check plan.json").envs(variables.map(|name| (name, "placeholder"))));
    assert_eq!(ran.code, Some(0), "{config}\n{}", ran.stderr);
}

#[test]
fn the_toml_examples_load() {
    let pages = ["configuration.md", "models.md", "cost.md"];
    let page = pages.map(|page| fs::read_to_string(manual().join(page)).unwrap()).concat();
    let examples: Vec<&str> =
        page.split("```toml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 3);
    examples.into_iter().for_each(loads);
}

#[test]
fn the_template_loads_with_every_setting_switched_on() {
    let sandbox = Sandbox::new();
    sandbox.pae("init").exits(0);
    loads(&sandbox.read("pae.toml").replace("\n# ", "\n"));
}

#[test]
fn every_command_and_flag_is_in_the_manual() {
    let (sandbox, page) = (Sandbox::new(), fs::read_to_string(manual().join("cli.md")).unwrap());
    let help = sandbox.pae("--help").stdout;
    let listed = help.lines().take_while(|line| *line != "Options:").filter(|line| line.starts_with("  "));
    let commands: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"run") && commands.contains(&"forget"));
    for command in commands {
        assert!(page.contains(&format!("pae {command}")), "{command}");
        let help = sandbox.pae(&format!("{command} --help")).stdout;
        let words = help.split(|c: char| c != '-' && !c.is_ascii_lowercase());
        words
            .filter(|word| word.starts_with("--"))
            .for_each(|flag| assert!(page.contains(flag), "{command} {flag}"));
    }
}
