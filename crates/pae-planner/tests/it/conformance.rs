//! Real models' raw replies, from the folder that `PAE_DATA` names.

use std::{collections::BTreeMap, path::Path};

use pae_core::ModelReply;
use pae_planner::{extract_json, extract_plan};
use serde_json::Value;

#[test]
#[ignore = "needs the outside data in PAE_DATA"]
fn model_replies() {
    let folder = std::env::var("PAE_DATA").expect("PAE_DATA names the data folder");
    let rows = std::fs::read_to_string(Path::new(&folder).join("model-replies/deepseek.jsonl")).unwrap();
    let mut counts = BTreeMap::new();
    for row in rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let (kind, text) = (row["kind"].as_str().unwrap(), row["reply"].as_str().unwrap());
        let reply = ModelReply::from_text(text);
        let extracted = extract_json(&reply);
        match kind {
            "valid" | "fenced_valid" => {
                let inner = text.trim().trim_start_matches("```json").trim_end_matches("```");
                assert_eq!(extracted.as_ref().unwrap(), &serde_json::from_str::<Value>(inner).unwrap());
            }
            "truncated" | "fenced_broken" => {
                assert!(extracted.as_ref().unwrap_err().to_string().contains("cut off"), "{text}");
                assert!(extract_plan(&reply).is_err(), "{text}");
            }
            // A comment or a trailing comma is forgiven, but only the outermost object may come of it.
            _ => {
                assert!(extracted.as_ref().map_or(true, |value| value.get("gold_answer").is_some()), "{text}")
            }
        }
        let verdict = if extracted.is_ok() { "extracted" } else { "refused" };
        *counts.entry(format!("{kind} {verdict}")).or_insert(0) += 1;
    }
    assert!(!counts.is_empty());
    println!("model-replies: {counts:?}");
}
