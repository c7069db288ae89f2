//! The HTML, Markdown and Mermaid reports, of real runs. The model is scripted.

use pulldown_cmark::{Event, Options, Parser, Tag, TextMergeStream};
use serde_json::{Value, json};

use crate::support::{Sandbox, ScriptedServer, TEMPLATE_WRITES};

/// Text that would take effect in a page, a Markdown file or a Mermaid label if it were not escaped.
const MARKUP: &str = "</title></pre><script>document.title='ran'</script>\"><img src=x.png onerror=\"document.title='ran'\"> \
                      ![p](p.png) [l](javascript:void(0)) | {{run}} %%{init:{}}%% \"] 杭州\n```\n# out\n````";

fn sleep(id: &str, ms: u64, after: &[&str]) -> Value {
    json!({"id": id, "tool": "sleep", "params": {"ms": ms}, "depends_on": after})
}

/// A sandbox whose run `r` is of this saved plan.
fn ran_plan(plan: Value) -> Sandbox {
    let sandbox = Sandbox::with_config("[limits]\nsteps = 200000");
    sandbox.plan(plan).pae("run --plan plan.json --run-id r --quiet").exits(0);
    sandbox
}

/// Likewise for a goal, with these replies from the model.
fn ran_goal(goal: &str, flags: &str, replies: &[&str]) -> Sandbox {
    let server = ScriptedServer::start(replies);
    let sandbox = Sandbox::with_config(&server.config());
    sandbox.pae(&format!("run {} --run-id r {flags}", shlex::try_quote(goal).unwrap())).exits(0);
    sandbox
}

/// Has `MARKUP` in its goal, a description, parameters, a result, an error, a re-plan, the evaluation and the answer.
fn ran_with_markup() -> Sandbox {
    let echo = json!({"id": "end", "description": MARKUP, "tool": "template",
                      "params": {"template": "{{text}}", "data": {"text": MARKUP.replace("{{run}}", "")}}});
    let bad = json!({"id": "天气", "tool": "calc", "params": {"expression": "<b id=1>"}});
    let mended =
        json!([{"id": "天气", "description": MARKUP, "tool": "calc", "params": {"expression": "1"}}]);
    let verdict = json!({"verdict": "on_track", "reason": MARKUP, "suggestion": MARKUP}).to_string();
    let answer = format!("**Bold** [site](https://example.com/) {MARKUP}\n````\n\n<iframe src=x.html>");
    ran_goal(MARKUP, "--evaluate", &[&json!([echo, bad]).to_string(), &mended.to_string(), &answer, &verdict])
}

/// A chain, a wide stage and a `for_each`, each of `size` steps.
fn ran_large(size: usize) -> Sandbox {
    let mut steps = vec![sleep("c0", 0, &[])];
    steps.extend((1..size).map(|n| sleep(&format!("c{n}"), 0, &[&format!("c{}", n - 1)])));
    steps.extend((1..size).map(|n| sleep(&format!("w{n}"), 0, &["c0"])));
    steps
        .push(json!({"id": "each", "tool": "sleep", "for_each": vec![0; size], "params": {"ms": "${item}"}}));
    ran_plan(steps.into())
}

pub(crate) fn show(sandbox: &Sandbox, form: &str) -> String {
    sandbox.pae(&format!("show r {form}")).exits(0).stdout
}

#[track_caller]
pub(crate) fn holds(document: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(document.contains(piece), "no {piece:?} in:\n{document}");
    }
}

/// The steps that the page's timeline marks as critical.
fn critical(page: &str) -> Vec<&str> {
    let rows = page.split("<details class=\"").skip(1).filter_map(|row| row.split_once('"'));
    let marked = rows.filter(|(classes, _)| classes.contains("critical"));
    marked.filter_map(|(_, row)| Some(row.split_once("<bdi>")?.1.split_once('<')?.0)).collect()
}

#[test]
fn the_critical_path_goes_through_what_was_waited_for() {
    let each = json!({"id": "each", "tool": "sleep", "for_each": [0, 900, 0], "params": {"ms": "${item}"},
                      "depends_on": ["first"]});
    let plan =
        json!([sleep("last", 0, &["aside", "each"]), sleep("first", 0, &[]), sleep("aside", 0, &[]), each]);
    let sandbox = ran_plan(plan);
    assert_eq!(critical(&show(&sandbox, "--html -")), ["last", "first", "each", "each[1]"]);
    let chart = show(&sandbox, "--mermaid");
    holds(&chart, &["n2[\"each<br>sleep × 3\"]:::completed", "n0 ==> n2", "n1 --> n3", "n2 ==> n3"]);
}

#[test]
fn a_replan_shows_its_reason_and_difference() {
    let plan =
        |expression| json!([{"id": "x", "tool": "calc", "params": {"expression": expression}}]).to_string();
    let sandbox = ran_goal("divide", "", &[&plan("1 / 0"), &plan("1 / 2"), "Half."]);
    let page = show(&sandbox, "--html -");
    holds(
        &page,
        &["Plan 2", "<del>x: calc {&quot;expression&quot;:&quot;1 / 0", "<ins>x: calc", "300 <small>in"],
    );
    assert_eq!(critical(&page), ["x", "x"]);
    let diff = "```diff\n- x: calc {\"expression\":\"1 / 0\"}\n+ x: calc {\"expression\":\"1 / 2\"}\n```";
    let pieces =
        ["**Status:** completed", "### x: failed", "### x: completed", "**Reason:**", diff, "> Half."];
    holds(&show(&sandbox, "--markdown"), &pieces);
}

#[test]
fn numbers_that_no_tool_gave_are_flagged_beside_the_real_ones() {
    let plan = r#"[{"id": "sum", "tool": "calc", "params": {"expression": "1000 + 234.5"}}]"#;
    let sandbox = ran_goal("add", "", &[plan, "It is 1,234.50, or 34 more."]);
    let page = show(&sandbox, "--html -");
    holds(&page, &["It is 1,234.50, or <mark", ">34</mark> more", "<td>1234.5</td>"]);
    holds(&show(&sandbox, "--markdown"), &["holds these numbers:** 34\n", "| 1234.5 |"]);
}

#[test]
fn a_child_run_is_shown_inside_its_step() {
    let plan = r#"[{"id": "sub", "tool": "subplan", "params": {"task": "rest"}}]"#;
    let inner = json!([sleep("a", 0, &[]), sleep("b", 0, &["a"])]).to_string();
    let page = show(&ran_goal("nest", "", &[plan, &inner, "Rested.", "Done."]), "--html -");
    assert_eq!(critical(&page), ["sub", "a", "b"]);
    assert_eq!(page.matches("class=\"diagram\"").count(), 2);
}

#[test]
fn each_attempt_has_its_bar() {
    let sandbox = Sandbox::with_config("[tools.sleep]\ntimeout_ms = 10\nretries = 1");
    sandbox.plan(json!([sleep("slow", 60_000, &[])])).pae("run --plan plan.json --run-id r").exits(1);
    let page = show(&sandbox, "--html -");
    assert_eq!(page.matches("<i class=\"failed\" style=").count(), 2);
    holds(&page, &["2 attempts", "<h3>Attempts</h3>"]);
    holds(&show(&sandbox, "--markdown"), &["**Failed attempt:**", "**Error:**"]);
}

#[test]
fn open_requests_show_their_exact_parameters() {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    sandbox.plan(json!([{"id": "pay", "tool": "template", "params": {"template": "to \u{202e}ada"}}]));
    sandbox.pae("run --plan plan.json --run-id r").exits(4);
    for form in ["--html -", "--markdown"] {
        holds(&show(&sandbox, form), &["q1", "approval", "to \\u202eada"]);
    }
}

#[test]
fn a_run_without_a_plan_still_has_its_reports() {
    let server = ScriptedServer::start(&["Sorry."; 3]);
    let sandbox = Sandbox::with_config(&server.config());
    sandbox.pae("run anything --run-id r").exits(1);
    holds(&show(&sandbox, "--html -"), &["This run has no steps", "notice said failed"]);
    holds(&show(&sandbox, "--markdown"), &["**Status:** failed", "**Reason:**"]);
    holds(&show(&sandbox, "--mermaid"), &["flowchart LR"]);
}

#[test]
fn a_label_is_no_mermaid_statement() {
    let plan = json!([{"id": "end", "description": "go direction TB", "tool": "sleep", "params": {"ms": 0}}]);
    holds(&show(&ran_plan(plan), "--mermaid"), &["n0[\"end<br>sleep<br>go direction#32;TB\"]"]);
}

#[test]
fn markup_stays_text() {
    let sandbox = ran_with_markup();
    let page = show(&sandbox, "--html -");
    holds(
        &page,
        &["<strong>Bold</strong>", "href=\"https://example.com/\"", "&lt;script&gt;", "![p](p.png)", "杭州"],
    );
    for live in ["<script", "<img", "<iframe", "<b id", "href=\"javascript"] {
        assert!(!page.contains(live), "{live} in:\n{page}");
    }

    let markdown = show(&sandbox, "--markdown");
    let mut goal_is_whole = false;
    for event in
        TextMergeStream::new(Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION))
    {
        match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. }) => {
                panic!("{event:?} in:\n{markdown}")
            }
            Event::Text(text) => {
                assert_ne!(&*text, "out", "a fence was closed early in:\n{markdown}");
                goal_is_whole |= text.trim() == MARKUP.replace('\n', " ");
            }
            _ => {}
        }
    }
    assert!(goal_is_whole, "{markdown}");
    holds(&markdown, &["**Evaluation:** on_track", "**Suggestion:**"]);

    for line in show(&sandbox, "--mermaid").lines().filter(|line| line.contains('"')) {
        assert!(
            line.matches('"').count() == 2 && !line.replace("<br>", "").contains(['<', '%', '`']),
            "{line}"
        );
    }
}

#[test]
fn a_huge_result_is_abridged() {
    let params = json!({"template": "{{text}}", "data": {"text": "天".repeat(1_700_000)}});
    let sandbox = ran_plan(json!([{"id": "big", "tool": "template", "params": params}]));
    for form in ["--html -", "--markdown"] {
        let document = show(&sandbox, form);
        assert!(document.len() < 80_000, "{} bytes", document.len());
        holds(&document, &["Abridged to about 16 KiB"]);
    }
}

#[test]
fn a_huge_run_is_cut_and_says_so() {
    let sandbox = ran_large(1000);
    let page = show(&sandbox, "--html -");
    assert_eq!(page.matches("<details class=\"step").count(), 2500);
    assert!(page.contains("500 more steps are not shown") && page.contains("some steps share a box"));
    assert!(show(&sandbox, "--markdown").contains("500 more are not shown"));
    let chart = show(&sandbox, "--mermaid");
    assert!(chart.len() < 50_000 && chart.matches("> n").count() < 500 && chart.contains("more steps"));
}

mod real {
    use std::process::Command;

    use super::*;
    use crate::support::Ran;

    /// Opens the report of run `r` in Chromium, and gives its document once loaded, and the size of a screenshot.
    fn browse(sandbox: &Sandbox, edit: impl Fn(String) -> String) -> (String, u64) {
        sandbox.write("r.html", edit(show(sandbox, "--html -")));
        let chromium = |action: &str| {
            let mut command = Command::new("chromium");
            command.args([
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-sync",
            ]);
            command.args(["--disable-background-networking", "--disable-component-update"]);
            command.arg(format!("--user-data-dir={}", sandbox.path("profile").display()));
            // Chromium refuses to start as root with its sandbox on.
            #[cfg(unix)]
            command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
            command.arg(action).arg(sandbox.path("r.html")).current_dir(sandbox.path(""));
            Ran::from(command.output().expect("`chromium` is on PATH")).exits(0).stdout
        };
        chromium("--screenshot=r.png");
        (chromium("--dump-dom"), sandbox.path("r.png").metadata().unwrap().len())
    }

    #[test]
    #[ignore = "needs chromium"]
    fn no_script_runs_in_chromium() {
        const RAN: &str = "<title>ran</title>";
        let sandbox = ran_with_markup();
        let without_policy = |page: String| page.replace("Content-Security-Policy", "Off");
        let with_script =
            |page: String| page.replace("</body>", "<script>document.title='ran'</script></body>");
        // The escaping and the policy each suffice alone, and with neither the script does run.
        let (escaped, _) = browse(&sandbox, without_policy);
        assert!(![RAN, "<script", "<img", "<iframe"].iter().any(|live| escaped.contains(live)), "{escaped}");
        holds(&escaped, &["&lt;script&gt;document.title", "杭州"]);
        assert!(!browse(&sandbox, with_script).0.contains(RAN));
        assert!(browse(&sandbox, |page| with_script(without_policy(page))).0.contains(RAN));
    }

    #[test]
    #[ignore = "needs chromium"]
    fn two_thousand_steps_render_in_chromium() {
        let (document, screenshot_bytes) = browse(&ran_large(667), |page| page);
        assert_eq!(document.matches("<details class=\"step").count(), 2001);
        assert!(screenshot_bytes > 10_000, "the page is blank");
    }
}
