//! pae beside DBOS, on the Postgres at `PAE_POSTGRES`.

use std::{path::Path, time::Instant};

use anyhow::{Error, Result};
use pae_postgres::{Connection, Connector};
use tokio::runtime::Runtime;

use crate::{
    lab::{Contestant, Lab, median},
    tables::heading,
};

const URL_VARIABLE: &str = "PAE_POSTGRES";
/// It is dropped before each sample.
pub(crate) const SCHEMA: &str = "pae_bench";

const PAE_WRITE: Contestant = Contestant::rust("pae, every step a `write`", "pae-write").on_postgres();
const PAE_READ: Contestant = Contestant::rust("pae, every step a `read`", "pae").on_postgres();
const DBOS_SYNC: Contestant = Contestant::python("DBOS", "sync").script("dbos_peer.py").on_postgres();
const DBOS_ASYNC: Contestant =
    Contestant::python("DBOS, async", "async").script("dbos_peer.py").on_postgres();
const DBOS_PROCESSES: Contestant = Contestant::python("DBOS, async, a process for each core", "processes")
    .script("dbos_peer.py")
    .on_postgres();

pub(crate) fn compare(lab: &Lab) -> Result<()> {
    if std::env::var_os(URL_VARIABLE).is_none() {
        println!(
            "\n### On Postgres: NOT RUN, as there is neither {URL_VARIABLE} nor micromamba to install one"
        );
        return Ok(());
    }
    chain(lab, lab.postgres_size)?;
    crowd(lab, lab.postgres_size)?;
    drop_schema()
}

fn chain(lab: &Lab, steps: usize) -> Result<()> {
    heading(&format!("On Postgres: a chain of {steps} writes"), &["Engine", "A step, µs", "÷ first row"]);
    let (plan, mut first_row) = (lab.plan(&format!("chain {steps}"))?, None);
    let mut row = |label: &str, seconds: f64| {
        let ratio = seconds / *first_row.get_or_insert(seconds);
        println!("| {label} | {:.0} | {ratio:.1} |", seconds * 1e6 / steps as f64);
    };
    for contestant in lab.present(&[PAE_WRITE, DBOS_SYNC]) {
        row(contestant.label, lab.medians(contestant, &plan, 1, 5)?.run_s);
    }
    let floor = (0..5).map(|_| bare_commits(steps)).collect::<Result<_>>()?;
    row("One prepared `INSERT` and its commit", median(floor));
    Ok(())
}

fn crowd(lab: &Lab, runs: usize) -> Result<()> {
    let (plan, mut first_row) = (lab.plan("report")?, None);
    let title =
        format!("On Postgres: {runs} 12-step reports at once (critical path {} s)", plan.critical_path_s);
    heading(&title, &["Engine", "Time, s", "÷ first row", "Client's CPU, s", "Peak memory, MB"]);
    for contestant in lab.present(&[PAE_WRITE, PAE_READ, DBOS_ASYNC, DBOS_PROCESSES]) {
        let count = if [PAE_WRITE, PAE_READ].contains(&contestant) { 5 } else { 1 };
        let sample = lab.medians(contestant, &plan, runs, count)?;
        let ratio = sample.run_s / *first_row.get_or_insert(sample.run_s);
        println!(
            "| {} | {:.2} | {ratio:.1} | {:.2} | {:.0} |",
            contestant.label, sample.run_s, sample.run_cpu_s, sample.peak_rss_mb
        );
    }
    Ok(())
}

/// The store's URL, for pae.
pub(crate) fn store_url(schema: &str) -> Result<String> {
    let url = std::env::var(URL_VARIABLE)?;
    Ok(format!("{url}{}schema={schema}", if url.contains('?') { '&' } else { '?' }))
}

pub(crate) fn drop_schema() -> Result<()> {
    let sql = format!("DROP SCHEMA IF EXISTS {SCHEMA} CASCADE");
    Runtime::new()?.block_on(async { Ok(connect().await?.client.batch_execute(&sql).await?) })
}

/// The seconds that `count` commits take one after another. No engine that syncs each step can be faster.
fn bare_commits(count: usize) -> Result<f64> {
    drop_schema()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let connection = connect().await?;
        let client = &connection.client;
        client.batch_execute(&format!("CREATE SCHEMA {SCHEMA} CREATE TABLE steps (n integer)")).await?;
        let insert = client.prepare(&format!("INSERT INTO {SCHEMA}.steps VALUES (1)")).await?;
        let began = Instant::now();
        for _ in 0..count {
            client.execute(&insert, &[]).await?;
        }
        Ok(began.elapsed().as_secs_f64())
    })
}

async fn connect() -> Result<Connection> {
    let connector = Connector::new(&std::env::var(URL_VARIABLE)?, Path::new("")).map_err(Error::msg)?;
    connector.connect().await.map_err(Error::msg)
}
