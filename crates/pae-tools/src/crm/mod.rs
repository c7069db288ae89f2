//! Tools over a sales team's customers, orders, tickets and owners.
//!
//! [`CrmConfig`] builds them from exports or from HubSpot. For another system, implement [`Crm`] and pass it to
//! [`tools`]: matching names, filtering, ranking and adding up are done for you.

mod config;
mod embedded;
mod error;
mod export;
mod filter;
#[cfg(feature = "hubspot")]
mod hubspot;
mod matching;
mod money;
mod records;
mod tools;

use async_trait::async_trait;
use pae_core::{Context, ToolError};
use sha2::{Digest, Sha256};

#[cfg(feature = "hubspot")]
pub use self::hubspot::HubSpot;
pub use self::{
    config::CrmConfig,
    error::CrmError,
    filter::{CustomerFilter, Grain, OrderFilter},
    money::Money,
    records::{Customer, Note, Order, Owner, Sales, Ticket},
    tools::tools,
};

/// Where the CRM tools get their records. Only customers are required.
///
/// A method is called only if [`holds`](Self::holds) says that the [`Part`] it reads is there.
#[async_trait]
pub trait Crm: Send + Sync {
    /// Whether this CRM has `part`. Tools and parameters that need a missing part are not offered.
    fn holds(&self, part: Part) -> bool;

    /// Which records are missing from the orders, and why. Results that add up orders repeat it.
    fn left_out(&self) -> Option<String> {
        None
    }

    /// At least the customers that pass `filter`. The tools filter them again.
    async fn customers(&self, filter: &CustomerFilter, context: &Context)
    -> Result<Vec<Customer>, ToolError>;

    /// At least the customers whose id, name, email or company may be `text`. The tools choose among them, and
    /// offer the others as suggestions.
    async fn search(&self, _text: &str, context: &Context) -> Result<Vec<Customer>, ToolError> {
        self.customers(&CustomerFilter::default(), context).await
    }

    /// The customer with this id.
    async fn customer(&self, id: &str, context: &Context) -> Result<Option<Customer>, ToolError> {
        Ok(self.search(id, context).await?.into_iter().find(|customer| customer.customer_id == id))
    }

    /// All orders of a customer. Of those on the same day, the earliest comes first.
    async fn orders(&self, _customer_id: &str, _context: &Context) -> Result<Vec<Order>, ToolError> {
        Err(lacks("orders"))
    }

    /// Sums of exactly the orders that pass `filter`, each no coarser than `grain` and in one currency.
    async fn sales(
        &self,
        _filter: &OrderFilter,
        _grain: Grain,
        _context: &Context,
    ) -> Result<Vec<Sales>, ToolError> {
        Err(lacks("orders"))
    }

    /// The tickets of a customer, or of all customers.
    async fn tickets(
        &self,
        _customer_id: Option<&str>,
        _context: &Context,
    ) -> Result<Vec<Ticket>, ToolError> {
        Err(lacks("tickets"))
    }

    /// The owner with this id.
    async fn owner(&self, _owner_id: &str, _context: &Context) -> Result<Option<Owner>, ToolError> {
        Err(lacks("owners"))
    }

    /// The notes on a customer, oldest first.
    async fn notes(&self, _customer_id: &str, _context: &Context) -> Result<Vec<Note>, ToolError> {
        Err(lacks("notes"))
    }

    /// Adds a note, unless one was added with the context's idempotency key; then gives that one.
    async fn add_note(&self, _customer_id: &str, _text: &str, _context: &Context) -> Result<Note, ToolError> {
        Err(lacks("notes"))
    }
}

/// What a [`Crm`] may have besides customers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// [`Crm::orders`] and [`Crm::sales`].
    Orders,
    /// Orders have a status to filter by.
    OrderStatuses,
    /// Orders may be in several currencies.
    Currencies,
    /// [`Crm::tickets`].
    Tickets,
    /// [`Crm::owner`].
    Owners,
    /// Customers have an owner's name to filter by.
    OwnerNames,
    /// [`Crm::notes`] and [`Crm::add_note`].
    Notes,
}

/// A short name for `text`. Saved notes are found by it, so it must never change.
fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

fn lacks(records: &str) -> ToolError {
    ToolError::failed(format!("this CRM has no {records}"))
}
