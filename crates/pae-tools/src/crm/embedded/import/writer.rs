//! Writes one table: the columns that the import computes, those that it copies, and every other one of the export.

use std::collections::HashSet;

use rusqlite::{
    Connection,
    types::{Value, ValueRef},
};

use super::Fault;
use crate::{
    builtin::sql::{quote, unique_name},
    crm::export::{Export, Field, Remarks, Row, Table},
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
        const LABELS: [&str; 12] =
            ["id", "no", "number", "code", "zip", "postcode", "plz", "phone", "fax", "mobile", "sku", "邮编"];
        let is_label =
            name.rsplit('_').next().is_some_and(|word| LABELS.contains(&word) || word.ends_with("code"));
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
    export: &'a Export,
    table: &'a Table<'a>,
    given_up: &'a dyn Fn() -> bool,
    remarks: Remarks,
    id_column: String,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        export: &'a Export,
        table: &'a Table<'a>,
        given_up: &'a dyn Fn() -> bool,
    ) -> Self {
        Self { connection, export, table, given_up, remarks: Remarks::default(), id_column: String::new() }
    }

    /// Creates and fills the table. The first of `computed` is the id.
    pub(super) fn load<const N: usize>(
        &mut self,
        computed: [Column; N],
        copied: &[(&str, Field)],
        mut compute: impl FnMut(&Row<'_>, &mut Remarks) -> Result<[Value; N], Fault>,
    ) -> Result<(), Fault> {
        let (connection, kind, header) = (self.connection, self.export.kind, &self.table.header);
        self.id_column.clone_from(&computed[0].name);
        let mut columns = Vec::from(computed);
        let reserved = copied.iter().map(|(name, _)| *name).chain(["rowid"]).map(str::to_owned);
        let mut taken: HashSet<_> =
            columns.iter().map(|column| column.name.clone()).chain(reserved).collect();
        let copied =
            copied.iter().filter_map(|(name, field)| Some((header.column(*field)?, Column::text(name))));
        let others = header
            .others()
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
        self.table.rows(&mut self.remarks, |row, remarks| {
            if (self.given_up)() {
                return Err(row.error("the import was cancelled").into());
            }
            let computed = compute(row, remarks)?;
            let cell = |index: usize, column: &Column| match index.checked_sub(N) {
                None => ValueRef::from(&computed[index]),
                Some(source) => {
                    row.text_at(sources[source]).map_or(ValueRef::Null, |text| typed(text, column))
                }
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
        })
    }

    pub(super) fn remark_on_header(&mut self, what: &'static str) {
        self.remarks.add(self.table.header.line, what);
    }

    /// Indexes the ids, which is quicker now than row by row, and refuses any that repeats.
    pub(super) fn finish(self) -> Result<Remarks, Fault> {
        let (kind, id) = (self.export.kind, &self.id_column);
        self.connection.execute(&format!("CREATE INDEX _{kind}_by_id ON {kind} ({id})"), [])?;
        let repeats =
            format!("SELECT {id}, min(rowid), max(rowid) FROM {kind} GROUP BY {id} HAVING count(*) > 1");
        let mut repeats = self.connection.prepare(&repeats)?;
        let Some(repeat) = repeats.query_map([], |row| <(String, i64, i64)>::try_from(row))?.next() else {
            return Ok(self.remarks);
        };
        let (value, first, again) = repeat?;
        let remedy = format!(
            "remove one, or name a column that differs (\"\" for none) with `{kind}.{id}` in [crm.columns]"
        );
        let problem = format!("the id `{value:.80}` is also on line {first}; {remedy}");
        Err(self.export.error(Some(again.unsigned_abs()), problem).into())
    }
}

fn present(columns: &[Column]) -> impl Iterator<Item = &Column> {
    columns.iter().filter(|column| column.presence == Presence::Always)
}

/// Only text that a number can stand for without loss becomes one: `0171` and `+4930` stay text.
fn typed<'a>(text: &'a str, column: &Column) -> ValueRef<'a> {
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
