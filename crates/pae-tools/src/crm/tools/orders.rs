//! The orders of one customer.

use pae_core::{Context, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Shared,
    params::{Id, WhichOrders, cut},
    sales::one_currency,
};
use crate::crm::{Customer, Money, Order};

#[derive(Deserialize, JsonSchema)]
pub(super) struct OrdersOf {
    customer_id: Id,
    #[serde(flatten)]
    which: WhichOrders,
}

impl OrdersOf {
    /// The customer, and their orders from the newest to the oldest, then those with no date.
    async fn load(self, crm: &Shared, context: &Context) -> Result<(Customer, Vec<Order>), ToolError> {
        let filter = self.which.filter()?;
        let customer = self.customer_id.customer(crm, context).await?;
        let mut orders = crm.orders(&customer.customer_id, context).await?;
        orders.retain(|order| filter.matches(order));
        orders.sort_by(|a, b| a.date.cmp(&b.date));
        orders.reverse();
        Ok((customer, orders))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct List {
    #[serde(flatten)]
    of: OrdersOf,
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Orders {
    customer_name: String,
    order_count: usize,
    /// Null if the currencies differ.
    total_spent: Option<Money>,
    orders: Vec<Order>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
}

pub(super) async fn list(crm: Shared, args: List, context: Context) -> Result<Orders, ToolError> {
    let (customer, orders) = args.of.load(&crm, &context).await?;
    Ok(Orders {
        customer_name: customer.name,
        order_count: orders.len(),
        total_spent: one_currency(orders.iter().map(|order| &order.currency)).ok().map(|_| sum(&orders)),
        orders: cut(orders, args.limit, "orders", &context),
        left_out: crm.left_out(),
    })
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Summary {
    customer_name: String,
    order_count: usize,
    total_spent: Money,
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<String>,
    average_order: Money,
    first_order_date: Option<String>,
    last_order_date: Option<String>,
    last_order_total: Option<Money>,
    largest_order_total: Option<Money>,
    largest_order_date: Option<String>,
    largest_order_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
}

pub(super) async fn summary(crm: Shared, args: OrdersOf, context: Context) -> Result<Summary, ToolError> {
    let (customer, orders) = args.load(&crm, &context).await?;
    let priced = || orders.iter().filter(|order| order.total.is_some());
    let last = orders.first();
    let largest = priced().max_by_key(|order| order.total);
    let total_spent = sum(&orders);
    Ok(Summary {
        customer_name: customer.name,
        order_count: orders.len(),
        total_spent,
        currency: one_currency(orders.iter().map(|order| &order.currency))?,
        average_order: total_spent.per(orders.len() as u64),
        first_order_date: orders.iter().rev().find_map(|order| order.date.clone()),
        last_order_date: last.and_then(|order| order.date.clone()),
        last_order_total: last.and_then(|order| order.total),
        largest_order_total: largest.and_then(|order| order.total),
        largest_order_date: largest.and_then(|order| order.date.clone()),
        largest_order_id: largest.map(|order| order.order_id.clone()),
        left_out: crm.left_out(),
    })
}

fn sum(orders: &[Order]) -> Money {
    orders.iter().filter_map(|order| order.total).fold(Money::default(), Money::plus)
}
