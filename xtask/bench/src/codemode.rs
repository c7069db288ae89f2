//! pae beside pydantic-ai's CodeMode, in which a model writes Python that calls the tools. Its model is a script.

use anyhow::{Context, Result};

use crate::{
    lab::{Contestant, Lab},
    tables::{PAE, PAE_JOURNAL, PAE_WRITE, heading},
};

const CODE_MODE: Contestant = Contestant::python("CodeMode", "codemode").script("codemode_peer.py");
const CODE_MODE_DBOS: Contestant =
    Contestant::python("CodeMode, DBOS on SQLite", "codemode").script("codemode_peer.py").durable();

pub(crate) fn compare(lab: &Lab) -> Result<()> {
    let size = match std::env::var("PAE_BENCH_SIZE") {
        Ok(size) => size.parse().context("PAE_BENCH_SIZE must be a number of steps and of reports")?,
        Err(_) => 1000,
    };
    let plans = [lab.plan(&format!("chain {size}"))?, lab.plan(&format!("wide {size}"))?];
    let report = lab.plan("report")?;
    let columns = [
        "Engine",
        "Chain, µs a step",
        "Wide, µs a step",
        "Reports, s",
        "Their CPU, s",
        "Their peak memory, MB",
    ];
    heading(&format!("Beside CodeMode: {size} steps that do nothing, and {size} reports at once"), &columns);
    for contestant in lab.present(&[PAE, CODE_MODE, PAE_JOURNAL, PAE_WRITE, CODE_MODE_DBOS]) {
        let step_cost = |at: usize| -> Result<f64> {
            Ok(lab.medians(contestant, &plans[at], 1, 3)?.run_s * 1e6 / plans[at].steps as f64)
        };
        let (chain, wide) = (step_cost(0)?, step_cost(1)?);
        // The peer takes about a minute for a sample.
        let samples = if [CODE_MODE, CODE_MODE_DBOS].contains(&contestant) { 1 } else { 3 };
        let crowd = lab.medians(contestant, &report, size, samples)?;
        println!(
            "| {} | {chain:.1} | {wide:.1} | {:.2} | {:.2} | {:.0} |",
            contestant.label, crowd.run_s, crowd.run_cpu_s, crowd.peak_rss_mb
        );
    }
    Ok(())
}
