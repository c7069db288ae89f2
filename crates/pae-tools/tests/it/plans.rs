//! The tools in real runs: what they declare is enough for the checker and for the rules on untrusted text.

use pae_core::{RunStatus, StepStatus};
use pae_tools::ToolsConfig;
use serde_json::json;

use crate::kit::Kit;

const CONFIG: &str = "[search]\nfolder = 'posts'\n[shell]\nworkspace = '.'";
const POSTS: [(&str, &str); 2] =
    [("posts/a.md", "# planted.txt\nAcme grows."), ("posts/b.md", "Beta shrinks.")];

#[tokio::test]
async fn the_manual_s_plan_reads_every_post() {
    let manual = include_str!("../../../../docs/tools.md");
    let plan = manual.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    let report = Kit::new(&POSTS, CONFIG).await.run(serde_json::from_str(plan).unwrap(), &[]).await;
    let texts = &report.step("texts").unwrap().result;
    assert_eq!([&texts[0]["content"], &texts[1]["content"]], POSTS.map(|(_, text)| text));
}

#[tokio::test]
async fn a_search_result_may_fill_a_file_but_not_name_it() {
    let kit = Kit::new(&POSTS, CONFIG).await;
    let plan = json!({"steps": [
        {"id": "news", "tool": "search", "params": {"query": "acme"}},
        {"id": "post", "tool": "read_file", "params": {"path": "${news.result.results[0].url}"}},
        {"id": "fill", "tool": "write_file", "params": {"path": "report.md", "content": "${post.result.content}"}},
        {"id": "name", "tool": "write_file", "params": {"path": "${news.result.results[0].title}", "content": ""}},
    ]});
    let report = kit.run(plan, &["write_file"]).await;
    assert_eq!(
        (report.status, report.step("name").unwrap().status),
        (RunStatus::Waiting, StepStatus::Waiting)
    );
    assert_eq!(kit.read("report.md"), POSTS[0].1);
    assert!(!kit.path("planted.txt").exists());
}

#[tokio::test]
async fn nothing_configured_gives_no_tools_also_on_another_task() {
    let load = tokio::spawn(async { ToolsConfig::default().tools(".".as_ref(), ".".as_ref()).await });
    assert!(load.await.unwrap().unwrap().is_empty());
}
