//! Reads records back from an import.
//!
//! A table has a column for a field only if its export had one, so that planners are shown no empty columns.

use pae_core::text::is_cjk;
use rusqlite::{Connection, Params, Result, named_params, types::ValueRef};
use serde_json::{Map, Value};

use crate::crm::{
    Customer, Grain, Money, Order, OrderFilter, Owner, Sales, Ticket,
    matching::{fold, key},
};

/// The most customers that one step of a search gives.
const MAX_FOUND: usize = 200;

/// A row by column name. Fields are taken out of it, and what is left is `extra`.
struct Record(Map<String, Value>);

impl Record {
    fn text(&mut self, column: &str) -> Option<String> {
        match self.0.shift_remove(column)? {
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }
}

fn select<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    make: fn(Record) -> T,
) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(sql)?;
    let names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let rows = statement.query_map(params, |row| {
        let mut record = Map::with_capacity(names.len());
        for (index, name) in names.iter().enumerate() {
            let value = match row.get_ref(index)? {
                ValueRef::Null => continue,
                ValueRef::Integer(whole) => whole.into(),
                ValueRef::Real(float) => float.into(),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
            };
            record.insert(name.clone(), value);
        }
        Ok(make(Record(record)))
    })?;
    rows.collect()
}

fn to_customer(mut record: Record) -> Customer {
    Customer {
        customer_id: record.text("customer_id").unwrap_or_default(),
        name: record.text("name").unwrap_or_default(),
        email: record.text("email"),
        company: record.text("company"),
        phone: record.text("phone"),
        city: record.text("city"),
        state: record.text("state"),
        country: record.text("country"),
        owner_id: record.text("owner_id"),
        owner_name: record.text("owner_name"),
        extra: record.0,
    }
}

/// Every customer, without `extra`: lists do not show it, and it would take most of the memory.
pub(super) fn customers(connection: &Connection) -> Result<Vec<Customer>> {
    select(connection, "SELECT * FROM customers", [], |record| Customer {
        extra: Map::new(),
        ..to_customer(record)
    })
}

pub(super) fn customer(connection: &Connection, id: &str) -> Result<Option<Customer>> {
    Ok(select(
        connection,
        "SELECT * FROM customers WHERE customer_id IN (?1, ltrim(?1, ''''))",
        [id],
        to_customer,
    )?
    .pop())
}

/// Widens the search only while it finds nothing, so the usual lookup reads a few pages of an index.
pub(super) fn search(connection: &Connection, text: &str) -> Result<Vec<Customer>> {
    if let Some(customer) = customer(connection, text)? {
        return Ok(vec![customer]);
    }
    let folded = fold(text);
    let words: Vec<_> = folded.split_whitespace().take(8).collect();
    let find = |parts: Vec<(&str, String)>, joint: &str| {
        let selects: Vec<_> =
            parts.iter().map(|(test, _)| format!("SELECT line FROM _keys WHERE {test}")).collect();
        let lines = selects.join(joint);
        let sql = format!("SELECT * FROM customers WHERE rowid IN ({lines}) LIMIT {MAX_FOUND}");
        select(connection, &sql, rusqlite::params_from_iter(parts.iter().map(|(_, key)| key)), to_customer)
    };
    let mut found = find(vec![("key = ?", whole_key(text))], "")?;
    if found.is_empty() && !words.is_empty() {
        let test = |word: &str| if word.contains(is_cjk) { "instr(key, ?)" } else { "key = ?" };
        found = find(words.iter().map(|word| (test(word), (*word).to_owned())).collect(), " INTERSECT ")?;
    }
    if found.is_empty() && !words.is_empty() {
        // Only for suggestions: the customers with a word that starts alike.
        for length in [5, 3, 1] {
            let start = |word: &&str| ("key GLOB ?", word.chars().take(length).chain(['*']).collect());
            let mut alike = find(words.iter().map(start).collect(), " UNION ")?;
            alike.retain(|customer| found.iter().all(|seen| seen.customer_id != customer.customer_id));
            found.extend(alike);
        }
    }
    Ok(found)
}

/// The key under which a whole id, name, company or email is indexed. No single word has such a key.
pub(super) fn whole_key(text: &str) -> String {
    format!("={}", key(text))
}

pub(super) fn orders(connection: &Connection, customer_id: &str) -> Result<Vec<Order>> {
    let mut sql = "SELECT *, NULL AS _excluded FROM orders WHERE customer_id = ?1 ORDER BY rowid".to_owned();
    if has_excluded(connection)? {
        sql = format!(
            "SELECT * FROM ({sql}) UNION ALL SELECT *, 1 FROM excluded_orders WHERE customer_id = ?1"
        );
    }
    let mut orders = select(connection, &sql, [customer_id], |mut record| {
        record.text("customer_id");
        Order {
            order_id: record.text("order_id").unwrap_or_default(),
            date: record.text("date"),
            total: record.0.shift_remove("total").and_then(|total| Money::from_float(total.as_f64()?)),
            currency: record.text("currency"),
            status: record.text("status"),
            excluded: record.text("_excluded").is_some(),
            extra: record.0,
        }
    })?;
    orders.sort_by_cached_key(|order| order.extra.get("time").map(Value::to_string));
    Ok(orders)
}

fn has_excluded(connection: &Connection) -> Result<bool> {
    connection.table_exists(None, "excluded_orders")
}

pub(super) fn sales(connection: &Connection, filter: &OrderFilter, grain: Grain) -> Result<Vec<Sales>> {
    let column =
        |name| connection.column_exists(None, "orders", name).map(|there| if there { name } else { "NULL" });
    let (status, currency) = (column("status")?, column("currency")?);
    let by_month = if grain == Grain::CustomerMonth { ", substr(date, 1, 7)" } else { "" };
    let by_currency = if currency == "NULL" { "" } else { ", currency" };
    // Whoever asks for a stage by name means it.
    let orders = if filter.status.is_some() && has_excluded(connection)? {
        "(SELECT rowid, * FROM orders UNION ALL SELECT rowid, * FROM excluded_orders) AS orders"
    } else {
        "orders"
    };
    let has_places = connection.prepare_cached("SELECT 1 FROM _places")?.exists([])?;
    let [places, by_place] = if has_places {
        ["LEFT JOIN _places ON _line = orders.rowid", ", _city, _state, _country"]
    } else {
        [""; 2]
    };
    let sql = format!(
        "SELECT customer_id, count(*), total(total), {currency}, max(date){by_place} FROM {orders} {places}
         WHERE (:from IS NULL OR date >= :from) AND (:to IS NULL OR date <= :to)
           AND (:status IS NULL OR {status} = :status COLLATE NOCASE)
           AND (:currency IS NULL OR {currency} = :currency COLLATE NOCASE)
         GROUP BY customer_id{by_currency}{by_month}{by_place}"
    );
    let params = named_params! {":from": filter.from, ":to": filter.to, ":status": filter.status, ":currency": filter.currency};
    let mut statement = connection.prepare_cached(&sql)?;
    let rows = statement.query_map(params, |row| {
        let place = if has_places { [row.get(5)?, row.get(6)?, row.get(7)?] } else { Default::default() };
        Ok(Sales {
            place: place.iter().any(Option::is_some).then(|| Box::new(place)),
            customer_id: row.get(0)?,
            order_count: row.get::<_, i64>(1)?.unsigned_abs(),
            total: Money::from_float(row.get(2)?).unwrap_or_default(),
            currency: row.get(3)?,
            last_date: row.get(4)?,
        })
    })?;
    rows.collect()
}

pub(super) fn tickets(connection: &Connection, customer_id: Option<&str>) -> Result<Vec<Ticket>> {
    let which = if customer_id.is_some() { "WHERE customer_id = ?" } else { "" };
    let sql = format!(
        "SELECT tickets.*, customers.name AS _name FROM tickets LEFT JOIN customers USING (customer_id) {which}"
    );
    select(connection, &sql, rusqlite::params_from_iter(customer_id), |mut record| Ticket {
        ticket_id: record.text("ticket_id").unwrap_or_default(),
        customer_id: record.text("customer_id"),
        customer_name: record.text("_name"),
        date: record.text("date"),
        subject: record.text("subject"),
        status: record.text("status"),
        open: record.text("open").is_some_and(|open| open == "1"),
        priority: record.text("priority"),
        text: record.text("text"),
        extra: record.0,
    })
}

pub(super) fn owner(connection: &Connection, id: &str) -> Result<Option<Owner>> {
    let mut owners =
        select(connection, "SELECT * FROM owners WHERE owner_id = ?", [id], |mut record| Owner {
            owner_id: record.text("owner_id").unwrap_or_default(),
            name: record.text("name").unwrap_or_default(),
            title: record.text("title"),
            email: record.text("email"),
            phone: record.text("phone"),
        })?;
    Ok(owners.pop())
}
