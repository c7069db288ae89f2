//! The [`Report`](pae_core::Report) of a pae run as a document: a web page, Markdown or a Mermaid graph.
//!
//! Every document has a bounded size, whatever the run, and says what it leaves out.

pub mod answers;
mod changes;
pub mod control;
mod excerpt;
mod figures;
mod graph_layout;
mod html;
mod markdown;
mod mermaid;
mod outline;
pub mod requests;
mod tally;
pub mod text;

pub use self::{
    html::{fragment, html},
    markdown::markdown,
    mermaid::mermaid,
    tally::Tally,
};
