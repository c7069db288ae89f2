//! Turns the rows of exports into tables. A row's `rowid` is its line in the file.

mod directory;
mod lines;
mod orders;
mod writer;

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use rusqlite::{Connection, params, types::Value};

use self::{
    directory::Directory,
    writer::{Column, Writer, text},
};
use super::read::whole_key;
use crate::{
    builtin::sql::make_sums_exact,
    crm::{
        CrmError, Part,
        export::{Export, Field, Kind, Remarks, Row, Table, vocabulary},
        matching::{fold, full_name},
    },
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
             CREATE TABLE _keys (key TEXT, line INTEGER);
             CREATE TABLE _places (_line INTEGER PRIMARY KEY, _city TEXT, _state TEXT, _country TEXT);",
        )?;
        make_sums_exact(&connection)?;
        let mut import = Import {
            connection: &connection,
            given_up,
            owners: None,
            customers: Directory::default(),
            to_people: true,
        };
        for export in exports {
            let is_same_file =
                |other: &&Export| other.path.canonicalize().ok() == export.path.canonicalize().ok();
            let orders = exports.iter().filter(is_same_file).find(|other| other.kind == Kind::Orders);
            match orders.filter(|_| export.kind == Kind::Customers) {
                Some(orders) => import.load(export.open_beside(&orders.open()?)?)?,
                None => import.load(export.open()?)?,
            }
        }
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
    /// Whether the customers are people rather than companies.
    to_people: bool,
}

impl Import<'_> {
    fn load(&mut self, mut table: Table<'_>) -> Result<(), Fault> {
        let kind = table.export.kind;
        if matches!(kind, Kind::Orders | Kind::Tickets) {
            table.link(self.to_people, |written| self.customers.knows(written));
        }
        let mut writer = Writer::new(self.connection, &table, self.given_up);
        match kind {
            Kind::Owners => self.owners(&mut writer),
            Kind::Customers => self.customers(&mut writer, &table),
            Kind::Orders => self.orders(&mut writer, &table),
            Kind::Tickets => self.tickets(&mut writer, &table),
        }?;
        let Writer { mut remarks, details, rows, .. } = writer;
        table.remark_on_assumptions(&mut remarks);
        for remark in remarks.lines() {
            let warning = format!("{}, {remark}", table.export.file_name());
            self.record("warning", &warning)?;
            if kind == Kind::Orders && remark.contains(": left out") {
                self.record("left out", &warning)?;
            }
        }
        let kept: u32 =
            self.connection.query_row(&format!("SELECT count(*) FROM {kind}"), [], |row| row.get(0))?;
        let counts = format!("rows of data: {rows}; {kind} kept: {kept}");
        let note = table.describe().into_iter().chain([counts]).chain(details).chain(remarks.lines());
        Ok(self.record("note", &Vec::from_iter(note).join("\n"))?)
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
        writer.load(
            [Column::text("owner_id"), Column::text("name")],
            &copied,
            &|_| false,
            |row, remarks| {
                let person = enrol(row, &mut owners, remarks)?;
                Ok(person.map(|(id, name)| [text(Some(id)), text(Some(name))]))
            },
        )?;
        self.owners = Some(owners);
        Ok(self.offer(Part::Owners)?)
    }

    fn customers(&mut self, writer: &mut Writer<'_>, table: &Table<'_>) -> Result<(), Fault> {
        let has_owner = table.header.has(Field::Owner);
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
        let mut add_place = self.connection.prepare("INSERT INTO _places VALUES (?, ?, ?, ?)")?;
        let mut named_owners = false;
        let mut places = HashMap::new();
        self.to_people = table.header.lists_people();
        writer.load(columns, &copied, &|_| false, |row, remarks| {
            // In a file of both, a customer's place is that of their first row, and each order keeps its own.
            let place @ [city, state, country] =
                [Field::City, Field::State, Field::Country].map(|field| row.text(field));
            if let Some((id, _)) = row.is_shared().then(|| identify(row)).flatten() {
                let own = place.map(|part| part.map(str::to_owned));
                if *places.entry(id).or_insert_with(|| own.clone()) != own && place != [None; 3] {
                    add_place.execute(params![row.line.cast_signed(), city, state, country])?;
                    remarks.add(row.line, MOVED);
                }
            }
            let Some((id, name)) = enrol(row, &mut self.customers, remarks)? else { return Ok(None) };
            let (email, company) = (row.text(Field::Email), row.text(Field::Company));
            for key in search_keys(&id, &name, email, company) {
                index.execute(params![key, row.line.cast_signed()])?;
            }
            let (owner_id, owner_name) = owner_of(row, self.owners.as_ref(), remarks);
            named_owners |= owner_name.is_some();
            Ok(Some([text(Some(id)), text(Some(name)), text(owner_id), text(owner_name)]))
        })?;
        if self.owners.is_some() && !has_owner {
            writer.remarks.add(
                table.header.line,
                "no column gives the owner; name it with `customers.owner_id` in [crm.columns]",
            );
        }
        if named_owners {
            self.offer(Part::OwnerNames)?;
        }
        Ok(())
    }

    fn tickets(&self, writer: &mut Writer<'_>, table: &Table<'_>) -> Result<(), Fault> {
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
        let mut lines = HashMap::new();
        writer.load(columns, &copied, &|written| self.customers.knows(written), |row, _| {
            if let Some((id, first)) =
                row.id(Field::Id).and_then(|id| Some((id, lines.insert(id.to_owned(), row.line)?)))
            {
                return Err(row.repeated_id(id, &format!("is also on line {first}")).into());
            }
            let (date, time) = split(row);
            let open = !row.text(Field::Status).is_some_and(is_closed);
            Ok(Some([record_id(row), self.customer_of(row), date, open.into(), time]))
        })?;
        self.review_customers(writer, table)?;
        self.offer(Part::Tickets)?;
        Ok(self.connection.execute_batch("CREATE INDEX _tickets_of ON tickets (customer_id)")?)
    }

    fn customer_of(&self, row: &Row<'_>) -> Value {
        let written = row.id(Field::Customer);
        text(written.and_then(|written| self.customers.resolve(written)).map(|(id, _)| id).or(written))
    }

    fn review_customers(&self, writer: &mut Writer<'_>, table: &Table<'_>) -> rusqlite::Result<()> {
        let what = format!(
            "its customer is not exactly one of the customers, so it counts only in overall figures; \
             `{}.customer_id` in [crm.columns] names the column",
            table.export.kind
        );
        writer.remark_where(
            "customer_id IS NULL OR customer_id NOT IN (SELECT customer_id FROM customers)",
            &what,
        )
    }
}

const MOVED: &str = "its customer has another city, state or country on an earlier row; revenue goes by each order's own, and \
     the table customers has the first";

/// Adds the person of `row` to `directory`, and gives their id and name if they are new.
fn enrol(
    row: &Row<'_>,
    directory: &mut Directory,
    remarks: &mut Remarks,
) -> Result<Option<(String, String)>, CrmError> {
    // Among orders, customers repeat, and some rows have none.
    let is_list = !row.is_shared();
    let Some((id, name)) = identify(row) else {
        if is_list {
            remarks.add(row.line, "left out, as it has no id, name or email");
        }
        return Ok(None);
    };
    let earlier = directory.name_of(&id).filter(|_| is_list);
    if let Some(other) = earlier.filter(|other| *other != name && row.id(Field::Id).is_some()) {
        return Err(row.repeated_id(&id, &format!("is also that of {other:.80}")));
    } else if earlier.is_some() {
        remarks.add(row.line, "left out, as an earlier row is the same person or company");
    }
    let is_new = directory.name_of(&id).is_none();
    directory.add(&id, &name, [row.text(Field::Email), row.text(Field::Company)]);
    Ok(is_new.then_some((id, name)))
}

/// The id and the name of a person. Without ids, the email or the name serves: a row's number would hand its notes
/// to someone else in the next export.
fn identify(row: &Row<'_>) -> Option<(String, String)> {
    let name = match (row.text(Field::Name), row.text(Field::FirstName), row.text(Field::LastName)) {
        // Beside a first name, "Name" is the surname in much of Europe.
        (Some(last), Some(first), None) if !fold(last).contains(fold(first).trim()) => {
            Some(full_name(first, last))
        }
        (None, Some(first), Some(last)) => Some(full_name(first, last)),
        (name, first, last) => name.or(first).or(last).or(row.text(Field::Company)).map(str::to_owned),
    };
    let email = row.text(Field::Email);
    let id = row.id(Field::Id).or(email).or(name.as_deref())?.to_owned();
    Some((id.clone(), name.or(email.map(str::to_owned)).unwrap_or(id)))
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

fn record_id(row: &Row<'_>) -> Value {
    row.id(Field::Id).map_or_else(|| format!("line {}", row.line), str::to_owned).into()
}

/// The date and the time.
fn split(row: &Row<'_>) -> (Value, Value) {
    let moment = row.moment.as_ref();
    (
        text(moment.map(|moment| moment.date.to_string())),
        text(moment.and_then(|moment| moment.time.as_deref())),
    )
}

fn is_closed(status: &str) -> bool {
    let first_word = fold(status).split_whitespace().next().unwrap_or_default().to_owned();
    vocabulary::is("closed", status) || vocabulary::is("closed", &first_word)
}
