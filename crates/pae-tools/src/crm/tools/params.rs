//! Parameters that several tools share.

use std::borrow::Cow;

use jiff::civil::Date;
use pae_core::{Context, ToolError};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

use super::Shared;
use crate::crm::{Customer, CustomerFilter, OrderFilter};

/// The most rows that a list holds when the plan gives no `limit`.
const DEFAULT_LIMIT: usize = 1000;

/// Text that may be an id, which plans often write as a number.
pub(super) struct Id(pub String);

impl Id {
    /// An unknown id is an error, so that a made-up one is not answered with "no orders".
    pub(super) async fn customer(&self, crm: &Shared, context: &Context) -> Result<Customer, ToolError> {
        crm.customer(&self.0, context).await?.ok_or_else(|| {
            ToolError::failed(format!(
                "no customer has the id `{:.80}`; crm_find_customer gives the id",
                self.0
            ))
        })
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text.trim().to_owned())),
            Value::Number(number) => Ok(Self(number.to_string().trim_end_matches(".0").to_owned())),
            _ => Err(D::Error::custom("expected text or a number")),
        }
    }
}

impl JsonSchema for Id {
    fn schema_name() -> Cow<'static, str> {
        "Id".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct OneCustomer {
    pub customer_id: Id,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WhichCustomers {
    country: Option<String>,
    state: Option<String>,
    city: Option<String>,
    company: Option<String>,
    /// The account owner's (rep's) name.
    owner: Option<String>,
}

impl WhichCustomers {
    pub(super) fn filter(self) -> CustomerFilter {
        CustomerFilter {
            country: given(self.country),
            state: given(self.state),
            city: given(self.city),
            company: given(self.company),
            owner: given(self.owner),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WhichOrders {
    #[schemars(range(min = 1900, max = 2999))]
    year: Option<u16>,
    /// First day, YYYY-MM-DD.
    from: Option<String>,
    /// Last day, YYYY-MM-DD.
    to: Option<String>,
    order_status: Option<String>,
    currency: Option<String>,
}

impl WhichOrders {
    pub(super) fn filter(self) -> Result<OrderFilter, ToolError> {
        let year = self.year.map(|year| format!("{year:04}"));
        let span = |text: Option<String>| given(text).as_deref().map(days).transpose();
        let (year, from, to) = (span(year)?, span(self.from)?, span(self.to)?);
        let from = year.iter().chain(&from).map(|(first, _)| first).max();
        let to = year.iter().chain(&to).map(|(_, last)| last).min();
        if let Some((from, to)) = from.zip(to).filter(|(from, to)| from > to) {
            return Err(ToolError::failed(format!("the period starts on {from}, after its end on {to}")));
        }
        Ok(OrderFilter {
            from: from.map(Date::to_string),
            to: to.map(Date::to_string),
            status: given(self.order_status),
            currency: given(self.currency),
        })
    }
}

/// The first and the last day of a year, a month or a day.
fn days(text: &str) -> Result<(Date, Date), ToolError> {
    let span = match text.len() {
        4 => format!("{text}-01-01").parse().map(|first: Date| (first, first.last_of_year())),
        7 => format!("{text}-01").parse().map(|first: Date| (first, first.last_of_month())),
        _ => text.get(..10).unwrap_or(text).parse().map(|day| (day, day)),
    };
    span.map_err(|_| ToolError::failed(format!("`{text:.40}` is not a date; write YYYY-MM-DD")))
}

/// Models fill a parameter that they do not need with empty text.
fn given(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Keeps the first `limit` rows, and warns if rows are lost to a limit that the plan did not ask for.
pub(super) fn cut<T>(mut rows: Vec<T>, limit: Option<usize>, what: &str, context: &Context) -> Vec<T> {
    if limit.is_none() && rows.len() > DEFAULT_LIMIT {
        context
            .warn(format!("only {DEFAULT_LIMIT} of {} {what} were listed; `limit` allows more", rows.len()));
    }
    rows.truncate(limit.unwrap_or(DEFAULT_LIMIT));
    rows
}
