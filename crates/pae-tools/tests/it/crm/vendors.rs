//! One made-up year of sales, written in each vendor's layout and loaded from its paths alone. The expected figures are
//! added up here, in cents, from the records that the files were written from.

use serde_json::{Value, json};

use super::{TWO_FILES, column, rows};
use crate::kit::{Kit, assert_says};

/// First name, last name and company. Their numbers as people and as companies overlap, in another order.
const BUYERS: [(&str, &str, &str); 4] = [
    ("Zoë", "Müller", "Kranich GmbH"),
    ("Ann", "Bell", "Harbor Freight Co"),
    ("Tom", "Okafor", "Total"),
    ("Mei", "Tanaka", "Aoba KK"),
];

struct Buyer {
    person: usize,
    company_id: usize,
    first: &'static str,
    last: &'static str,
    name: String,
    email: String,
    company: &'static str,
}

fn buyer(index: usize) -> Buyer {
    let (first, last, company) = BUYERS[index];
    let (name, email) = (format!("{first} {last}"), format!("buyer{index}@example.com"));
    Buyer { person: index + 1, company_id: BUYERS.len() - index, first, last, name, email, company }
}

struct Sale {
    id: usize,
    buyer: Buyer,
    month: usize,
    day: usize,
    /// In cents.
    lines: Vec<usize>,
    /// Won, lost or open.
    outcome: usize,
}

impl Sale {
    fn cents(&self) -> usize {
        self.lines.iter().sum()
    }

    fn total(&self) -> String {
        amount(self.cents())
    }

    fn iso(&self) -> String {
        format!("2025-{:02}-{:02}", self.month, self.day)
    }

    fn us(&self) -> String {
        format!("{}/{}/2025", self.month, self.day)
    }

    fn stage(&self) -> &str {
        ["Closed Won", "Closed Lost", "Negotiation/Review"][self.outcome]
    }
}

fn sales() -> impl Iterator<Item = Sale> {
    (1..=30).map(|id| Sale {
        id,
        buyer: buyer(id % BUYERS.len()),
        month: id * 5 % 12 + 1,
        day: id * 11 % 28 + 1,
        lines: (0..=id % 3).map(|line| (id * 7919 + line * 104_729) % 250_000 + 99).collect(),
        outcome: [0, 1, 0, 2, 0][id % 5],
    })
}

fn amount(cents: usize) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

fn of_buyers(header: &str, row: impl Fn(Buyer) -> String) -> String {
    format!("{header}\n{}", (0..BUYERS.len()).map(|index| row(buyer(index)) + "\n").collect::<String>())
}

fn of_sales(header: &str, row: impl Fn(&Sale) -> String) -> String {
    format!("{header}\n{}", sales().map(|sale| row(&sale) + "\n").collect::<String>())
}

fn of_lines(header: &str, row: impl Fn(&Sale, usize) -> String) -> String {
    of_sales(header, |sale| (0..sale.lines.len()).map(|line| row(sale, line)).collect::<Vec<_>>().join("\n"))
}

fn figures(sales: impl Iterator<Item = Sale>) -> [f64; 3] {
    let (count, cents) = sales.fold((0, 0), |(count, cents), sale| (count + 1, cents + sale.cents()));
    [cents as f64 / 100.0, count as f64, ((cents * 2 + count) / (count * 2)) as f64 / 100.0]
}

/// Compares revenue, order count and average: overall, for a half year and for each buyer.
async fn agrees(kit: &Kit, counts: fn(&Sale) -> bool, called: fn(Buyer) -> String) {
    let found =
        |result: Value, sum| [sum, "order_count", "average_order"].map(|name| result[name].as_f64().unwrap());
    assert_eq!(found(kit.ok("crm_revenue", json!({})).await, "revenue"), figures(sales().filter(counts)));
    let half = figures(sales().filter(counts).filter(|sale| sale.month <= 6));
    assert_eq!(found(kit.ok("crm_revenue", json!({"to": "2025-06"})).await, "revenue"), half);
    assert_eq!(kit.ok("crm_customers", json!({})).await["customer_count"], BUYERS.len());
    for index in 0..BUYERS.len() {
        let id =
            kit.ok("crm_find_customer", json!({"name": called(buyer(index))})).await["customer_id"].take();
        let summary = kit.ok("crm_order_summary", json!({"customer_id": id})).await;
        let own = sales().filter(counts).filter(|sale| sale.buyer.person == index + 1);
        assert_eq!(found(summary, "total_spent"), figures(own), "buyer {index}");
    }
    assert!(!kit.warnings().contains("its customer is not"), "{}", kit.warnings());
}

fn won(sale: &Sale) -> bool {
    sale.outcome == 0
}

fn by_name(buyer: Buyer) -> String {
    buyer.name
}

fn by_company(buyer: Buyer) -> String {
    buyer.company.into()
}

async fn load(customers: &str, orders: &str) -> Kit {
    Kit::new(&[("c.csv", customers), ("o.csv", orders)], TWO_FILES).await
}

async fn load_flat(orders: &str) -> Kit {
    Kit::new(&[("o.csv", orders)], "[crm]\ncustomers = 'o.csv'\norders = './o.csv'").await
}

#[tokio::test]
async fn salesforce_data_export() {
    let accounts = of_buyers("Id,IsDeleted,Name,BillingCity,BillingCountry,AnnualRevenue,OwnerId", |b| {
        format!("0015g0000{},false,{},Oslo,Norway,900000,0055g00001", b.company_id, b.company)
    });
    let header = "Id,AccountId,Name,StageName,Amount,Probability,ExpectedRevenue,CloseDate,IsClosed,IsWon,\
                  CurrencyIsoCode,CreatedDate,ContactId";
    let deals = of_sales(header, |s| {
        // The flag decides, since a team may call a won stage anything.
        let stage = if won(s) { "Booked" } else { s.stage() };
        let (id, account, closed) = (s.id, s.buyer.company_id, s.outcome < 2);
        format!(
            "0065g{id},0015g0000{account},Renewal,{stage},{},50,7,{},{closed},{},USD,2024-01-02T09:00:00.000Z,0035g1",
            s.total(),
            s.iso(),
            won(s)
        )
    });
    agrees(&load(&accounts, &deals).await, won, by_company).await;
    // A report shows the first 15 characters of the ids that a data export has.
    let long = |text: &str| text.replace("0015g0000", "0015g000000000");
    agrees(&load(&long(&accounts).replace(",false,", "AAB,false,"), &long(&deals)).await, won, by_company)
        .await;
    agrees(&load_flat(&deals).await, won, |b| format!("0015g0000{}", b.company_id)).await;
}

#[tokio::test]
async fn salesforce_report() {
    const FOOTER: &str = "\n\n\"All of them\"\n\"Copyright (c) 2000-2026 salesforce.com, inc. All rights reserved.\"\n\
        \"Confidential Information - Do Not Distribute\"\n\"Generated By:  Priya Raman  1/2/2026 9:00 AM\"\n\"Acme\"\n";
    let accounts = of_buyers("Account Owner,Account Name,Type,Billing State/Province", |b| {
        format!("Priya Raman,{},Customer,OR", b.company)
    });
    let header = "Opportunity Owner,Account Name,Opportunity Name,Stage,Fiscal Period,Expected Revenue Currency,\
                  Expected Revenue,Amount Currency,Amount,Close Date,Created Date";
    let deals = of_sales(header, |s| {
        format!(
            "Priya Raman,{},Renewal,{},Q1-2025,EUR,5,USD,{},{},1/2/2024",
            s.buyer.company,
            s.stage(),
            s.total(),
            s.us()
        )
    });
    let kit = load(&(accounts + FOOTER), &format!("{deals}{FOOTER}")).await;
    agrees(&kit, won, by_company).await;
    assert_eq!(kit.ok("crm_revenue", json!({})).await["currency"], "USD");
    agrees(&load_flat(&(deals + FOOTER)).await, won, by_company).await;
}

#[tokio::test]
async fn salesforce_report_grouped_by_stage() {
    let mut report =
        ",Opportunities,,,\n,As of 2026-01-02 09:00:00,,,\n,Stage  ↑,Account Name,Amount,Close Date\n"
            .to_owned();
    for outcome in [1, 0, 2] {
        let group: Vec<_> = sales().filter(|sale| sale.outcome == outcome).collect();
        for (nth, s) in group.iter().enumerate() {
            report += &format!(
                ",{},{},${},{}\n",
                if nth == 0 { s.stage() } else { "" },
                s.buyer.company,
                s.total(),
                s.us()
            );
        }
        report += &format!(
            ",Subtotal,Sum,${},\n,,Count,{},\n",
            amount(group.iter().map(Sale::cents).sum()),
            group.len()
        );
    }
    report += &format!(",Total,Sum,${},\n,,Count,30,\n", amount(sales().map(|sale| sale.cents()).sum()));
    agrees(&load_flat(&report).await, won, by_company).await;
}

#[tokio::test]
async fn hubspot() {
    let contacts =
        of_buyers("Record ID,First Name,Last Name,Email,Contact owner,Associated Company,Create Date", |b| {
            format!(
                "{},{},{},{},Priya Raman,{},2024-01-02 09:00",
                b.person, b.first, b.last, b.email, b.company
            )
        });
    let companies =
        of_buyers("Record ID,Company name,Company owner,City,Country/Region,Associated Contact", |b| {
            format!("{},{},Priya Raman,Oslo,Norway,{} ({})", b.company_id, b.company, b.name, b.email)
        });
    let header = "Record ID,Deal Name,Deal Stage,Create Date,Close Date,Deal owner,Amount,Associated Contact,\
                  Associated Company,Associated Contact IDs,Associated Company IDs";
    let deals = of_sales(header, |s| {
        let Buyer { name, email, company, person, company_id, .. } = &s.buyer;
        let stage = ["Closed won", "Closed lost", "Contract sent"][s.outcome];
        format!(
            "66{},Renewal,{stage},2024-01-02 09:00,{} 17:30,Priya Raman,{},{name} ({email}),{company},{person};99,{company_id}",
            s.id,
            s.iso(),
            s.total()
        )
    });
    agrees(&load(&contacts, &deals).await, won, by_name).await;
    agrees(&load(&companies, &deals).await, won, by_company).await;
    agrees(
        &load(&contacts, &deals.replace("IDs", "Other").replace("Associated Company", "X")).await,
        won,
        by_name,
    )
    .await;

    let kit = load(&contacts, &deals.replace("Associated", "Unrelated")).await;
    assert_eq!(kit.ok("crm_revenue", json!({})).await["revenue"], figures(sales().filter(won))[0]);
    assert_says(&kit.warnings(), "`orders.customer_id` in [crm.columns]");
}

#[tokio::test]
async fn pipedrive() {
    let header = "Organization - Name,Person - ID,Person - Name,Person - Email - Work,Person - Owner";
    let people =
        of_buyers(header, |b| format!("{},{},{},{},Priya Raman", b.company, b.person, b.name, b.email));
    let companies = of_buyers("Organization - ID,Organization - Name,Organization - Address", |b| {
        format!("{},{},1 Main St", b.company_id, b.company)
    });
    let header = "Deal - ID,Deal - Title,Deal - Weighted value,Deal - Value,Deal - Currency of Value,Deal - Stage,\
                  Deal - Status,Deal - Expected close date,Deal - Won time,Deal - Organization,Deal - Organization ID,\
                  Deal - Contact person,Deal - Contact person ID";
    let deals = of_sales(header, |s| {
        let Buyer { name, company, person, company_id, .. } = &s.buyer;
        let (status, time) =
            (["Won", "Lost", "Open"][s.outcome], if won(s) { s.iso() + " 10:00:00" } else { String::new() });
        format!(
            "{},Renewal,1,{},EUR,Proposal Made,{status},2026-01-01,{time},{company},{company_id},{name},{person}",
            s.id,
            s.total()
        )
    });
    agrees(&load(&people, &deals).await, won, by_name).await;
    agrees(&load(&companies, &deals).await, won, by_company).await;
    agrees(&load_flat(&deals).await, won, by_name).await;
    let bare = |text: &str| text.replace("Deal - ", "").replace("Organization - ", "");
    agrees(&load(&bare(&companies), &bare(&deals)).await, won, by_company).await;
}

#[tokio::test]
async fn shopify() {
    let header = "Customer ID,First Name,Last Name,Email,Default Address Company,Default Address Country Code,Phone,Total Spent";
    let customers = of_buyers(header, |b| {
        format!("'810{},{},{},{},,NO,'+4712345678,0.00", b.person, b.first, b.last, b.email)
    });
    let header = "Name,Email,Financial Status,Paid at,Fulfillment Status,Currency,Subtotal,Total,Created at,\
                  Lineitem quantity,Lineitem name,Lineitem price,Billing Name,Billing Country,Id";
    let orders = of_lines(header, |s, line| {
        let (id, email, price) = (s.id + 1000, &s.buyer.email, amount(s.lines[line]));
        let (created, status) = (s.iso() + " 14:03:11 -0500", if s.id == 7 { "refunded" } else { "paid" });
        match line {
            0 => format!(
                "#{id},{email},{status},{created},fulfilled,USD,1.00,{},{created},1,Kettle,{price},{},NO,55{id}",
                s.total(),
                s.buyer.name
            ),
            1 => format!("#{id},{email},,,,,,,{created},1,Cup,{price},,,"),
            _ => format!("#{id},,,,,,,,,1,Lid,{price},,,"),
        }
    });
    for kit in [load(&customers, &orders).await, load_flat(&orders).await] {
        agrees(&kit, |_| true, by_name).await;
        assert_eq!(
            kit.ok("crm_revenue", json!({"country": "NO", "order_status": "paid"})).await["order_count"],
            29
        );
        assert_says(&kit.warnings(), "though it may be none: refunded (1); `revenue_stages");
        assert!(!kit.warnings().contains("has no"), "{}", kit.warnings());
    }
    let files = [("c.csv", &*customers), ("o.csv", &orders)];
    let kit = Kit::new(&files, &format!("{TWO_FILES}revenue_stages = ['Paid']")).await;
    agrees(&kit, |sale| sale.id != 7, by_name).await;
    assert_eq!(kit.ok("crm_find_customer", json!({"name": "Ann"})).await["customer_id"], "8102");
}

#[tokio::test]
async fn superstore() {
    let header = "Row ID,Order ID,Order Date,Ship Date,Customer ID,Customer Name,Segment,Country,City,Product Name,Sales,Quantity";
    let orders = of_lines(header, |s, line| {
        let (Buyer { person, name, .. }, city) = (&s.buyer, ["Salem", "Boise"][s.id % 3 / 2]);
        format!(
            "{}{line},CA-2025-{0},{},12/31/2025,CG-{person},{name},Consumer,United States,{city},Chair\u{a0}{line},{},2",
            s.id,
            s.us(),
            amount(s.lines[line])
        )
    });
    let mut kit = Kit::with_files(&[]);
    kit.write("o.csv", encoding_rs::WINDOWS_1252.encode(&orders).0);
    kit.load("[crm]\norders = 'o.csv'").await.unwrap();
    agrees(&kit, |_| true, by_name).await;
    assert_eq!(kit.ok("crm_find_customer", json!({"name": "CG-1"})).await["name"], "Zoë Müller");
    assert_says(&kit.warnings(), "its customer has another city");
    assert_says(&kit.warnings(), "set `encoding` in [crm], or it is read as windows-1252");
    assert_says(&kit.spec("crm_query").description, "orders(order_id, customer_id, date, total, ship_date,");
    assert_eq!(column(&rows(&kit, "SELECT sum(quantity) n FROM order_lines").await, "n"), json!([120]));
    assert!(kit.call("crm_query", json!({"sql": "SELECT sum(quantity) FROM orders"})).await.is_err());
}
