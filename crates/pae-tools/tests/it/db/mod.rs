//! The database tools. What holds for both kinds of database is checked here, on SQLite, and again in `real`.

mod real;
mod sqlite;

use pae_core::{Effect, ToolErrorKind::Refused};
use serde_json::{Value, json};

use crate::kit::{Kit, assert_says};

/// The settings that the shared checks expect of `[db.shop]`.
const SETTINGS: &str = "write = true\nmax_rows = 5\nmax_bytes = 2000\n";
const TABLES: &str = "
    CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
    CREATE TABLE orders (id integer PRIMARY KEY, customer integer REFERENCES customers (id), state text);
    INSERT INTO customers VALUES (1, 'Ada'), (2, 'O''Brien');
    INSERT INTO orders VALUES (1, 1, 'open'), (2, 1, 'open'), (3, 2, 'paid');";
/// The numbers from 1, without end, as the table `n(i)`.
const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

async fn rows(kit: &Kit, sql: &str, values: Value) -> Value {
    kit.ok("shop_query", json!({"sql": sql, "values": values})).await["rows"].take()
}

async fn states(kit: &Kit) -> String {
    let orders = rows(kit, "SELECT state FROM orders ORDER BY id", json!({})).await;
    orders
        .as_array()
        .unwrap()
        .iter()
        .map(|order| order["state"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

async fn check_values_are_bound(kit: &Kit) {
    let sql = "SELECT o.id, c.id, ':who' AS text FROM orders o JOIN customers c ON c.id = o.customer \
               WHERE name = :who AND o.id > :least; -- :rest";
    let found = rows(kit, sql, json!({"who": "O'Brien", "least": 0})).await;
    assert_eq!(found, json!([{"id": 3, "id_2": 2, "text": ":who"}]));
    assert_eq!(rows(kit, sql, json!({"who": "' OR ''='", "least": 0})).await, json!([]));
    kit.fails("shop_query", json!({"sql": sql}), Refused, "`:who` is not in `values`").await;
    kit.fails("shop_query", json!({"sql": "SELECT nmae FROM customers"}), Refused, "nmae").await;
    assert_eq!(kit.spec("shop_query").code_params, ["sql"]);
}

async fn check_a_query_cannot_write(kit: &Kit, more: &[&str]) {
    let usual = [
        "UPDATE orders SET state = 'lost'",
        "DELETE FROM orders RETURNING id",
        "SELECT 1; DELETE FROM orders",
        "COMMIT; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM orders RETURNING id",
        "CREATE TABLE copy AS SELECT * FROM orders",
        "",
    ];
    for sql in usual.iter().chain(more) {
        kit.fails("shop_query", json!({"sql": sql}), Refused, "").await;
    }
    assert_eq!(states(kit).await, "open open paid");
    assert_eq!(kit.spec("shop_query").effect, Effect::Read);
}

async fn check_a_cut_result_says_so(kit: &Kit) {
    let query = async |sql: String, text: String| {
        let found = kit.ok("shop_query", json!({"sql": sql, "values": {"text": text}})).await;
        (found["rows"].as_array().unwrap().len(), found["truncated"] == true)
    };
    assert_eq!(query(format!("{ENDLESS} SELECT i FROM n LIMIT 5"), String::new()).await, (5, false));
    assert_eq!(kit.warnings(), "");
    assert_eq!(query(format!("{ENDLESS} SELECT i FROM n"), String::new()).await, (5, true));
    assert_says(&kit.warnings(), "shop_query: a result was cut at 5 rows or 2000 bytes");
    assert_eq!(query("SELECT :text FROM orders".into(), "x".repeat(900)).await, (2, true));
    assert_eq!(query("SELECT :text".into(), "x".repeat(3000)).await, (0, true));
}

async fn check_a_change_is_one_transaction(kit: &Kit) {
    let pay = "UPDATE orders SET state = :state WHERE customer = 1";
    let change = |sql: String, expected: u64| json!({"sql": sql, "values": {"state": "sent"}, "expect_rows": expected});
    for (sql, expected, says) in [
        (pay.to_owned(), 1, "rolled back: `expect_rows` is 1, but the statements affected 2"),
        (format!("{pay}; INSERT INTO orders VALUES (4, 99, 'open')"), 3, ""),
        (format!("{pay}; COMMIT; SELECT 1"), 0, "already one transaction"),
        (format!("{pay}; /* done */ END"), 0, "already one transaction"),
    ] {
        kit.fails("shop_execute", change(sql, expected), Refused, says).await;
        assert_eq!(states(kit).await, "open open paid");
    }
    let sql = format!("{pay}; SELECT 1 WHERE false; DELETE FROM orders WHERE id = 3 RETURNING state");
    let changed = kit.ok("shop_execute", change(sql, 3)).await;
    assert_eq!(changed, json!({"rows_affected": 3, "rows": [{"state": "paid"}], "truncated": false}));
    assert_eq!(states(kit).await, "sent sent");

    let many = format!("INSERT INTO customers {ENDLESS} SELECT i + 10, 'x' FROM n LIMIT 20 RETURNING id");
    let changed = kit.ok("shop_execute", change(many, 20)).await;
    assert_eq!((changed["rows"].as_array().unwrap().len(), &changed["truncated"]), (5, &json!(true)));
    assert_eq!(rows(kit, "SELECT count(*) AS n FROM customers", json!({})).await, json!([{"n": 22}]));
    assert_eq!(kit.spec("shop_execute").effect, Effect::Write);
}

async fn check_the_planner_is_told_of_the_tables(kit: &mut Kit, table: &str) {
    let description = &kit.spec("shop_query").description;
    assert_says(description, "name text not null, PRIMARY KEY (id));\norders(");
    assert_says(description, "FOREIGN KEY (customer) REFERENCES customers(id)");

    let sql: String =
        (0..120).map(|n| format!("CREATE TABLE wide_{n} (first_{n} text, second text);")).collect();
    kit.ok("shop_execute", json!({"sql": sql})).await;
    kit.load(table).await.unwrap();
    assert_eq!(kit.names(), ["shop_query", "shop_tables"]);
    let description = &kit.spec("shop_query").description;
    assert!(description.len() < 4500 && !description.contains("first_99"), "{description}");
    assert_says(description, "`shop_tables` describes");
    let found = kit.ok("shop_tables", json!({"search": "WIDE_99"})).await;
    let wide = json!({"name": "wide_99", "columns": ["first_99 text", "second text"], "keys": []});
    assert_eq!(found, json!({"tables": [wide], "more": []}));
    assert_eq!(kit.ok("shop_tables", json!({})).await["more"].as_array().unwrap().len(), 72);
}

async fn check_a_slow_statement_is_stopped(kit: &mut Kit, table: &str, says: &str) {
    kit.load(&format!("{table}write = true\ntimeout_ms = 50")).await.unwrap();
    let slow = format!("{ENDLESS} SELECT count(*) FROM n");
    kit.fails("shop_query", json!({"sql": slow}), Refused, says).await;
    kit.fails("shop_execute", json!({"sql": format!("DELETE FROM orders; {slow}")}), Refused, says).await;
    kit.load(table).await.unwrap();
    assert_eq!(states(kit).await, "open open paid");
}
