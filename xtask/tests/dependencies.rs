//! The rules of `docs/architecture.md` on what each crate may depend on, checked against cargo's own view.

use std::process::Command;

use serde_json::Value;

/// Each crate, with all the pae crates that it may use outside its tests.
const ALLOWED: &[(&str, &[&str])] = &[
    ("pae-core", &[]),
    ("pae-planner", &["pae-core"]),
    ("pae-postgres", &[]),
    ("pae-exec", &["pae-core", "pae-postgres"]),
    ("pae-tools", &["pae-core", "pae-postgres"]),
    ("pae-journal-suite", &["pae-core", "pae-exec"]),
    ("pae-llm", &["pae-core"]),
    ("pae", &["pae-core", "pae-exec", "pae-llm", "pae-planner", "pae-tools"]),
    ("pae-config", &["pae", "pae-server", "pae-temporal"]),
    ("pae-report", &["pae-core"]),
    ("pae-cli", &["pae", "pae-config", "pae-report", "pae-server", "pae-temporal"]),
    ("pae-server", &["pae-core", "pae-exec", "pae-report"]),
    ("pae-temporal", &["pae-core", "pae-exec"]),
];

fn cargo(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO")).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every crate that goes into `package`, built with its default features.
fn tree(package: &str) -> Vec<String> {
    let listing = cargo(&["tree", "--package", package, "--edges", "normal", "--prefix", "none"]);
    listing.lines().filter_map(|line| Some(line.split(' ').next()?.to_owned())).collect()
}

#[test]
fn crates_depend_only_on_the_pae_crates_that_they_may() {
    let metadata: Value =
        serde_json::from_str(&cargo(&["metadata", "--no-deps", "--format-version", "1"])).unwrap();
    let published: Vec<&Value> =
        metadata["packages"].as_array().unwrap().iter().filter(|p| p["publish"].is_null()).collect();
    assert_eq!(published.len(), ALLOWED.len(), "a crate has no rule");
    for package in published {
        let (name, allowed) = ALLOWED.iter().find(|(name, _)| package["name"] == *name).unwrap();
        for dependency in package["dependencies"].as_array().unwrap() {
            let is_ours = !dependency["path"].is_null() && dependency["kind"] != "dev";
            let used = dependency["name"].as_str().unwrap();
            assert!(!is_ours || allowed.contains(&used), "{name} must not depend on {used}");
        }
    }
}

#[test]
fn crates_do_not_know_what_they_must_never_know() {
    for (package, forbidden) in [
        ("pae-core", &["tokio", "reqwest", "hyper", "rusqlite", "handlebars"][..]),
        ("pae-planner", &["tokio", "reqwest", "rusqlite"]),
        ("pae-exec", &["reqwest", "handlebars", "tokio-postgres"]),
        ("pae-llm", &["candle-core", "rusqlite"]),
        ("pae-report", &["tokio", "reqwest", "rusqlite"]),
        ("pae-config", &["clap", "temporalio-sdk"]),
        ("pae-cli", &["temporalio-sdk", "dagrs"]),
    ] {
        let tree = tree(package);
        assert!(tree.iter().any(|name| name == "serde_json"), "{tree:?}");
        for name in forbidden {
            assert!(!tree.iter().any(|used| used == name), "{package} must not pull in {name}");
        }
    }
}
