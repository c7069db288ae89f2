//! Lists across runs, answered without reading any run's records. The table `requests` holds a copy of each request
//! that the records leave open, and changes in the same commit as they do.

use pae_core::{
    OpenRequest, Request, RequestFilter, RequestId, RunFilter, RunId, RunSummary, Scope, run::Record,
};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{chunks::parse, file::Fault, owner::Owners};

/// Brings the table in line with records that are being appended.
pub(super) fn update(connection: &Connection, run: i64, records: &[Record]) -> Result<(), Fault> {
    for record in records {
        if let Some(request) = record.opened_request() {
            let sql = "INSERT OR REPLACE INTO requests (run, request, json) VALUES (?, ?, ?)";
            let json = serde_json::to_string(&request).map_err(std::io::Error::from)?;
            connection.prepare_cached(sql)?.execute(params![run, request.id.as_str(), json])?;
        } else if let Some(request) = record.closed_request() {
            let sql = "DELETE FROM requests WHERE run = ? AND request = ?";
            connection.prepare_cached(sql)?.execute(params![run, request.as_str()])?;
        }
    }
    Ok(())
}

pub(super) fn runs(
    connection: &Connection,
    owners: &Owners,
    scope: &Scope,
    filter: &RunFilter,
) -> Result<Vec<RunSummary>, Fault> {
    let sql = "SELECT id, goal, created_ms, updated_ms, status, number, owner, usage FROM runs
               WHERE scope = ?1 AND number < iif(?2 IS NULL, 1 << 62, (SELECT number FROM runs WHERE scope = ?1 AND id = ?2))
               ORDER BY number DESC";
    let mut select = connection.prepare_cached(sql)?;
    let runs =
        select.query_and_then(params![scope.as_str(), filter.after.as_ref().map(RunId::as_str)], |row| {
            let mut run =
                RunSummary::new(row.get::<_, String>(0)?.into(), row.get(1)?, row.get::<_, i64>(2)? as u64);
            run.updated_at_ms = row.get::<_, i64>(3)? as u64;
            run.status = parse(serde_json::json!(row.get::<_, String>(4)?).to_string())?;
            run.owned = owners.is_owned(row.get(5)?, row.get::<_, Option<String>>(6)?.as_deref())?;
            run.usage = row.get::<_, Option<String>>(7)?.map(parse).transpose()?;
            Ok(run)
        })?;
    let wanted = runs.filter(|run: &Result<_, Fault>| run.as_ref().map_or(true, |run| filter.accepts(run)));
    wanted.take(filter.limit.unwrap_or(usize::MAX)).collect()
}

pub(super) fn request(connection: &Connection, run: i64, id: &RequestId) -> Result<Option<Request>, Fault> {
    let mut select = connection
        .prepare_cached("SELECT json FROM requests WHERE run = ? AND request = ? AND NOT answered")?;
    select
        .query_row(params![run, id.as_str()], |row| row.get::<_, String>(0))
        .optional()?
        .map(parse)
        .transpose()
}

pub(super) fn requests(
    connection: &Connection,
    scope: &Scope,
    filter: &RequestFilter,
) -> Result<Vec<OpenRequest>, Fault> {
    // `CROSS JOIN` keeps SQLite from starting at the runs, most of which are over.
    let sql = "SELECT id, json FROM requests CROSS JOIN runs ON number = run
               WHERE scope = ?1 AND NOT answered AND (id, length(request), request) > (?2, length(?3), ?3)
               ORDER BY id, length(request), request LIMIT ?4";
    let (run, request) = filter.after.as_ref().map_or(("", ""), |(run, id)| (run.as_str(), id.as_str()));
    let limit = filter.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1);
    let read =
        |row: &Row| Ok(OpenRequest::new(row.get::<_, String>(0)?.into(), parse(row.get::<_, String>(1)?)?));
    connection
        .prepare_cached(sql)?
        .query_and_then(params![scope.as_str(), run, request, limit], read)?
        .collect()
}

pub(super) fn runnable(connection: &Connection, owners: &Owners, scope: &Scope) -> Result<Vec<RunId>, Fault> {
    let sql = "SELECT number, id, owner FROM runs INDEXED BY runs_at_work
               WHERE scope = ?1 AND status IN ('created', 'executing', 'replanning')
               UNION
               SELECT number, id, owner FROM requests INDEXED BY requests_answered CROSS JOIN runs ON number = run
               WHERE answered AND scope = ?1 AND status = 'waiting'
               ORDER BY number";
    let mut select = connection.prepare_cached(sql)?;
    let (mut rows, mut runnable) = (select.query([scope.as_str()])?, Vec::new());
    while let Some(row) = rows.next()? {
        if !owners.is_owned(row.get(0)?, row.get::<_, Option<String>>(2)?.as_deref())? {
            runnable.push(row.get::<_, String>(1)?.into());
        }
    }
    Ok(runnable)
}
