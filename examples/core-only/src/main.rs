//! `pae-core` and `pae-exec` alone: a checked, parallel workflow with no model, no HTTP and no SQLite.

use pae_core::{BoxError, PlanDraft, Tool};
use pae_exec::{Engine, Job};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const PLAN: &str = r#"{
  "inputs": {"kilos": 1},
  "steps": [
    {"id": "quotes", "tool": "quote", "for_each": ["road", "rail", "air"], "optional": true,
     "params": {"carrier": "${item}", "kilos": "${input.kilos}"}}
  ],
  "output": "${quotes.result[?@.days <= 3].cents}"
}"#;

#[derive(Deserialize, JsonSchema)]
struct Parcel {
    carrier: String,
    kilos: u32,
}

#[derive(Serialize, JsonSchema)]
struct Quote {
    cents: u64,
    days: u8,
}

async fn quote(Parcel { carrier, kilos }: Parcel) -> Result<Quote, String> {
    let (cents_a_kilo, days) = match carrier.as_str() {
        "road" => (90, 3),
        "rail" => (60, 6),
        "air" if kilos <= 30 => (400, 1),
        _ => return Err(format!("{carrier} does not take {kilos} kg")),
    };
    Ok(Quote { cents: cents_a_kilo * u64::from(kilos), days })
}

fn engine() -> Result<Engine, BoxError> {
    Ok(Engine::builder().tool(Tool::read("quote", "Prices a parcel.", quote)).build()?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let report = engine()?.run(Job::plan(PlanDraft::parse(PLAN)?).input("kilos", 12)).await?;
    println!("Prices in cents, for delivery within three days: {}", report.answer);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_carrier_that_refuses_is_left_out() {
        for (kilos, prices) in [(12, "[1080,4800]"), (50, "[4500]")] {
            let job = Job::plan(PlanDraft::parse(PLAN).unwrap()).input("kilos", kilos);
            assert_eq!(engine().unwrap().run(job).await.unwrap().answer.to_string(), prices);
        }
    }

    #[test]
    fn a_misspelt_field_is_found_before_anything_runs() {
        let plan = PlanDraft::parse(&PLAN.replace(".cents", ".cent")).unwrap();
        let problems = engine().unwrap().check(plan).unwrap_err().to_string();
        assert!(problems.contains("`cents`"), "{problems}");
    }
}
