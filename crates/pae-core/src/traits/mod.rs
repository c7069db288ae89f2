//! What a run needs of the world: planners, monitors, synthesizers, models and journals, and the context of a call.

pub(crate) mod context;
pub(crate) mod journal;
pub(crate) mod model;
pub(crate) mod monitor;
pub(crate) mod planner;
pub(crate) mod synthesizer;
