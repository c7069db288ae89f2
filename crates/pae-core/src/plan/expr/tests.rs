use serde_json::json;

use super::*;
use crate::PlanDraft;

/// Answers every query with the path that it was given.
struct Echo;

impl Resolver for Echo {
    fn query(&self, path: &str, _: &Value) -> Result<Vec<Value>, String> {
        Ok(vec![path.into()])
    }
}

fn parse(value: &Value) -> Expr {
    Expr::parse(value, &Place::PARAMS, &mut |place, _| panic!("malformed at {place} in {value}"))
}

fn select(reference: &Reference, root: &Arc<Value>) -> Result<Arc<Value>, String> {
    Ok(Reader::new(&Echo, true).select(reference, root, Layout::default)?)
}

/// `sources` holds the result of each step by id.
fn fill(value: Value, sources: &Value) -> Result<Value, String> {
    let filled = parse(&value).evaluate(&mut |reference| {
        let Source::Result(id) = &reference.source else { panic!("{reference} is no result") };
        select(reference, &Arc::new(sources[id.as_str()].clone()))
    });
    filled.map(Arc::unwrap_or_clone)
}

#[test]
fn references_are_filled_in() {
    let sources = json!({
        "a": {"n": 2, "ids": [4, 9], "unit price": 1.5, "}": "brace", "it's": "quote", "none": null, "城市": "杭州"},
        "b": {"n": 5},
        "sly": "${b.result.n}",
        "天气": "晴",
        "ग्राहक-1": true,
    });
    let cases = [
        (json!("${a.result.n} of ${b.result.n}"), json!("2 of 5")),
        (json!({"filter": {"in": "${a.result.ids}"}}), json!({"filter": {"in": [4, 9]}})),
        (json!(["${a.result.ids[-1]}", "${a.result.none}"]), json!([9, null])),
        (json!("${a.result.ids} ${b.result} ${a.result.none}"), json!(r#"[4,9] {"n":5} null"#)),
        (json!("${a.result.n}${b.result.n}"), json!("25")),
        (json!("${a.result['unit price']}"), json!(1.5)),
        (
            json!(r#"${a.result['}']}, ${a.result["it's"]}, ${a.result['it\'s']}"#),
            json!("brace, quote, quote"),
        ),
        (json!("${a.result.城市}${天气.result} ${ग्राहक-1.result}"), json!("杭州晴 true")),
        (json!("said: ${sly.result}"), json!("said: ${b.result.n}")),
        (json!("$${a.result} costs $5, $$ or $"), json!("${a.result} costs $5, $$ or $")),
        (json!({"${a.result}": "${b.result.n}"}), json!({"${a.result}": 5})),
        (json!("${a.result[?@.x == '}']}!"), json!(r#"["$[?@.x == '}']"]!"#)),
    ];
    for (written, filled) in cases {
        assert_eq!(fill(written, &sources), Ok(filled));
    }
}

#[test]
fn an_absent_value_is_an_error_that_shows_what_is_there() {
    let error = |text: &str| fill(text.into(), &json!({"a": {"total": 3, "ids": [4]}})).unwrap_err();
    assert_eq!(
        error("${a.result.totl}"),
        r#"`${a.result.totl}`: there is no field `totl` (did you mean `total`?) in {"total":3,"ids":[4]}"#
    );
    assert_eq!(error("${a.result.ids[-2]}"), "`${a.result.ids[-2]}`: there is no item [-2] in [4]");
}

#[test]
fn a_whole_reference_shares_its_value() {
    let result = Arc::new(json!([1, 2]));
    let filled = parse(&json!("${a.result}")).evaluate(&mut |reference| select(reference, &result));
    assert!(Arc::ptr_eq(&filled.unwrap(), &result));
}

#[test]
fn filling_in_stops_at_the_limits_of_a_result() {
    let large = Arc::new(json!("x".repeat(MAX_RESULT_BYTES / 4)));
    let mut lookups = 0;
    let filled = parse(&json!("${a.result}".repeat(1000))).evaluate(&mut |_| {
        lookups += 1;
        Ok(Arc::clone(&large))
    });
    assert!(filled.unwrap_err().contains("larger than 32 MiB"));
    assert_eq!(lookups, 4);

    let deep = (0..crate::MAX_RESULT_DEPTH).fold(json!(1), |inner, _| json!([inner]));
    assert!(fill(json!(["${a.result}"]), &json!({"a": deep})).unwrap_err().contains("nests more than"));
}

#[test]
fn escaped_text_comes_back_unchanged() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String =
            (0..random.usize(..8)).map(|_| ["$", "{", "}", "${", "a.result"][random.usize(..5)]).collect();
        let escaped = json!({"text": [PlanDraft::escape(&text)]});
        assert_eq!(parse(&escaped), Expr::Literal(Arc::new(json!({"text": [text]}))));
    }
}

#[test]
fn a_path_that_names_each_child_twice_reaches_the_resolver() {
    let nested = (0..50).fold(json!(1), |inner, _| json!([inner]));
    let path = "[0,-1]".repeat(45);
    assert_eq!(
        fill(json!(format!("${{a.result{path}}}")), &json!({"a": nested})),
        Ok(json!([format!("${path}")]))
    );
}
