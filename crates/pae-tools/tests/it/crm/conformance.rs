//! The tools against plain SQL, on the Chinook sample store. The SQL side shares no code with the import, and adds
//! whole cents.

use std::path::Path;

use rusqlite::{Connection, params_from_iter};
use serde_json::{Value, json};

use crate::kit::Kit;

fn reference(folder: &Path) -> Connection {
    let sql = Connection::open_in_memory().unwrap();
    for table in ["Customer", "Invoice", "Employee"] {
        let mut reader = csv::Reader::from_path(folder.join(format!("{table}.csv"))).unwrap();
        let columns: Vec<_> = reader.headers().unwrap().iter().map(str::to_owned).collect();
        sql.execute(&format!("CREATE TABLE {table} ({})", columns.join(",")), []).unwrap();
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns.len()].join(","));
        for record in reader.records() {
            sql.execute(&insert, params_from_iter(&record.unwrap())).unwrap();
        }
    }
    let view = "CREATE VIEW sale AS
        SELECT CustomerId, c.FirstName || ' ' || c.LastName AS customer, c.Email, c.Country AS country,
               e.FirstName || ' ' || e.LastName AS owner, CAST(replace(Total, '.', '') AS INTEGER) AS cents,
               substr(InvoiceDate, 1, 10) AS day, substr(InvoiceDate, 1, 7) AS month, substr(InvoiceDate, 1, 4) AS year
        FROM Invoice JOIN Customer c USING (CustomerId) JOIN Employee e ON EmployeeId = SupportRepId";
    sql.execute(view, []).unwrap();
    sql
}

/// The rows of a query whose one column is JSON.
fn select(sql: &Connection, query: &str) -> Vec<Value> {
    let mut statement = sql.prepare(query).unwrap();
    let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|row| serde_json::from_str(&row.unwrap()).unwrap()).collect()
}

/// An amount as it is printed, in cents. Any noise in it fails to parse or to compare.
fn cents(amount: &Value) -> Value {
    let text = amount.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    format!("{whole}{fraction:0<2}").parse::<i64>().unwrap().into()
}

#[tokio::test]
#[ignore = "needs the Chinook data under the folder that PAE_DATA names"]
async fn chinook_agrees_with_sql() {
    let folder =
        std::path::absolute(std::env::var("PAE_DATA").expect("PAE_DATA is not set")).unwrap().join("chinook");
    let sql = reference(&folder);
    let files = [("customers", "Customer"), ("orders", "Invoice"), ("owners", "Employee")];
    let config = files.map(|(key, file)| format!("{key} = '{}.csv'\n", folder.join(file).display())).concat();
    let kit = Kit::new(&[], &format!("[crm]\n{config}")).await;

    let all = kit.ok("crm_revenue", json!({})).await;
    assert_eq!((&all["revenue"], &all["order_count"]), (&json!(2328.6), &json!(412)));
    assert_eq!(super::rows(&kit, "SELECT sum(total) s FROM orders").await[0]["s"], 2328.6);

    let listed = kit.ok("crm_customers", json!({})).await["customers"].take();
    let customers = select(
        &sql,
        "SELECT json_array(CustomerId, customer, Email, owner, count(*), sum(cents), max(cents), min(day), max(day))
         FROM sale GROUP BY CustomerId ORDER BY sum(cents) DESC",
    );
    assert_eq!((customers.len(), listed.as_array().unwrap().len()), (59, 59));
    for (rank, expected) in customers.iter().enumerate() {
        let by_name = kit.ok("crm_find_customer", json!({"name": expected[1]})).await;
        let by_email = kit.ok("crm_find_customer", json!({"name": expected[2]})).await;
        let id = json!({"customer_id": by_name["customer_id"]});
        let (summary, orders) =
            (kit.ok("crm_order_summary", id.clone()).await, kit.ok("crm_orders", id.clone()).await);
        let found = json!([
            by_name["customer_id"],
            by_email["name"],
            by_name["email"],
            kit.ok("crm_owner", id).await["owner_name"],
            orders["orders"].as_array().unwrap().len(),
            cents(&summary["total_spent"]),
            cents(&summary["largest_order_total"]),
            summary["first_order_date"],
            summary["last_order_date"],
        ]);
        assert_eq!(&found, expected);
        assert_eq!(cents(&listed[rank]["revenue"]), expected[5]);
    }

    let mut groups = 0;
    for by in ["country", "owner", "year", "month"] {
        let query = format!(
            "SELECT json_array({by}, sum(cents), count(*), count(DISTINCT CustomerId)) FROM sale GROUP BY {by}"
        );
        let (expected, found) = (select(&sql, &query), kit.ok("crm_revenue", json!({"group_by": by})).await);
        assert_eq!(found["groups"].as_array().unwrap().len(), expected.len());
        for group in found["groups"].as_array().unwrap() {
            let name = &group["name"];
            assert!(
                expected.contains(&json!([
                    name,
                    cents(&group["revenue"]),
                    group["order_count"],
                    group["buyer_count"]
                ])),
                "{group}"
            );
            let filter = if matches!(by, "year" | "month") {
                json!({"from": name, "to": name})
            } else {
                json!({by: name})
            };
            assert_eq!(kit.ok("crm_revenue", filter).await["revenue"], group["revenue"]);
            groups += 1;
        }
    }
    assert_eq!(kit.warnings(), "");
    println!("chinook: {} customers and {groups} groups of revenue agree with SQL", customers.len());
}
