//! The [`Report`](pae_core::Report) of a pae run as a document: a web page, Markdown or a Mermaid graph.
//!
//! Every document has a bounded size, whatever the run, and says what it leaves out.

pub mod answers;
mod calls;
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
    calls::model_calls,
    html::{fragment, html, html_with_calls},
    markdown::markdown,
    mermaid::mermaid,
    tally::Tally,
};
