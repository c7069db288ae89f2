//! Which rows of an export of deals are revenue.

use super::{
    Field, Row, Table,
    vocabulary::{is, mentions},
};
use crate::crm::matching::key;

/// Whether `stage` says `outcome` and nothing else, as `Lost` and `Closed Won` do.
pub(super) fn is_plainly(outcome: &str, stage: &str) -> bool {
    is(outcome, key(stage).trim_start_matches("closed"))
}

pub(super) fn is_won(stage: &str) -> bool {
    is_plainly("won", stage)
        || (mentions("won", stage) && !mentions("lost", stage) && !mentions("negation", stage))
}

/// What decides whether a row is revenue.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::crm) enum Revenue {
    /// Its stage or its status is among the `revenue_stages`.
    Listed,
    /// A column says yes or no.
    Flagged,
    Won,
    /// It has a date, since that is when it was won.
    Dated,
    /// There are stages, but they say nothing of winning or losing, so every row counts.
    Doubtful,
    All,
}

impl Revenue {
    pub(in crate::crm) fn of(table: &Table<'_>) -> Self {
        let values = |field| table.sample.values(table.header.column(field));
        let telling = |stage| {
            is_won(stage)
                || is_plainly("lost", stage)
                || mentions("lost", stage)
                || mentions("early_stages", stage)
        };
        let is_flag = |flag: &str| is("yes", flag) || is("no", flag);
        if table.export.revenue_stages.is_some() {
            Self::Listed
        } else if table.header.column(Field::Won).is_some_and(|at| table.sample.mostly(at, is_flag))
            && !table.export.columns.contains_key("stage")
        {
            Self::Flagged
        } else if table
            .header
            .titled("won_dates")
            .is_some_and(|at| table.header.column(Field::Date) == Some(at))
            && !values(Field::Stage).any(is_won)
            && !table.export.columns.contains_key("stage")
        {
            Self::Dated
        } else if values(Field::Stage).any(telling) {
            Self::Won
        } else if values(Field::Stage).next().is_some() {
            Self::Doubtful
        } else {
            Self::All
        }
    }

    pub(in crate::crm) fn counts(self, row: &Row<'_>) -> bool {
        match self {
            Self::Listed => {
                let stage = row.stage().map(key);
                row.table
                    .export
                    .revenue_stages
                    .iter()
                    .flatten()
                    .any(|listed| key(listed) == *stage.as_deref().unwrap_or_default())
            }
            Self::Flagged => row.text(Field::Won).is_some_and(|flag| is("yes", flag)),
            Self::Won => row.stage().is_some_and(is_won),
            Self::Dated => row.moment.is_some(),
            Self::Doubtful | Self::All => true,
        }
    }
}
