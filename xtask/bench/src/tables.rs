//! The comparisons of the engines alone, each printed as a Markdown table.

use std::{fs, process::Command, time::Instant};

use anyhow::Result;

use crate::lab::{Contestant, Lab, Sample, median, output};

pub(crate) const PAE: Contestant = Contestant::rust("pae, in memory", "pae");
pub(crate) const PAE_JOURNAL: Contestant = Contestant::rust("pae, journal on", "pae").durable();
pub(crate) const PAE_WRITE: Contestant =
    Contestant::rust("pae, journal on, every step a `write`", "pae-write").durable();
const PAE_ONCE: Contestant = Contestant::rust("pae, journal on", "pae-once").durable();
const DAGRS: Contestant = Contestant::rust("dagrs", "dagrs");
const TOKIO: Contestant = Contestant::rust("bare `tokio::spawn`", "tokio");
const COMMITS: Contestant = Contestant::rust("a bare synced SQLite commit", "commits").durable();
const STATE_GRAPH: Contestant = Contestant::python("LangGraph `StateGraph`", "langgraph");
const STATE_GRAPH_SQLITE: Contestant =
    Contestant::python("LangGraph `StateGraph`, SQLite", "langgraph").durable();
const FUNCTIONAL: Contestant = Contestant::python("LangGraph functional API", "functional");
const FUNCTIONAL_SQLITE: Contestant =
    Contestant::python("LangGraph functional API, SQLite", "functional").durable();
const ASYNCIO: Contestant = Contestant::python("bare asyncio", "asyncio");
const BARRIER: Contestant = Contestant::python("stage barrier", "waves");

pub(crate) fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

pub(crate) fn critical_path(lab: &Lab) -> Result<()> {
    const PLANS: usize = 5;
    heading("Run time ÷ critical path, five random 50-step plans", &["Engine", "Median", "Worst"]);
    let plans =
        (0..PLANS).map(|seed| lab.plan(&format!("layered 50 --seed {seed}"))).collect::<Result<Vec<_>>>()?;
    let all = [
        PAE_JOURNAL,
        STATE_GRAPH,
        STATE_GRAPH_SQLITE,
        FUNCTIONAL,
        FUNCTIONAL_SQLITE,
        ASYNCIO,
        BARRIER,
        DAGRS,
        TOKIO,
    ];
    for contestant in lab.present(&all) {
        let ratios =
            plans.iter().map(|plan| Ok(lab.sample(contestant, plan, 1)?.run_s / plan.critical_path_s));
        let ratios = ratios.collect::<Result<Vec<f64>>>()?;
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        println!("| {} | {:.3} | {worst:.3} |", contestant.label, median(ratios));
    }
    Ok(())
}

pub(crate) fn step_cost(lab: &Lab) -> Result<()> {
    let plans = [lab.plan("chain 1000")?, lab.plan("wide 1000")?];
    let in_memory = [PAE, DAGRS, TOKIO, ASYNCIO, FUNCTIONAL, STATE_GRAPH];
    let on_disk = [PAE_JOURNAL, PAE_WRITE, COMMITS, FUNCTIONAL_SQLITE, STATE_GRAPH_SQLITE];
    for (place, all) in [("in memory", &in_memory[..]), ("with a store", &on_disk)] {
        let columns = ["Engine", "Chain, µs", "÷ first row", "Wide, µs", "÷ first row"];
        heading(&format!("A step that does nothing, {place}, 1,000 steps"), &columns);
        let mut first_row = None;
        for contestant in lab.present(all) {
            let cost = |at: usize| -> Result<f64> {
                Ok(lab.medians(contestant, &plans[at], 1, 3)?.run_s * 1e6 / plans[at].steps as f64)
            };
            let (chain, wide) = (cost(0)?, cost(1)?);
            let (our_chain, our_wide) = *first_row.get_or_insert((chain, wide));
            println!(
                "| {} | {chain:.1} | {:.1} | {wide:.1} | {:.1} |",
                contestant.label,
                chain / our_chain,
                wide / our_wide
            );
        }
    }
    Ok(())
}

pub(crate) fn crowd(lab: &Lab) -> Result<()> {
    let plan = lab.plan("report")?;
    let title = format!("1,000 12-step reports at once (critical path {} s)", plan.critical_path_s);
    heading(&title, &["Engine", "Time, s", "CPU, s", "Peak memory, MB"]);
    for contestant in lab.present(&[PAE_JOURNAL, FUNCTIONAL_SQLITE, STATE_GRAPH_SQLITE]) {
        // The peers take half a minute each, and are too far behind for a second sample to matter.
        let sample = lab.medians(contestant, &plan, 1000, if contestant == PAE_JOURNAL { 5 } else { 1 })?;
        println!(
            "| {} | {:.2} | {:.2} | {:.0} |",
            contestant.label, sample.run_s, sample.run_cpu_s, sample.peak_rss_mb
        );
    }
    Ok(())
}

pub(crate) fn growth(lab: &Lab) -> Result<()> {
    heading("What ten times the work costs", &["Engine and work", "CPU time", "Peak memory", "Store"]);
    let compare = |contestant: Contestant, work: &str, small: Sample, large: Sample| {
        let times = |field: fn(&Sample) -> f64| field(&large) / field(&small);
        let (cpu, memory, store) =
            (times(|s| s.run_cpu_s), times(|s| s.peak_rss_mb), times(|s| s.store_bytes));
        println!("| {}: {work} | {cpu:.1}× | {memory:.1}× | {store:.1}× |", contestant.label);
    };
    let steps = |contestant: Contestant, shape: &str, small: usize, count: usize| -> Result<()> {
        let sample =
            |steps: usize| lab.medians(contestant, &lab.plan(&format!("{shape} {steps}"))?, 1, count);
        compare(
            contestant,
            &format!("{shape}, {small} to {} steps", small * 10),
            sample(small)?,
            sample(small * 10)?,
        );
        Ok(())
    };
    for (shape, small) in [("chain", 100), ("chain", 1000), ("chain", 10_000), ("wide", 10_000)] {
        steps(PAE_ONCE, shape, small, 5)?;
    }
    let report = lab.plan("report")?;
    let runs = |runs: usize| lab.medians(PAE_ONCE, &report, runs, 3);
    compare(PAE_ONCE, "100 to 1000 reports at once", runs(100)?, runs(1000)?);
    lab.present(&[STATE_GRAPH_SQLITE]).into_iter().try_for_each(|peer| steps(peer, "chain", 100, 1))
}

pub(crate) fn startup(lab: &Lab) -> Result<()> {
    heading("A whole process", &["What", "Time, ms"]);
    let plan = lab.folder.join("one-step.json");
    fs::write(&plan, r#"{"steps": [{"id": "a", "tool": "sleep", "params": {"ms": 0}}]}"#)?;
    let run = |store: &std::path::Path| -> Result<f64> {
        let mut command = Command::new(&lab.pae);
        command
            .current_dir(&lab.folder)
            .env_remove("PAE_MODEL")
            .args(["run", "--plan"])
            .arg(&plan)
            .arg("--store")
            .arg(store);
        let began = Instant::now();
        output(&mut command)?;
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    let fresh = median((0..21).map(|_| run(&lab.fresh_store()?)).collect::<Result<_>>()?);
    let store = lab.fresh_store()?;
    let existing = median((0..21).map(|_| run(&store)).collect::<Result<_>>()?);
    println!(
        "| `pae run --plan` of one step, journal on | {existing:.1} |\n| The same, creating the store | {fresh:.1} |"
    );
    for peer in lab.present(&[STATE_GRAPH]) {
        println!(
            "| Importing LangGraph | {:.0} |",
            lab.medians(peer, &lab.plan("chain 3")?, 1, 3)?.import_s * 1000.0
        );
    }
    Ok(())
}
