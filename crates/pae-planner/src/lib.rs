//! Model-backed planners, monitor and synthesizer for pae.
