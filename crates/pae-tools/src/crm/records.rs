//! What a CRM holds. Make a record with `default()` and fill in what is known. Dates are `YYYY-MM-DD`.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Money;

/// A person or a company that buys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Customer {
    /// Its id.
    pub customer_id: String,
    /// Its full name.
    pub name: String,
    /// Its email address.
    pub email: Option<String>,
    /// Its company.
    pub company: Option<String>,
    /// Its phone number.
    pub phone: Option<String>,
    /// Its city.
    pub city: Option<String>,
    /// Its state or province.
    pub state: Option<String>,
    /// Its country.
    pub country: Option<String>,
    /// The id of its account owner.
    pub owner_id: Option<String>,
    /// The name of its account owner.
    pub owner_name: Option<String>,
    /// Other columns.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

/// A sale.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Order {
    /// Its id.
    pub order_id: String,
    /// Its date.
    pub date: Option<String>,
    /// Its amount.
    pub total: Option<Money>,
    /// Its currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// Its status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// It is no revenue, such as a lost deal, and counts only where its status is asked for.
    #[serde(skip)]
    pub(super) excluded: bool,
    /// Other columns.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

/// The sum of some orders of one customer, in one currency.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sales {
    /// Whose orders they are, if that is known.
    pub customer_id: Option<String>,
    /// How many there are.
    pub order_count: u64,
    /// What they add up to.
    pub total: Money,
    /// Their currency.
    pub currency: Option<String>,
    /// The date of the latest.
    pub last_date: Option<String>,
    /// Their city, state and country, where those are not the customer's.
    pub(super) place: Option<Box<[Option<String>; 3]>>,
}

impl Sales {
    /// The city, state and country of these orders of `customer`.
    pub(super) fn place<'a>(&'a self, customer: &'a Customer) -> [&'a Option<String>; 3] {
        self.place.as_deref().map_or([&customer.city, &customer.state, &customer.country], <[_; 3]>::each_ref)
    }
}

/// A support request. Strangers wrote its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Ticket {
    /// Its id.
    pub ticket_id: String,
    /// The id of its customer.
    pub customer_id: Option<String>,
    /// The name of its customer.
    pub customer_name: Option<String>,
    /// When it was opened.
    pub date: Option<String>,
    /// Its subject.
    pub subject: Option<String>,
    /// Its status.
    pub status: Option<String>,
    /// Whether it is still open.
    pub open: bool,
    /// Its priority.
    pub priority: Option<String>,
    /// Its text.
    pub text: Option<String>,
    /// Other columns.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

/// Someone who looks after customers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Owner {
    /// Their id.
    pub owner_id: String,
    /// Their full name.
    pub name: String,
    /// Their job title.
    pub title: Option<String>,
    /// Their email address.
    pub email: Option<String>,
    /// Their phone number.
    pub phone: Option<String>,
}

/// A remark on a customer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// Its id.
    pub note_id: String,
    /// When it was added (RFC 3339).
    pub created: String,
    /// Its text.
    pub text: String,
}
