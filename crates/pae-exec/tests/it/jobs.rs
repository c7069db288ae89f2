//! What a job can be made of.

use pae_core::run::{Settings, Strategy};
use pae_exec::Job;
use serde_json::json;

use crate::support::{World, plan, statuses};

#[test]
fn a_job_is_data_unless_it_holds_a_closure() {
    let job = || Job::goal("pay").id("r1").input("n", 1).strategy(Strategy::Adaptive).allow("pay");
    let stored: Job = serde_json::from_value(json!(job())).unwrap();
    let launch = stored.into_launch(Settings::default()).unwrap();
    assert_eq!(
        (launch.id.as_str(), launch.settings.adaptive, launch.settings.allow),
        ("r1", true, vec!["pay".into()])
    );

    let with_closure = job().settings(|settings| settings.allow.clear()).allow("put");
    assert!(serde_json::to_value(&with_closure).unwrap_err().to_string().contains("closure"));
    assert_eq!(with_closure.into_launch(Settings::default()).unwrap().settings.allow, ["put"]);
}

#[tokio::test]
async fn a_checked_plan_is_a_job() {
    let engine = World::default().engine();
    let checked = engine.check(plan(json!([{"id": "a", "tool": "read"}]))).unwrap();
    assert_eq!(statuses(&engine.run(checked).await.unwrap()), "a completed");
}
