//! What the examples that are crates of their own are built from, as `cargo tree` has it.

use std::{collections::BTreeSet, process::Command};

fn tree(package: &str, edges: &str) -> BTreeSet<String> {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--prefix=none", "--package", package, "--edges", edges])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

fn parts_of_pae(tree: &BTreeSet<String>) -> Vec<&String> {
    tree.iter().filter(|name| name.starts_with("pae")).collect()
}

#[test]
fn the_core_and_the_executor_stand_alone() {
    let tree = tree("core-only", "normal");
    assert_eq!(parts_of_pae(&tree), ["pae-core", "pae-exec"]);
    assert!(["reqwest", "rusqlite", "handlebars"].iter().all(|name| !tree.contains(*name)), "{tree:?}");
}

#[test]
fn a_planner_needs_only_the_core() {
    let tree = tree("fan-out-planner", "normal");
    assert_eq!(parts_of_pae(&tree), ["pae-core"]);
    assert!(!tree.contains("tokio"));
}

#[test]
fn a_program_with_its_own_planner_leaves_the_stock_one_out() {
    let tree = tree("fan-out-planner", "normal,dev");
    assert_eq!(parts_of_pae(&tree), ["pae", "pae-core", "pae-exec", "pae-llm", "pae-tools"]);
}
