//! A deterministic driver with a fake clock, scripted surroundings and a journal that knows what was synced.
//!
//! The rules that must hold in every run are asserted as it goes, so each case tests those too.

mod audit;
mod consent;
mod driver;
mod notation;
mod render;
mod script;
mod tools;
mod world;

use expect_test::Expect;

pub(super) use self::{
    driver::{Crash, Sim},
    notation::plan,
    render::{asked, outline, summary},
    script::{Script, extend, from, replace, verdict, with_plan},
    tools::environment,
    world::World,
};

/// Runs a saved plan until it ends or waits, and compares all that happened.
#[track_caller]
pub(super) fn check(steps: &str, script: Script, expect: Expect) -> Sim {
    check_goal(script.saved(plan(steps)), expect)
}

/// Like [`check`], for a run whose first plan comes from the script's planner.
#[track_caller]
pub(super) fn check_goal(script: Script, expect: Expect) -> Sim {
    let sim = Sim::run(script);
    expect.assert_eq(&sim.story());
    sim
}
