//! `pae serve`, as a process of its own, beside the same work in process.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::{
    lab::{Lab, median, output},
    tables::{PAE_JOURNAL, heading},
};

const REPORTS: usize = 1000;
const WAITING: usize = 10_000;
/// Runs are made to wait this many at a time. As many are made first, so that the server's buffers have grown.
const WAITING_AT_ONCE: usize = 100;
const SAMPLES: usize = 5;

pub(crate) fn compare(lab: &Lab) -> Result<()> {
    // Each request under way takes a file descriptor here and one in the server, which inherits the limit.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files.min(8192), most_files)?;
    let (runtime, plan) = (tokio::runtime::Runtime::new()?, lab.plan("report")?);
    let in_process = lab.medians(PAE_JOURNAL, &plan, REPORTS, SAMPLES)?.run_s;
    let report = json!({"plan": serde_json::from_slice::<Value>(&fs::read(&plan.path)?)?});
    let sample = |_| {
        let (server, began) = (Server::start(lab)?, Instant::now());
        runtime.block_on(server.run(&report, REPORTS, REPORTS, "completed"))?;
        Ok(began.elapsed().as_secs_f64())
    };
    let served = median((0..SAMPLES).map(sample).collect::<Result<_>>()?);
    heading("1,000 12-step reports at once, with a store", &["Way", "Time, s", "Over in process"]);
    println!(
        "| In process | {in_process:.2} | |\n| Through HTTP | {served:.2} | {:.2}× |",
        served / in_process
    );

    let question = json!({"plan": [{"id": "ask", "tool": "ask_user", "params": {"question": "Go on?"}}]});
    let server = Server::start(lab)?;
    runtime.block_on(server.run(&question, WAITING_AT_ONCE, WAITING_AT_ONCE, "waiting"))?;
    let before = server.resident_mb()?;
    runtime.block_on(server.run(&question, WAITING, WAITING_AT_ONCE, "waiting"))?;
    let after = server.resident_mb()?;
    heading("10,000 runs that wait for a person", &["Server", "Before, MB", "After, MB", "Added, MB"]);
    println!("| Resident memory | {before:.1} | {after:.1} | {:.1} |", after - before);
    Ok(())
}

struct Server {
    process: Child,
    url: String,
    token: String,
    http: reqwest::Client,
}

impl Server {
    fn start(lab: &Lab) -> Result<Self> {
        let mut command = Command::new(&lab.pae);
        command.args(["serve", "--listen", "127.0.0.1:0", "--store"]).arg(lab.fresh_store()?);
        let mut process =
            command.current_dir(&lab.folder).env_remove("PAE_MODEL").stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(process.stdout.take().context("no output")?).read_line(&mut line)?;
        let link = line.split_whitespace().last().and_then(|link| link.split_once("/#token="));
        let (url, token) = link.context("the server printed no link")?;
        Ok(Self {
            process,
            url: url.into(),
            token: token.into(),
            http: reqwest::Client::builder().no_proxy().build()?,
        })
    }

    /// Starts `count` runs, and waits for the report of each.
    async fn run(&self, job: &Value, count: usize, at_once: usize, status: &str) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Report {
            status: String,
        }

        let body = job.to_string();
        let one = async |_| {
            let request = self.http.post(format!("{}/v1/runs?wait=300", self.url)).bearer_auth(&self.token);
            let report: Report = request.body(body.clone()).send().await?.error_for_status()?.json().await?;
            ensure!(report.status == status, "a run is {}", report.status);
            Ok(())
        };
        stream::iter(0..count).map(&one).buffer_unordered(at_once).try_collect().await
    }

    fn resident_mb(&self) -> Result<f64> {
        let listing = output(Command::new("ps").args(["-o", "rss=", "-p", &self.process.id().to_string()]))?;
        Ok(String::from_utf8(listing.stdout)?.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
