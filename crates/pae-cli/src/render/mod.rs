//! A report as a document: a web page, Markdown or a Mermaid graph.
//!
//! Every document has a bounded size, whatever the run, and says what it leaves out.

mod changes;
mod excerpt;
mod figures;
mod html;
mod markdown;
mod mermaid;
mod outline;
mod sketch;

pub(crate) use self::{html::html, markdown::markdown, mermaid::mermaid};
