//! How records lie in the store: as JSON lines, many to a row, each row with a checksum.
//!
//! A row's key is its run's number and then its place in the run, so a commit appends to a single B-tree.

use pae_core::run::Record;
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;

use super::file::Fault;
use crate::journal::encoding::{CHUNK_BYTES, from_json, read_lines, write_line};

fn place(run: i64, chunk: u32) -> i64 {
    run << 32 | i64::from(chunk)
}

/// Writes records from chunk `next` on, and gives the number of the chunk after.
pub(super) fn write(
    connection: &Connection,
    run: i64,
    mut next: u32,
    records: &[Record],
) -> Result<u32, Fault> {
    let mut insert =
        connection.prepare_cached("INSERT INTO chunks (place, checksum, records) VALUES (?, ?, ?)")?;
    let mut lines = Vec::new();
    for (index, record) in records.iter().enumerate() {
        write_line(&mut lines, record).map_err(std::io::Error::from)?;
        if lines.len() >= CHUNK_BYTES || index + 1 == records.len() {
            insert.execute(params![place(run, next), crc32fast::hash(&lines), lines])?;
            lines.clear();
            next += 1;
        }
    }
    Ok(next)
}

/// A run's records from chunk `next` on, and the number of its next chunk.
pub(super) fn read(connection: &Connection, run: i64, mut next: u32) -> Result<(Vec<Record>, u32), Fault> {
    let sql = "SELECT place, checksum, records FROM chunks WHERE place BETWEEN ? AND ? ORDER BY place";
    let mut select = connection.prepare_cached(sql)?;
    let mut rows = select.query([place(run, next), place(run, u32::MAX)])?;
    let mut records = Vec::new();
    while let Some(row) = rows.next()? {
        let lines = row.get_ref(2)?.as_bytes().unwrap_or_default();
        if row.get::<_, i64>(0)? != place(run, next)
            || row.get::<_, i64>(1)? != i64::from(crc32fast::hash(lines))
        {
            let advice = if next == 0 { "; if its deletion was interrupted, delete it again" } else { "" };
            return Err(Fault::Damaged(format!("part {next} of the run is missing or changed{advice}")));
        }
        read_lines(lines, &mut records).map_err(damaged)?;
        next += 1;
    }
    Ok((records, next))
}

/// Deletes a run's first chunk, so that it can no longer be read. Gives the chunk's size, or 0 if it had gone.
pub(super) fn delete_first(connection: &Connection, run: i64) -> Result<i64, Fault> {
    let sql = "SELECT coalesce(sum(length(records)), 0) FROM chunks WHERE place = ?";
    let bytes = connection.prepare_cached(sql)?.query_row([place(run, 0)], |row| row.get(0))?;
    connection.prepare_cached("DELETE FROM chunks WHERE place = ?")?.execute([place(run, 0)])?;
    Ok(bytes)
}

pub(super) fn parse<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Result<T, Fault> {
    from_json(json.as_ref()).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> Fault {
    Fault::Damaged(error.to_string())
}
