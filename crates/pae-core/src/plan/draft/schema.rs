//! The published JSON Schema of a plan, for editors and other tools. It describes the canonical spelling only.

use serde_json::{Value, json};

use super::{MAX_STEPS, PlanDraft};

impl PlanDraft {
    /// The JSON Schema of a plan in its canonical spelling. Name it in a plan's `$schema`, and an editor completes and
    /// checks the fields. Only [`check`](Self::check) knows the tools and the references.
    pub fn json_schema() -> Value {
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "pae plan",
            "description": "A graph of tool calls. Strings may hold the references ${ID.result PATH}, ${ID.each PATH}, \
                            ${ID.last PATH}, ${input.NAME PATH}, ${item PATH}, ${run.today} and ${run.now}; $${ is a literal ${.",
            "type": "object",
            "required": ["steps"],
            "properties": {
                "$schema": {"type": "string"},
                "goal": {"type": "string", "description": "What the plan is for."},
                "inputs": {"type": "object", "description": "Default values for ${input.NAME}."},
                "steps": {
                    "type": "array",
                    "description": "The steps, in any order.",
                    "maxItems": MAX_STEPS,
                    "items": {"$ref": "#/definitions/step"},
                },
                "output": {"description": "Any JSON with references. When it is there, it is the answer."},
                "continue": {"type": "boolean", "description": "Run these steps, then have the planner plan the rest."},
            },
            "definitions": {"step": step()},
        })
    }
}

fn step() -> Value {
    let reference = r"^\$\{[\s\S]+\}$";
    json!({
        "type": "object",
        "required": ["id"],
        "anyOf": [{"required": ["tool"]}, {"required": ["description"]}, {"required": ["steps"]}],
        "additionalProperties": false,
        "properties": {
            "id": {
                "type": ["string", "integer"],
                "description": "Unique in the plan: letters of any script, digits, _ and -.",
                "pattern": r"^([A-Za-z0-9_-]|[^\x00-\x7F])+$",
                "not": {"enum": ["input", "item"]},
            },
            "description": {"type": "string", "description": "For people, and the task of a model step."},
            "tool": {
                "type": "string",
                "description": "The tool to call. With no tool and no params, the model does what the description says.",
            },
            "params": {
                "type": ["object", "string"],
                "description": "The tool's parameters, or one reference to them.",
                "pattern": reference,
            },
            "optional": {"type": "boolean", "description": "If the step fails, treat it like one that was ruled out."},
            "depends_on": {
                "type": "array",
                "description": "Steps to wait for, besides those referred to.",
                "items": {"type": ["string", "integer"]},
            },
            "for_each": {
                "type": ["array", "string"],
                "description": "A list, or a reference to one. The step runs once for each ${item}.",
                "pattern": reference,
            },
            "when": condition("The step runs only if it is true."),
            "unless": condition("The step runs only if it is false."),
            "expect": condition("The step fails unless it is true of the step's own result."),
            "repeat": repeat(),
            "steps": {
                "type": "array",
                "description": "In place of a tool: the steps of a group.",
                "minItems": 1,
                "items": {"$ref": "#/definitions/step"},
            },
            "output": {"description": "The result of a group. By default, an object of its steps' results."},
        },
    })
}

fn repeat() -> Value {
    json!({
        "type": "object",
        "description": "Runs the step in rounds. ${ID.last PATH} is the latest result, and the step's result is the list of all.",
        "oneOf": [{"required": ["while"]}, {"required": ["until"]}],
        "additionalProperties": false,
        "properties": {
            "while": condition("Another round follows if it is true."),
            "until": condition("Another round follows if it is false."),
            "with": {"type": "object", "description": "Parameters that later calls add or replace."},
            "add": {
                "type": "object",
                "description": "Numbers added to parameters for each later call.",
                "additionalProperties": {"type": "number"},
            },
            "wait_ms": {"type": "integer", "minimum": 0, "description": "A pause between rounds."},
            "max": {"type": "integer", "minimum": 1, "description": "The most rounds; 100 by default."},
        },
    })
}

fn condition(meaning: &str) -> Value {
    let description = format!("A reference, or a comparison such as ${{a.result.total}} > 100. {meaning}");
    json!({"type": "string", "description": description, "pattern": r"\$\{[\s\S]+\}"})
}
