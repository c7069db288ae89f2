//! The demo's saved plan, with the real tools and no model.

use pae::{Agent, Job, PlanDraft, RunStatus};

async fn report_on(name: &str) -> String {
    let (demo, data) = (pae_examples::sample("demo"), tempfile::tempdir().unwrap());
    let tools = pae_examples::tools_config(&demo).unwrap().tools(&demo, data.path()).await.unwrap();
    let plan = PlanDraft::from_bytes(&std::fs::read(demo.join("plan.json")).unwrap()).unwrap();
    let agent = Agent::builder().tools(tools).build().unwrap();
    let report = agent.run(Job::plan(plan).input("name", name)).await.unwrap();
    assert_eq!((report.status, report.steps.len()), (RunStatus::Completed, 12), "{}", report.answer());
    assert_eq!(report.warnings, [""; 0]);
    report.answer().into_owned()
}

#[tokio::test]
async fn the_report_has_the_figures_of_the_exports() {
    let report = report_on("Ada Lindqvist").await;
    for line in [
        "- Revenue: 56,170.95 from 5 orders, 11,234.19 on average",
        "- Rank: 1 of 12 customers, with 26.0% of all revenue",
        "| 2026 |      2 |  17,620.20 |   -54% |",
        "- Top products: Vibration sensors (22,380.00), Inspection cameras (21,300.00), Field tablets (7,640.20)",
        "## Open tickets: 2 of 3",
        "- Norrvind Turbines to open a second blade plant (news/norrvind-blade-plant.md)",
    ] {
        assert!(report.lines().any(|found| found == line), "{line} is not in:\n{report}");
    }
}

#[tokio::test]
async fn it_suits_other_customers() {
    assert!(report_on("王晓岚").await.contains("青禾云茶计划新开三十家门店"));
    // The search also finds an article on another company's clinics.
    assert!(!report_on("Fernhollow Clinics").await.contains("Sunquill"));
    let nothing_yet = report_on("Jonas Weber").await;
    assert!(
        nothing_yet.contains("0.00 from 0 orders") && nothing_yet.contains("No article"),
        "{nothing_yet}"
    );
}
