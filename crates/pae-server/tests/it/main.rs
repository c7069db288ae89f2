//! The server through HTTP on loopback, over an engine with scripted tools.

mod access;
mod limits;
mod mcp;
mod runs;
mod support;
mod webhook;
