//! Says how to write what was meant as a reference.

use crate::{
    plan::expr::{Malformed, split_name},
    value::wording::{closest, quote},
};

pub(super) fn explain(malformed: Malformed<'_>, is_step: &dyn Fn(&str) -> bool) -> String {
    let inside = match malformed {
        Malformed::Other(message) => return message,
        Malformed::Source(inside) => inside,
    };
    let written = quote(&format!("${{{inside}}}"));
    let inside = inside.trim();
    let (name, rest) = split_name(inside.strip_prefix("steps.").unwrap_or(inside));
    if is_step(name) || name == "item" || (matches!(name, "input" | "inputs") && rest.starts_with('.')) {
        return format!("{written} is not a reference (did you mean {}?)", respell(name, rest));
    }
    format!(
        "{written} is not a reference; write `${{ID.result}}`, `${{ID.each}}`, `${{input.NAME}}`, `${{item}}` or \
         `${{run.today}}`, or `$${{` for a literal `${{`"
    )
}

/// The reference that was probably meant by a source's `name` and what follows it, in backticks.
pub(crate) fn respell(name: &str, rest: &str) -> String {
    let (word, path) = rest.strip_prefix('.').map_or(("", rest), split_name);
    let means_result = matches!(word, "result" | "output" | "outputs" | "response")
        || closest(word, ["result"]).is_some_and(|_| word.len() <= "results".len());
    quote(&match name {
        "item" => format!("${{item{rest}}}"),
        "input" | "inputs" => format!("${{input{rest}}}"),
        _ if matches!(word, "each" | "last") => format!("${{{name}{rest}}}"),
        _ if means_result => format!("${{{name}.result{path}}}"),
        _ => format!("${{{name}.result{rest}}}"),
    })
}
