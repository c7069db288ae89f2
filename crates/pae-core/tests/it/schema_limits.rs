//! Schemas and values that would take a validator's memory, time or stack.

use pae_core::{Catalog, PlanDraft, ToolSpec, check_value};
use serde_json::{Map, Value, json};

/// A filter is one of four operations on a filter, or a number.
fn filter_schema() -> Value {
    let branch = |op: &str| {
        let properties = json!({"op": {"const": op}, "of": {"$ref": "#/$defs/filter"}});
        json!({"type": "object", "properties": properties, "required": ["op", "of"], "additionalProperties": false})
    };
    let branches = [
        branch("all"),
        branch("any"),
        branch("not"),
        branch("none"),
        json!({"type": "number", "minimum": 0}),
    ];
    json!({"type": "object", "properties": {"filter": {"$ref": "#/$defs/filter"}}, "$defs": {"filter": {"anyOf": branches}}})
}

fn nested(levels: usize, innermost: Value) -> Value {
    json!({"filter": (0..levels).fold(innermost, |of, _| json!({"op": "not", "of": of}))})
}

/// Definitions `d0` to `d<count>`, each made of a reference to the next.
fn linked(count: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let next = |n: usize| json!({"$ref": format!("#/$defs/d{}", n + 1)});
    let mut definitions: Map<_, _> = (0..count).map(|n| (format!("d{n}"), link(next(n)))).collect();
    definitions.insert(format!("d{count}"), last);
    json!({"$ref": "#/$defs/d0", "$defs": definitions})
}

#[track_caller]
fn refuses(schema: &Value, value: &Value, says: &str) {
    let error = check_value(schema, value).unwrap_err();
    assert!(error.contains(says), "{error}");
}

#[test]
fn a_typo_deep_in_a_recursive_any_of_is_found() {
    let tools = Catalog::new([ToolSpec::new("find", "").with_input(filter_schema())]).unwrap();
    let check = |params: Value| {
        let plan = json!({"inputs": {"n": 1}, "steps": [{"id": "a", "tool": "find", "params": params}]});
        PlanDraft::from_value(plan).unwrap().check(&tools).map(drop).map_err(|problems| problems.to_string())
    };
    let place = format!("params.filter{}", ".of".repeat(11));
    for (innermost, says) in [
        (
            json!({"op": "not", "off": 1}),
            ".off` does not fit tool `find`: there is no field `off` (did you mean `of`?)",
        ),
        (
            json!({"op": "nonee", "of": "${input.n}"}),
            r#".op` does not fit tool `find`: "nonee" is not one of"#,
        ),
        (json!(true), "` does not fit tool `find`: true is not a number or an object"),
    ] {
        let problem = check(nested(11, innermost)).unwrap_err();
        assert!(problem.contains(&format!("{place}{says}")), "{problem}");
    }
    assert_eq!(check(nested(60, json!(1))), Ok(()));
    assert_eq!(check(nested(60, json!("${input.n}"))), Ok(()));
    refuses(&filter_schema(), &nested(60, json!(-1)), "too many alternatives to say where");
}

#[test]
fn the_first_of_very_many_errors_are_named() {
    let schema = json!({"items": {"enum": Vec::from_iter(1..5000)}});
    refuses(&schema, &json!(vec![0; 100_000]), "`$[0]`: 0 is not one of");
}

#[test]
fn a_schema_that_multiplies_its_own_work_is_refused() {
    let text = json!({"type": "string"});
    let doubling = linked(25, |next| json!({"allOf": [next, next]}), text.clone());
    refuses(&doubling, &json!(1), "the schema is invalid: it applies too many subschemas");
    refuses(&linked(5000, |next| next, text), &json!(1), "more than 64 subschemas");
    refuses(&json!({"description": "x".repeat(5 << 20)}), &json!(1), "larger than 4 MiB");
    let under_a_long_name = json!({"properties": {"x".repeat(1 << 20): {"allOf": vec![json!({}); 1000]}}});
    refuses(&under_a_long_name, &json!(1), "very long names");
    let patterns: Vec<_> = (0..2000).map(|n| json!({"pattern": format!(r"\p{{L}}{{100}}{n}")})).collect();
    refuses(&json!({"anyOf": patterns}), &json!(1), "the schema is invalid");
}

#[test]
fn a_schema_may_refer_to_itself_and_by_name() {
    let pets = json!({"$ref": "#pet", "$defs": {
        "pet": {"$anchor": "pet", "required": ["name"], "anyOf": [{"$ref": "#/$defs/cat"}]},
        "cat": {"allOf": [{"$ref": "#pet"}, {"$ref": "urn:lives"}]},
        "lives": {"$id": "urn:lives", "properties": {"lives": {"maximum": 9}}},
    }});
    assert_eq!(check_value(&pets, &json!({"name": "Tom", "lives": 9})), Ok(()));
    refuses(&pets, &json!({"name": "Tom", "lives": 10}), "maximum of 9");
}

#[test]
fn work_out_of_proportion_to_the_value_is_refused() {
    let undecided = "too large or too deep to be checked";
    let bounds: Vec<_> = (0..5000).map(|n| json!({"not": {"minimum": n + 1}})).collect();
    refuses(&json!({"items": {"allOf": bounds}}), &json!(vec![0; 5000]), undecided);
    let slow = "a[ab]{9000}c";
    refuses(&json!({"pattern": slow}), &json!("ab".repeat(1 << 18)), undecided);
    refuses(&json!({"propertyNames": {"pattern": slow}}), &json!({"ab".repeat(1 << 18): 1}), undecided);
}

#[test]
fn the_deepest_validation_fits_the_stack_of_a_thread() {
    let schema =
        linked(30, |next| json!({"anyOf": [next, false]}), json!({"type": "array", "items": {"$ref": "#"}}));
    let lists = |levels: usize, innermost: Value| (0..levels).fold(innermost, |inner, _| json!([inner]));
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(move || {
        assert_eq!(check_value(&schema, &lists(10, json!([]))), Ok(()));
        refuses(&schema, &lists(60, json!([])), "too deep");
        assert!(check_value(&schema, &lists(15, json!(1))).is_err());
    });
    thread.unwrap().join().unwrap();
}
