//! Recognises the rows that reports have besides their data: totals, units and footers.

use std::collections::HashMap;

use super::{
    Amount, Field, Kind, Row, amount,
    vocabulary::{is, mentions},
};

/// More than there are, so that a column of something else costs little.
const MAX_CURRENCIES: usize = 200;

/// What the rows so far tell about the next one.
#[derive(Default)]
pub(super) struct ReportRows {
    /// The sums that a total may show, over all rows and since the last total: by currency, and of all under "".
    sums: HashMap<String, [f64; 2]>,
    last_id: String,
    last: Option<Role>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Data,
    Total,
    Units,
    Remark,
}

impl ReportRows {
    /// Why `row` is left out, if it is no data. `dated` says that it has a date, and `known` that it has a customer.
    pub(super) fn judge(
        &mut self,
        row: &Row<'_>,
        dated: bool,
        known: impl FnOnce() -> bool,
    ) -> Option<&'static str> {
        let role = if dated { Role::Data } else { self.undated(row, known()) };
        self.last = Some(role);
        match role {
            Role::Data => {
                row.id(Field::Id).unwrap_or_default().clone_into(&mut self.last_id);
                if let Some(Amount { money, currency }) = &row.amount {
                    let currency = currency.as_deref().filter(|_| self.sums.len() < MAX_CURRENCIES);
                    for currency in [Some(""), currency].into_iter().flatten() {
                        let sums = self.sums.entry(currency.to_owned()).or_default();
                        *sums = sums.map(|sum| sum + money.to_float());
                    }
                }
                None
            }
            Role::Total => {
                let currency = row.amount.as_ref().and_then(|amount| amount.currency.as_deref());
                let is_ended = |name: &str| currency.is_none_or(|own| own == name) || name.is_empty();
                self.sums.iter_mut().filter(|(name, _)| is_ended(name)).for_each(|(_, sums)| sums[1] = 0.0);
                Some("left out as a row of totals")
            }
            Role::Units => Some("left out as a row of units"),
            Role::Remark if row.filled().count() == 1 => Some("left out, as it has only one cell"),
            Role::Remark => Some("left out as a footer"),
        }
    }

    fn undated(&self, row: &Row<'_>, known: bool) -> Role {
        if self.is_total(row, known) {
            Role::Total
        } else if self.last.is_none() && is_units(row) {
            Role::Units
        } else if !known && self.is_remark(row) {
            Role::Remark
        } else {
            Role::Data
        }
    }

    fn is_total(&self, row: &Row<'_>, known: bool) -> bool {
        let (label, id) = (row.filled().next().unwrap_or_default(), row.id(Field::Id));
        let is_figure = |text: &str| !text.contains(char::is_alphabetic) || amount::shows(text).is_some();
        let bare_label = label.split(['(', '（']).next().unwrap_or(label).replace("Totals", "Total");
        if label.starts_with(char::is_alphabetic)
            && is("total", &bare_label)
            && row.filled().skip(1).all(is_figure)
        {
            return true;
        }
        let lacks_id = id.is_none() && row.table.header.has(Field::Id);
        if row.table.export.kind != Kind::Orders || (known && !lacks_id) || id == Some(&self.last_id) {
            return false;
        }
        // An id with a customer or a stage beside it is an order, whatever its amount happens to be.
        let has_details = row.text(Field::Customer).or(row.stage()).is_some();
        if id.is_some_and(|id| has_details && !mentions("total", id)) {
            return false;
        }
        // Totals are often rounded.
        let is_sum = |amount: f64| {
            self.sums.values().flatten().any(|sum| *sum != 0.0 && (sum - amount).abs() <= sum.abs() / 1000.0)
        };
        // Counts and averages follow a total.
        let follows = self.last == Some(Role::Total) && !id.is_some_and(has_digit);
        row.amount.as_ref().is_some_and(|amount| is_sum(amount.money.to_float()))
            || (!known && (follows || mentions("total", label)))
    }

    /// A line of text, such as a copyright or the time of the export.
    fn is_remark(&self, row: &Row<'_>) -> bool {
        let (header, label) = (&row.table.header, row.filled().next().unwrap_or_default());
        let (filled, width) = (row.filled().count(), header.titles.len());
        let is_under = |field| row.text(field) == Some(label);
        if filled > 2
            || filled >= width
            || row.amount.is_some()
            || is_under(Field::Subject)
            || is_under(Field::Text)
        {
            return false;
        }
        // Another table below the orders, as when a workbook's sheets are saved as one file.
        if header.has(Field::Total) && row.value(Field::Total).is_none() {
            return true;
        }
        let words = label.split_whitespace().count();
        let is_prose = label.ends_with([':', '：'])
            || (words > 1 && (label.contains([':', '©']) || is_under(Field::Id)))
            || words >= if filled == 1 && has_digit(label) { 3 } else { 6 };
        let is_stray = (row.cells.len() == 1 && width > 2)
            || (is_under(Field::Id) && (!has_digit(label) || label.contains('：')))
            || matches!(self.last, Some(Role::Remark | Role::Total));
        is_prose || (filled == 1 && is_stray)
    }
}

fn is_units(row: &Row<'_>) -> bool {
    let is_bracketed = |text: &str| text.starts_with(['(', '[']);
    let is_unit = |text: &str| is_bracketed(text) || !has_digit(text);
    (row.value(Field::Total).is_some() && row.filled().all(is_unit))
        || row.filled().all(is_bracketed)
        || (row.table.header.has(Field::Id)
            && row.id(Field::Id).is_none()
            && row.filled().all(|text| is_unit(text) && text.len() <= 5))
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}
