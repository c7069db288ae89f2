//! Notes in HubSpot, whose bodies are HTML and which has no idempotency keys.
//!
//! A note therefore ends with a short mark made from the key, and the contact's notes are searched for that mark
//! before one is added.

use pae_core::ToolError;
use serde_json::json;

use super::{
    client::Client,
    objects::{Kind, Object},
};
use crate::crm::{Note, digest, tools::before_writing};

const NOTES: Kind = Kind { name: "notes", properties: &["hs_note_body", "hs_timestamp"] };
/// HubSpot's number for the association from a note to a contact.
const NOTE_TO_CONTACT: u32 = 202;
const MARK: &str = "pae-ref:";

pub(super) async fn of(client: &Client, contact: u64) -> Result<Vec<Note>, ToolError> {
    client.of_contact(&NOTES, contact).await?.iter().map(note).collect()
}

pub(super) async fn add(
    client: &Client,
    contact: u64,
    text: &str,
    key: Option<&str>,
) -> Result<Note, ToolError> {
    let lines: Vec<_> = text.lines().map(handlebars::html_escape).collect();
    let mut body = format!("<p>{}</p>", lines.join("<br>"));
    if let Some(key) = key {
        let mark = format!("{MARK}{}", digest(key));
        let earlier = client.of_contact(&NOTES, contact).await.map_err(before_writing)?;
        if let Some(same) =
            earlier.iter().find(|note| note.get("hs_note_body").is_some_and(|body| body.contains(&mark)))
        {
            return note(same);
        }
        body += &format!("<p>{mark}</p>");
    }
    let created = format!("{:.3}", jiff::Timestamp::now());
    let association = json!({"associationCategory": "HUBSPOT_DEFINED", "associationTypeId": NOTE_TO_CONTACT});
    let request = json!({
        "properties": {"hs_timestamp": created, "hs_note_body": body},
        "associations": [{"to": {"id": contact.to_string()}, "types": [association]}],
    });
    let added: Object = client.post("v3/objects/notes", &request).await?;
    Ok(Note { note_id: added.id, created, text: text.to_owned() })
}

fn note(object: &Object) -> Result<Note, ToolError> {
    let body = object.get("hs_note_body").unwrap_or_default();
    let plain = html2text::config::with_decorator(html2text::render::TrivialDecorator::new());
    let text =
        plain.raw_mode(true).string_from_read(body.as_bytes(), body.len() + 80).map_err(ToolError::failed)?;
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with(MARK)).collect();
    Ok(Note {
        note_id: object.id.clone(),
        created: object.get("hs_timestamp").unwrap_or_default(),
        text: lines.join("\n").trim().to_owned(),
    })
}
