//! Many requests, large fan-outs and long plans, in the terminal and in the documents.

use serde_json::{Value, json};

use crate::{
    render::{holds, show},
    support::{Sandbox, TEMPLATE_WRITES},
};

/// A sandbox whose run `r` waits for the approval of one `template` call for each of `items`.
fn waiting_for(items: impl IntoIterator<Item = Value>) -> Sandbox {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    let params = json!({"template": "A refund is on its way to you, with our apologies.", "data": "${item}"});
    sandbox.plan(
        json!([{"id": "pay", "tool": "template", "for_each": Value::from_iter(items), "params": params}]),
    );
    sandbox.pae("run --plan plan.json --run-id r -q").exits(4);
    sandbox
}

fn words(line: &str) -> Vec<&str> {
    line.split("  ").map(str::trim).filter(|word| !word.is_empty()).collect()
}

#[test]
fn many_requests_are_one_table_with_a_column_for_each_parameter() {
    let sandbox = waiting_for((0..120).map(|n| json!({"payee": format!("Customer {n}"), "amount": 200 + n})));
    let terminal = show(&sandbox, "");
    let rows: Vec<_> = terminal.lines().map(words).collect();
    assert!(rows.contains(&vec!["REQUEST", "STEP", "data.payee", "data.amount"]), "{terminal}");
    assert!(rows.contains(&vec!["q120", "pay[119]", "Customer 119", "319"]), "{terminal}");
    assert!(rows.len() < 145, "{terminal}");
    holds(
        &terminal,
        &["120 approvals", "in every call, template: A refund", "pae approve r --all --tool template"],
    );

    let page = show(&sandbox, "--html -");
    assert_eq!((page.matches("<table class=\"grid").count(), page.matches("<tr data-run").count()), (1, 120));
    holds(&page, &["<th>data.payee</th>", ">Customer 119<"]);
    assert!(!page.contains("<button") && !page.contains("<input"));
    holds(
        &show(&sandbox, "--markdown"),
        &["| Request | Step | data.payee | data.amount |", "| `Customer 119` | `319` |"],
    );
}

#[test]
fn a_table_hides_no_part_of_a_call() {
    let long = "word ".repeat(40) + "end";
    let sandbox = waiting_for([
        json!({"to": "5", "note": long}),
        json!({"to": 5, "extra": {}}),
        json!({"to": {"iban": "DE1"}, "a.b": " x"}),
    ]);
    let terminal = show(&sandbox, "");
    holds(
        &terminal,
        &[
            &format!("data.note: {long}"),
            "\"5\"",
            "data.extra",
            "{}",
            "data.to.iban",
            "data.\"a.b\"",
            "\" x\"",
        ],
    );
}

#[test]
fn hidden_characters_in_a_request_are_shown_as_escapes() {
    let hidden = [('\u{200b}', "u200b"), ('\u{a0}', "u00a0"), ('\u{3164}', "u3164"), ('\u{e0041}', "udc41")];
    // One request is listed on its own, and four are a table.
    for count in [1, 4] {
        let sandbox = waiting_for(hidden[..count].iter().map(|(c, _)| json!({"payee": format!("A{c}da")})));
        let (terminal, page, markdown) =
            (show(&sandbox, ""), show(&sandbox, "--html -"), show(&sandbox, "--markdown"));
        for (c, escape) in &hidden[..count] {
            for requests in [&terminal, page.split("class=\"columns").next().unwrap(), &markdown] {
                assert!(requests.contains(&format!("\\{escape}da")) && !requests.contains(*c), "{requests}");
            }
        }
    }
}

#[test]
fn a_large_fan_out_is_folded_with_its_failures_first() {
    let divisors: Vec<_> = (0..120).map(|n| format!("1 / {}", u8::from(n != 77))).collect();
    let sandbox = Sandbox::new();
    sandbox.plan(json!([
        {"id": "refund", "tool": "calc", "for_each": divisors, "params": {"expression": "${item}"}},
        {"id": "mail", "tool": "template", "for_each": divisors,
         "params": {"template": "{{n}}", "data": {"n": "${refund.each}"}}},
    ]));
    sandbox.pae("run --plan plan.json --run-id r -q").exits(3);

    let terminal = show(&sandbox, "");
    assert!(
        terminal.lines().nth(2).unwrap().contains("✗ refund[77]") && terminal.lines().count() < 15,
        "{terminal}"
    );
    holds(&terminal, &["(1 failed, 119 completed)", "(119 completed, 1 skipped)"]);
    let page = show(&sandbox, "--html -");
    let first = page.split("<bdi>refund[").nth(1).unwrap();
    assert!(first.starts_with("77]") && page.contains("117 more: 117 completed"));
    let markdown = show(&sandbox, "--markdown");
    assert!(markdown.lines().count() < 100, "{markdown}");
    // 119 mails were sent, so no view may say that the step was skipped.
    assert!(
        !terminal.contains("- mail ") && !markdown.contains("### mail: skipped"),
        "{terminal}\n{markdown}"
    );
    let chart = show(&sandbox, "--mermaid");
    assert!(chart.contains("template × 119/120") && !chart.contains(":::skipped"), "{chart}");
}

#[test]
fn the_graph_of_a_dozen_steps_fits_the_page() {
    for stages in 1..=12 {
        // One wide stage, then a chain.
        let after =
            |n: usize| (n > 12 - stages).then(|| format!("s{}", n - 1)).into_iter().collect::<Vec<_>>();
        let step =
            |n| json!({"id": format!("s{n}"), "tool": "sleep", "params": {"ms": 0}, "depends_on": after(n)});
        let sandbox = Sandbox::new();
        sandbox.plan((0..12).map(step).collect()).pae("run --plan plan.json --run-id r -q").exits(0);
        let page = show(&sandbox, "--html -");
        let width = page.split("<svg viewBox=\"0 0 ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
        assert!(width.parse::<usize>().unwrap() <= 1400, "{stages} stages are {width} wide");
    }
}
