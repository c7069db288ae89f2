//! What each tool answers.

use std::sync::Arc;

use pae_core::{Context, Effect, ToolError, ToolErrorKind::Failed, async_trait};
use pae_tools::crm::{Crm, Customer, CustomerFilter, Part};
use serde_json::json;

use super::{CUSTOMERS, TWO_FILES, column, rows, shop};
use crate::kit::{Kit, assert_says};

#[tokio::test]
async fn finds_one_customer_however_they_are_named() {
    let kit = shop().await;
    let cases = [
        (
            "1",
            &[
                "zoe muller",
                "ZOË MÜLLER",
                "Zoe\u{308}",
                "Müller, Zoë",
                "ZOE@example.com",
                "kranich",
                "1",
                "#1",
            ][..],
        ),
        ("2", &["Ann", "ann bell", "Harbor Freight", "Bell Harbor"]),
        ("4", &["张伟", "张 伟", "青禾"]),
        ("5", &["章伟"]),
        ("6", &["oneil", "O’Neil"]),
    ];
    for (id, names) in cases {
        for name in names {
            assert_eq!(kit.ok("crm_find_customer", json!({"name": name})).await["customer_id"], id, "{name}");
        }
    }
    let zoe = kit.ok("crm_find_customer", json!({"name": 1})).await;
    assert_eq!(zoe["owner_name"], "Priya Raman");
    assert_eq!(zoe["extra"], json!({"postal_code": "01067", "seats": 120}));
}

#[tokio::test]
async fn several_or_no_matches_list_the_candidates() {
    let kit = shop().await;
    let cases = [
        ("bell", "Ann Bell (id 2, Harbor Freight Co, ann@example.com); Tom Bell (id 3, tom@example.com)"),
        ("Zoey Muler", "no customer matches `Zoey Muler`; similar: Zoë Müller (id 1"),
        ("Joan", "similar: Joanna O'Neil"),
        ("%", "no customer matches"),
        (" ", "`name` must have"),
    ];
    for (name, says) in cases {
        kit.fails("crm_find_customer", json!({"name": name}), Failed, says).await;
    }
    kit.fails("crm_orders", json!({"customer_id": 99}), Failed, "no customer has the id `99`").await;
}

#[tokio::test]
async fn orders_come_with_their_figures() {
    let kit = shop().await;
    let summary = json!({
        "customer_name": "Zoë Müller", "order_count": 3, "total_spent": 1234.8, "average_order": 411.6,
        "first_order_date": "2024-01-31", "last_order_date": "2025-02-01", "last_order_total": 0.2,
        "largest_order_total": 1234.5, "largest_order_date": "2024-03-02", "largest_order_id": "b",
    });
    assert_eq!(kit.ok("crm_order_summary", json!({"customer_id": "1"})).await, summary);
    assert_eq!(kit.ok("crm_order_summary", json!({"customer_id": 4})).await["total_spent"], 0);

    let orders = kit.ok("crm_orders", json!({"customer_id": 1, "year": 2024, "limit": 1})).await;
    let latest = json!({"order_id": "b", "date": "2024-03-02", "total": 1234.5, "extra": {"item": "robot"}});
    assert_eq!(
        orders,
        json!({"customer_name": "Zoë Müller", "order_count": 2, "total_spent": 1234.6, "orders": [latest]})
    );
    kit.fails("crm_orders", json!({"customer_id": 1, "from": "March"}), Failed, "YYYY-MM-DD").await;
}

#[tokio::test]
async fn customers_are_filtered_and_ranked() {
    let kit = shop().await;
    let cases = [
        (json!({"limit": 2}), 6, json!(["1", "3"])),
        (json!({"year": 2025, "limit": 3}), 6, json!(["3", "2", "1"])),
        (json!({"country": "the us", "sort": "name"}), 2, json!(["2", "3"])),
        (json!({"owner": "priya", "sort": "lowest_revenue", "city": ""}), 2, json!(["2", "1"])),
        (json!({"company": "harbor"}), 1, json!(["2"])),
    ];
    for (params, count, ids) in cases {
        let found = kit.ok("crm_customers", params.clone()).await;
        assert_eq!(
            (&found["customer_count"], column(&found["customers"], "customer_id")),
            (&json!(count), ids),
            "{params}"
        );
    }
    let nobody = kit.ok("crm_customers", json!({"country": "Deutschland"})).await;
    assert_says(nobody["hint"].as_str().unwrap(), "China, Germany");
}

#[tokio::test]
async fn revenue_is_filtered_and_grouped() {
    let kit = shop().await;
    let cases = [
        (json!({"group_by": "country"}), json!(1434.79), json!([1234.8, 199.99])),
        (json!({"group_by": "month", "from": "2025", "to": "2025-02"}), json!(100.19), json!([100.19])),
        (json!({"group_by": "year", "owner": "Raman"}), json!(1334.79), json!([1234.6, 100.19])),
        (json!({"from": "2025-12-31", "to": "2025-12-31"}), json!(100), json!([])),
    ];
    for (params, revenue, groups) in cases {
        let found = kit.ok("crm_revenue", params.clone()).await;
        assert_eq!((&found["revenue"], column(&found["groups"], "revenue")), (&revenue, groups), "{params}");
    }
}

#[tokio::test]
async fn currencies_are_never_added_together() {
    let orders = "id,customer,date,total\n1,1,2024-01-01,€5\n2,1,2024-01-02,USD 7\n3,1,2024-01-03,1 EUR\n";
    let kit = Kit::new(&[("c.csv", CUSTOMERS), ("o.csv", orders)], TWO_FILES).await;
    kit.fails("crm_revenue", json!({}), Failed, "choose one with `currency`").await;
    kit.fails("crm_order_summary", json!({"customer_id": 1}), Failed, "choose one with `currency`").await;
    assert_eq!(kit.ok("crm_revenue", json!({"currency": "eur"})).await["revenue"], 6);
    assert_eq!(kit.ok("crm_orders", json!({"customer_id": 1})).await["total_spent"], json!(null));
}

#[tokio::test]
async fn tickets_and_owners_belong_to_their_customers() {
    let kit = shop().await;
    let zoe = kit.ok("crm_tickets", json!({"customer_id": 1})).await;
    assert_eq!((column(&zoe["tickets"], "ticket_id"), &zoe["open_count"]), (json!(["t2", "t1"]), &json!(1)));
    let open = kit.ok("crm_tickets", json!({"open": true})).await;
    assert_eq!(column(&open["tickets"], "customer_name"), json!(["Zoë Müller"]));
    assert_eq!(kit.ok("crm_owner", json!({"customer_id": 2})).await["owner_email"], "priya@example.com");
    kit.fails("crm_owner", json!({"customer_id": 4}), Failed, "张伟 has no owner").await;
}

#[tokio::test]
async fn sql_reads_every_column_and_changes_nothing() {
    let kit = shop().await;
    assert_says(&kit.spec("crm_query").description, "orders(order_id, customer_id, date, total, item)");
    assert_eq!(
        rows(&kit, "SELECT sum(total) s FROM orders WHERE total < 1 AND customer_id = 1").await,
        json!([{"s": 0.3}])
    );
    assert_eq!(rows(&kit, "SELECT count(*) n FROM customers WHERE seats > 10").await, json!([{"n": 2}]));
    kit.fails("crm_query", json!({"sql": "DELETE FROM orders"}), Failed, "only one SELECT").await;
    assert_eq!(rows(&kit, "SELECT open FROM tickets WHERE ticket_id = 't2'").await, json!([{"open": true}]));
}

#[tokio::test]
async fn specs_follow_the_exports() {
    let kit = shop().await;
    let untrusted: Vec<_> = kit.names().into_iter().filter(|name| kit.spec(name).untrusted).collect();
    assert_eq!(untrusted, ["crm_tickets", "crm_notes", "crm_query"]);
    let writes: Vec<_> =
        kit.names().into_iter().filter(|name| kit.spec(name).effect != Effect::Read).collect();
    assert_eq!(writes, ["crm_add_note"]);
    assert_eq!(kit.spec("crm_add_note").content_params, ["text"]);
    assert_eq!(kit.spec("crm_query").code_params, ["sql"]);

    let kit = Kit::new(&[("c.csv", CUSTOMERS)], "[crm]\ncustomers = 'c.csv'").await;
    assert_eq!(kit.names(), ["crm_find_customer", "crm_customers", "crm_notes", "crm_add_note", "crm_query"]);
    assert!(!kit.spec("crm_query").untrusted);
    assert!(kit.spec("crm_customers").input_schema["properties"].get("year").is_none());
    assert_eq!(kit.ok("crm_customers", json!({})).await["customer_count"], 6);
}

#[tokio::test]
async fn another_crm_needs_only_its_customers() {
    struct Mine;

    #[async_trait]
    impl Crm for Mine {
        fn holds(&self, _: Part) -> bool {
            false
        }

        async fn customers(&self, _: &CustomerFilter, _: &Context) -> Result<Vec<Customer>, ToolError> {
            let mut customer = Customer::default();
            (customer.customer_id, customer.name) = ("x1".into(), "Élodie Marchand".into());
            Ok(vec![customer])
        }
    }

    let mut kit = Kit::with_files(&[]);
    kit.tools = pae_tools::crm::tools(Arc::new(Mine));
    assert_eq!(kit.names(), ["crm_find_customer", "crm_customers"]);
    assert_eq!(kit.ok("crm_find_customer", json!({"name": "elodie"})).await["customer_id"], "x1");
}
