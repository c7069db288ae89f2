//! The whole stack through the facade: the stock planners, monitor and synthesizer, with a scripted model.
#![cfg(all(feature = "planner", feature = "sqlite"))]

mod children;
mod guided;
mod model_calls;
mod prompt_size;
mod provider_types;
mod release;
mod replanning;
mod replay;
mod replies;
mod responses;
mod strategies;
mod support;
