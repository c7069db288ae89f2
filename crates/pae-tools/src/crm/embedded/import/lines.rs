//! Makes one order of the rows that share an id.

use rusqlite::Connection;

use super::{Fault, orders::present, writer::Writer};
use crate::{
    builtin::sql::quote,
    crm::export::{Field, RepeatedAmounts, Table, vocabulary},
};

/// The columns that an order has once, however many lines it has. `_excluded` is the stage of a row that is no revenue.
const OWN: [&str; 8] =
    ["order_id", "customer_id", "date", "time", "total", "currency", "status", "_excluded"];

/// Whether any rows shared an id. If so, all rows stay in `order_lines`.
pub(super) fn merge(
    connection: &Connection,
    writer: &mut Writer<'_>,
    table: &Table<'_>,
) -> Result<bool, Fault> {
    let repeats = "
        SELECT min(line), count(*) FILTER (WHERE amounts > 1), count(*) FILTER (WHERE alike),
               min(line) FILTER (WHERE alike), min(line) FILTER (WHERE order_id GLOB '[0-9][.,]*E+[0-9]*')
        FROM (SELECT order_id, min(rowid) AS line, count(DISTINCT total) AS amounts,
                     count(DISTINCT total) = 1 AND count(total) > 1 AS alike
              FROM orders WHERE order_id IN (SELECT order_id FROM orders GROUP BY 1 HAVING count(*) > 1)
              GROUP BY 1)";
    let (first, differing, alike, first_alike, rounded): (Option<u32>, u32, u32, Option<u32>, Option<u32>) =
        connection.query_row(repeats, [], |row| row.try_into())?;
    let refuse =
        |line: Option<u32>, problem: &str| Err(table.export.error(line.map(u64::from), problem).into());
    if first.is_none() {
        return Ok(false);
    } else if rounded.is_some() {
        let problem = "a spreadsheet has rounded the ids, so that they repeat; export them again, or make each row an \
                       order with `orders.order_id = \"\"` in [crm.columns]";
        return refuse(rounded, problem);
    }
    let title = table.header.column(Field::Total).map_or("", |at| &table.header.titles[at]);
    let of_lines = vocabulary::is("line_totals", title) || table.header.has(Field::Quantity);
    let once = match table.export.repeated_amounts {
        Some(stated) => stated == RepeatedAmounts::Once,
        None if alike <= differing || of_lines => false,
        None if differing == 0
            && (table.header.has(Field::Stage)
                || table.header.titled("line_items").is_some()
                || vocabulary::is("order_totals", title)) =>
        {
            let what = "an amount that the rows of one order repeat was counted once; `repeated_amounts = \
             \"add\"` in [crm] adds them";
            writer.remarks.add_many(first_alike.unwrap_or_default().into(), alike.into(), what);
            true
        }
        None => {
            let problem = "rows of this order have the same amount, which may be each line's or the whole order's; set \
                           `repeated_amounts` in [crm] to \"add\" or \"once\"";
            return refuse(first_alike, problem);
        }
    };

    for name in present(connection, &["customer_id", "date", "currency", "status"]) {
        connection.execute_batch(&format!(
            "UPDATE orders SET {name} = _first.value
             FROM (SELECT order_id AS _id, min({name}) AS value FROM orders GROUP BY 1) AS _first
             WHERE {name} IS NULL AND order_id = _id"
        ))?;
    }
    let mut keys = present(connection, &["order_id", "currency", "_excluded"]).join(", ");
    if once {
        connection.execute_batch(&format!(
            "UPDATE orders SET total = NULL WHERE rowid NOT IN (SELECT min(rowid) FROM orders GROUP BY {keys}, total)"
        ))?;
    } else {
        keys += ", customer_id";
        // Unless only an order's first row has an amount.
        if alike + differing > 0 || of_lines {
            let priced = "total IS NULL AND order_id IN (SELECT order_id FROM orders WHERE total NOT NULL)";
            writer.remark_where(priced, "a line of an order has no amount")?;
        }
        let shared = "order_id IN (SELECT order_id FROM orders GROUP BY 1 HAVING min(customer_id) <> max(customer_id))";
        writer.remark_where(
            shared,
            "its id is also another customer's; they are separate orders. \
             `orders.order_id` in [crm.columns] names another column",
        )?;
    }

    collapse(connection, &keys)?;
    writer.details.push("rows that share an id are one order; the table order_lines has each row".into());
    Ok(true)
}

/// Replaces `orders` with a row for each distinct `keys`.
fn collapse(connection: &Connection, keys: &str) -> rusqlite::Result<()> {
    let mut describe = connection.prepare("SELECT name, type FROM pragma_table_info('orders')")?;
    let columns =
        describe.query_map([], |row| <(String, String)>::try_from(row))?.collect::<Result<Vec<_>, _>>()?;
    // A column that differs between lines is theirs alone, and so is a number that may have to be added up.
    let of_lines = columns.iter().enumerate().map(|(index, (name, _))| {
        let name = quote(name);
        format!("min({name}) <> max({name}) OR (count({name}) > 1 AND min({name}) < '') AS c{index}")
    });
    let any = (0..columns.len()).map(|index| format!("max(c{index}) IS true"));
    let (of_lines, any) = (Vec::from_iter(of_lines).join(", "), Vec::from_iter(any).join(", "));
    let of_lines =
        format!("SELECT {any} FROM (SELECT {of_lines} FROM orders GROUP BY {keys} HAVING count(*) > 1)");
    let of_lines: Vec<bool> = connection
        .query_row(&of_lines, [], |row| (0..columns.len()).map(|index| row.get(index)).collect())?;
    let kept = columns
        .iter()
        .zip(of_lines)
        .filter(|((name, _), of_lines)| !of_lines || OWN.contains(&name.as_str()));
    let (mut definitions, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for ((name, declared), _) in kept {
        definitions.push(format!("{} {declared}", quote(name)));
        names.push(quote(name));
        values.push(format!("{}({})", if name == "total" { "sum" } else { "min" }, quote(name)));
    }
    let [definitions, names, values] = [definitions, names, values].map(|list| list.join(", "));
    connection.execute_batch(&format!(
        "ALTER TABLE orders RENAME TO order_lines;
         CREATE TABLE orders ({definitions});
         INSERT INTO orders (rowid, {names}) SELECT min(rowid), {values} FROM order_lines GROUP BY {keys};
         CREATE INDEX _merged_by_id ON orders (order_id)"
    ))
}
