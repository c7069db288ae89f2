//! Finds the header of an export: the separator or sheet, and the row, under which most fields are recognised.

use std::ops::ControlFlow;

use super::{
    Export, Field, Kind,
    grid::Grid,
    unit::Unit,
    vocabulary::{mentions, words},
};
use crate::crm::{
    CrmError,
    matching::{fold, key},
};

/// How many rows of titles and export details may stand above the header.
const MAX_ROWS_ABOVE: usize = 50;
const MAX_COLUMNS: usize = 1000;
const MAX_TITLE_CHARS: usize = 200;

#[derive(Default)]
pub(in crate::crm) struct Header {
    pub line: u64,
    pub titles: Vec<String>,
    /// Each title's key, whole and without its unit.
    keys: Vec<[String; 2]>,
    /// The number of columns up to the last one that has a title.
    pub(super) named_width: usize,
    /// The customer may have several columns, of which a row uses the first that it fills.
    fields: Vec<(Field, Column)>,
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub at: usize,
    /// It is among the [`others`](Header::others) too.
    pub kept: bool,
}

impl Header {
    /// No field is looked for in the columns `foreign`.
    pub(super) fn new(export: &Export, line: u64, titles: Vec<String>, foreign: &[usize]) -> Self {
        let keys = titles.iter().map(|title| format!("{title:.MAX_TITLE_CHARS$}"));
        let keys = keys.map(|title| [key(&title), Unit::of(&title).stem]).collect();
        let named_width = titles.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1);
        let mut header = Self { line, titles, keys, named_width, fields: Vec::new() };
        let kind = export.kind;
        for &(field, name) in kind.fields() {
            if let Some(wanted) = export.columns.get(name).filter(|wanted| !wanted.is_empty()) {
                let exact = header.titles.iter().position(|title| title == wanted);
                let at = exact.or_else(|| header.keys.iter().position(|[whole, _]| *whole == key(wanted)));
                header.fields.extend(at.map(|at| (field, Column { at, kept: field.is_indirect() })));
            }
        }
        for &(field, name) in kind.fields().iter().filter(|(_, name)| !export.columns.contains_key(*name)) {
            let own = format!("{kind}.{name}");
            let lists = match field {
                Field::Customer => &["customer_id", "person_id", "company_id", "customer_name"][..],
                Field::Name if !foreign.is_empty() => &[&own, "shared_name"],
                // The numbers under `Name` are on every line of an order, and its `Id` only on the first.
                Field::Id if header.titled("line_items").is_some() && kind == Kind::Orders => {
                    &["order_name", &own]
                }
                _ => &[&own, name],
            };
            let found =
                header.find(kind, field, lists).into_iter().find(|found| !foreign.contains(&found.at));
            header.fields.extend(found.map(|column| (field, column)));
        }
        header
    }

    /// The columns that no other field has and whose titles are in `lists`, the likeliest first.
    pub(super) fn find(&self, kind: Kind, field: Field, lists: &[&str]) -> Vec<Column> {
        let usual: Vec<_> = lists.iter().flat_map(|list| words(list)).collect();
        let prefixes = [&[""], words(&format!("{kind}.prefix"))].concat();
        let rank = |keys: &[String; 2]| {
            let forms = prefixes.iter().enumerate().flat_map(|prefix| [(prefix, 0), (prefix, 1)]);
            let ranks = forms.filter_map(|((nth, prefix), form)| {
                let bare = keys[form].strip_prefix(prefix)?;
                Some((nth, usual.iter().position(|word| word.trim_end_matches('+') == bare)?, form))
            });
            ranks.min()
        };
        let free = |at: &usize| self.field_at(*at).is_none_or(|holder| holder == field);
        let mut found: Vec<_> =
            (0..self.keys.len()).filter(free).filter_map(|at| Some((rank(&self.keys[at])?, at))).collect();
        found.sort_unstable();
        let column = |((prefix, word, _), at): ((usize, usize, usize), usize)| Column {
            at,
            kept: usual[word].ends_with('+') || (prefix > 0 && !field.is_vital()),
        };
        found.into_iter().map(column).collect()
    }

    pub(super) fn assign(&mut self, field: Field, columns: impl IntoIterator<Item = Column>) {
        self.fields.retain(|(found, _)| *found != field);
        self.fields.extend(columns.into_iter().map(|column| (field, column)));
    }

    pub(super) fn field_at(&self, at: usize) -> Option<Field> {
        self.fields.iter().find(|(_, column)| column.at == at).map(|(field, _)| *field)
    }

    pub(in crate::crm) fn columns(&self, field: Field) -> impl Iterator<Item = usize> {
        self.fields.iter().filter(move |(found, _)| *found == field).map(|(_, column)| column.at)
    }

    pub(in crate::crm) fn column(&self, field: Field) -> Option<usize> {
        self.columns(field).next()
    }

    pub(in crate::crm) fn has(&self, field: Field) -> bool {
        self.column(field).is_some()
    }

    /// The first column whose title is in a list of the vocabulary, whether or not it is a field.
    pub(in crate::crm) fn titled(&self, list: &str) -> Option<usize> {
        self.keys.iter().position(|[whole, _]| words(list).contains(&whole.as_str()))
    }

    /// Whether these customers are people rather than companies.
    pub(in crate::crm) fn lists_people(&self) -> bool {
        let named = self.column(Field::Name).or(self.column(Field::FirstName));
        let title = named.map_or("company", |at| &self.titles[at]);
        let is_personal = [Field::FirstName, Field::LastName, Field::Email, Field::Company];
        !mentions("companies", title) && (is_personal.iter().any(|f| self.has(*f)) || key(title) != "name")
    }

    /// The columns that are no field, with their titles in snake case. One with no title is named by its place.
    pub(in crate::crm) fn others(&self) -> impl Iterator<Item = (usize, String, bool)> {
        let is_used = |at| self.fields.iter().any(|(_, column)| column.at == at && !column.kept);
        let others = self.titles.iter().enumerate().filter(move |(at, _)| !is_used(*at));
        others.map(|(at, title)| match snake_case(title) {
            name if name.is_empty() => (at, format!("column_{}", at + 1), false),
            name => (at, name, true),
        })
    }

    /// The name of a field that the export must have, or that the settings place, and that is not here.
    fn missing(&self, export: &Export) -> Option<&'static str> {
        let kind = export.kind;
        let setting = |field: &Field| export.columns.get(kind.name_of(*field));
        // Orders may do without dates or customers, but only on purpose: else an unknown header would empty every
        // period. Deals are often exported without their contacts.
        let waived = |field: &Field| match field {
            Field::Customer if self.has(Field::Stage) => true,
            Field::Date | Field::Customer => setting(field).is_some_and(String::is_empty),
            _ => false,
        };
        let required =
            kind.required().iter().filter(|group| group.iter().all(|f| !self.has(*f) && !waived(f)));
        let placed = kind.fields().iter().map(|(field, _)| *field);
        let placed = placed.filter(|f| !self.has(*f) && setting(f).is_some_and(|s| !s.is_empty()));
        placed.chain(required.map(|group| group[0])).next().map(|field| kind.name_of(field))
    }

    fn rank(&self, export: &Export) -> (bool, usize, usize) {
        // With nothing recognised, the widest row is the likeliest to be worth showing in the error.
        let width = if self.fields.is_empty() { self.named_width } else { 0 };
        (self.missing(export).is_none(), self.fields.len(), width)
    }

    pub(super) fn check(&self, export: &Export) -> Result<(), CrmError> {
        // Of two columns with a field's header, neither is surely the right one.
        let twice = |title: &&String| self.titles.iter().filter(|other| other == title).count() > 1;
        let vital = self.fields.iter().filter(|(field, _)| field.is_vital() && *field != Field::Id);
        let problem = if self.titles.len() > MAX_COLUMNS {
            format!("more than {MAX_COLUMNS} columns")
        } else if let Some(field) = self.missing(export) {
            let (titles, kind) = (self.titles.join(", "), export.kind);
            let besides = match (kind, field) {
                (Kind::Orders, "total") => ", and if that is a unit price, also `orders.quantity`",
                (Kind::Orders | Kind::Tickets, "customer_id") | (Kind::Orders, "date") => {
                    ", or \"\" for none"
                }
                _ => "",
            };
            format!(
                "no column for `{field}` among: {titles:.500}; name it with `{kind}.{field} = \"HEADER\"` \
                 in [crm.columns]{besides}"
            )
        } else if let Some(title) = vital.map(|(_, column)| &self.titles[column.at]).find(twice) {
            format!("two columns are headed `{title}`; rename one")
        } else {
            return Ok(());
        };
        Err(export.error(Some(self.line), problem))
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
    header.check(export).map_err(|error| match grid.guessed_encoding(export) {
        // A file that cannot be read at all is the likelier cause.
        _ if !header.fields.is_empty() => error,
        Some(what) => export.error(Some(header.line), what),
        None => failure.unwrap_or(error),
    })?;
    Ok((grid, header))
}

fn best_row(export: &Export, grid: &Grid) -> Result<Header, CrmError> {
    let (mut best, mut seen) = (Header::default(), 0);
    let scanned = grid.scan(export, &mut |line, cells| {
        let titles = cells.iter().take(MAX_COLUMNS + 1).map(|cell| cell.text.clone()).collect();
        let header = Header::new(export, line, titles, &[]);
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
