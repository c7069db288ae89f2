//! Turns the rows of exports into tables. A row's `rowid` is its line in the file.

mod directory;
mod writer;

use std::{collections::BTreeSet, path::Path};

use rusqlite::{Connection, params};

use self::{
    directory::Directory,
    writer::{Column, Writer, text},
};
use super::read::whole_key;
use crate::crm::{
    CrmError, Part,
    export::{Export, Field, Kind, Moment, Remarks, Row, Table},
    matching::{fold, full_name, key},
};

/// Either kind of fault, until [`build`] says which file a fault of the database is about.
enum Fault {
    Export(CrmError),
    Database(rusqlite::Error),
}

impl From<CrmError> for Fault {
    fn from(error: CrmError) -> Self {
        Self::Export(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}

pub(super) fn build(
    path: &Path,
    exports: &[Export],
    fingerprint: &str,
    given_up: &dyn Fn() -> bool,
) -> Result<(), CrmError> {
    let build = || -> Result<(), Fault> {
        let connection = Connection::open(path)?;
        // No journal: a file that is not finished is thrown away.
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768; BEGIN;
             CREATE TABLE _facts (name TEXT, value TEXT);
             CREATE TABLE _keys (key TEXT, line INTEGER);",
        )?;
        let mut import =
            Import { connection: &connection, given_up, owners: None, customers: Directory::default() };
        exports.iter().try_for_each(|export| import.load(export))?;
        import.record("fingerprint", fingerprint)?;
        Ok(connection.execute_batch("CREATE INDEX _by_key ON _keys (key, line); COMMIT")?)
    };
    build().map_err(|fault| match fault {
        Fault::Export(error) => error,
        Fault::Database(error) => CrmError::store(path, error),
    })
}

struct Import<'a> {
    connection: &'a Connection,
    given_up: &'a dyn Fn() -> bool,
    /// `None` if owners have no export of their own.
    owners: Option<Directory>,
    customers: Directory,
}

impl Import<'_> {
    fn load(&mut self, export: &Export) -> Result<(), Fault> {
        let table = export.open()?;
        let mut writer = Writer::new(self.connection, export, &table, self.given_up);
        match export.kind {
            Kind::Owners => self.owners(&mut writer),
            Kind::Customers => self.customers(&mut writer, &table),
            Kind::Orders => self.orders(&mut writer, &table),
            Kind::Tickets => self.tickets(&mut writer),
        }?;
        let remarks = writer.finish()?;
        Ok(remarks.warnings(export).try_for_each(|warning| self.record("warning", &warning))?)
    }

    fn record(&self, name: &str, value: &str) -> rusqlite::Result<()> {
        self.connection.execute("INSERT INTO _facts VALUES (?, ?)", [name, value]).map(drop)
    }

    fn offer(&self, part: Part) -> rusqlite::Result<()> {
        self.record("part", &format!("{part:?}"))
    }

    fn owners(&mut self, writer: &mut Writer<'_>) -> Result<(), Fault> {
        let mut owners = Directory::default();
        let copied = [("title", Field::Title), ("email", Field::Email), ("phone", Field::Phone)];
        writer.load([Column::text("owner_id"), Column::text("name")], &copied, |row, _| {
            let (id, name) = identify(row)?;
            owners.add(&id, &name, [row.text(Field::Email), None]);
            Ok([text(Some(id)), text(Some(name))])
        })?;
        self.owners = Some(owners);
        Ok(self.offer(Part::Owners)?)
    }

    fn customers(&mut self, writer: &mut Writer<'_>, table: &Table<'_>) -> Result<(), Fault> {
        let has_owner = table.header.column(Field::Owner).is_some();
        let columns = [
            Column::text("customer_id"),
            Column::text("name"),
            Column::text("owner_id").only_if(has_owner),
            Column::text("owner_name").only_if(has_owner),
        ];
        let copied = [
            ("email", Field::Email),
            ("company", Field::Company),
            ("phone", Field::Phone),
            ("city", Field::City),
            ("state", Field::State),
            ("country", Field::Country),
        ];
        let mut index = self.connection.prepare("INSERT INTO _keys VALUES (?, ?)")?;
        let mut named_owners = false;
        writer.load(columns, &copied, |row, remarks| {
            let (id, name) = identify(row)?;
            let (email, company) = (row.text(Field::Email), row.text(Field::Company));
            self.customers.add(&id, &name, [email, company]);
            for key in search_keys(&id, &name, email, company) {
                index.execute(params![key, row.line.cast_signed()])?;
            }
            let (owner_id, owner_name) = owner_of(row, self.owners.as_ref(), remarks);
            named_owners |= owner_name.is_some();
            Ok([text(Some(id)), text(Some(name)), text(owner_id), text(owner_name)])
        })?;
        if self.owners.is_some() && !has_owner {
            writer.remark_on_header(
                "no column gives the owner; name it with `customers.owner_id` in [crm.columns]",
            );
        }
        if named_owners {
            self.offer(Part::OwnerNames)?;
        }
        Ok(())
    }

    fn orders(&self, writer: &mut Writer<'_>, table: &Table<'_>) -> Result<(), Fault> {
        let columns = [
            Column::text("order_id"),
            Column::text("customer_id"),
            Column::text("date"),
            Column::of("total", "REAL"),
            Column::text("time").if_used(),
            Column::text("currency").if_used(),
        ];
        let mut currencies = BTreeSet::new();
        writer.load(columns, &[("status", Field::Status)], |row, remarks| {
            let (amount, moment) = (row.amount()?, row.moment()?);
            if amount.is_none() {
                remarks.add(row.line, "an order has no amount, and adds nothing to sums");
            }
            if moment.is_none() && table.header.column(Field::Date).is_some() {
                remarks.add(row.line, "an order has no date, and is in no period");
            }
            let (total, sign) = amount.map(|amount| (amount.money.to_float(), amount.currency)).unzip();
            let currency = row.text(Field::Currency).map(str::to_uppercase).or(sign.flatten());
            currencies.extend(currency.clone());
            let (date, time) = split(moment);
            Ok([
                record_id(row),
                self.customer_of(row, remarks),
                text(date),
                total.into(),
                text(time),
                text(currency),
            ])
        })?;
        // A lone currency sign is formatting: the file says what it would say without it.
        if currencies.len() == 1 && table.header.column(Field::Currency).is_none() {
            self.connection.execute_batch("ALTER TABLE orders DROP COLUMN currency")?;
        }
        self.offer(Part::Orders)?;
        if currencies.len() > 1 {
            self.offer(Part::Currencies)?;
        }
        if table.header.column(Field::Status).is_some() {
            self.offer(Part::OrderStatuses)?;
        }
        // It covers what sums read, so they need not touch the table.
        let covered = ["customer_id", "currency", "date", "total", "status"];
        let covered = covered
            .into_iter()
            .filter(|name| self.connection.column_exists(None, "orders", name) == Ok(true));
        let index = format!("CREATE INDEX _orders_of ON orders ({})", covered.collect::<Vec<_>>().join(", "));
        Ok(self.connection.execute_batch(&index)?)
    }

    fn tickets(&self, writer: &mut Writer<'_>) -> Result<(), Fault> {
        let columns = [
            Column::text("ticket_id"),
            Column::text("customer_id"),
            Column::text("date"),
            Column::of("open", "BOOLEAN"),
            Column::text("time").if_used(),
        ];
        let copied = [
            ("subject", Field::Subject),
            ("status", Field::Status),
            ("priority", Field::Priority),
            ("text", Field::Text),
        ];
        writer.load(columns, &copied, |row, remarks| {
            let (date, time) = split(row.moment()?);
            let open = !row.text(Field::Status).is_some_and(is_closed);
            Ok([record_id(row), self.customer_of(row, remarks), text(date), open.into(), text(time)])
        })?;
        self.offer(Part::Tickets)?;
        Ok(self.connection.execute_batch("CREATE INDEX _tickets_of ON tickets (customer_id)")?)
    }

    fn customer_of(&self, row: &Row<'_>, remarks: &mut Remarks) -> rusqlite::types::Value {
        let written = row.id(Field::Customer);
        let known = written.and_then(|written| self.customers.resolve(written)).map(|(id, _)| id);
        if known.is_none() {
            remarks.add(
                row.line,
                "its customer is not exactly one of the customers; it counts only in overall figures",
            );
        }
        text(known.or(written))
    }
}

/// The id and the name of a person. Without ids, the email or the name serves: a row's number would hand its notes
/// to someone else in the next export.
fn identify(row: &Row<'_>) -> Result<(String, String), CrmError> {
    let name = match (row.text(Field::Name), row.text(Field::FirstName), row.text(Field::LastName)) {
        // Beside a first name, "Name" is the surname in much of Europe.
        (Some(last), Some(first), None) if !fold(last).contains(fold(first).trim()) => {
            Some(full_name(first, last))
        }
        (None, Some(first), Some(last)) => Some(full_name(first, last)),
        (name, first, last) => name.or(first).or(last).or(row.text(Field::Company)).map(str::to_owned),
    };
    let email = row.text(Field::Email);
    let id = row
        .id(Field::Id)
        .or(email)
        .or(name.as_deref())
        .ok_or_else(|| row.error("no id, name or email"))?
        .to_owned();
    Ok((id.clone(), name.or(email.map(str::to_owned)).unwrap_or(id)))
}

fn search_keys(id: &str, name: &str, email: Option<&str>, company: Option<&str>) -> BTreeSet<String> {
    let words = fold(&format!("{name} {}", company.unwrap_or_default()));
    let wholes = [Some(id), Some(name), email, company].into_iter().flatten().map(whole_key);
    wholes.chain(words.split_whitespace().map(str::to_owned)).collect()
}

/// The id and the name of a customer's owner. With no export of owners, the column often holds their names.
fn owner_of<'a>(
    row: &'a Row<'_>,
    owners: Option<&'a Directory>,
    remarks: &mut Remarks,
) -> (Option<&'a str>, Option<&'a str>) {
    let Some(written) = row.id(Field::Owner) else { return (None, None) };
    match owners.map(|owners| owners.resolve(written)) {
        Some(Some((id, name))) => return (Some(id), Some(name)),
        Some(None) => remarks.add(row.line, "its owner is not exactly one of the owners"),
        None => {}
    }
    (Some(written), Some(written).filter(|name| !name.contains(|c: char| c.is_ascii_digit())))
}

fn record_id(row: &Row<'_>) -> rusqlite::types::Value {
    row.id(Field::Id).map_or_else(|| format!("line {}", row.line), str::to_owned).into()
}

fn split(moment: Option<Moment>) -> (Option<String>, Option<String>) {
    moment.map_or((None, None), |moment| (Some(moment.date.to_string()), moment.time))
}

fn is_closed(status: &str) -> bool {
    const CLOSED: &str = "closed resolved solved done completed complete fixed cancelled canceled rejected duplicate \
                          geschlossen gelost erledigt ferme resolu cerrado resuelto 已关闭 关闭 已解决 已完成 已取消";
    let (whole, words) = (key(status), fold(status));
    CLOSED.split(' ').any(|closed| closed == whole || words.split_whitespace().next() == Some(closed))
}
