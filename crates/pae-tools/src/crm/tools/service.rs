//! Tickets and notes: the parts of a CRM that hold free text.

use pae_core::{Context, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Shared,
    params::{Id, OneCustomer, cut},
};
use crate::crm::{Note, Ticket};

const MAX_NOTE_BYTES: usize = 60_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListTickets {
    customer_id: Option<Id>,
    /// True for open tickets only.
    open: Option<bool>,
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Tickets {
    ticket_count: usize,
    open_count: usize,
    /// Newest first.
    tickets: Vec<Ticket>,
}

pub(super) async fn tickets(crm: Shared, args: ListTickets, context: Context) -> Result<Tickets, ToolError> {
    let id = match args.customer_id {
        Some(id) => Some(id.customer(&crm, &context).await?.customer_id),
        None => None,
    };
    let mut tickets = crm.tickets(id.as_deref(), &context).await?;
    tickets.retain(|ticket| args.open.is_none_or(|open| open == ticket.open));
    tickets.sort_by(|a, b| b.date.cmp(&a.date));
    Ok(Tickets {
        ticket_count: tickets.len(),
        open_count: tickets.iter().filter(|ticket| ticket.open).count(),
        tickets: cut(tickets, args.limit, "tickets", &context),
    })
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Notes {
    customer_name: String,
    note_count: usize,
    notes: Vec<Note>,
}

pub(super) async fn notes(crm: Shared, args: OneCustomer, context: Context) -> Result<Notes, ToolError> {
    let customer = args.customer_id.customer(&crm, &context).await?;
    let notes = crm.notes(&customer.customer_id, &context).await?;
    Ok(Notes { customer_name: customer.name, note_count: notes.len(), notes })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct AddNote {
    customer_id: Id,
    text: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Added {
    note_id: String,
    customer_name: String,
}

pub(super) async fn add_note(crm: Shared, args: AddNote, context: Context) -> Result<Added, ToolError> {
    if args.text.trim().is_empty() || args.text.len() > MAX_NOTE_BYTES {
        return Err(ToolError::failed(format!("`text` must have from 1 to {MAX_NOTE_BYTES} bytes")));
    }
    let customer = args.customer_id.customer(&crm, &context).await.map_err(before_writing)?;
    let note = crm.add_note(&customer.customer_id, &args.text, &context).await?;
    Ok(Added { note_id: note.note_id, customer_name: customer.name })
}

/// A passing fault in a read that precedes the write leaves nothing in doubt.
pub(in crate::crm) fn before_writing(error: ToolError) -> ToolError {
    use pae_core::ToolErrorKind::{Failed, NothingHappened, Refused};

    match (error.kind(), error.retry_after()) {
        (Failed | Refused | NothingHappened, _) => error,
        (_, wait) => wait.into_iter().fold(ToolError::nothing_happened(error), ToolError::with_retry_after),
    }
}
