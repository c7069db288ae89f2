//! A report as a document.

use pae::Report;

pub(crate) fn html(_: &Report) -> String {
    "not rendered yet".into()
}

pub(crate) fn markdown(_: &Report) -> String {
    "not rendered yet".into()
}

pub(crate) fn mermaid(_: &Report) -> String {
    "not rendered yet".into()
}
