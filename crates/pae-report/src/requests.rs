//! Open requests as tables: one for each tool, with a column for each parameter.

use std::collections::HashMap;

use pae_core::{Request, RequestKind};
use serde_json::Value;

use crate::text;

/// Nested objects are opened into columns of their own, as deep as keeps a table within this many.
const ROOMY_COLUMNS: usize = 10;
const NESTING: usize = 3;
/// Calls with more kinds of parameter than this have one column for them all.
const MAX_COLUMNS: usize = 40;
/// A longer value that is the same in every call is given once, not in each row.
const REPEATED_BYTES: usize = 32;

/// The requests of one kind about one tool.
#[non_exhaustive]
pub struct Table<'a> {
    /// An approval, or a write in doubt.
    pub kind: RequestKind,
    /// The tool.
    pub tool: &'a str,
    /// Each request, with its place in the list that was grouped.
    pub rows: Vec<(usize, &'a Request)>,
    /// The parameters that go in each row.
    pub columns: Vec<Column<'a>>,
    /// The long parameters that are the same in every row.
    pub shared: Vec<Column<'a>>,
}

/// A parameter, or a field within one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Column<'a> {
    path: Vec<&'a str>,
    /// Objects at this path have columns of their own.
    is_opened: bool,
}

/// Sorts requests into tables of calls, and the rest: questions and reviews. Each keeps its place in `requests`.
pub fn group<'a>(
    requests: impl IntoIterator<Item = &'a Request>,
) -> (Vec<Table<'a>>, Vec<(usize, &'a Request)>) {
    let (mut calls, mut others) = (Vec::<Vec<_>>::new(), Vec::new());
    let mut places = HashMap::new();
    for (at, request) in requests.into_iter().enumerate() {
        if !matches!(request.kind, RequestKind::Approval | RequestKind::InDoubt) {
            others.push((at, request));
            continue;
        }
        let place =
            *places.entry((request.kind == RequestKind::InDoubt, &request.tool)).or_insert(calls.len());
        calls.resize_with(calls.len().max(place + 1), Vec::new);
        calls[place].push((at, request));
    }
    (calls.into_iter().map(Table::new).collect(), others)
}

impl<'a> Table<'a> {
    /// `rows` is not empty.
    fn new(rows: Vec<(usize, &'a Request)>) -> Self {
        let first = rows[0].1;
        let all = Column::all_of(&rows.iter().map(|(_, request)| &*request.params).collect::<Vec<_>>());
        let (shared, columns) = all.into_iter().partition(|column: &Column| {
            let value = column.value(first);
            rows.len() > 1
                && rows.iter().all(|(_, request)| {
                    column.value(request) == value
                        && column.is_untrusted(request) == column.is_untrusted(first)
                })
                && value.is_some_and(|value| text::literal(value).len() > REPEATED_BYTES)
        });
        Self { kind: first.kind, tool: first.tool.as_deref().unwrap_or_default(), rows, columns, shared }
    }

    /// Why a person is asked, if that is the same in every row.
    pub fn reason(&self) -> Option<&'a str> {
        let first = &self.rows[0].1.message;
        self.rows.iter().all(|(_, request)| request.message == *first).then_some(first)
    }

    /// Whether untrusted text reached any of the calls.
    pub fn has_untrusted(&self) -> bool {
        self.rows.iter().any(|(_, request)| !request.untrusted_sources.is_empty())
    }
}

/// The columns that `calls` have with objects opened `depth` deep, unless there are more than `room`.
fn columns<'a>(calls: &[&'a Value], depth: usize, room: usize) -> Option<Vec<Column<'a>>> {
    let mut columns = Vec::new();
    for params in calls {
        let mut unvisited = vec![(Vec::new(), *params)];
        while let Some((path, value)) = unvisited.pop() {
            let column = Column { is_opened: path.len() < depth, path };
            if let Some(fields) = column.opens(value) {
                let inner =
                    fields.iter().map(|(name, field)| ([&column.path[..], &[name.as_str()]].concat(), field));
                unvisited.extend(inner.rev());
            } else if !columns.contains(&column) {
                columns.push(column);
            }
            if columns.len() > room {
                return None;
            }
        }
    }
    Some(columns)
}

impl<'a> Column<'a> {
    /// Columns that between them hold every part of these calls' parameters.
    pub(crate) fn all_of(calls: &[&'a Value]) -> Vec<Self> {
        let room = |depth| if depth > 1 { ROOMY_COLUMNS } else { MAX_COLUMNS };
        (0..=NESTING).rev().find_map(|depth| columns(calls, depth, room(depth))).unwrap_or_default()
    }

    /// `amount`, or `body.amount`, with hidden characters escaped.
    pub fn name(&self) -> String {
        let part = |name: &&str| {
            let name = Value::from(*name);
            Some(text::literal(&name))
                .filter(|bare| !bare.contains('.'))
                .unwrap_or_else(|| text::exact(&name.to_string()).into_owned())
        };
        if self.path.is_empty() {
            "params".into()
        } else {
            self.path.iter().map(part).collect::<Vec<_>>().join(".")
        }
    }

    /// What `request` has in this column.
    pub fn value(&self, request: &'a Request) -> Option<&'a Value> {
        self.value_in(&request.params)
    }

    /// Whether untrusted text reached the parameter that this column is, or is part of.
    pub fn is_untrusted(&self, request: &Request) -> bool {
        request.untrusted_params.iter().any(|name| self.path.first().is_none_or(|first| first == name))
    }

    pub(crate) fn value_in(&self, params: &'a Value) -> Option<&'a Value> {
        let value = self.path.iter().try_fold(params, |value, name| value.get(name))?;
        self.opens(value).is_none().then_some(value)
    }

    fn opens(&self, value: &'a Value) -> Option<&'a serde_json::Map<String, Value>> {
        value.as_object().filter(|fields| self.is_opened && (self.path.is_empty() || !fields.is_empty()))
    }
}

/// The steps whose untrusted text reached a call, separated by commas.
pub fn sources(request: &Request) -> String {
    request.untrusted_sources.iter().map(|step| step.as_str()).collect::<Vec<_>>().join(", ")
}
