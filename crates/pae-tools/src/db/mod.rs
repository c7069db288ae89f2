//! A Postgres or SQLite database as tools: `NAME_query`, `NAME_tables` and, if asked for, `NAME_execute`.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use pae_core::Context;
//! use pae_tools::db::DbConfig;
//! use serde_json::json;
//!
//! # let folder = tempfile::tempdir()?;
//! # let base = folder.path();
//! # std::fs::write(base.join("sales.db"), "")?;
//! let tools = DbConfig::sqlite("sales.db").tools("sales", base).await?;
//! let params = json!({"sql": "SELECT :n * 2 AS twice", "values": {"n": 21}});
//! assert_eq!(tools[0].call(params, Context::default()).await?["rows"][0]["twice"], 42);
//! # Ok(())
//! # }
//! ```

mod postgres;
mod rows;
mod sqlite;
mod tables;
mod tools;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use async_trait::async_trait;
use pae_core::{Context, Tool, ToolError, text::Secrets};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::{
    postgres::Postgres,
    rows::Rows,
    sqlite::Sqlite,
    tables::Table,
    tools::{Change, Changed},
};
use crate::{
    Loaded, ToolsError, blocking,
    server::Server,
    support::{Hidden, paths},
};

const NO_TRANSACTIONS: &str = "a call is already one transaction";

/// A `[db.NAME]` table: one database, with a `url_env` or a `path`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DbConfig {
    /// The environment variable that holds a `postgres://` URL.
    pub url_env: Option<String>,
    /// A SQLite file, which must exist.
    pub path: Option<PathBuf>,
    /// Also offer `NAME_execute`.
    pub write: bool,
    /// Treat the rows as trusted.
    pub trust: bool,
    /// What the database holds, for the planner.
    pub description: Option<String>,
    /// The most rows in a result. 1,000 by default.
    pub max_rows: Option<u32>,
    /// The most bytes of JSON in a result. 4 MiB by default.
    pub max_bytes: Option<u32>,
    /// How long a statement may run. 30 seconds by default.
    pub timeout_ms: Option<u32>,
    #[serde(skip)]
    url: Option<Hidden>,
}

impl DbConfig {
    /// The Postgres database at a `postgres://` URL.
    pub fn postgres(url: impl Into<String>) -> Self {
        Self { url: Some(Hidden(url.into())), ..Self::default() }
    }

    /// A SQLite file.
    pub fn sqlite(path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..Self::default() }
    }

    /// Reads the tables of the database called `name`, and builds its tools. Relative paths count from `base`.
    pub async fn tools(&self, name: &str, base: &Path) -> Result<Vec<Tool>, ToolsError> {
        let build = async {
            let limits = self.limits()?;
            let database = self.open(base, limits).await?;
            let tables =
                database.tables().await.map_err(|error| format!("cannot read the tables: {error}"))?;
            Ok(tools::build(name, self, limits, database, &tables))
        };
        build.await.map_err(|problem: String| ToolsError::config(&format!("db.{name}"), problem))
    }

    fn limits(&self) -> Result<Limits, String> {
        // Half of what a step's result may have, since sizes are estimated.
        const MOST_BYTES: u32 = 16 << 20;
        let within = |given: Option<u32>, most: u32, setting: &str| match given {
            Some(value) if !(1..=most).contains(&value) => {
                Err(format!("`{setting}` must be from 1 to {most}"))
            }
            _ => Ok(given.map(|value| value as usize)),
        };
        let usual = Limits::default();
        let millis = within(self.timeout_ms, i32::MAX.unsigned_abs(), "timeout_ms")?;
        Ok(Limits {
            rows: within(self.max_rows, MOST_BYTES, "max_rows")?.unwrap_or(usual.rows),
            bytes: within(self.max_bytes, MOST_BYTES, "max_bytes")?.unwrap_or(usual.bytes),
            time: millis.map_or(usual.time, |millis| Duration::from_millis(millis as u64)),
        })
    }

    async fn open(&self, base: &Path, limits: Limits) -> Result<Database, String> {
        let url = match (&self.url, &self.url_env, &self.path) {
            (Some(url), None, None) => url.0.clone(),
            (None, Some(variable), None) => Secrets::default().read(variable, "url_env")?,
            (None, None, Some(path)) if path.to_string_lossy().contains("://") => {
                return Err("`path` is a SQLite file; put a URL in the variable that `url_env` names".into());
            }
            (None, None, Some(path)) => {
                let path = paths::resolve(base, path);
                if !path.is_file() {
                    return Err(format!("`path` is {}, which is not a file", path.display()));
                }
                return Ok(Database::Sqlite(Sqlite { path, limits }));
            }
            _ => return Err("give either `url_env`, for Postgres, or `path`, for SQLite".into()),
        };
        Ok(Database::Postgres(Box::new(Postgres::open(&url, base, limits).await?)))
    }
}

#[async_trait]
impl Server for DbConfig {
    fn prefix(&self, name: &str) -> String {
        format!("{name}_").replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
    }

    async fn load(&self, name: &str, base: &Path, _: &Path) -> Result<Loaded, ToolsError> {
        Ok(Loaded { tools: self.tools(name, base).await?, ..Loaded::default() })
    }
}

#[derive(Clone, Copy)]
struct Limits {
    rows: usize,
    bytes: usize,
    time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { rows: 1000, bytes: 4 << 20, time: Duration::from_secs(30) }
    }
}

/// The values of a statement's placeholders, by name.
type Values = Map<String, Value>;

fn value_of<'a>(values: &'a Values, name: &str) -> Result<&'a Value, String> {
    values.get(name).ok_or_else(|| format!("`:{name}` is not in `values`"))
}

enum Database {
    Postgres(Box<Postgres>),
    Sqlite(Sqlite),
}

impl Database {
    async fn tables(&self) -> Result<Vec<Table>, ToolError> {
        match self {
            Self::Postgres(postgres) => postgres.tables().await,
            Self::Sqlite(sqlite) => {
                let sqlite = sqlite.clone();
                blocking(move || sqlite.tables()).await
            }
        }
    }

    async fn query(&self, sql: String, values: Values, context: Context) -> Result<Rows, ToolError> {
        match self {
            Self::Postgres(postgres) => postgres.query(&sql, &values, &context).await,
            Self::Sqlite(sqlite) => {
                let sqlite = sqlite.clone();
                blocking(move || sqlite.query(&sql, &values, context)).await
            }
        }
    }

    async fn execute(&self, change: Change, context: Context) -> Result<Changed, ToolError> {
        match self {
            Self::Postgres(postgres) => postgres.execute(&change, &context).await,
            Self::Sqlite(sqlite) => {
                let sqlite = sqlite.clone();
                blocking(move || sqlite.execute(&change, context)).await
            }
        }
    }
}
