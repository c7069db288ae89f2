//! Picks whole steps out of a plan that is still being written. What it finds is only a hint, so it reads strict
//! JSON alone and gives up quietly on anything else.

use actson::{JsonEvent, JsonParser, feeder::PushJsonFeeder};
use pae_core::{PlanDraft, StepDraft};
use serde_json::{Value, json};

use super::{END_THINK, MAX_REPLY_BYTES, THINK};

#[derive(Default)]
pub(crate) struct Previewer {
    seen: Vec<u8>,
    thinking: bool,
    document: Option<Document>,
}

/// An outermost JSON value that has begun and not ended.
struct Document {
    parser: JsonParser<PushJsonFeeder>,
    depth: usize,
    /// The latest field of the outermost object; `None` in a bare list.
    field: Option<String>,
    step_start: Option<usize>,
}

impl Previewer {
    /// Takes the next piece of the reply, and announces each step that it completes.
    pub(crate) fn push(&mut self, piece: &str, mut announce: impl FnMut(StepDraft)) {
        if self.seen.len() + piece.len() > MAX_REPLY_BYTES {
            return;
        }
        for byte in piece.bytes() {
            self.seen.push(byte);
            if self.document.is_none() {
                self.thinking |= self.seen.ends_with(THINK.as_bytes());
                self.thinking &= !self.seen.ends_with(END_THINK.as_bytes());
                if !self.thinking && matches!(byte, b'{' | b'[') {
                    let parser = JsonParser::new(PushJsonFeeder::new());
                    self.document = Some(Document { parser, depth: 0, field: None, step_start: None });
                }
            }
            if let Some(document) = &mut self.document
                && document.advance(&self.seen, &mut announce).is_none()
            {
                self.document = None;
            }
        }
    }
}

impl Document {
    /// Parses the last byte of `seen`. `None` means that the document has ended, or is no JSON.
    fn advance(&mut self, seen: &[u8], announce: &mut impl FnMut(StepDraft)) -> Option<()> {
        self.parser.feeder.push_byte(*seen.last()?).ok()?;
        loop {
            let list_depth = if self.field.is_some() { 2 } else { 1 };
            match self.parser.next_event().ok()?? {
                JsonEvent::NeedMoreInput => return (self.depth > 0).then_some(()),
                JsonEvent::FieldName if self.depth == 1 => {
                    self.field = Some(self.parser.current_str().ok()?.into());
                }
                event @ (JsonEvent::StartObject | JsonEvent::StartArray) => {
                    if self.depth == list_depth && event == JsonEvent::StartObject {
                        self.step_start = Some(seen.len() - 1);
                    }
                    self.depth += 1;
                }
                JsonEvent::EndObject | JsonEvent::EndArray => {
                    self.depth -= 1;
                    if self.depth == list_depth
                        && let Some(step) = self.step_start.take().and_then(|start| self.step(&seen[start..]))
                    {
                        announce(step);
                    }
                }
                _ => {}
            }
        }
    }

    /// Reads the object as a plan of one step, since only the core knows which fields hold steps.
    fn step(&self, object: &[u8]) -> Option<StepDraft> {
        let step: Value = serde_json::from_slice(object).ok()?;
        let plan = match &self.field {
            Some(field) => json!({field: [step]}),
            None => json!([step]),
        };
        PlanDraft::from_value(plan).ok()?.steps.pop()
    }
}
