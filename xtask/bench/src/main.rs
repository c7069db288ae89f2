//! Measures pae beside its peers, in one run on one machine, and prints the tables of `docs/performance.md`.
//!
//! Every sample is a process of its own, so that its CPU time and peak memory are its own.

mod codemode;
mod data;
mod engines;
mod lab;
mod postgres;
mod server;
mod simulation;
mod tables;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
enum Task {
    /// Runs the comparisons.
    Compare {
        /// All, by default.
        parts: Vec<Part>,
        #[command(flatten)]
        lab: lab::Lab,
    },
    /// Runs one plan on one Rust engine, and prints one sample.
    Sample(engines::Trial),
    /// Likewise, for a job of the part `data`.
    Data(data::Trial),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Run time over the critical path.
    Path,
    /// The cost of a step that does nothing.
    Steps,
    /// A thousand runs at once.
    Crowd,
    /// The same through `pae serve`, and runs that wait in it.
    Server,
    /// A chain of writes and a thousand runs at once on Postgres, beside DBOS.
    Postgres,
    /// Ten times the work.
    Growth,
    /// Shared values, long loops, many requests and long ReAct runs.
    Data,
    /// The whole process.
    Startup,
    /// Plan-and-execute beside ReAct, on a simulated model.
    React,
    /// pae beside code that a model writes: pydantic-ai's CodeMode.
    Codemode,
}

fn main() -> Result<()> {
    let (parts, lab) = match Task::parse() {
        Task::Sample(trial) => return engines::sample(&trial),
        Task::Data(trial) => return data::sample(&trial),
        Task::Compare { parts, lab } => (parts, lab),
    };
    for part in Part::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part)) {
        match part {
            Part::Path => tables::critical_path(&lab)?,
            Part::Steps => tables::step_cost(&lab)?,
            Part::Crowd => tables::crowd(&lab)?,
            Part::Server => server::compare(&lab)?,
            Part::Postgres => postgres::compare(&lab)?,
            Part::Growth => tables::growth(&lab)?,
            Part::Data => data::compare(&lab)?,
            Part::Startup => tables::startup(&lab)?,
            Part::React => simulation::compare(&lab)?,
            Part::Codemode => codemode::compare(&lab)?,
        }
    }
    Ok(())
}
