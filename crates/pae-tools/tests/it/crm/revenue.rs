//! What counts as an order, and for how much.

use pae_core::ToolErrorKind::Failed;
use serde_json::{Value, json};

use super::{CUSTOMERS, TWO_FILES, column, load, rows};
use crate::kit::{Kit, assert_says};

/// Checks the overall revenue and order count.
async fn check(orders: &str, settings: &str, revenue: f64, count: u64) -> Kit {
    let kit = load(orders, settings).await.unwrap_or_else(|error| panic!("{orders}: {error}"));
    let found = kit.ok("crm_revenue", json!({})).await;
    assert_eq!(
        (found["revenue"].as_f64(), found["order_count"].as_u64()),
        (Some(revenue), Some(count)),
        "{orders}"
    );
    kit
}

fn deals(title: &str, [won, lost, open]: [&str; 3]) -> String {
    format!(
        "id,customer,date,amount,{title}\n1,1,2024-01-01,1000,{won}\n2,1,2024-01-02,50000,{lost}\n3,2,,7000,{open}\n"
    )
}

#[tokio::test]
async fn only_won_deals_are_revenue() {
    let cases = [
        ("StageName", ["Closed Won", "Closed Lost", "Prospecting"]),
        ("Stage", ["6 - Closed/Won", "Not won", ""]),
        ("deal_stage", ["closedwon", "closedlost", "appointmentscheduled"]),
        ("Status", ["won", "lost", "open"]),
        ("Ergebnis", ["Gewonnen", "Verloren", "Angebot"]),
        ("销售阶段", ["赢单", "输单", "谈判"]),
        ("IsWon", ["TRUE", "FALSE", "FALSE"]),
    ];
    for (title, stages) in cases {
        let kit = check(&deals(title, stages), "", 1000.0, 1).await;
        assert_says(&kit.warnings(), "o.csv, line 3 and 1 more: left out of orders and revenue by stage");
    }
    let kit = check(&deals("Stage", cases[0].1), "", 1000.0, 1).await;
    let summary = kit.ok("crm_order_summary", json!({"customer_id": 1})).await;
    assert_eq!(summary["total_spent"], 1000);
    assert_says(
        summary["left_out"].as_str().unwrap(),
        "Closed Lost (1, worth 50000), Prospecting (1, worth 7000)",
    );
    assert_eq!(kit.ok("crm_revenue", json!({"order_status": "closed lost"})).await["revenue"], 50000);
    assert_eq!(
        kit.ok("crm_orders", json!({"customer_id": 1, "order_status": "Closed Lost"})).await["total_spent"],
        50000
    );
    assert_eq!(rows(&kit, "SELECT stage FROM orders").await, json!([{"stage": "Closed Won"}]));
    assert_eq!(
        column(&rows(&kit, "SELECT total FROM excluded_orders").await, "total"),
        json!([50000.0, 7000.0])
    );
}

#[tokio::test]
async fn stages_that_are_not_understood_name_their_setting() {
    let own = deals("Stage", ["Signed", "Dead", "Talking"]);
    assert_says(
        &check(&own, "", 58000.0, 3).await.warnings(),
        "may be none: Dead (1), Signed (1), Talking (1); `revenue_stages",
    );
    check(&own, "revenue_stages = ['signed']", 1000.0, 1).await;
    assert_says(&check(&own.replace("Dead", "Lost"), "", 0.0, 0).await.warnings(), "Signed (1, worth 1000)");
    check(&deals("Stage", ["Delivered", "Shipped", "Open"]), "", 58000.0, 3).await;
    check(&deals("Status", ["paid", "lost", "open"]), "", 58000.0, 3).await;
    check(&deals("Stage", ["Won", "Lost", "Open"]), "columns.orders.stage = ''", 58000.0, 3).await;
}

#[tokio::test]
async fn deals_without_a_stage_go_by_their_won_time_or_warn() {
    let deals =
        "Deal - Title,Deal - Organization,Deal - Value,Deal - Won time\nA,1,1000,2024-01-01\nB,2,50000,\n";
    assert_says(&check(deals, "", 1000.0, 1).await.warnings(), "not won (1, worth 50000)");
    let deals = deals.replace("Won time", "Expected close date");
    assert_says(&check(&deals, "", 51000.0, 2).await.warnings(), "no column says which deals were won");
    assert!(!check(&deals, "columns.orders.stage = ''", 51000.0, 2).await.warnings().contains("were won"));
}

#[tokio::test]
async fn deleted_rows_and_other_tables_are_no_orders() {
    let orders = "id,customer,date,amount,IsDeleted\n1,1,2024-01-01,5,false\n2,1,2024-01-02,7,true\n\
                  Person,Region,,,\nAnna,West,,,\n";
    let warnings = check(orders, "", 5.0, 1).await.warnings();
    assert_says(&warnings, "line 3: left out, as it is marked as deleted");
    assert_says(&warnings, "line 4 and 1 more: left out as a footer");
}

#[tokio::test]
async fn a_converted_amount_is_not_in_its_deals_currency() {
    let orders = |titles: &str| {
        format!("id,customer,date,{titles}\n1,1,2024-01-01,5,USD,USD\n2,1,2024-01-02,7,JPY,USD\n")
    };
    check(&orders("Amount in company currency,Currency,Other"), "", 12.0, 2).await;
    let kit =
        check(&orders("Amount (converted),Opportunity Currency,Amount (converted) Currency"), "", 12.0, 2)
            .await;
    assert_eq!(kit.ok("crm_revenue", json!({})).await["currency"], "USD");

    let named = orders("Amount,Currency of Amount,Other").replace("USD", "US Dollar").replace("JPY", "Yen");
    load(named, "")
        .await
        .unwrap()
        .fails("crm_revenue", json!({}), Failed, "choose one with `currency`")
        .await;
}

#[tokio::test]
async fn advice_on_the_amount_works() {
    let priced =
        "InvoiceNo,CustomerID,InvoiceDate,Quantity,UnitPrice\n7,1,2024-01-01,6,2.55\n7,1,2024-01-01,6,2.55\n";
    assert_says(&load(priced, "").await.err().unwrap(), "a unit price, also `orders.quantity`");
    let settings = "columns.orders = { total = 'UnitPrice', quantity = 'Quantity' }";
    check(priced, settings, 30.6, 1).await;
    assert_says(&load(priced.replace(",6,", ",six,"), settings).await.err().unwrap(), "line 2: `six` is not");

    let both = "customer,date,Amount,Revenue\n1,2024-01-01,2,50\n";
    assert_says(&check(both, "", 2.0, 1).await.warnings(), "`Amount`, not `Revenue`; `orders.total`");
    assert_eq!(check(both, "columns.orders.total = 'Revenue'", 50.0, 1).await.warnings(), "");
}

#[tokio::test]
async fn lines_without_an_id_are_one_deal_or_a_warning() {
    let report = "Opportunity Name,Account Name,Stage,Close Date,Amount,Role\nRenewal,1,Won,2024-01-01,50,Buyer\n\
                  Renewal,1,Won,2024-01-01,50,User\nRenewal,1,Won,2025-01-01,50,Buyer\n";
    assert_says(&check(report, "", 100.0, 2).await.warnings(), "was counted once");

    let lines = "Bon,customer,date,total\n7,1,2024-01-01,200\n7,1,2024-01-01,40\n";
    assert_says(&check(lines, "", 240.0, 2).await.warnings(), "line 3: it has the customer and date of");
    assert_eq!(check(lines, "columns.orders.order_id = 'Bon'", 240.0, 1).await.warnings(), "");
    assert_eq!(check(lines, "columns.orders.order_id = ''", 240.0, 2).await.warnings(), "");
}

#[tokio::test]
async fn in_a_flat_file_each_order_has_its_own_place() {
    let orders = "order id,customer,date,state,sales,stage\n1,Ann,2024-01-01,Ohio,1,Won\n2,Ann,2024-01-02,Utah,20,Lost\n\
                  3,Ann,2024-01-03,Utah,300,Won\n3,Ann,2024-01-03,Utah,4000,Won\n4,Tom,2024-01-04,Ohio,50000,Won\n";
    let kit = Kit::new(&[("o.csv", orders)], "[crm]\norders = 'o.csv'").await;
    let groups = &kit.ok("crm_revenue", json!({"group_by": "state"})).await["groups"];
    assert_eq!(
        [column(groups, "name"), column(groups, "revenue")],
        [json!(["Ohio", "Utah"]), json!([50001, 4300])]
    );
    let buyers = &kit.ok("crm_customers", json!({"state": "utah"})).await["customers"];
    assert_eq!([column(buyers, "name"), column(buyers, "revenue")], [json!(["Ann"]), json!([4300])]);
    assert_eq!(kit.ok("crm_revenue", json!({"state": "Utah", "order_status": "lost"})).await["revenue"], 20);
}

#[tokio::test]
async fn a_total_is_no_order() {
    let orders = "id,customer,date,total,currency\nW-1,1,2024-01-01,200.40,EUR\nW-2,2,2024-01-02,800,EUR\n";
    let totals = [
        "Gesamtsumme,,,1000.40,",
        "汇总,,,1000.40,",
        "Grand Totals (2 records),,,1000.40,",
        "Total,,,1000.40,EUR",
        ",,,1000.40,",
        ",Yhteensä,,1000,EUR",
        ",,Razem,1000.40,",
        "Total,,,12345,EUR",
        "Σύνολο,,,1000.40,\nΜέσος,,,500.20,",
    ];
    for total in totals {
        let kit = check(&format!("{orders}{total}\n"), "", 1000.4, 2).await;
        assert_says(&kit.warnings(), "left out as a row of totals");
        let flat = Kit::new(&[("o.csv", &format!("{orders}{total}\n"))], "[crm]\norders = 'o.csv'").await;
        assert_eq!(flat.ok("crm_customers", json!({})).await["customer_count"], 2, "{total}");
    }
    let above = orders.replacen("\n", "\n,,,1000.40,EUR\n", 1);
    assert_says(&check(&above, "", 1000.4, 2).await.warnings(), "line 2: left out as a row of totals");
    let subtotals = ",,,1000.40,\nW-3,3,2024-01-03,5,EUR\n,3,,5,\n,,,1005.40,\n";
    check(&format!("{orders}{subtotals}"), "", 1005.4, 3).await;
    // Orders that only look like one.
    for order in ["W-3,3,,1000.40,EUR", "W-3,77,,1000.40,EUR", "W-3,,2024-01-03,1000.40,EUR"] {
        check(&format!("{orders}{order}\n"), "", 2000.8, 3).await;
    }
    assert_says(
        &check(&format!("{orders},,,55,EUR\n"), "", 1055.4, 3).await.warnings(),
        "line 4: an order has no date",
    );
}

#[tokio::test]
async fn a_column_of_currency_codes_is_a_currency() {
    for title in ["CurrencyIsoCode", "Amount Currency", "Valuutta"] {
        let orders = format!(
            "id,customer,date,amount,{title}\n1,1,2024-01-01,1000,USD\n2,1,2024-01-02,150000,JPY\n,,,1000,USD\n,,,150000,JPY\n"
        );
        let kit = load(orders, "").await.unwrap();
        kit.fails("crm_revenue", json!({}), Failed, "choose one with `currency`").await;
        assert_eq!(kit.ok("crm_revenue", json!({"currency": "JPY"})).await["revenue"], 150_000);
        rows(&kit, "SELECT sum(total) FROM orders").await;
        assert_says(&kit.warnings(), "a query used `total` without `currency`");
    }
    for (title, other, values) in
        [("Amount", "Item", ["Pen", "Cup"]), ("Amount (USD)", "Paid in", ["USD", "JPY"])]
    {
        let [one, two] = values;
        check(
            &format!("customer,date,{title},{other}\n1,2024-01-01,1,{one}\n1,2024-01-01,2,{two}\n"),
            "",
            3.0,
            2,
        )
        .await;
    }
}

#[tokio::test]
async fn rows_that_share_an_id_are_one_order() {
    let lines = |title: &str, second: &str| {
        format!("order id,customer,date,{title}\nW-1,1,2024-01-01,200\nW-2,2,2024-01-02,5\n{second}\n")
    };
    let kit = check(&lines("total", "W-1,1,2024-01-01,40"), "", 245.0, 2).await;
    assert_eq!(
        column(&kit.ok("crm_orders", json!({"customer_id": 1})).await["orders"], "total"),
        json!([240])
    );
    assert_eq!(kit.warnings(), "");
    check(&lines("total", "W-1,1,2024-01-01,"), "", 205.0, 2).await;
    assert_says(
        &check(&lines("Sales", "W-1,1,2024-01-01,"), "", 205.0, 2).await.warnings(),
        "line 4: a line of an order has no",
    );
    check(&lines("total", "W-1,,,40"), "", 245.0, 2).await;
    assert_says(
        &check(&lines("total", "W-1,3,2024-05-01,40"), "", 245.0, 3).await.warnings(),
        "also another customer's",
    );

    let alike = "W-1,1,2024-01-01,200";
    assert_says(
        &load(lines("total", alike), "").await.err().unwrap(),
        "line 2: rows of this order have the same amount",
    );
    check(&lines("total", alike), "repeated_amounts = 'add'", 405.0, 2).await;
    check(&lines("total", alike), "repeated_amounts = 'once'", 205.0, 2).await;
    check(&lines("Sales", alike), "", 405.0, 2).await;
    assert_says(&check(&lines("Order Total", alike), "", 205.0, 2).await.warnings(), "was counted once");

    let rounded = lines("total", "W-1,3,2024-05-01,40").replace("W-1", "5.51E+12");
    assert_says(&load(&rounded, "").await.err().unwrap(), "a spreadsheet has rounded the ids");
    check(&rounded, "columns.orders.order_id = ''", 245.0, 3).await;
}

#[tokio::test]
async fn a_unit_in_the_header_counts() {
    let cases = [
        ("金额（万元）", 15_000.0),
        ("金额/亿元", 150_000_000.0),
        ("Betrag (TEUR)", 1500.0),
        ("Umsatz in Tsd. €", 1500.0),
        ("Amount ($M)", 1_500_000.0),
        ("Sales (USD '000)", 1500.0),
        ("amount_cents", 0.015),
        ("Amount USD", 1.5),
        ("Betrag (m. MwSt)", 1.5),
        ("Total (net)", 1.5),
    ];
    for (title, revenue) in cases {
        let kit = check(&format!("customer,date,{title}\n1,2024-01-01,1.5\n"), "", revenue, 1).await;
        assert_eq!(kit.warnings().contains("`scale` in [crm]"), revenue != 1.5, "{title}");
    }
    check("customer,date,total\n,,TEUR\n1,2024-01-01,1.5\n", "", 1500.0, 1).await;
    check("customer,date,Amount USD\n1,2024-01-01,１０００.50\n", "", 1000.5, 1).await;
    check("customer,date,Amount (M)\n1,2024-01-01,1.5\n", "scale = 1000", 1500.0, 1).await;
}

#[tokio::test]
async fn a_setting_holds_for_every_column_and_file() {
    let kit =
        check("customer;date;total;units;weight\n1;2024-01-01;1.200;1.200;2,5\n", "decimal = ','", 1200.0, 1)
            .await;
    assert_eq!(rows(&kit, "SELECT units, weight FROM orders").await, json!([{"units": 1200, "weight": 2.5}]));

    let mut kit = Kit::with_files(&[("c.csv", "id,name\n1,Müller\n")]);
    kit.write("o.csv", b"customer,date,total,rep\nM\xfcller,2024-01-01,5,M\xfcller\n");
    kit.load(&format!("{TWO_FILES}encoding = 'windows-1252'")).await.unwrap();
    let names = rows(&kit, "SELECT name, rep FROM orders JOIN customers USING (customer_id)").await;
    assert_eq!((names, kit.warnings()), (json!([{"name": "Müller", "rep": "Müller"}]), String::new()));
}

async fn customers(list: &str, settings: &str) -> Result<Value, String> {
    let mut kit = Kit::with_files(&[("c.csv", list)]);
    kit.load(&format!("[crm]\ncustomers = 'c.csv'\n{settings}")).await?;
    Ok(column(&rows(&kit, "SELECT name FROM customers").await, "name"))
}

#[tokio::test]
async fn a_footer_is_no_customer() {
    let footers =
        ["Confidential,,", "Exported on 2024-04-01,,", "Exported:,2024-04-01,", "Total,2,", "共 2 条记录,,"];
    for footer in footers {
        let list = format!("id,name,city\n1,Ann,Oslo\n2,Total,\n{footer}\n");
        assert_eq!(customers(&list, "").await, Ok(json!(["Ann", "Total"])), "{footer}");
    }
    let list = "name,email,city\nAnn Bell,,\nTom de la Mare,,\nReport generated 2024-04-01,,\n";
    assert_eq!(customers(list, "").await, Ok(json!(["Ann Bell", "Tom de la Mare"])));
}

#[tokio::test]
async fn advice_on_a_repeated_id_works() {
    let list = "id,name\n1,Ann\n1,Ann\n1,Tom\n";
    assert_says(&customers(list, "").await.unwrap_err(), "line 4: the id `1` is also that of Ann");
    assert_eq!(customers(list, "columns.customers.customer_id = ''").await, Ok(json!(["Ann", "Tom"])));

    let tickets = "id,customer,subject,status\n1,1,Late,Abgeschlossen\n1,2,Broken,Offen\n";
    let mut kit = Kit::with_files(&[("c.csv", CUSTOMERS), ("t.csv", tickets)]);
    let config = "[crm]\ncustomers = 'c.csv'\ntickets = 't.csv'\n";
    assert_says(&kit.load(config).await.unwrap_err(), "(\"\" for none) with `tickets.ticket_id`");
    kit.load(&format!("{config}columns.tickets.ticket_id = ''")).await.unwrap();
    assert_eq!(
        column(&kit.ok("crm_tickets", json!({"open": true})).await["tickets"], "subject"),
        json!(["Broken"])
    );
}

#[tokio::test]
async fn the_tools_say_how_each_file_was_read() {
    let orders = "Opportunity ID,Account,Close Date,Amount,Stage,Amount Currency\n\
                  a,1,2024-01-01,5,Won,USD\na,1,2024-01-01,6,Won,USD\nb,2,2024-01-01,7,Lost,JPY\nTotal,,,18,,\n";
    let kit = load(orders, "").await.unwrap();
    expect_test::expect![[r#"
        orders: o.csv, header on line 1
        columns: order_id = `Opportunity ID`, customer_id = `Account`, date = `Close Date`, total = `Amount`, currency = `Amount Currency`, stage = `Stage`
        rows of data: 3; orders kept: 1
        rows that share an id are one order; the table order_lines has each row
        currencies: USD (1)
        counted as revenue: Won (1)
        line 5: left out as a row of totals
        line 4: left out of orders and revenue by stage: Lost (1, worth 7 JPY); `revenue_stages = ["…"]` in [crm] lists those that count"#]].assert_eq(&kit.spec("crm_query").setup_notes[1]);
}
