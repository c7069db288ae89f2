//! Lists across runs, answered without reading any run's records.

use pae_core::{JournalError, OpenRequest, RequestFilter, RunFilter, RunId, RunSummary, Scope};
use tokio_postgres::{Row, types::Type};

use super::{
    pool::Pool,
    statement::{Columns, Parameters},
    text::{escape, unescape},
};

/// Words are matched here, by the rule of every journal, so runs are fetched in pages until enough have matched.
const PAGE: usize = 1000;

pub(super) fn limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

pub(super) async fn runs(
    pool: &Pool,
    scope: &Scope,
    filter: &RunFilter,
) -> Result<Vec<RunSummary>, JournalError> {
    let sql = "SELECT id, goal, floor(extract(epoch FROM created) * 1000)::bigint,
                   floor(extract(epoch FROM updated) * 1000)::bigint, to_json(status)::text, {s}.is_owned(r, NULL),
                   usage, number
               FROM {s}.runs r
               WHERE scope = $1 AND ($2 IS NULL OR status = $2) AND number < $3
                   AND ($4 IS NULL OR number < (SELECT number FROM {s}.runs WHERE scope = $1 AND id = $4))
               ORDER BY number DESC LIMIT $5";
    let wanted = filter.limit.unwrap_or(usize::MAX);
    let page = if filter.words.is_empty() { wanted.min(PAGE) } else { PAGE };
    let (mut runs, mut before, mut after) = (Vec::new(), i64::MAX, filter.after.as_ref());
    while runs.len() < wanted {
        let parameters: &Parameters = &[
            (&escape(scope.as_str()), Type::TEXT),
            (&filter.status.map(|status| status.to_string()), Type::TEXT),
            (&{ before }, Type::INT8),
            (&after.take().map(|id| escape(id.as_str())), Type::TEXT),
            (&limit(page), Type::INT8),
        ];
        let rows = pool.query(sql, parameters).await?;
        for row in &rows {
            runs.extend(Some(summary(row)?).filter(|run| filter.accepts(run)));
            before = row.value(7)?;
        }
        if rows.len() < page {
            break;
        }
    }
    runs.truncate(wanted);
    Ok(runs)
}

fn summary(row: &Row) -> Result<RunSummary, JournalError> {
    let goal = row.value::<Option<&str>>(1)?.map(unescape);
    let mut run = RunSummary::new(row.text(0)?, goal, row.value::<i64>(2)? as u64);
    run.updated_at_ms = row.value::<i64>(3)? as u64;
    (run.status, run.owned, run.usage) = (row.json(4)?, row.value(5)?, row.json(6)?);
    Ok(run)
}

pub(super) async fn requests(
    pool: &Pool,
    scope: &Scope,
    filter: &RequestFilter,
) -> Result<Vec<OpenRequest>, JournalError> {
    let sql = "SELECT id, body FROM {s}.requests JOIN {s}.runs ON number = run
               WHERE scope = $1 AND NOT answered AND (id, length(request), request) > ($2, length($3), $3)
               ORDER BY id, length(request), request LIMIT $4";
    let (run, request) = filter.after.as_ref().map_or(("", ""), |(run, id)| (run.as_str(), id.as_str()));
    let parameters: &Parameters = &[
        (&escape(scope.as_str()), Type::TEXT),
        (&escape(run), Type::TEXT),
        (&escape(request), Type::TEXT),
        (&filter.limit.map(limit), Type::INT8),
    ];
    let rows = pool.query(sql, parameters).await?;
    rows.iter().map(|row| Ok(OpenRequest::new(row.text(0)?, row.json(1)?))).collect()
}

pub(super) async fn runnable(pool: &Pool, scope: &Scope) -> Result<Vec<RunId>, JournalError> {
    let sql = "SELECT id, number FROM {s}.runs r
               WHERE scope = $1 AND status IN ('created', 'executing', 'replanning') AND NOT {s}.is_owned(r, NULL)
               UNION
               SELECT id, number FROM {s}.requests JOIN {s}.runs r ON number = run
               WHERE answered AND scope = $1 AND status = 'waiting' AND NOT {s}.is_owned(r, NULL)
               ORDER BY number";
    pool.query(sql, &[(&escape(scope.as_str()), Type::TEXT)]).await?.iter().map(|row| row.text(0)).collect()
}
