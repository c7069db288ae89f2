//! Exports as people save them.

use std::io::{Cursor, Write as _};

use serde_json::{Value, json};

use super::{CUSTOMERS, column, load, rows};
use crate::kit::{Kit, assert_refused, assert_says};

const CLEAN: &str = "order_id,customer_id,date,total\n1,1,2024-01-31,1234.50\n2,2,2024-03-02,-7.00\n";

async fn reads_as_clean(orders: impl AsRef<[u8]>, settings: &str) -> Kit {
    let shown = String::from_utf8_lossy(orders.as_ref()).into_owned();
    let kit = load(orders, settings).await.unwrap_or_else(|error| panic!("{shown}: {error}"));
    let expected = json!([
        {"order_id": "1", "customer_id": "1", "date": "2024-01-31", "total": 1234.5},
        {"order_id": "2", "customer_id": "2", "date": "2024-03-02", "total": -7.0},
    ]);
    assert_eq!(
        rows(&kit, "SELECT order_id, customer_id, date, total FROM orders").await,
        expected,
        "{shown}"
    );
    kit
}

/// Orders with these values in one column, and the other columns plain.
fn with_column(field: &str, values: &[&str]) -> String {
    let (other, plain) = if field == "date" { ("total", "1") } else { ("date", "2024-01-01") };
    let lines = values.iter().map(|value| format!("1;{plain};{value}\n"));
    format!("customer;{other};{field}\n{}", lines.collect::<String>())
}

async fn read_column(field: &str, values: &[&str], settings: &str) -> Result<Value, String> {
    let kit = load(with_column(field, values), settings).await?;
    Ok(column(&rows(&kit, "SELECT * FROM orders").await, field))
}

#[tokio::test]
async fn layouts_make_no_difference() {
    let cases = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().replace(',', "\t").to_uppercase(),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace('.', ",")),
        format!("Orders by customer\nExported:,2024-04-01\n\n{CLEAN}\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("\n2,", "\norder_id,customer_id,date,total\n2,"),
        "Total (USD), Order Date, Order No., Customer\n\"$1,234.50\", \"Jan 31, 2024\", 1.0, 001\n($7.00), 2 March 2024, =\"2\", Ann Bell\n".into(),
        "订单编号,客户编号,下单时间,金额（元）\n1,1,2024年1月31日 9:30,\"￥1,234.5\"\n2,2,2024/3/2,-７元\n".into(),
        "Rechnungsnr.;Kunden-Nr.;Datum;Betrag\n1;1;31.01.24;1.234,50 €\n2;2;02.03.24;7,00-\n".into(),
    ];
    for orders in cases {
        assert_eq!(reads_as_clean(orders, "").await.warnings(), "");
    }
    let mapped = "[crm.columns]\norders.total = 'Net'\norders.customer_id = 'Buyer'\norders.date = 'When'";
    reads_as_clean("id,Buyer,When,Total,net\n1,1,20240131,9,1234.5\n2,2,45353,9,-7\n", mapped).await;
}

#[tokio::test]
async fn an_encoding_is_marked_stated_or_reported() {
    let chinese = CLEAN.replace("order_id,customer_id,date,total", "订单号,客户编号,日期,金额");
    let gbk = encoding_rs::GBK.encode(&chinese).0;
    reads_as_clean(&gbk, "encoding = 'gbk'").await;
    reads_as_clean(format!("\u{feff}{chinese}"), "encoding = 'gbk'").await;
    reads_as_clean(
        format!("\u{feff}{chinese}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        "",
    )
    .await;
    // So little text is taken for Korean.
    assert_says(&load(&gbk, "").await.err().unwrap(), "line 1: the text is not UTF-8; set `encoding`");
    let latin = [CLEAN.as_bytes(), b"3,M\xfc ller,2024-01-01,1\n"].concat();
    assert_says(&load(&latin, "encoding = 'utf-8'").await.err().unwrap(), "line 4: the text is not UTF-8");
    assert_says(&load(&latin, "encoding = 'gbk'").await.err().unwrap(), "line 4: the text is not GBK");
}

#[tokio::test]
async fn a_workbook_gives_each_table_its_sheet() {
    let mut kit = Kit::with_files(&[]);
    kit.write("shop.xlsx", include_bytes!("../../fixtures/shop.xlsx"));
    let config = "[crm]\ncustomers = 'shop.xlsx'\norders = 'shop.xlsx'\ndecimal = ','\n";
    assert_says(&kit.load(config).await.unwrap_err(), "set `sheets.orders");
    kit.load(&format!("{config}sheets.orders = '2024'")).await.unwrap();
    let orders = kit.ok("crm_orders", json!({"customer_id": 1})).await;
    assert_eq!(orders["customer_name"], "Zoë Müller");
    assert_eq!(column(&orders["orders"], "total"), json!([1.234, 0.3]));
    assert_eq!(column(&orders["orders"], "date"), json!(["2024-03-02", "2024-01-31"]));
}

#[tokio::test]
async fn a_doubtful_value_follows_its_column_or_a_setting() {
    let cases = [
        ("total", &["1.234", "2,50"][..], "", json!([1234.0, 2.5])),
        ("total", &["1.234", "2.50"], "", json!([1.234, 2.5])),
        ("total", &["1,234"], "decimal = '.'", json!([1234.0])),
        (
            "total",
            &["0.125", "1 234,5", "CHF 1'000.-", "1,23,456.00", "1.5e3", ".5"],
            "",
            json!([0.125, 1234.5, 1000.0, 123_456.0, 1500.0, 0.5]),
        ),
        ("date", &["01/02/2024", "13/02/2024"], "", json!(["2024-02-01", "2024-02-13"])),
        ("date", &["1/2/24 3:04 PM", "2/13/24"], "", json!(["2024-01-02", "2024-02-13"])),
        ("total", &["$-", " $ -   ", "- €"], "", json!([0.0, 0.0, 0.0])),
        ("date", &["25/03/14", "31/12/99"], "", json!(["2014-03-25", "1999-12-31"])),
        ("date", &["01/02/2024"], "date_order = 'mdy'", json!(["2024-01-02"])),
        ("date", &["24/01/31"], "date_order = 'ymd'", json!(["2024-01-31"])),
        (
            "date",
            &["01.02.2024", "1-Feb-24", "1. März 2024", "2024-02-01T23:30:00-05:00"],
            "",
            json!(["2024-02-01", "2024-02-01", "2024-03-01", "2024-02-01"]),
        ),
    ];
    for (field, values, settings, expected) in cases {
        assert_eq!(read_column(field, values, settings).await, Ok(expected), "{values:?}");
    }
}

#[tokio::test]
async fn a_value_is_never_guessed() {
    let cases = [
        ("total", &["5", "1.234"][..], "", "line 3: `1.234` may have thousands or decimals; set `decimal"),
        ("total", &["1,234", "2,50", "2.50"], "", "set `decimal"),
        ("total", &["2.50"], "decimal = ','", "not an amount with the `decimal`"),
        ("total", &["12k"], "", "`12k` is not an amount"),
        ("total", &["3万"], "", "not an amount"),
        ("total", &["#DIV/0!"], "", "not an amount"),
        ("total", &["1e20"], "", "not an amount"),
        ("date", &["01/02/2024"], "", "line 2: `01/02/2024` may have"),
        ("date", &["25/03/14", "25/03/15"], "", "it is ambiguous; set `date_order`"),
        ("date", &["24/01/31"], "", "it is ambiguous"),
        ("date", &["2024-02-30"], "", "not a date"),
        ("date", &["31/01/2024"], "date_order = 'mdy'", "not a date in the `date_order`"),
    ];
    for (field, values, settings, says) in cases {
        assert_says(&read_column(field, values, settings).await.unwrap_err(), says);
    }
}

#[tokio::test]
async fn other_dates_in_the_file_settle_the_order() {
    let kit = load("customer,date,shipped,total\n1,1/2/2024,1/13/2024,5\n", "").await.unwrap();
    assert_eq!(rows(&kit, "SELECT date FROM orders").await, json!([{"date": "2024-01-02"}]));
}

/// A workbook whose rows under the header all use one shared string of `bytes` bytes.
fn workbook_with_long_cell(bytes: usize, rows: usize, column: &str) -> Vec<u8> {
    let row = |line: usize, string: usize| {
        let column = if line == 1 { "A" } else { column };
        format!(r#"<row r="{line}"><c r="{column}{line}" t="s"><v>{string}</v></c></row>"#)
    };
    let rows: String = (1..=rows + 1).map(|line| row(line, usize::from(line > 1))).collect();
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let parts = [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/s.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="S" r:id="r1"/></sheets></workbook>"#.into()),
        (
            "xl/sharedStrings.xml",
            format!("<sst><si><t>name</t></si><si><t>{}</t></si></sst>", "x".repeat(bytes)),
        ),
        ("xl/worksheets/s.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ];
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[tokio::test]
async fn a_small_workbook_cannot_fill_the_memory() {
    let cases = [
        (50 << 20, 1, "A", "unpacks to over 32 MiB"),
        (5 << 20, 1, "A", "line 2: a row is longer"),
        (3 << 20, 1000, "A", "unpacks to"),
        (0, 3000, "XFD", "unpacks to"),
    ];
    for (bytes, rows, column, says) in cases {
        let mut kit = Kit::with_files(&[]);
        kit.write("c.xlsx", workbook_with_long_cell(bytes, rows, column));
        assert_says(&kit.load("[crm]\ncustomers = 'c.xlsx'").await.unwrap_err(), says);
    }
}

#[tokio::test]
async fn broken_files_are_refused_with_their_line() {
    let noted = "id,customer,date,total,note\n1,1,2024-01-01,5,\n";
    let cases = [
        (format!("{CLEAN}3,1,2024-01-01,1,50\n"), "line 4: 5 cells, but the header has 4"),
        (format!("{noted}2,1,2024-01-01,1,50,\n"), "line 3: 6 cells, but the header has 5"),
        (format!("{CLEAN}3,1,2024-0"), "line 4: only 3 of 4 cells"),
        (
            format!("{noted}2,1,2024-01-01,5,\"open\n3,1,2024-01-01,5,\n"),
            "line 3: a quote is opened and never closed",
        ),
        (CLEAN.replace("total", "Netto"), "no column for `total` among: order_id, customer_id, date, Netto"),
        (CLEAN.replace("order_id", "total"), "two columns are headed `total`"),
        (String::new(), "the file is empty"),
    ];
    for (orders, says) in cases {
        assert_says(&load(orders, "").await.err().unwrap(), says);
    }
}

#[tokio::test]
async fn odd_rows_are_reported() {
    let cases = [
        (format!("{CLEAN}Total,,,1227.50\n"), "o.csv, line 4: left out as a row of totals"),
        (CLEAN.replacen('\n', "\n,,,USD\n", 1), "o.csv, line 2: left out as a row of units"),
        (format!("{CLEAN}Confidential\n"), "o.csv, line 4: left out, as it has only one cell"),
        (CLEAN.replace("total", "total,note"), "o.csv, line 2 and 1 more: fewer cells"),
    ];
    for (orders, says) in cases {
        assert_says(&reads_as_clean(orders, "").await.warnings(), says);
    }
    let kit = load(format!("{CLEAN}3,77,2024-01-01,10\n4,1,,n/a\n"), "").await.unwrap();
    let revenue = kit.ok("crm_revenue", json!({"group_by": "country"})).await;
    assert_eq!((&revenue["revenue"], &revenue["order_count"]), (&json!(1237.5), &json!(4)));
    assert_eq!(revenue["groups"][1]["name"], "(unknown)");
    for says in
        ["line 4: its customer is not", "line 5: an order has no amount", "line 5: an order has no date"]
    {
        assert_says(&kit.warnings(), says);
    }
}

#[tokio::test]
async fn settings_are_checked() {
    let cases = [
        ("[crm]", "give `customers"),
        ("[crm]\ncustomers = 'absent.csv'", "absent.csv"),
        ("[crm]\ncustomer = 'c.csv'", "unknown field `customer`"),
        ("[crm]\ncustomers = 'c.csv'\nencoding = 'klingon'", "unknown encoding `klingon`"),
        ("[crm]\ncustomers = 'c.csv'\ncolumns.customers.Kunde = 'name'", "FIELD is one of customer_id, name"),
        ("[crm]\ncustomers = 'c.csv'\ncolumns.customers.city = 'Ort'", "no column for `city`"),
    ];
    assert_refused(&[("c.csv", CUSTOMERS)], &cases).await;
}
