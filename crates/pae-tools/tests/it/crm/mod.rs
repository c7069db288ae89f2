//! The embedded CRM.

mod conformance;
mod exports;
mod revenue;
mod store;
mod tools;
mod vendors;

use serde_json::{Value, json};

use crate::kit::Kit;

const CUSTOMERS: &str = "\
Customer ID,First Name,Last Name,Company,Email,Country,Owner,Postal Code,Seats
1,Zoë,Müller,Kranich GmbH,zoe@example.com,Germany,10,01067,120
2,Ann,Bell,Harbor Freight Co,ann@example.com,United States,10,21201,9
3,Tom,Bell,,tom@example.com,USA,11,97201,
4,伟,张,青禾云茶,wei@example.com,China,,310000,40
5,伟,章,,wei2@example.com,China,11,,
6,Joanna,O'Neil,,jo@example.com,Ireland,11,,
";

const ORDERS: &str = "\
Order ID,Customer ID,Date,Total,Item
a,1,2024-01-31,0.10,bolt
b,1,2024-03-02,1234.50,robot
c,1,2025-02-01,0.20,nut
d,2,2025-02-10,99.99,crate
e,3,2025-12-31,100.00,pallet
";

const OWNERS: &str = "id,name,title,email\n10,Priya Raman,Executive,priya@example.com\n11,Mei Tanaka,,\n";

const TICKETS: &str = "\
id,customer,created,subject,status
t1,zoe@example.com,2025-01-05,Late,Closed
t2,Zoe Muller,2025-03-01,Broken,Waiting
t3,2,2025-02-01,Refund,已解决
";

const TWO_FILES: &str = "[crm]\ncustomers = 'c.csv'\norders = 'o.csv'\n";

async fn shop() -> Kit {
    let files = [("c.csv", CUSTOMERS), ("o.csv", ORDERS), ("w.csv", OWNERS), ("t.csv", TICKETS)];
    Kit::new(&files, &format!("{TWO_FILES}owners = 'w.csv'\ntickets = 't.csv'")).await
}

async fn load(orders: impl AsRef<[u8]>, settings: &str) -> Result<Kit, String> {
    let mut kit = Kit::with_files(&[("c.csv", &CUSTOMERS.replace(|c: char| !c.is_ascii(), "x"))]);
    kit.write("o.csv", orders);
    kit.load(&format!("{TWO_FILES}{settings}")).await.map(|()| kit)
}

async fn rows(kit: &Kit, sql: &str) -> Value {
    kit.ok("crm_query", json!({"sql": sql})).await["rows"].take()
}

/// One field of each item of a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
