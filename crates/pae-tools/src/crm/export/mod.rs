//! Reads an export as people save it, and gives its rows with clean values.
//!
//! A value that can be read in two ways is read as the rest of the file shows, or as the settings say; failing both,
//! the error names the setting. Structure decides where it can, and `vocabulary.txt` holds every word that is needed.

mod amount;
mod date;
mod fields;
mod grid;
mod header;
mod report_rows;
mod row;
mod sample;
mod stage;
mod text;
mod unit;
pub(super) mod vocabulary;

use std::{cell::OnceCell, collections::BTreeMap, ops::ControlFlow, path::PathBuf};

use rust_decimal::Decimal;
use serde::Deserialize;

pub(super) use self::{
    amount::{Amount, DecimalMark},
    date::{DateOrder, Moment},
    fields::{Field, Kind},
    header::Header,
    row::Row,
    stage::Revenue,
};
use self::{
    date::Orders,
    grid::{Cell, Grid},
    header::Column,
    report_rows::ReportRows,
    sample::Sample,
    unit::Unit,
};
use super::CrmError;

/// One file, and how to read it.
#[derive(Clone, Debug)]
pub(super) struct Export {
    pub kind: Kind,
    pub path: PathBuf,
    pub sheet: Option<String>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    pub scale: Option<Decimal>,
    pub revenue_stages: Option<Vec<String>>,
    pub repeated_amounts: Option<RepeatedAmounts>,
    /// From the name of a field to its header.
    pub columns: BTreeMap<String, String>,
}

/// What it means that rows of one order have the same amount.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum RepeatedAmounts {
    /// They are lines that happen to cost the same.
    Add,
    /// Each shows the order's total.
    Once,
}

impl Export {
    pub(super) fn error(&self, line: Option<u64>, problem: impl ToString) -> CrmError {
        CrmError::Export { path: self.path.clone(), line, problem: problem.to_string() }
    }

    pub(super) fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub(super) fn open(&self) -> Result<Table<'_>, CrmError> {
        let (grid, header) = header::locate(self)?;
        Ok(Table::new(self, grid, header))
    }

    /// The customers of a file that also holds `orders`: another sheet, or else the orders' own rows.
    pub(super) fn open_beside<'a>(&'a self, orders: &'a Table<'a>) -> Result<Table<'a>, CrmError> {
        if orders.grid.sheet().is_some() {
            let table = self.open()?;
            if table.grid != orders.grid {
                return Ok(table);
            }
        }
        let Header { line, titles, .. } = &orders.header;
        let is_foreign = |at: &usize| {
            matches!(orders.header.field_at(*at), Some(Field::Id | Field::Total | Field::Date))
                || vocabulary::is("own_id", &titles[*at])
                || (orders.header.has(Field::Stage) && vocabulary::is("order_name", &titles[*at]))
        };
        let foreign: Vec<_> = (0..titles.len()).filter(is_foreign).collect();
        let mut header = Header::new(self, *line, titles.clone(), &foreign);
        if let Some(at) = orders.header.column(Field::Customer) {
            // What the orders call their customer is its id, unless it is its name or its email.
            let column = [Column { at, kept: false }];
            if header.field_at(at).is_none() && !self.columns.contains_key("customer_id") {
                header.assign(Field::Id, column);
            }
            if header.check(self).is_err() && !self.columns.contains_key("name") {
                header.assign(Field::Name, column);
            }
            header.check(self)?;
        }
        Ok(Table { orders: Some(orders), ..Table::new(self, orders.grid.clone(), header) })
    }
}

/// An export whose header has been found.
pub(super) struct Table<'a> {
    pub export: &'a Export,
    pub header: Header,
    /// The orders whose rows these customers share.
    pub orders: Option<&'a Table<'a>>,
    grid: Grid,
    sample: Sample,
    scale: Option<Decimal>,
    /// The decimal mark of the columns that are no field.
    mark: Option<DecimalMark>,
    /// It takes another pass, so it waits for a doubtful value.
    survey: OnceCell<Survey>,
}

/// The conventions that the whole file allows.
struct Survey {
    marks: Vec<DecimalMark>,
    /// By the column of dates, and by the dates in other columns.
    dates: [Orders; 2],
}

impl Survey {
    fn decimal(&self) -> Option<DecimalMark> {
        self.marks.first().copied().filter(|_| self.marks.len() == 1)
    }
}

/// Why a value could not be read.
#[derive(Clone, Copy)]
enum Unread {
    Invalid,
    Ambiguous,
}

/// Rows with the same oddity, of which the user is told once.
#[derive(Default)]
pub(super) struct Remarks(BTreeMap<String, (u64, u64)>);

impl Remarks {
    pub(super) fn add(&mut self, line: u64, what: &str) {
        self.add_many(line, 1, what);
    }

    pub(super) fn add_many(&mut self, first_line: u64, count: u64, what: &str) {
        self.0.entry(what.to_owned()).or_insert((first_line, 0)).1 += count;
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(what, (first, count))| match count {
            1 => format!("line {first}: {what}"),
            _ => format!("line {first} and {} more: {what}", count - 1),
        })
    }
}

impl<'a> Table<'a> {
    fn new(export: &'a Export, grid: Grid, mut header: Header) -> Self {
        let sample = Sample::take(export, &grid, &header);
        sample.complete(export, &mut header);
        let total = header.column(Field::Total);
        let below = Some(&sample.under_total).filter(|text| !text.contains(char::is_numeric));
        let units = [total.map(|at| header.titles[at].clone()), below.map(|unit| format!("({unit})"))];
        let scale = export.scale.or_else(|| units.iter().flatten().find_map(|unit| Unit::of(unit).scale));
        let marks: Vec<_> = sample.values(total).filter_map(amount::shows).collect();
        let mark = export.decimal.or(marks.first().copied().filter(|first| marks.iter().all(|m| m == first)));
        Self { export, header, orders: None, grid, sample, scale, mark, survey: OnceCell::new() }
    }

    /// Of the columns that may name a row's customer, uses those whose values are customers. The ids of people and
    /// of companies may be the same numbers, so only one of these two kinds is tried.
    pub(super) fn link(&mut self, to_people: bool, is_customer: impl Fn(&str) -> bool) {
        let lists = ["customer_id", if to_people { "person_id" } else { "company_id" }, "customer_name"];
        let mut columns = self.header.find(self.export.kind, Field::Customer, &lists);
        let is_known = |id: &str| is_customer(id.trim_end_matches(".0"));
        columns.retain(|column| self.sample.values(Some(column.at)).any(is_known));
        columns.iter_mut().skip(1).for_each(|column| column.kept = true);
        if !columns.is_empty() && !self.export.columns.contains_key("customer_id") {
            self.header.assign(Field::Customer, columns);
        }
    }

    /// Gives `visit` each row of data. Any other row that is not blank leaves a remark or an error.
    pub(super) fn rows<E: From<CrmError>>(
        &self,
        remarks: &mut Remarks,
        is_customer: &dyn Fn(&str) -> bool,
        visit: &mut dyn FnMut(&Row<'_>, &mut Remarks) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(orders) = self.orders {
            let mut visit =
                |row: &Row<'_>, _: &mut Remarks| visit(&Row::new(self, row.line, row.cells), remarks);
            return orders.rows(&mut Remarks::default(), is_customer, &mut visit);
        }
        let (mut report_rows, mut usual_width, mut outcome) = (ReportRows::default(), None, Ok(()));
        // A Salesforce report marks the columns that it is grouped by with an arrow, and gives each value once.
        let leading =
            self.header.titles.iter().take_while(|title| title.is_empty() || title.ends_with(['↑', '↓']));
        let mut group = vec![Cell::default(); leading.count()];
        let deleted = self.header.titled("deleted");
        self.grid.scan(self.export, &mut |line, cells| {
            let mut row = Row::new(self, line, cells);
            if line <= self.header.line || row.is_filler() {
                return Ok(ControlFlow::Continue(()));
            }
            let (amount, moment) = (row.read_amount(), row.read_moment());
            let dated = matches!(moment, Ok(Some(_)) | Err(Unread::Ambiguous));
            row.amount = amount.clone().unwrap_or_default();
            if let Some(why) =
                report_rows.judge(&row, dated, || row.id(Field::Customer).is_some_and(is_customer))
            {
                remarks.add(line, why);
                return Ok(ControlFlow::Continue(()));
            }
            if deleted.and_then(|at| row.text_at(at)).is_some_and(|flag| vocabulary::is("yes", flag)) {
                remarks.add(line, "left out, as it is marked as deleted");
                return Ok(ControlFlow::Continue(()));
            }
            row.check_width(*usual_width.get_or_insert(cells.len()), remarks)?;
            amount.map_err(|(field, why)| row.unread(field, why))?;
            row.moment = moment.map_err(|why| row.unread(Field::Date, why))?;
            let grouped;
            if !group.is_empty() {
                group
                    .iter_mut()
                    .zip(cells)
                    .filter(|(_, cell)| !cell.text.is_empty())
                    .for_each(|(to, from)| to.clone_from(from));
                grouped = [&group, cells.get(group.len()..).unwrap_or_default()].concat();
                row.cells = &grouped;
            }
            outcome = visit(&row, remarks);
            Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        outcome
    }

    fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| {
            let mut survey = Survey { marks: Vec::new(), dates: [Orders::ANY; 2] };
            let (total, dates) = (self.header.column(Field::Total), self.header.column(Field::Date));
            // A fault that ends this pass early will be met again, and reported, by the pass that loads the rows.
            let _ = self.grid.scan(self.export, &mut |line, cells| {
                for (at, Cell { text, typed }) in cells.iter().enumerate().filter(|_| line > self.header.line)
                {
                    if Some(at) == total && !typed {
                        survey.marks.extend(amount::shows(text).filter(|mark| !survey.marks.contains(mark)));
                    } else if Some(at) == dates || (text.len() < 25 && text.matches('/').count() == 2) {
                        survey.dates[usize::from(Some(at) != dates)].narrow(text);
                    }
                }
                Ok(ControlFlow::Continue(()))
            });
            survey
        })
    }

    /// What was assumed about the file as a whole.
    pub(super) fn remark_on_assumptions(&self, remarks: &mut Remarks) {
        if let Some(scale) = self.scale.filter(|_| self.export.scale.is_none()) {
            let what = format!(
                "amounts were multiplied by {scale}, as their unit says; `scale` in [crm] changes that"
            );
            remarks.add(self.header.line, &what);
        }
        let mut rivals = self.header.find(Kind::Orders, Field::Total, &["orders.total"]);
        rivals.retain(|column| !vocabulary::mentions("converted", &self.header.titles[column.at]));
        if let [used, rival, ..] = rivals[..]
            && self.header.column(Field::Total) == Some(used.at)
            && !self.export.columns.contains_key("total")
        {
            let [used, rival] = [used, rival].map(|column| &self.header.titles[column.at]);
            let what = format!(
                "the amount is `{used:.80}`, not `{rival:.80}`; `orders.total` in [crm.columns] chooses"
            );
            remarks.add(self.header.line, &what);
        }
        if let Some(what) = self.grid.guessed_encoding(self.export).filter(|_| self.orders.is_none()) {
            remarks.add(self.header.line, &what);
        }
    }

    /// Where the table is, and the column of each field.
    pub(super) fn describe(&self) -> [String; 2] {
        let Export { kind, .. } = self.export;
        let columns =
            kind.fields().iter().filter(|(field, _)| self.header.has(*field)).map(|(field, name)| {
                let titles: Vec<_> = self
                    .header
                    .columns(*field)
                    .map(|at| format!("`{:.80}`", self.header.titles[at]))
                    .collect();
                format!("{name} = {}", titles.join(" or "))
            });
        let sheet = self.grid.sheet().map(|name| format!(", sheet `{name}`")).unwrap_or_default();
        [
            format!("{kind}: {}{sheet}, header on line {}", self.export.file_name(), self.header.line),
            format!("columns: {}", columns.collect::<Vec<_>>().join(", ")),
        ]
    }
}
