use serde_json::{Value, json};

use super::{fails, ok};

fn params(expression: &str) -> Value {
    let values = json!({
        "price": 19.99, "xs": [0.1, 0.2, 0.3], "none": [], "order": {"total": "12.50"}, "单价": 3,
        "status": "open", "code": "1 + 1", "nothing": null, "notional": 2,
    });
    json!({"expression": expression, "values": values})
}

#[tokio::test]
async fn gives_exact_results() {
    let cases = [
        ("0.1 + 0.2", json!(0.3)),
        ("price * 3", json!(59.97)),
        ("0.1 + 0.2 == 0.3", json!(true)),
        ("2 + 3 * 4 - 6 / 4", json!(12.5)),
        ("10 - 3 - 2", json!(5)),
        ("2 * 3 ^ 2 * 2", json!(36)),
        ("2 ^ 3 ^ 2", json!(512)),
        ("-2 ^ 2", json!(-4)),
        ("2 ** -1 * 4", json!(2)),
        ("5 - -3", json!(8)),
        ("7 % 4", json!(3)),
        ("1.5e3 + .5 + 1E-1", json!(1500.6)),
        ("9007199254740993 + 2", json!(9_007_199_254_740_995_i64)),
        ("round(2.675, 2)", json!(2.68)),
        ("round(-2.5)", json!(-3)),
        ("ROUND(1250, -2)", json!(1300)),
        ("sum(xs) + sum(none)", json!(0.6)),
        ("avg(xs)", json!(0.2)),
        ("max(xs, 0.25) + min([4, 2]) + count(xs)", json!(5.3)),
        ("median(4, 1, 3, 2)", json!(2.5)),
        ("sqrt(16) + abs(-1) + floor(1.9) + ceil(1.1) + log10(1000) + 9 ^ 0.5", json!(14)),
        ("order.total * 单价 * notional", json!(75)),
        ("status == 'open' and not price < 10 or false", json!(true)),
        ("if(count(none) > 0, sum(none) / count(none), 0)", json!(0)),
    ];
    for (expression, expected) in cases {
        assert_eq!(ok("calc", params(expression)).await, expected, "{expression}");
    }
    assert_eq!(ok("calc", params(&vec!["0.01"; 100_000].join("+"))).await, 1000);
}

#[tokio::test]
async fn names_what_is_wrong() {
    let cases = [
        ("1 / 0", "division by zero"),
        ("1 +", "at the end"),
        ("1,234.50 * 2", "at character 2"),
        ("$5", "found `$5`"),
        ("(1", "expected `)`"),
        ("'open", "a closed quote"),
        ("1.2.3", "`1.2.3` is not a number"),
        ("cost * 2", "`cost` is not in `values`"),
        ("code * 2", "`1 + 1` is not a number"),
        ("nothing + 1", "`null` is not a number"),
        ("xs + 1", "use sum()"),
        ("avg(none)", "no `avg` of 0 numbers"),
        ("sine(1)", "the functions are"),
        ("sqrt(-1)", "undefined"),
        ("9 ^ 9 ^ 9", "28 digits"),
        ("10 ^ 30", "28 digits"),
        ("1e999999999", "28 digits"),
        (&"(".repeat(100_000), "64 levels"),
        (&"-".repeat(100_000), "64 levels"),
        (&"1^".repeat(100_000), "64 levels"),
        (&"1".repeat(2 << 20), "1 MiB"),
    ];
    for (expression, says) in cases {
        fails("calc", params(expression), says).await;
    }
}

#[tokio::test]
async fn a_call_with_very_many_long_arguments_can_be_stopped() {
    let expression = format!("sum({})", vec!["x"; 400_000].join(","));
    let params = json!({"expression": expression, "values": {"x": vec![json!([]); 100_000]}});
    super::stops_when_cancelled("calc", params).await;
}
