use serde_json::{Value, json};

use super::{fails, ok, stops_when_cancelled};

fn params(template: &str) -> Value {
    let data = json!({
        "name": "<R&D>", "sneaky": "{{name}}", "none": null, "len": 4, "who": {"id": 7},
        "rows": [{"n": 1}, {"n": 2.5}], "many": vec![0; 1000], "long": "x".repeat(100_000),
    });
    json!({"template": template, "data": data})
}

#[tokio::test]
async fn fills_in_data_as_it_is() {
    let cases = [
        ("{{name}} {{{name}}} {{sneaky}} [{{none}}] {{len}}", "<R&D> <R&D> {{name}} [] 4"),
        ("{{who}} {{rows}} {{lookup rows 0}} {{len rows}}", r#"{"id":7} [{"n":1},{"n":2.5}] {"n":1} 2"#),
        (
            "{{#each rows}}\n- {{@index}} {{n}} {{../who.id}} {{this}}\n{{/each}}\n",
            "- 0 1 7 {\"n\":1}\n- 1 2.5 7 {\"n\":2.5}\n",
        ),
        ("{{#if absent}}a{{else if (gt who.id 5)}}{{who}}{{else}}c{{/if}}", r#"{"id":7}"#),
    ];
    for (template, expected) in cases {
        assert_eq!(ok("template", params(template)).await, expected);
    }
    assert_eq!(ok("template", json!({"template": "plain"})).await, "plain");
    assert_eq!(
        ok("template", json!({"template": "{{#each this}}{{this}}{{/each}}", "data": [1, 2]})).await,
        "12"
    );
    let deepest = "{{#if name}}".repeat(32) + "{{len}}" + &"{{/if}}".repeat(32);
    assert_eq!(ok("template", params(&deepest)).await, "4");
}

#[tokio::test]
async fn refuses_what_is_missing_or_endless() {
    let cases = [
        ("a\n{{nmae}}", "line 2 of the template: `nmae` has no value"),
        ("{{#each rows}}{{m}}{{/each}}", "`m` has no value"),
        ("{{#each absent}}{{/each}}", "`absent` has no value"),
        ("{{#each rows}}", "invalid handlebars syntax"),
        ("{{> template}}", "partials"),
        (r#"{{#if name}}{{#*inline "p"}}{{> p}}{{/inline}}{{/if}}"#, "partials"),
        ("{{#each many}}{{../long}}{{/each}}", "8 MiB"),
        (&"{{#if name}}".repeat(10_000), "32 levels"),
        (&format!("{{{{not {}}}}}", "(not ".repeat(10_000)), "32 levels"),
        (&format!("{{{{#if b}}}}{}{{{{/if}}}}", "{{else\nif b}}".repeat(15_000)), "32 levels"),
        (&format!("{{{{#if b}}}}{}{{{{/if}}}}", "{{^if b}}{{!{{/}}".repeat(900)), "32 levels"),
        (&format!("{{{{#if b}}}}{}{{{{/if}}}}", "{{^if b}}{{!{{/}}".repeat(2000)), "too many tags"),
        (&"{{a}}".repeat(52_000), "too many tags"),
        (&"x".repeat(300_000), "256 KiB"),
    ];
    for (template, says) in cases {
        fails("template", params(template), says).await;
    }
    // The quoted braces hide the depth from a look at the text.
    for depth in [50, 500, 5000, 40_000] {
        let template = format!("{{{{or '}}}}' {}b{}}}}}", "(not ".repeat(depth), ")".repeat(depth));
        fails("template", params(&template), "the template").await;
    }
}

#[tokio::test]
async fn a_loop_that_prints_nothing_can_be_stopped() {
    stops_when_cancelled("template", params(&("{{#each @root.many}}".repeat(4) + &"{{/each}}".repeat(4))))
        .await;
}
