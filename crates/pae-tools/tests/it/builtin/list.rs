use serde_json::{Value, json};

use super::{fails, ok, stops_when_cancelled};

fn orders(sql: &str) -> Value {
    let items = json!([
        {"who": "a", "price": 0.1, "n": 3, "paid": true, "tags": ["x", "y"]},
        {"who": "b", "price": 0.99, "n": 3, "paid": false, "tags": []},
        {"who": "a", "price": 0.2, "n": 1, "paid": true},
    ]);
    let people = json!([{"who": "a", "full name": "Ada"}, {"who": "b", "full name": "Bo"}]);
    let values = json!({"least": 0.15, "text": "a' OR '1'='1", "wanted": ["b", "c"]});
    json!({"sql": sql, "items": items, "lists": {"people": people, "empty": [], "void": []}, "values": values})
}

#[tokio::test]
async fn filters_sorts_groups_and_joins() {
    let cases = [
        ("SELECT price AS value FROM items WHERE price > :least ORDER BY 1 DESC", json!([0.99, 0.2])),
        (
            "SELECT who, sum(price) AS s FROM items GROUP BY who",
            json!([{"who": "a", "s": 0.3}, {"who": "b", "s": 0.99}]),
        ),
        ("SELECT who AS value FROM items GROUP BY who HAVING sum(price) = 0.3", json!(["a"])),
        ("SELECT price * n AS value FROM items", json!([0.3, 2.97, 0.2])),
        ("SELECT sum(price) OVER (ROWS 1 PRECEDING) AS value FROM items", json!([0.1, 1.09, 1.19])),
        ("SELECT sum(n) s, avg(price) a, sum(paid) p FROM items;", json!([{"s": 7, "a": 0.43, "p": 2}])),
        (
            "SELECT \"full name\", paid FROM items JOIN people USING (who) WHERE NOT paid",
            json!([{"full name": "Bo", "paid": false}]),
        ),
        ("SELECT i.who, p.who FROM items i, people p LIMIT 1", json!([{"who": "a", "who_2": "a"}])),
        ("SELECT who FROM items WHERE who = :text", json!([])),
        ("SELECT who FROM items WHERE who IN (SELECT value FROM json_each(:wanted))", json!([{"who": "b"}])),
        ("SELECT t.value FROM items, json_each(tags) t", json!(["x", "y"])),
        ("SELECT json_group_array(n) AS value FROM items", json!([[3, 3, 1]])),
        ("SELECT name FROM empty WHERE \"unit price\" > 1 ORDER BY rank", json!([])),
        ("SELECT count(*) n, total(cost) t FROM empty", json!([{"n": 0, "t": 0.0}])),
        ("SELECT e.x, v.y FROM items JOIN empty e USING (who) JOIN void v ON v.id = e.id", json!([])),
    ];
    for (sql, expected) in cases {
        assert_eq!(ok("list", orders(sql)).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn numeric_text_compares_as_numbers_and_stays_as_written() {
    let items = json!([
        {"id": "a", "total": "20.00", "zip": "0815", "v": "1.10", "cap": 25, "deep": {"n": "7"}},
        {"id": "b", "total": "300.00", "zip": "815", "v": "1.1", "cap": 9.5, "deep": {"n": "70"}},
        {"id": "c", "total": "9.00", "zip": "10115", "v": "2", "cap": 10, "deep": {"n": "700"}},
    ]);
    let select = |sql: &str| json!({"sql": sql, "items": items, "values": {"n": 100, "text": "100"}});
    for (rest, expected) in [
        ("WHERE total > 100", "b"),
        ("WHERE 100 < total", "b"),
        ("WHERE total > :n AND total > :text", "b"),
        ("WHERE total BETWEEN 10 AND 1.5e2", "a"),
        ("WHERE total IN (9, 20)", "ac"),
        ("WHERE total < cap", "ac"),
        ("WHERE coalesce(total, 0) between 10 and :n", "a"),
        ("WHERE deep ->> 'n' >= 70", "bc"),
        ("GROUP BY id HAVING max(total) > 100 AND sum(total) > :text", "b"),
        ("ORDER BY total", "cab"),
        ("WHERE zip = '0815' AND id <> '> 1'", "a"),
        ("WHERE total LIKE '%0.00'", "ab"),
    ] {
        let ids = ok("list", select(&format!("SELECT id AS value FROM items {rest}"))).await;
        assert_eq!(ids, json!(expected.chars().collect::<Vec<_>>()), "{rest}");
    }
    assert_eq!(ok("list", select("SELECT * FROM items")).await, items);
    let top = ok("list", select("SELECT max(total) top, count(*) > 2 FROM items")).await;
    assert_eq!(top, json!([{"top": "300.00", "count(*) > 2": 1}]));
}

#[tokio::test]
async fn values_come_back_as_they_went_in() {
    let lists = [
        json!([3, "3", 2.5, true, null, [1, 23], {"a": 12}, "[1]", 0.300_000_000_000_000_04, u64::MAX]),
        json!([true, false, null]),
        json!([
            {"ok": true, "mixed": false, "deep": {"a": [1, {"b": null}]}, "a\"; DROP": "007", "small": {"a": 12}},
            {"ok": false, "mixed": 0, "deep": "{}", "a\"; DROP": "天气", "small": [1, 23]},
        ]),
    ];
    for items in &lists[1..] {
        assert_eq!(
            &ok("list", json!({"sql": "SELECT * FROM (SELECT * FROM items)", "items": items})).await,
            items
        );
    }
    // An object among plain items has columns of its own.
    let mut plain = lists[0].clone();
    plain[6] = Value::Null;
    assert_eq!(ok("list", json!({"sql": "SELECT value FROM items", "items": lists[0]})).await, plain);
}

#[tokio::test]
async fn only_reads_and_stays_within_limits() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("out.db");
    let endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r)";
    let cases = [
        (format!("ATTACH '{}' AS other", file.display()), "only one SELECT"),
        (format!("VACUUM INTO '{}'", file.display()), "only one SELECT"),
        ("PRAGMA database_list".into(), "only one SELECT"),
        ("SELECT * FROM pragma_database_list".into(), "only one SELECT"),
        ("DELETE FROM items RETURNING *".into(), "only one SELECT"),
        ("SELECT 1; SELECT 2".into(), "only one SELECT"),
        ("SELECT load_extension('x')".into(), "only one SELECT"),
        (String::new(), "empty"),
        ("SELECT :absent".into(), "`:absent` is not in `values`"),
        ("SELECT * FROM orders".into(), "items(who, price, n, paid, tags)"),
        ("SELECT sum(who) FROM items".into(), "cannot add `a`"),
        (format!("{endless} SELECT printf('%.9999c', 'x') FROM r"), "add a LIMIT"),
        (
            "WITH RECURSIVE r(s) AS (SELECT 'x' UNION ALL SELECT s || s FROM r) SELECT max(s) FROM r".into(),
            "too big",
        ),
        (format!("{endless} SELECT printf('%.999999c', 'x') || n FROM r ORDER BY n DESC"), "256 MiB"),
    ];
    for (sql, says) in cases {
        fails("list", orders(&sql), says).await;
    }
    assert!(!file.exists());
    fails("list", json!({"sql": "SELECT \"nmae\" FROM items", "items": [{"name": 1}]}), "items(name)").await;
    stops_when_cancelled("list", json!({"sql": format!("{endless} SELECT max(n) FROM r")})).await;
}

#[tokio::test]
async fn a_query_that_grows_while_it_is_compiled_is_stopped() {
    // The limit is on all of SQLite, so this must not share a process with other tests.
    if crate::kit::reran_with(&[]).await {
        return;
    }
    let nested = "SELECT n + n + n + n n FROM (".repeat(20) + "SELECT n FROM items" + &")".repeat(20);
    fails("list", orders(&nested), "256 MiB").await;
    assert_eq!(ok("list", orders("SELECT count(*) AS value FROM items")).await, json!([3]));
}

#[tokio::test]
async fn one_row_cannot_take_minutes_or_gigabytes() {
    let long =
        "WITH t(a, b) AS MATERIALIZED (SELECT printf('%.4000000c', 'x'), printf('%.900c', 'x') || 'y')";
    for call in ["instr(a, b)", "replace(a, b, '')", "trim(a, b)", "a LIKE '%' || b", "a GLOB '*' || b"] {
        fails("list", json!({"sql": format!("{long} SELECT {call} FROM t")}), "are too long").await;
    }
    let copies = vec!["upper(a)"; 1900].join(", ");
    fails("list", json!({"sql": format!("{long} SELECT {copies} FROM t")}), "too big").await;

    let sql = r#"SELECT instr('añb', 'b') AS at, replace(12, 2, 'x') AS swapped, trim('xax', 'x') AS bare,
                        'A_c' LIKE 'a!_%' ESCAPE '!' AS alike, 'ab' GLOB 'A*' AS globbed, instr(NULL, 'a') AS none,
                        json_array(json_patch('{"a":1}', '{"b":2}')) AS patched"#;
    let row = json!({"at": 3, "swapped": "1x", "bare": "a", "alike": 1, "globbed": 0, "none": null, "patched": [{"a": 1, "b": 2}]});
    assert_eq!(ok("list", json!({"sql": sql})).await, json!([row]));
}
