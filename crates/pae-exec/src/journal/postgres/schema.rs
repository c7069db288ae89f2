//! Creates and migrates the store's tables, and refuses a schema that is not a store of this release.

use pae_core::{JournalError, run::FORMAT_VERSION};
use tokio_postgres::{Client, types::Type};

use super::{
    options::Options,
    statement::{Columns, TIMEOUT, damaged, send, send_script},
};

/// Each format that changed the tables, with its script. Formats are numbered as those of the SQLite store.
const MIGRATIONS: &[(i64, &str)] = &[(2, include_str!("format_2.sql"))];

#[derive(PartialEq)]
enum Found {
    NoSchema,
    EmptySchema,
    Format(i64),
}

/// Safe to call from many processes at once. A store that is up to date needs no right to create anything.
pub(super) async fn prepare(client: &Client, options: &Options) -> Result<(), JournalError> {
    let current = Found::Format(FORMAT_VERSION.into());
    let found = inspect(client, options).await?;
    if found == current {
        return Ok(());
    }
    let migrated = send_script(client, &options.qualify(&migration(&found))).await;
    // Of those that migrate at once, all but the first fail on the table of formats, and change nothing.
    if migrated.is_err() && inspect(client, options).await? == current { Ok(()) } else { migrated }
}

fn migration(found: &Found) -> String {
    let mut script = String::from("SELECT pg_advisory_xact_lock(hashtextextended('pae {s}', 0));");
    if *found == Found::NoSchema {
        script += "CREATE SCHEMA {s};";
    }
    let from = if let Found::Format(version) = found {
        *version
    } else {
        script +=
            "CREATE TABLE {s}.pae_formats (version bigint PRIMARY KEY, since timestamptz DEFAULT now());";
        0
    };
    script += &format!("INSERT INTO {{s}}.pae_formats (version) VALUES ({FORMAT_VERSION});\n");
    script.extend(MIGRATIONS.iter().filter(|(version, _)| *version > from).map(|(_, sql)| *sql));
    script
}

async fn inspect(client: &Client, options: &Options) -> Result<Found, JournalError> {
    let sql =
        "SELECT current_setting('server_encoding'), count(n.oid) > 0, bool_or(c.relname = 'pae_formats')
               FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = $1";
    let rows = send(client, sql, &[(&options.schema, Type::TEXT)], TIMEOUT).await?;
    let row = rows.first().ok_or_else(|| damaged("its catalog is empty"))?;
    let (schema, refuse) = (&options.schema, |why| Err(JournalError::Unreadable(why)));
    let encoding: &str = row.value(0)?;
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        return refuse(format!("the Postgres store needs a database in UTF8, and this one is in {encoding}"));
    }
    match (row.value(1)?, row.value(2)?) {
        (false, _) => return Ok(Found::NoSchema),
        (true, None) => return Ok(Found::EmptySchema),
        (true, Some(true)) => {}
        (true, Some(false)) => {
            return refuse(format!(
                "the Postgres schema `{schema}` holds tables that are no store of runs; name another with \
                 `schema=` in the URL"
            ));
        }
    }
    let sql = options.qualify("SELECT version FROM {s}.pae_formats ORDER BY version DESC LIMIT 1");
    let rows = send(client, &sql, &[], TIMEOUT).await?;
    let version: i64 = rows.first().ok_or_else(|| damaged("it has no format"))?.value(0)?;
    if version > FORMAT_VERSION.into() {
        return refuse(format!(
            "the Postgres store in the schema `{schema}` has format {version}, from a newer release; this one \
             reads format {FORMAT_VERSION}, so upgrade pae"
        ));
    }
    Ok(Found::Format(version))
}
