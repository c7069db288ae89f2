//! One row of an export, with clean values.

use super::{
    Amount, DecimalMark, Field, Moment, Remarks, Table, Unread, amount, date,
    grid::{Cell, Grid},
    vocabulary::words,
};
use crate::crm::{CrmError, Money};

pub(in crate::crm) struct Row<'a> {
    pub(super) table: &'a Table<'a>,
    pub(super) cells: &'a [Cell],
    pub line: u64,
    pub amount: Option<Amount>,
    pub moment: Option<Moment>,
}

impl<'a> Row<'a> {
    pub(super) fn new(table: &'a Table<'a>, line: u64, cells: &'a [Cell]) -> Self {
        Self { table, cells, line, amount: None, moment: None }
    }

    pub(in crate::crm) fn error(&self, problem: impl ToString) -> CrmError {
        self.table.export.error(Some(self.line), problem)
    }

    pub(in crate::crm) fn repeated_id(&self, id: &str, clash: &str) -> CrmError {
        let kind = self.table.export.kind;
        self.error(format!(
            "the id `{id:.80}` {clash}; remove one, or name a column that differs (\"\" for none) with \
             `{kind}.{}` in [crm.columns]",
            kind.name_of(Field::Id)
        ))
    }

    /// Whether this is an order's row, read for its customer.
    pub(in crate::crm) fn is_shared(&self) -> bool {
        self.table.orders.is_some()
    }

    fn cell(&self, field: Field) -> Option<&Cell> {
        self.table
            .header
            .columns(field)
            .filter_map(|at| self.cells.get(at))
            .find(|cell| !cell.text.is_empty())
    }

    pub(in crate::crm) fn text(&self, field: Field) -> Option<&str> {
        self.cell(field).map(|cell| cell.text.as_str())
    }

    pub(in crate::crm) fn text_at(&self, column: usize) -> Option<&str> {
        self.cells.get(column).map(|cell| cell.text.as_str()).filter(|text| !text.is_empty())
    }

    /// The number in a column that is no field, if the file's decimal mark is needed to read it.
    pub(in crate::crm) fn number_at(&self, column: usize) -> Option<f64> {
        let text = &self.cells.get(column).filter(|cell| !cell.typed)?.text;
        let is_bare = |text: &str| text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b',' | b'-'));
        let is_needed =
            |mark: &DecimalMark| text.contains(',') || (*mark == DecimalMark::Comma && text.contains('.'));
        let mark = self.table.mark.filter(|mark| is_needed(mark) && is_bare(text) && text.len() <= 20)?;
        Some(amount::read(text, Some(mark), || None).ok()?.money.to_float())
    }

    /// An id, without the `.0` that spreadsheets and data frames add.
    pub(in crate::crm) fn id(&self, field: Field) -> Option<&str> {
        self.text(field).map(|id| match id.split_once('.') {
            Some((whole, "0" | "00")) if whole.bytes().all(|b| b.is_ascii_digit()) => whole,
            _ => id,
        })
    }

    /// The stage of a deal, or the status of an order.
    pub(in crate::crm) fn stage(&self) -> Option<&str> {
        self.text(if self.table.header.has(Field::Stage) { Field::Stage } else { Field::Status })
    }

    /// The cell of `field`, unless it says that there is no value.
    pub(super) fn value(&self, field: Field) -> Option<&Cell> {
        let says_nothing = |text: &str| {
            matches!(text, "-" | "–" | "—")
                || words("nothing").iter().any(|word| text.eq_ignore_ascii_case(word))
        };
        self.cell(field).filter(|cell| !says_nothing(&cell.text))
    }

    fn read_number(&self, field: Field) -> Result<Option<Amount>, (Field, Unread)> {
        let read = |Cell { text, typed }: &Cell| {
            let stated = if *typed { Some(DecimalMark::Point) } else { self.table.export.decimal };
            amount::read(text, stated, || self.table.survey().decimal()).map_err(|why| (field, why))
        };
        self.value(field).map(read).transpose()
    }

    pub(super) fn read_amount(&self) -> Result<Option<Amount>, (Field, Unread)> {
        let Some(Amount { money, currency }) = self.read_number(Field::Total)? else { return Ok(None) };
        let quantity = self.read_number(Field::Quantity)?.map(|quantity| quantity.money.0);
        if quantity.is_none() && self.table.header.has(Field::Quantity) {
            return Ok(None);
        }
        let money = quantity.into_iter().chain(self.table.scale).try_fold(money, Money::times);
        Ok(Some(Amount {
            money: money.ok_or((Field::Total, Unread::Invalid))?,
            currency: self.text(Field::Currency).map(str::to_uppercase).or(currency),
        }))
    }

    pub(super) fn read_moment(&self) -> Result<Option<Moment>, Unread> {
        let read =
            |cell: &Cell| date::read(&cell.text, self.table.export.date_order, || self.table.survey().dates);
        self.value(Field::Date).map(read).transpose()
    }

    pub(super) fn unread(&self, field: Field, why: Unread) -> CrmError {
        let (text, export) = (self.text(field).unwrap_or_default(), self.table.export);
        let (what, doubt, stated) = match field {
            Field::Total | Field::Quantity => (
                "an amount",
                "thousands or decimals; set `decimal = \".\"` or `decimal = \",\"` in [crm]",
                export.decimal.map(|_| " with the `decimal` set in [crm]"),
            ),
            _ => (
                "a date",
                "its parts in several orders, so it is ambiguous; set `date_order` in [crm] to \"dmy\", \
                 \"mdy\" or \"ymd\"",
                export.date_order.map(|_| " in the `date_order` set in [crm]"),
            ),
        };
        self.error(match why {
            Unread::Ambiguous => format!("`{text:.60}` may have {doubt}"),
            Unread::Invalid => {
                format!("`{text:.60}` is not {what}{}; correct or empty the cell", stated.unwrap_or_default())
            }
        })
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.text.as_str()).filter(|text| !text.is_empty())
    }

    /// A blank row, a code fence, or the header again, as in files joined together.
    pub(super) fn is_filler(&self) -> bool {
        let titles = self.table.header.titles.iter().filter(|title| !title.is_empty());
        self.filled().all(|text| text.starts_with("```")) || self.filled().eq(titles)
    }

    /// A row of the wrong width has its values under the wrong headers, unless it only lacks empty cells at the end.
    pub(super) fn check_width(&self, usual: usize, remarks: &mut Remarks) -> Result<(), CrmError> {
        let header = &self.table.header;
        let (found, expected) = (self.cells.len(), header.titles.len());
        // Even an empty cell too many may be the last one, pushed out by an unquoted `1,50`.
        if found > expected.max(usual) || self.cells.iter().skip(expected).any(|cell| !cell.text.is_empty()) {
            return Err(self.error(format!(
                "{found} cells, but the header has {expected}; name every column, and quote values that \
                 hold the separator"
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
