//! Imports a million generated orders, opens them again, and times the tools.
//!
//! `cargo bench -p pae-tools --features crm --bench crm`. CPU time and memory are shown on Linux only.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    time::{Duration, Instant},
};

use pae_core::{BoxError, Context, Tool};
use pae_tools::crm::CrmConfig;
use serde_json::{Value, json};

const CUSTOMERS: u64 = 50_000;
const ORDERS: u64 = 1_000_000;
const LOOKUPS: u64 = 2_000;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let cents = write_exports(folder.path())?;
    let config: CrmConfig = toml::from_str("customers = 'customers.csv'\norders = 'orders.csv'")?;
    let megabytes = fs::metadata(folder.path().join("orders.csv"))?.len() / 1_000_000;
    println!("{CUSTOMERS} customers, {ORDERS} orders ({megabytes} MB of CSV)");

    measure("import", config.tools(folder.path(), folder.path())).await?;
    let tools = measure("open again", config.tools(folder.path(), folder.path())).await?;

    lookups(&tools, "crm_find_customer", |id| json!({"name": name(id)})).await?;
    lookups(&tools, "crm_orders", |id| json!({"customer_id": id})).await?;
    lookups(&tools, "crm_order_summary", |id| json!({"customer_id": id})).await?;
    measure("top five customers", call(&tools, "crm_customers", json!({"limit": 5}))).await?;
    let revenue =
        measure("revenue by month", call(&tools, "crm_revenue", json!({"group_by": "month"}))).await?;
    assert_eq!(revenue["revenue"].as_f64(), Some(cents as f64 / 100.0));
    Ok(())
}

/// Scatters `n` over `0..range`, the same way in every run.
fn scatter(n: u64, range: u64) -> u64 {
    (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) % range
}

fn name(id: u64) -> String {
    format!("Given{} Family{}", id % 250, id / 250)
}

/// Gives the sum of the orders, in cents.
fn write_exports(folder: &Path) -> Result<u64, BoxError> {
    let mut file = BufWriter::new(File::create(folder.join("customers.csv"))?);
    writeln!(file, "Customer ID,Name,Company,Email,City,Country")?;
    for id in 0..CUSTOMERS {
        writeln!(
            file,
            "{id},{},Firm {} Ltd,c{id}@example.com,City {},Land {}",
            name(id),
            id / 3,
            id % 900,
            id % 40
        )?;
    }
    file.flush()?;
    let mut file = BufWriter::new(File::create(folder.join("orders.csv"))?);
    writeln!(file, "Order ID,Customer ID,Date,Total,Status,Product,Shipping City")?;
    let mut sum = 0;
    for id in 0..ORDERS {
        let (customer, cents, day) = (scatter(id, CUSTOMERS), scatter(id * 3, 99_999), id * 5 * 336 / ORDERS);
        let date = format!("{}-{:02}-{:02}", 2021 + day / 336, day / 28 % 12 + 1, day % 28 + 1);
        let total = format!("{}.{:02}", cents / 100, cents % 100);
        writeln!(file, "{id},{customer},{date},{total},paid,Product {},City {}", id % 700, customer % 900)?;
        sum += cents;
    }
    file.flush()?;
    Ok(sum)
}

async fn call(tools: &[Tool], name: &str, params: Value) -> Result<Value, BoxError> {
    let tool = tools.iter().find(|tool| tool.spec().name == name).ok_or("no such tool")?;
    Ok(tool.call(params, Context::default()).await?)
}

async fn measure<T>(what: &str, work: impl Future<Output = T>) -> T {
    let (started, cpu_before) = (Instant::now(), cpu_time());
    let outcome = work.await;
    print!("{what}: {:.1?}", started.elapsed());
    match (cpu_before, cpu_time(), peak_megabytes()) {
        (Some(before), Some(after), Some(peak)) => {
            println!(", {:.2?} of CPU, peak so far {peak} MB", after - before)
        }
        _ => println!(),
    }
    outcome
}

async fn lookups(tools: &[Tool], name: &str, params: fn(u64) -> Value) -> Result<(), BoxError> {
    let mut times = Vec::new();
    for n in 0..LOOKUPS {
        let started = Instant::now();
        call(tools, name, params(scatter(n * 7, CUSTOMERS))).await?;
        times.push(started.elapsed());
    }
    times.sort();
    println!(
        "{name}: median {:.2?}, 99th percentile {:.2?}",
        times[times.len() / 2],
        times[times.len() * 99 / 100]
    );
    Ok(())
}

/// User and system time of all threads, which Linux gives in hundredths of a second.
fn cpu_time() -> Option<Duration> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let times = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
    Some(Duration::from_millis(10 * times.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<u64>>()?))
}

fn peak_megabytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024 / 1_000_000)
}
