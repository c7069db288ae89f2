//! Writes one table: the columns that the import computes, those that it copies, and every other one of the export.

use std::collections::HashSet;

use rusqlite::{
    Connection,
    types::{Value, ValueRef},
};

use super::Fault;
use crate::{
    builtin::sql::{quote, unique_name},
    crm::export::{Field, Remarks, Row, Table, vocabulary},
};

pub(super) struct Column {
    name: String,
    declared: &'static str,
    presence: Presence,
}

#[derive(PartialEq)]
enum Presence {
    Always,
    /// Added when the first row has a value for it.
    IfUsed,
    Never,
}

impl Column {
    pub(super) fn of(name: &str, declared: &'static str) -> Self {
        Self { name: name.into(), declared, presence: Presence::Always }
    }

    pub(super) fn text(name: &str) -> Self {
        Self::of(name, "TEXT")
    }

    pub(super) fn if_used(self) -> Self {
        Self { presence: Presence::IfUsed, ..self }
    }

    pub(super) fn only_if(self, wanted: bool) -> Self {
        if wanted { self } else { Self { presence: Presence::Never, ..self } }
    }

    /// A column that is no field. Its numbers are kept as numbers, so that SQL compares them as such, unless its
    /// name says that they are labels.
    fn other(name: String, titled: bool) -> Self {
        let last_word = name.rsplit('_').next().unwrap_or_default();
        let is_label = vocabulary::is("labels", last_word) || last_word.ends_with("code");
        let presence = if titled { Presence::Always } else { Presence::IfUsed };
        Self { name, declared: if is_label { "TEXT" } else { "BLOB" }, presence }
    }

    fn definition(&self) -> String {
        format!("{} {}", quote(&self.name), self.declared)
    }
}

pub(super) fn text(value: Option<impl Into<String>>) -> Value {
    value.map(Into::into).into()
}

pub(super) struct Writer<'a> {
    connection: &'a Connection,
    table: &'a Table<'a>,
    given_up: &'a dyn Fn() -> bool,
    pub remarks: Remarks,
    /// What `pae tools` shows of the table, besides its columns and the remarks.
    pub details: Vec<String>,
    /// How many rows of data were read.
    pub rows: u64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        table: &'a Table<'a>,
        given_up: &'a dyn Fn() -> bool,
    ) -> Self {
        Self { connection, table, given_up, remarks: Remarks::default(), details: Vec::new(), rows: 0 }
    }

    /// Creates and fills the table. The first of `computed` is the id. A row that computes to nothing is skipped.
    pub(super) fn load<const N: usize>(
        &mut self,
        computed: [Column; N],
        copied: &[(&str, Field)],
        is_customer: &dyn Fn(&str) -> bool,
        mut compute: impl FnMut(&Row<'_>, &mut Remarks) -> Result<Option<[Value; N]>, Fault>,
    ) -> Result<(), Fault> {
        let (connection, kind, header) = (self.connection, self.table.export.kind, &self.table.header);
        let id = computed[0].name.clone();
        let mut columns = Vec::from(computed);
        let reserved = copied.iter().map(|(name, _)| *name).chain(["rowid"]).map(str::to_owned);
        let mut taken: HashSet<_> =
            columns.iter().map(|column| column.name.clone()).chain(reserved).collect();
        let copied =
            copied.iter().filter_map(|(name, field)| Some((header.column(*field)?, Column::text(name))));
        // In a file of both, the other columns are the orders'.
        let others = header
            .others()
            .filter(|_| self.table.orders.is_none())
            .map(|(at, name, titled)| (at, Column::other(unique_name(&name, &mut taken), titled)));
        let (sources, rest): (Vec<_>, Vec<_>) = copied.chain(others).unzip();
        columns.extend(rest);

        let definitions: Vec<_> = present(&columns).map(Column::definition).collect();
        connection.execute(&format!("CREATE TABLE {kind} ({})", definitions.join(", ")), [])?;
        let prepare = |columns: &[Column]| {
            let names: Vec<_> = present(columns).map(|column| quote(&column.name)).collect();
            let slots = ", ?".repeat(names.len());
            connection.prepare(&format!("INSERT INTO {kind} (rowid, {}) VALUES (?{slots})", names.join(", ")))
        };
        let mut insert = prepare(&columns)?;
        self.table.rows(&mut self.remarks, is_customer, &mut |row, remarks| -> Result<(), Fault> {
            if (self.given_up)() {
                return Err(row.error("the import was cancelled").into());
            }
            self.rows += 1;
            let Some(computed) = compute(row, remarks)? else { return Ok(()) };
            let cell = |index: usize, column: &Column| match index.checked_sub(N) {
                None => ValueRef::from(&computed[index]),
                Some(source) => typed(row, sources[source], column),
            };
            for index in 0..columns.len() {
                let column = &mut columns[index];
                if column.presence == Presence::IfUsed && cell(index, column) != ValueRef::Null {
                    column.presence = Presence::Always;
                    connection
                        .execute(&format!("ALTER TABLE {kind} ADD COLUMN {}", column.definition()), [])?;
                    insert = prepare(&columns)?;
                }
            }
            insert.raw_bind_parameter(1, row.line.cast_signed())?;
            let cells = columns.iter().enumerate().filter(|(_, column)| column.presence == Presence::Always);
            for (slot, (index, column)) in (2..).zip(cells) {
                insert.raw_bind_parameter(slot, cell(index, column))?;
            }
            Ok(insert.raw_execute().map(drop)?)
        })?;
        // Quicker now than row by row.
        Ok(connection.execute_batch(&format!("CREATE INDEX _{kind}_by_id ON {kind} ({id})"))?)
    }

    /// Says `what` of the records that meet `condition`, if there are any.
    pub(super) fn remark_where(&mut self, condition: &str, what: &str) -> rusqlite::Result<()> {
        let sql = format!("SELECT min(rowid), count(*) FROM {} WHERE {condition}", self.table.export.kind);
        let (first, count): (Option<u32>, u32) = self.connection.query_row(&sql, [], |row| row.try_into())?;
        first.into_iter().for_each(|first| self.remarks.add_many(first.into(), count.into(), what));
        Ok(())
    }
}

fn present(columns: &[Column]) -> impl Iterator<Item = &Column> {
    columns.iter().filter(|column| column.presence == Presence::Always)
}

/// Only text that a number can stand for without loss becomes one: `0171` and `+4930` stay text.
fn typed<'a>(row: &'a Row<'_>, at: usize, column: &Column) -> ValueRef<'a> {
    let Some(text) = row.text_at(at) else { return ValueRef::Null };
    if let Some(number) = (column.declared != "TEXT").then(|| row.number_at(at)).flatten() {
        return if number.fract() == 0.0 { ValueRef::Integer(number as i64) } else { ValueRef::Real(number) };
    }
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let plain = column.declared != "TEXT" && digits(whole) && digits(fraction) && unsigned.len() <= 15;
    let number =
        || text.parse().map(ValueRef::Integer).ok().or_else(|| text.parse().map(ValueRef::Real).ok());
    (plain && (whole == "0" || !whole.starts_with('0')))
        .then(number)
        .flatten()
        .unwrap_or(ValueRef::Text(text.as_bytes()))
}
