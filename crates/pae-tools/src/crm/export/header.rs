//! Finds the header of an export: the separator or sheet, and the row, under which most fields are recognised.

use std::ops::ControlFlow;

use super::{
    Export, Field,
    grid::{Cell, Grid},
};
use crate::crm::{
    CrmError,
    matching::{fold, key},
};

/// How many rows of titles and export details may stand above the header.
const MAX_ROWS_ABOVE: usize = 50;
const MAX_COLUMNS: usize = 1000;

#[derive(Default)]
pub(in crate::crm) struct Header {
    pub line: u64,
    pub(super) titles: Vec<String>,
    /// The number of columns up to the last one that has a title.
    pub(super) named_width: usize,
    fields: Vec<(Field, usize)>,
}

impl Header {
    fn new(export: &Export, line: u64, cells: &[Cell]) -> Self {
        let titles: Vec<_> = cells.iter().take(MAX_COLUMNS + 1).map(|cell| cell.text.clone()).collect();
        let keys: Vec<_> = titles.iter().map(|title| key(title)).collect();
        // As in "Total (USD)".
        let stems: Vec<_> =
            titles.iter().map(|title| key(title.split(['(', '（', '[']).next().unwrap_or(title))).collect();
        let mut fields: Vec<(Field, usize)> = Vec::new();
        let spellings = export.kind.spellings();
        for (field, name, _) in spellings {
            if let Some(wanted) = export.columns.get(*name).filter(|wanted| !wanted.is_empty()) {
                let exact = titles.iter().position(|title| title == wanted);
                fields.extend(
                    exact.or_else(|| keys.iter().position(|k| *k == key(wanted))).map(|at| (*field, at)),
                );
            }
        }
        for (field, _, usual) in spellings.iter().filter(|(_, name, _)| !export.columns.contains_key(*name)) {
            let free = |keys: &[String], spelling: &str| {
                (0..keys.len())
                    .find(|at| keys[*at] == spelling && fields.iter().all(|(_, taken)| taken != at))
            };
            let found = usual
                .split(' ')
                .find_map(|spelling| free(&keys, spelling).or_else(|| free(&stems, spelling)));
            fields.extend(found.map(|at| (*field, at)));
        }
        let named_width = titles.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1);
        Self { line, titles, named_width, fields }
    }

    pub(in crate::crm) fn column(&self, field: Field) -> Option<usize> {
        self.fields.iter().find(|(found, _)| *found == field).map(|(_, at)| *at)
    }

    /// The columns that are no field, with their titles in snake case. One with no title is named by its place.
    pub(in crate::crm) fn others(&self) -> impl Iterator<Item = (usize, String, bool)> {
        let others =
            self.titles.iter().enumerate().filter(|(at, _)| self.fields.iter().all(|(_, taken)| taken != at));
        others.map(|(at, title)| match snake_case(title) {
            name if name.is_empty() => (at, format!("column_{}", at + 1), false),
            name => (at, name, true),
        })
    }

    /// The name of a field that the export must have, or that the settings place, and that is not here.
    fn missing(&self, export: &Export) -> Option<&'static str> {
        let spellings = export.kind.spellings();
        let setting =
            |field: &Field| spellings.iter().find(|s| s.0 == *field).and_then(|s| export.columns.get(s.1));
        let absent = |field: &Field| self.column(*field).is_none();
        // Orders may do without dates, but only on purpose: else an unknown header would empty every period.
        let waived = |field: &Field| *field == Field::Date && setting(field).is_some_and(String::is_empty);
        let required =
            export.kind.required().iter().filter(|group| group.iter().all(|f| absent(f) && !waived(f)));
        let placed =
            spellings.iter().map(|s| s.0).filter(|f| absent(f) && setting(f).is_some_and(|s| !s.is_empty()));
        let field = placed.chain(required.map(|group| group[0])).next()?;
        spellings.iter().find(|s| s.0 == field).map(|s| s.1)
    }

    fn rank(&self, export: &Export) -> (bool, usize, usize) {
        // With nothing recognised, the widest row is the likeliest to be worth showing in the error.
        (
            self.missing(export).is_none(),
            self.fields.len(),
            if self.fields.is_empty() { self.named_width } else { 0 },
        )
    }

    /// Of two columns with a field's header, neither is surely the right one.
    fn repeated(&self) -> Option<&str> {
        let twice = |title: &&String| self.titles.iter().filter(|other| other == title).count() > 1;
        let vital = self
            .fields
            .iter()
            .filter(|(field, _)| matches!(field, Field::Total | Field::Customer | Field::Date));
        vital.map(|(_, at)| &self.titles[*at]).find(twice).map(String::as_str)
    }
}

pub(super) fn locate(export: &Export) -> Result<(Grid, Header), CrmError> {
    let (mut found, mut failure) = (Vec::new(), None);
    for grid in Grid::candidates(export)? {
        match best_row(export, &grid) {
            Ok(header) => found.push((grid, header)),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let kind = export.kind;
    let fitting: Vec<_> = found
        .iter()
        .filter(|(_, header)| header.missing(export).is_none())
        .filter_map(|(grid, _)| grid.sheet())
        .collect();
    if fitting.len() > 1 {
        let named = fitting.iter().find(|sheet| [key(sheet), key(sheet) + "s"].contains(&kind.to_string()));
        let problem = || {
            format!("the sheets {fitting:?} could all hold {kind}; set `sheets.{kind} = \"NAME\"` in [crm]")
        };
        let named = named.ok_or_else(|| export.error(None, problem()))?.to_string();
        found.retain(|(grid, _)| grid.sheet() == Some(&named));
    }
    let best = found.into_iter().rev().max_by_key(|(_, header)| header.rank(export));
    let Some((grid, header)) = best.filter(|(_, header)| header.named_width > 0) else {
        return Err(failure.unwrap_or_else(|| export.error(None, "the file is empty")));
    };
    let problem = if header.titles.len() > MAX_COLUMNS {
        format!("more than {MAX_COLUMNS} columns")
    } else if let Some(field) = header.missing(export) {
        let titles = header.titles.join(", ");
        let problem = format!(
            "no column for `{field}` among: {titles:.500}; name it with `{kind}.{field} = \"HEADER\"` in [crm.columns]"
        );
        // A file that cannot be read at all is the likelier cause.
        return Err(failure
            .filter(|_| header.fields.is_empty())
            .unwrap_or(export.error(Some(header.line), problem)));
    } else if let Some(title) = header.repeated() {
        format!("two columns are headed `{title}`; rename one")
    } else {
        return Ok((grid, header));
    };
    Err(export.error(Some(header.line), problem))
}

fn best_row(export: &Export, grid: &Grid) -> Result<Header, CrmError> {
    let (mut best, mut seen) = (Header::default(), 0);
    let scanned = grid.scan(export, &mut |line, cells| {
        let header = Header::new(export, line, cells);
        if header.rank(export) > best.rank(export) {
            best = header;
        }
        seen += 1;
        Ok(if seen > MAX_ROWS_ABOVE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    // A fault below a good header is reported when the rows are read.
    if best.missing(export).is_some() {
        scanned?;
    }
    Ok(best)
}

fn snake_case(title: &str) -> String {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in title.chars().take(64) {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(c);
        previous = c;
    }
    fold(&spaced).split_whitespace().collect::<Vec<_>>().join("_")
}
