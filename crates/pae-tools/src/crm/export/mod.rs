//! Reads an export as people save it, and gives its rows with clean values.
//!
//! Nothing is guessed. A value that can be read in two ways is read as the rest of its column shows, or as the
//! settings say; failing both, the error names the setting.

mod amount;
mod date;
mod fields;
mod grid;
mod header;
mod text;

use std::{cell::OnceCell, collections::BTreeMap, ops::ControlFlow, path::PathBuf};

use self::grid::{Cell, Grid};
pub(super) use self::{
    amount::{Amount, DecimalMark},
    date::{DateOrder, Moment},
    fields::{Field, Kind},
    header::Header,
};
use super::{CrmError, matching::key};

/// One file, and how to read it.
#[derive(Clone, Debug)]
pub(super) struct Export {
    pub kind: Kind,
    pub path: PathBuf,
    pub sheet: Option<String>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// From the name of a field to its header.
    pub columns: BTreeMap<String, String>,
}

impl Export {
    pub(super) fn error(&self, line: Option<u64>, problem: impl ToString) -> CrmError {
        CrmError::Export { path: self.path.clone(), line, problem: problem.to_string() }
    }

    pub(super) fn open(&self) -> Result<Table<'_>, CrmError> {
        let (grid, header) = header::locate(self)?;
        Ok(Table { export: self, grid, header, decimal: OnceCell::new(), date_order: OnceCell::new() })
    }
}

/// An export whose header has been found.
pub(super) struct Table<'a> {
    export: &'a Export,
    grid: Grid,
    pub header: Header,
    /// What the whole column shows. Working that out takes another pass, so it waits for a doubtful value.
    decimal: OnceCell<Option<DecimalMark>>,
    date_order: OnceCell<Option<DateOrder>>,
}

/// Why a value could not be read.
enum Unread {
    Invalid,
    Ambiguous,
}

/// Rows with the same oddity, of which the user is told once.
#[derive(Default)]
pub(super) struct Remarks(BTreeMap<&'static str, (u64, u64)>);

impl Remarks {
    pub(super) fn add(&mut self, line: u64, what: &'static str) {
        self.0.entry(what).or_insert((line, 0)).1 += 1;
    }

    pub(super) fn warnings(&self, export: &Export) -> impl Iterator<Item = String> {
        let file = export.path.file_name().unwrap_or_default().to_string_lossy();
        self.0.iter().map(move |(what, (first, count))| match count {
            1 => format!("{file}, line {first}: {what}"),
            _ => format!("{file}, line {first} and {} more: {what}", count - 1),
        })
    }
}

impl Table<'_> {
    /// Gives `visit` each row of data. Any other row that is not blank leaves a remark or an error.
    pub(super) fn rows<E: From<CrmError>>(
        &self,
        remarks: &mut Remarks,
        mut visit: impl FnMut(&Row<'_>, &mut Remarks) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut first, mut usual_width, mut outcome) = (true, None, Ok(()));
        self.grid.scan(self.export, &mut |line, cells| {
            let row = Row { table: self, line, cells };
            if line > self.header.line && !row.is_filler() {
                match row.not_data(std::mem::take(&mut first)) {
                    Some(what) => remarks.add(line, what),
                    None => {
                        row.check_width(*usual_width.get_or_insert(cells.len()), remarks)?;
                        outcome = visit(&row, remarks);
                    }
                }
            }
            Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        outcome
    }

    /// The one convention that the values of `field` give away, if they agree.
    fn survey<T: Copy + PartialEq>(&self, field: Field, shows: fn(&str) -> Option<T>) -> Option<T> {
        let mut shown = Vec::new();
        // A fault that ends this pass early will be met again, and reported, by the pass that loads the rows.
        let _: Result<(), CrmError> = self.rows(&mut Remarks::default(), |row, _| {
            let found = row.cell(field).filter(|cell| !cell.typed).and_then(|cell| shows(&cell.text));
            shown.extend(found.filter(|found| !shown.contains(found)));
            Ok(())
        });
        shown.first().copied().filter(|_| shown.len() == 1)
    }
}

pub(super) struct Row<'a> {
    table: &'a Table<'a>,
    pub line: u64,
    cells: &'a [Cell],
}

impl Row<'_> {
    pub(super) fn error(&self, problem: impl ToString) -> CrmError {
        self.table.export.error(Some(self.line), problem)
    }

    fn cell(&self, field: Field) -> Option<&Cell> {
        self.cells.get(self.table.header.column(field)?).filter(|cell| !cell.text.is_empty())
    }

    pub(super) fn text(&self, field: Field) -> Option<&str> {
        self.cell(field).map(|cell| cell.text.as_str())
    }

    pub(super) fn text_at(&self, column: usize) -> Option<&str> {
        self.cells.get(column).map(|cell| cell.text.as_str()).filter(|text| !text.is_empty())
    }

    /// An id, without the `.0` that spreadsheets and data frames add.
    pub(super) fn id(&self, field: Field) -> Option<&str> {
        self.text(field).map(|id| match id.split_once('.') {
            Some((whole, "0" | "00")) if whole.bytes().all(|b| b.is_ascii_digit()) => whole,
            _ => id,
        })
    }

    /// The cell of `field`, unless it says that there is no value.
    fn value(&self, field: Field) -> Option<&Cell> {
        const NOTHING: [&str; 8] = ["-", "–", "—", "n/a", "na", "null", "none", "nan"];
        self.cell(field).filter(|cell| !NOTHING.iter().any(|word| cell.text.eq_ignore_ascii_case(word)))
    }

    pub(super) fn amount(&self) -> Result<Option<Amount>, CrmError> {
        let Some(Cell { text, typed }) = self.value(Field::Total) else { return Ok(None) };
        let stated = if *typed { Some(DecimalMark::Point) } else { self.table.export.decimal };
        let shown = || *self.table.decimal.get_or_init(|| self.table.survey(Field::Total, amount::shows));
        match amount::read(text, stated, shown) {
            Ok(amount) => Ok(Some(amount)),
            Err(Unread::Ambiguous) => Err(self.error(format!(
                "`{text}` may have thousands or decimals; set `decimal = \".\"` or `decimal = \",\"` in [crm]"
            ))),
            Err(Unread::Invalid) => {
                let setting =
                    if self.table.export.decimal.is_some() { " with the `decimal` set in [crm]" } else { "" };
                Err(self.error(format!("`{text:.60}` is not an amount{setting}; correct or empty the cell")))
            }
        }
    }

    pub(super) fn moment(&self) -> Result<Option<Moment>, CrmError> {
        let Some(Cell { text, .. }) = self.value(Field::Date) else { return Ok(None) };
        let stated = self.table.export.date_order;
        let shown = || *self.table.date_order.get_or_init(|| self.table.survey(Field::Date, date::shows));
        match date::read(text, stated, shown) {
            Ok(moment) => Ok(Some(moment)),
            Err(Unread::Ambiguous) => Err(self.error(format!(
                "`{text}` may have its parts in several orders; set `date_order` in [crm] to \"dmy\", \"mdy\" or \"ymd\""
            ))),
            Err(Unread::Invalid) => {
                let setting = if stated.is_some() { " in the `date_order` set in [crm]" } else { "" };
                Err(self.error(format!("`{text:.60}` is not a date{setting}; correct or empty the cell")))
            }
        }
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.text.as_str()).filter(|text| !text.is_empty())
    }

    /// A blank row, a code fence, or the header again, as in files joined together.
    fn is_filler(&self) -> bool {
        let titles = self.table.header.titles.iter().filter(|title| !title.is_empty());
        self.filled().all(|text| text.starts_with("```")) || self.filled().eq(titles)
    }

    /// What this row is, if it is the kind of row that reports have besides their data.
    fn not_data(&self, under_header: bool) -> Option<&'static str> {
        const TOTAL: [&str; 14] = [
            "total",
            "totals",
            "grandtotal",
            "subtotal",
            "sum",
            "summe",
            "gesamt",
            "totale",
            "totaal",
            "itogo",
            "合计",
            "总计",
            "小计",
            "合計",
        ];
        let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
        let label = self.filled().next()?;
        let is_figure = |text: &str| !text.contains(char::is_alphabetic) || amount::shows(text).is_some();
        let is_unit = |text: &str| text.starts_with(['(', '[']) || !has_digit(text);
        let needs_figures = self.table.export.kind == Kind::Orders;
        if label.starts_with(char::is_alphabetic)
            && self.text(Field::Date).is_none_or(|date| date == label)
            && self.filled().skip(1).all(is_figure)
            && TOTAL.contains(&key(label).as_str())
        {
            Some("left out as a row of totals")
        } else if under_header
            && ((needs_figures && self.value(Field::Total).is_some() && self.filled().all(is_unit))
                || self.filled().all(|text| text.starts_with(['(', '[']))
                || (self.table.header.column(Field::Id).is_some()
                    && self.cell(Field::Id).is_none()
                    && self.filled().all(|text| is_unit(text) && text.len() <= 5)))
        {
            Some("left out as a row of units")
        } else if self.table.header.titles.len() > 2 && self.filled().count() == 1 && self.cells.len() == 1 {
            Some("left out, as it has only one cell")
        } else {
            None
        }
    }

    /// A row of the wrong width has its values under the wrong headers, unless it only lacks empty cells at the end.
    fn check_width(&self, usual: usize, remarks: &mut Remarks) -> Result<(), CrmError> {
        let header = &self.table.header;
        let (found, expected) = (self.cells.len(), header.titles.len());
        // Even an empty cell too many may be the last one, pushed out by an unquoted `1,50`.
        if found > expected.max(usual) || self.cells.iter().skip(expected).any(|cell| !cell.text.is_empty()) {
            return Err(self.error(format!(
                "{found} cells, but the header has {expected}; name every column, and quote values that hold the separator"
            )));
        }
        if found > expected {
            remarks.add(
                self.line,
                "more cells than the header, the last ones empty; check that none has shifted",
            );
        }
        if found < header.named_width && matches!(self.table.grid, Grid::Text { .. }) {
            if header.column(Field::Total).is_some_and(|column| column >= found) {
                return Err(self
                    .error(format!("only {found} of {expected} cells, and no amount; is the row cut off?")));
            }
            remarks.add(self.line, "fewer cells than the header; the last columns were taken as empty");
        }
        Ok(())
    }
}
