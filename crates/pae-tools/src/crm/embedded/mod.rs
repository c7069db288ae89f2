//! The CRM that needs no server: exports imported into SQLite, and notes in a file of their own.

mod cache;
mod import;
mod notes;
mod query;
mod read;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use pae_core::{Context, Tool, ToolError};
use rusqlite::Connection;

use self::{cache::Imported, notes::Notes};
use super::{
    Crm, CrmError, Customer, CustomerFilter, Grain, Note, Order, OrderFilter, Owner, Part, Sales, Ticket,
    export::Export,
};
use crate::blocking;

pub(super) async fn tools(
    exports: Vec<Export>,
    notes: Option<PathBuf>,
    folder: PathBuf,
) -> Result<Vec<Tool>, CrmError> {
    // An import outlives a caller that gives up on it, unless it is told.
    let waiting = Arc::new(());
    let waiter = Arc::downgrade(&waiting);
    let crm = blocking(move || {
        let imported = cache::open(&exports, &folder, &|| waiter.strong_count() == 0)?;
        let notes = notes.map_or_else(|| cache::default_notes_path(&exports, &folder), Ok)?;
        Ok::<_, CrmError>(Embedded { imported: Arc::new(imported), notes: Arc::new(Notes::open(notes)?) })
    })
    .await?;
    let query = query::tool(crm.imported.clone());
    let mut tools = super::tools(Arc::new(crm));
    tools.push(query);
    Ok(tools)
}

/// Connections to one import. They are opened together, so all keep reading it if a newer one takes its place.
struct Pool(Vec<Mutex<Connection>>);

impl Pool {
    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> T) -> T {
        let free = self.0.iter().find_map(|connection| connection.try_lock().ok());
        work(&mut free.unwrap_or_else(|| self.0[0].lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

struct Embedded {
    imported: Arc<Imported>,
    notes: Arc<Notes>,
}

impl Embedded {
    async fn read<T: Send + 'static>(
        &self,
        context: &Context,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, ToolError> {
        self.imported.warn(context);
        let (imported, context) = (self.imported.clone(), context.clone());
        let cancellable = move |connection: &mut Connection| {
            connection.progress_handler(10_000, Some(move || context.is_cancelled()))?;
            read(connection)
        };
        blocking(move || imported.lookups.with(cancellable)).await.map_err(ToolError::failed)
    }
}

#[async_trait]
impl Crm for Embedded {
    fn holds(&self, part: Part) -> bool {
        part == Part::Notes || self.imported.parts.contains(&part)
    }

    fn left_out(&self) -> Option<String> {
        Some(self.imported.left_out.join(". ")).filter(|text| !text.is_empty())
    }

    async fn customers(&self, _: &CustomerFilter, context: &Context) -> Result<Vec<Customer>, ToolError> {
        self.read(context, read::customers).await
    }

    async fn search(&self, text: &str, context: &Context) -> Result<Vec<Customer>, ToolError> {
        let text = text.to_owned();
        self.read(context, move |connection| read::search(connection, &text)).await
    }

    async fn customer(&self, id: &str, context: &Context) -> Result<Option<Customer>, ToolError> {
        let id = id.to_owned();
        self.read(context, move |connection| read::customer(connection, &id)).await
    }

    async fn orders(&self, customer_id: &str, context: &Context) -> Result<Vec<Order>, ToolError> {
        let id = customer_id.to_owned();
        self.read(context, move |connection| read::orders(connection, &id)).await
    }

    async fn sales(
        &self,
        filter: &OrderFilter,
        grain: Grain,
        context: &Context,
    ) -> Result<Vec<Sales>, ToolError> {
        let filter = filter.clone();
        self.read(context, move |connection| read::sales(connection, &filter, grain)).await
    }

    async fn tickets(&self, customer_id: Option<&str>, context: &Context) -> Result<Vec<Ticket>, ToolError> {
        let id = customer_id.map(str::to_owned);
        self.read(context, move |connection| read::tickets(connection, id.as_deref())).await
    }

    async fn owner(&self, owner_id: &str, context: &Context) -> Result<Option<Owner>, ToolError> {
        let id = owner_id.to_owned();
        self.read(context, move |connection| read::owner(connection, &id)).await
    }

    async fn notes(&self, customer_id: &str, context: &Context) -> Result<Vec<Note>, ToolError> {
        let (notes, id, scope) = (self.notes.clone(), customer_id.to_owned(), context.scope().clone());
        blocking(move || notes.of(&id, &scope)).await.map_err(ToolError::failed)
    }

    async fn add_note(&self, customer_id: &str, text: &str, context: &Context) -> Result<Note, ToolError> {
        let (notes, id, text, context) =
            (self.notes.clone(), customer_id.to_owned(), text.to_owned(), context.clone());
        blocking(move || notes.add(&id, &text, &context)).await
    }
}
