//! Turns rows into orders, and sets aside the deals that are no revenue.

use std::collections::HashMap;

use rusqlite::Connection;

use super::{
    Fault, Import, lines, record_id, split,
    writer::{Column, Writer, text},
};
use crate::crm::{
    Part,
    export::{Field, Revenue, Table, vocabulary},
};

const CHOOSE_STAGES: &str = "`revenue_stages = [\"…\"]` in [crm] lists those that count";
const MAX_LISTED: usize = 20;

impl Import<'_> {
    pub(super) fn orders(&self, writer: &mut Writer<'_>, table: &Table<'_>) -> Result<(), Fault> {
        let (header, revenue) = (&table.header, Revenue::of(table));
        let has_status = header.has(Field::Status) || header.has(Field::Stage) || revenue == Revenue::Flagged;
        let columns = [
            Column::text("order_id"),
            Column::text("customer_id"),
            Column::text("date"),
            Column::of("total", "REAL"),
            Column::text("status").only_if(has_status),
            Column::text("time").if_used(),
            Column::text("currency").if_used(),
            Column::text("_excluded").if_used(),
        ];
        let (mut last_id, mut excluded) = (None, None);
        // A report without ids has a row for each product or contact of a deal, all with its name, customer and date.
        let (deal_name, mut deals) =
            (header.titled("deal_names").filter(|_| lacks_ids(table)), HashMap::new());
        writer.load(columns, &[], &|written| self.customers.knows(written), |row, _| {
            let mut id = record_id(row);
            if let Some(name) = deal_name.and_then(|at| row.text_at(at)) {
                let deal = [Some(name), row.text(Field::Customer), row.text(Field::Date)];
                id = deals.entry(deal.map(|part| part.map(str::to_owned))).or_insert(id).clone();
            }
            // Only the first line of an order may have its stage.
            if row.stage().or(row.text(Field::Won)).is_some() || last_id.as_ref() != Some(&id) {
                excluded = (!revenue.counts(row)).then(|| row.stage().unwrap_or("not won").to_owned());
            }
            last_id = Some(id.clone());
            let (date, time) = split(row);
            let currency = row.amount.as_ref().and_then(|amount| amount.currency.clone());
            Ok(Some([
                id,
                self.customer_of(row),
                date,
                row.amount.as_ref().map(|amount| amount.money.to_float()).into(),
                text(excluded.as_deref().or(row.text(Field::Status)).or(row.stage())),
                time,
                text(currency.or_else(|| row.text(Field::Currency).map(str::to_uppercase))),
                text(excluded.as_deref()),
            ]))
        })?;
        let connection = self.connection;
        let leading_total = "rowid = (SELECT min(rowid) FROM orders) AND order_id = 'line ' || rowid
            AND date IS NULL AND customer_id IS NULL
            AND abs((SELECT total(total) FROM orders) - 2 * total) < abs(total) / 1000";
        if header.has(Field::Date) {
            writer.remark_where(leading_total, "left out as a row of totals")?;
            connection.execute(&format!("DELETE FROM orders WHERE {leading_total}"), [])?;
        }
        let currencies =
            if has(connection, "currency") { tally(connection, "currency")? } else { Vec::new() };
        // A lone currency sign is formatting: the file says what it would say without it.
        if currencies.len() == 1 && !header.has(Field::Currency) {
            connection.execute_batch("ALTER TABLE orders DROP COLUMN currency")?;
        }
        let merged = lines::merge(connection, writer, table)?;
        if has(connection, "_excluded") {
            exclude(connection, writer, merged)?;
        }
        self.offer(Part::Orders)?;
        if currencies.len() > 1 {
            self.offer(Part::Currencies)?;
        }
        if has_status {
            self.offer(Part::OrderStatuses)?;
        }
        // It covers what sums read, so they need not touch the table.
        let covered = present(connection, &["customer_id", "currency", "date", "total", "status"]);
        connection.execute_batch(&format!("CREATE INDEX _orders_of ON orders ({})", covered.join(", ")))?;
        self.review_orders(writer, table, revenue)
    }

    /// Says what the orders hold, and what in them may make a figure mislead.
    fn review_orders(
        &self,
        writer: &mut Writer<'_>,
        table: &Table<'_>,
        revenue: Revenue,
    ) -> Result<(), Fault> {
        let (connection, header) = (self.connection, &table.header);
        writer.remark_where("total IS NULL", "an order has no amount, and adds nothing to sums")?;
        if header.has(Field::Date) {
            writer.remark_where("date IS NULL", "an order has no date, and is in no period")?;
        }
        self.review_customers(writer, table)?;
        let are_deals = header.titled("deal_names").is_some();
        if are_deals && revenue == Revenue::All && !table.export.columns.contains_key("stage") {
            let what = "no column says which deals were won, so all count as revenue; `orders.stage` in [crm.columns] \
                        names one, or \"\" for none";
            writer.remarks.add(header.line, what);
        }
        if lacks_ids(table) && !are_deals {
            let repeats = "customer_id NOT NULL AND date NOT NULL
                           AND rowid NOT IN (SELECT min(rowid) FROM orders GROUP BY customer_id, date)";
            let what = "it has the customer and date of an earlier row, and counts as another order; if such rows \
                        are one order, name its id with `orders.order_id` in [crm.columns], and otherwise set that to \"\"";
            writer.remark_where(repeats, what)?;
        }
        if has(connection, "currency") {
            writer.details.push(format!("currencies: {}", listing(&tally(connection, "currency")?)));
            if header.has(Field::Currency) {
                let what = "an order has no currency; it is added to the others, unless `currency` is given";
                writer.remark_where("currency IS NULL AND total <> 0", what)?;
            }
        }
        if has(connection, "status") {
            let mut statuses = tally(connection, "status")?;
            writer.details.push(format!("counted as revenue: {}", listing(&statuses)));
            if revenue != Revenue::Doubtful {
                statuses.retain(|(status, ..)| {
                    revenue != Revenue::Listed && vocabulary::mentions("cancelled", status)
                });
            }
            if let Some(line) = statuses.iter().map(|(.., line)| *line).min() {
                let what = format!(
                    "counted as revenue, though it may be none: {}; {CHOOSE_STAGES}",
                    listing(&statuses)
                );
                writer.remarks.add(line, &what);
            }
        }
        Ok(())
    }
}

/// Whether the orders have no ids, and not because the settings say so.
fn lacks_ids(table: &Table<'_>) -> bool {
    !table.header.has(Field::Id) && !table.export.columns.contains_key("order_id")
}

/// Moves the deals that are no revenue to `excluded_orders`.
fn exclude(connection: &Connection, writer: &mut Writer<'_>, merged: bool) -> Result<(), Fault> {
    let currency = if has(connection, "currency") { "coalesce(' ' || currency, '')" } else { "''" };
    let sql = format!(
        "SELECT _excluded, count(*), total(total), {currency} FROM orders WHERE _excluded NOT NULL
         GROUP BY 1, 4 ORDER BY 2 DESC, 1 LIMIT {MAX_LISTED}"
    );
    let stage = |(stage, count, sum, currency): (String, u32, f64, String)| {
        format!("{stage:.40} ({count}, worth {sum}{currency:.10})")
    };
    let stages: Vec<_> = connection
        .prepare(&sql)?
        .query_map([], |row| row.try_into().map(stage))?
        .collect::<Result<_, _>>()?;
    let what = format!("left out of orders and revenue by stage: {}; {CHOOSE_STAGES}", stages.join(", "));
    writer.remark_where("_excluded NOT NULL", &what)?;
    // A copy keeps its `rowid`, the line in the file, only if each column is named.
    let names = "SELECT group_concat(format('\"%w\"', name)) FROM pragma_table_info('orders')";
    let names: String = connection.query_row(names, [], |row| row.get(0))?;
    connection.execute_batch(&format!(
        "CREATE TABLE excluded_orders AS SELECT * FROM orders WHERE false;
         INSERT INTO excluded_orders (rowid, {names}) SELECT rowid, * FROM orders WHERE _excluded NOT NULL;
         ALTER TABLE excluded_orders DROP COLUMN _excluded;
         CREATE INDEX _excluded_of ON excluded_orders (customer_id)"
    ))?;
    for table in ["orders"].into_iter().chain(merged.then_some("order_lines")) {
        connection.execute_batch(&format!(
            "DELETE FROM {table} WHERE _excluded NOT NULL; ALTER TABLE {table} DROP COLUMN _excluded"
        ))?;
    }
    Ok(())
}

/// A value, how many orders have it, and the line of the first.
type Tally = (String, u32, u64);

/// The values of a column, the commonest first.
fn tally(connection: &Connection, column: &str) -> rusqlite::Result<Vec<Tally>> {
    let sql = format!(
        "SELECT {column}, count(*), min(rowid) FROM orders WHERE {column} NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"
    );
    let mut statement = connection.prepare(&sql)?;
    statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, u32>(2)?.into())))?.collect()
}

fn listing(values: &[Tally]) -> String {
    let shown = values.iter().take(MAX_LISTED).map(|(value, count, _)| format!("{value:.40} ({count})"));
    let all: Vec<_> = shown.chain((values.len() > MAX_LISTED).then(|| "…".into())).collect();
    if all.is_empty() { "none".into() } else { all.join(", ") }
}

fn has(connection: &Connection, column: &str) -> bool {
    connection.column_exists(None, "orders", column) == Ok(true)
}

pub(super) fn present<'a>(connection: &Connection, columns: &[&'a str]) -> Vec<&'a str> {
    columns.iter().copied().filter(|column| has(connection, column)).collect()
}
