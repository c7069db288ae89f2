//! The run state machine, driven by a simulation: no tool, model, person or disk here is real.

mod budgets;
mod children;
mod conditions;
mod cuts;
mod effects;
mod final_plan;
mod generate;
mod groups;
mod lookahead;
mod loops;
mod monitor;
mod properties;
mod repairs;
mod replanning;
mod resume;
mod rounds;
mod scale;
mod sim;
mod steps;
mod turns;
mod untrusted;
mod values;
