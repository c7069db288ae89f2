//! `template`: fills a Handlebars template that came from a plan, and so is not trusted to end.

use std::io;

use handlebars::{
    Handlebars, Helper, HelperResult, Output, RenderContext, RenderError, RenderErrorReason, Template,
    template::{HelperTemplate, Parameter, Subexpression, TemplateElement},
};
use pae_core::{Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Deadline;
use crate::blocking;

const MAX_TEMPLATE_BYTES: usize = 256 << 10;
const MAX_OUTPUT_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 32;
/// Handlebars reads from the start of the template to each tag, to number its line.
const MAX_TAGS_TIMES_BYTES: usize = 1000 * MAX_TEMPLATE_BYTES;
/// Each `else if` nests in the one before, without the parser's guard against a stack overflow.
const MAX_ELSE_TAGS: usize = 1000;
const MAX_BRACKETS: usize = 5000;
const STACK_PER_BRACKET: usize = 32 << 10;

const PRINT: &str = "pae-print";
const TICK: &str = "pae-tick";

#[derive(Deserialize, JsonSchema)]
struct Fill {
    /// Handlebars, such as `{{name}}: {{#each rows}}{{total}} {{/each}}`.
    template: String,
    /// The values that the template names.
    #[serde(default)]
    #[schemars(extend("type" = ["object", "array", "null"]))]
    data: Value,
}

pub(super) fn tool() -> Tool {
    Tool::read(
        "template",
        "Fills a text template with data. The result is the text.",
        |fill: Fill, context| blocking(move || render(&fill, &Deadline::start(context))),
    )
    .configure(|spec| spec.code_params = vec!["template".into()])
}

fn render(fill: &Fill, deadline: &Deadline) -> Result<String, ToolError> {
    check_size(&fill.template)?;
    // Quotes can hide how deep brackets nest, so the compiler gets enough stack for all of them to.
    let stack = (fill.template.matches('(').count() + MAX_DEPTH) * STACK_PER_BRACKET;
    stacker::maybe_grow(stack, stack, || compile_and_render(fill, deadline))
}

fn compile_and_render(fill: &Fill, deadline: &Deadline) -> Result<String, ToolError> {
    let mut template = Template::compile(&fill.template).map_err(|error| {
        // Its own message quotes whole lines.
        let place =
            error.pos().map(|(line, column)| format!("line {line}, column {column} of ")).unwrap_or_default();
        ToolError::failed(format!("{place}the template: {:.300}", error.reason().to_string()))
    })?;
    let tick = Template::compile(&format!("{{{{{TICK} 0}}}}")).map_err(ToolError::failed)?;
    instrument(&mut template, &tick, 0)?;

    let mut registry = Handlebars::new();
    registry.set_strict_mode(true);
    registry.register_escape_fn(handlebars::no_escape);
    registry.unregister_helper("log");
    let tick = || deadline.check().map_err(|stop| RenderErrorReason::Other(stop.to_string()).into());
    registry.register_helper(
        PRINT,
        Box::new(
            move |helper: &Helper, _: &Handlebars, _: &_, _: &mut RenderContext, output: &mut dyn Output| {
                tick().and_then(|()| print(helper, output))
            },
        ),
    );
    registry.register_helper(
        TICK,
        Box::new(move |_: &Helper, _: &Handlebars, _: &_, _: &mut RenderContext, _: &mut dyn Output| tick()),
    );
    registry.register_template("template", template);

    let mut output = Capped(Vec::new());
    registry
        .render_to_write("template", &fill.data, &mut output)
        .map_err(|error| explain(&error, &fill.data))?;
    String::from_utf8(output.0).map_err(ToolError::failed)
}

/// Refuses from the text alone what would take too long to compile, or too much stack.
///
/// Quotes and comments can hide from this how deep the blocks nest, so [`instrument`] checks that again.
fn check_size(template: &str) -> Result<(), ToolError> {
    if template.len() > MAX_TEMPLATE_BYTES {
        return Err(ToolError::failed("the template is longer than 256 KiB; pass long text in `data`"));
    }
    // For each open block, how many levels it holds: every `else if` is one more.
    let mut blocks: Vec<usize> = Vec::new();
    let (mut tags, mut else_tags) = (0, 0);
    for tag in template.split("{{").skip(1) {
        let tag = tag.split("}}").next().unwrap_or(tag).trim_matches(|c: char| c == '~' || c.is_whitespace());
        let after_else = tag.strip_prefix("else").or_else(|| tag.strip_prefix('^'));
        if tag.starts_with('#') {
            blocks.push(1);
        } else if tag.starts_with('/') {
            blocks.pop();
        } else if after_else.is_some_and(|rest| !rest.is_empty()) {
            else_tags += 1;
            blocks.last_mut().into_iter().for_each(|levels| *levels += 1);
        }
        tags += 1;
        if blocks.iter().sum::<usize>() + tag.matches(['(', '[', '{']).count() > MAX_DEPTH {
            return Err(too_deep());
        }
    }
    if template.len().saturating_mul(tags) > MAX_TAGS_TIMES_BYTES
        || else_tags > MAX_ELSE_TAGS
        || template.matches('(').count() > MAX_BRACKETS
    {
        return Err(ToolError::failed(
            "the template has too many tags or brackets; repeat with `each`, and pass long text in `data`",
        ));
    }
    Ok(())
}

fn too_deep() -> ToolError {
    ToolError::failed(format!("the template nests more than {MAX_DEPTH} levels deep"))
}

/// Sends every printed value through [`print`], and makes every block look at the clock, even one that prints
/// nothing.
fn instrument(template: &mut Template, tick: &Template, depth: usize) -> Result<(), ToolError> {
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    for element in &mut template.elements {
        match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => {}
            TemplateElement::Expression(tag) | TemplateElement::HtmlExpression(tag) => {
                check_brackets(tag, 0)?;
                let name = std::mem::replace(&mut tag.name, Parameter::Name(PRINT.into()));
                let (params, hash) = (std::mem::take(&mut tag.params), std::mem::take(&mut tag.hash));
                tag.params = vec![if params.is_empty() && hash.is_empty() {
                    name
                } else {
                    Parameter::Subexpression(Subexpression::new(name, params, hash))
                }];
            }
            TemplateElement::HelperBlock(block) => {
                check_brackets(block, 0)?;
                // A block whose test fails looks at the clock too.
                if matches!(block.name.as_name(), Some("if" | "unless")) {
                    block.inverse.get_or_insert_default();
                }
                block
                    .template
                    .iter_mut()
                    .chain(&mut block.inverse)
                    .try_for_each(|body| instrument(body, tick, depth + 1))?;
            }
            // A partial that includes itself overflows the stack.
            _ => return Err(ToolError::failed("partials and decorators are not allowed in a template")),
        }
    }
    template.elements.extend_from_slice(&tick.elements);
    Ok(())
}

fn check_brackets(tag: &HelperTemplate, depth: usize) -> Result<(), ToolError> {
    let mut parts = tag.params.iter().chain(tag.hash.values()).chain([&tag.name]);
    parts.try_for_each(|part| match part {
        Parameter::Subexpression(_) if depth == MAX_DEPTH => Err(too_deep()),
        Parameter::Subexpression(inner) => match inner.as_element() {
            TemplateElement::Expression(inner) => check_brackets(inner, depth + 1),
            _ => Ok(()),
        },
        _ => Ok(()),
    })
}

/// Prints lists and objects as JSON, where Handlebars would print `[object]`.
fn print(helper: &Helper, output: &mut dyn Output) -> HelperResult {
    let param = helper.param(0).ok_or(RenderErrorReason::ParamNotFoundForIndex(PRINT, 0))?;
    match param.value() {
        _ if param.is_value_missing() => Err(RenderError::strict_error(param.relative_path())),
        Value::Null => Ok(()),
        Value::String(text) => Ok(output.write(text)?),
        other => Ok(output.write(&other.to_string())?),
    }
}

fn explain(error: &RenderError, data: &Value) -> ToolError {
    let place = error.line_no.map(|line| format!("line {line} of the template: ")).unwrap_or_default();
    match error.reason() {
        RenderErrorReason::MissingVariable(Some(name)) => {
            let known: Vec<_> = data.as_object().into_iter().flat_map(|data| data.keys()).take(20).collect();
            ToolError::failed(format!("{place}`{name}` has no value there; `data` has {known:?}"))
        }
        reason => ToolError::failed(format!("{place}{reason}")),
    }
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::Error::other("the text is longer than 8 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
