//! Reports as a library user renders them. The CLI's tests cover the documents of real runs.

use pae_core::{Answer, AnsweredRequest, Report};
use serde_json::json;

/// A run whose 120 refunds were approved together, but for one that was edited and one that was denied.
fn answered() -> Report {
    let mut report: Report = serde_json::from_value(json!({
        "run_id": "r", "scope": "", "status": "partial", "answer": null, "replans": 0, "elapsed_ms": 1.0,
        "progress": {"completed": 0, "failed": 0, "total": 0, "percent": 0.0},
        "usage": {"model_calls": 0, "input_tokens": 0, "output_tokens": 0},
        "steps": [], "requests": [], "revisions": [], "warnings": [],
    }))
    .unwrap();
    for n in 0..120 {
        let request = json!({"id": format!("q{n}"), "kind": "approval", "step": format!("refund[{n}]"), "message": "",
                             "tool": "refund", "params": {"body": {"order": n, "amount": 250}}});
        let answer = match n {
            70 => Answer::Approve.with_params(json!({"body": {"order": n, "amount": 180, "note": "<b>"}})),
            90 => Answer::Deny.with_reason("Paid\u{200b} already"),
            _ => Answer::Approve,
        };
        let answer = answer.by("ops").at(1_774_949_400_000 + n);
        report.answers.push(AnsweredRequest::new(serde_json::from_value(request).unwrap(), answer));
    }
    report
}

#[test]
fn answers_say_who_when_and_why_with_the_exceptions_first() {
    let decisions = pae_report::answers::decisions(&answered());
    let lines: Vec<_> = decisions.iter().map(|it| format!("{}: {}", it.subject, it.sentence())).collect();
    assert_eq!(
        lines,
        [
            "q70 refund[70]: edited and approved by ops at 2026-03-31 09:30:00 UTC",
            "q90 refund[90]: denied by ops at 2026-03-31 09:30:00 UTC: Paid\\u200b already",
            "118 calls of refund: q0 refund[0], q1 refund[1], q2 refund[2], …: approved by ops at 2026-03-31 09:30:00 UTC",
        ]
    );
}

#[test]
fn an_edit_is_shown_in_both_versions() {
    let (page, markdown) = (pae_report::html(&answered()), pae_report::markdown(&answered()));
    let changes = "<del>body.amount: 250</del><ins>body.amount: 180</ins><del>body.note: (none)</del><ins>body.note: &lt;b&gt;";
    assert!(page.contains(changes) && !page.contains("body.order"), "{page}");
    assert!(markdown.contains("**body.amount:** `250` → `180`"), "{markdown}");
}
