//! Finds the columns that their values give away, whatever their headers: currencies, stages and customers.

use std::{collections::BTreeSet, ops::ControlFlow};

use super::{
    Export, Field, Header, amount,
    grid::Grid,
    header::Column,
    stage,
    unit::Unit,
    vocabulary::{is, mentions, words},
};
use crate::crm::matching::key;

const ROWS: usize = 10_000;
const VALUES: usize = 200;
const VALUE_BYTES: usize = 200;

/// The first distinct values of each column.
pub(super) struct Sample {
    columns: Vec<BTreeSet<String>>,
    /// The first cell under the header of the amounts, which may be their unit.
    pub under_total: String,
}

impl Sample {
    pub(super) fn take(export: &Export, grid: &Grid, header: &Header) -> Self {
        let (mut columns, mut under_total, mut rows) = (vec![BTreeSet::new(); header.titles.len()], None, 0);
        // A fault that ends this pass early will be met again, and reported, by the pass that loads the rows.
        let _ = grid.scan(export, &mut |line, cells| {
            if line > header.line {
                under_total
                    .get_or_insert_with(|| Some(cells.get(header.column(Field::Total)?)?.text.clone()));
                for ((values, cell), title) in columns.iter_mut().zip(cells).zip(&header.titles) {
                    let text = &cell.text;
                    if values.len() < VALUES && (1..VALUE_BYTES).contains(&text.len()) && text != title {
                        values.insert(text.clone());
                    }
                }
                rows += 1;
            }
            Ok(if rows < ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        });
        Self { columns, under_total: under_total.flatten().unwrap_or_default() }
    }

    pub(super) fn values(&self, column: Option<usize>) -> impl Iterator<Item = &str> + Clone {
        column.into_iter().flat_map(|at| &self.columns[at]).map(String::as_str)
    }

    /// Most, since a label or a footer may stand in any column.
    pub(super) fn mostly(&self, at: usize, test: impl Fn(&str) -> bool) -> bool {
        self.columns[at].iter().filter(|value| test(value)).count() * 2 > self.columns[at].len()
    }

    /// Gives the header of orders the fields that neither it nor the settings name.
    pub(super) fn complete(&self, export: &Export, header: &mut Header) {
        let unset = |field| !export.columns.contains_key(export.kind.name_of(field));
        let free: Vec<_> = (0..header.titles.len()).filter(|at| header.field_at(*at).is_none()).collect();
        let kept = |at| [Column { at, kept: true }];
        let Some(total) = header.column(Field::Total) else { return };

        // The currency that a deal was made in is not that of its converted amount.
        let is_converted = mentions("converted", &header.titles[total]);
        if unset(Field::Currency) && is_converted {
            header.assign(Field::Currency, []);
        }
        if unset(Field::Currency)
            && !header.has(Field::Currency)
            && !Unit::of(&header.titles[total]).names_currency
        {
            // Each amount may have its own, such as `Amount Currency` or `Currency of Value`, and it is nearby.
            let is_code = |value: &str| amount::currency(value).is_some() && !is_capitalised(value);
            let has_names = |at: usize| {
                let title = key(&header.titles[at]);
                words("orders.currency").iter().any(|word| title.contains(word))
                    && self.mostly(at, |value| !value.contains(char::is_numeric))
            };
            let codes = free.iter().copied().filter(|at| self.mostly(*at, is_code) || has_names(*at));
            let own = key(&header.titles[total]);
            let extra_length =
                |at: usize| key(&header.titles[at]).strip_prefix(&own).map_or(usize::MAX, str::len);
            let codes = codes.filter(|at| !is_converted || extra_length(*at) < usize::MAX);
            if let Some(at) = codes.min_by_key(|at| (extra_length(*at), at.abs_diff(total), *at < total)) {
                header.assign(Field::Currency, kept(at));
            }
        }
        if unset(Field::Stage) {
            let values = |at| self.values(Some(at));
            let says = |at: usize, outcome| values(at).any(|value| stage::is_plainly(outcome, value));
            // Pipedrive leaves a won deal in its last stage, and says under `Status` that it was won.
            let all_unsold =
                |at| values(at).all(|value| stage::is_plainly("lost", value) || is("open", value));
            let status = header.column(Field::Status);
            let status = status.filter(|at| says(*at, "won") || (says(*at, "lost") && all_unsold(*at)));
            let unnamed = free.iter().copied().find(|at| says(*at, "won") && says(*at, "lost"));
            let named = header.column(Field::Stage);
            let telling = named.filter(|at| values(*at).any(stage::is_won));
            if let Some(at) = status.or(telling).or(unnamed).or(named) {
                header.assign(Field::Stage, [Column { at, kept: status != Some(at) }]);
            }
        }
        let name = header.find(export.kind, Field::Customer, &["order_name"]).pop();
        if let Some(name) =
            name.filter(|name| unset(Field::Id) && self.mostly(name.at, |id| id.starts_with('#')))
        {
            header.assign(Field::Id, [name]);
        }
    }
}

/// `Pen` and `Cup` are words, and `PEN` and `cup` may be codes.
fn is_capitalised(text: &str) -> bool {
    text.contains(char::is_uppercase) && text.contains(char::is_lowercase)
}
