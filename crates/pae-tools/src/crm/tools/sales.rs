//! Questions about many customers: lists, rankings and revenue.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use pae_core::{Context, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Shared,
    params::{WhichCustomers, WhichOrders, cut},
};
use crate::{
    blocking,
    crm::{
        Customer, CustomerFilter, Grain, Money, Part, Sales,
        matching::{country_key, key},
    },
};

const UNKNOWN: &str = "(unknown)";

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListCustomers {
    #[serde(flatten)]
    customers: WhichCustomers,
    #[serde(flatten)]
    orders: WhichOrders,
    /// Default: revenue, highest first.
    sort: Option<Sort>,
    /// How many to list.
    limit: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    #[default]
    Revenue,
    LowestRevenue,
    OrderCount,
    LastOrder,
    LongestInactive,
    Name,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Customers {
    customer_count: usize,
    customers: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    customer_id: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    revenue: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_count: Option<u64>,
    last_order_date: Option<String>,
    company: Option<String>,
    email: Option<String>,
    city: Option<String>,
    country: Option<String>,
    owner_name: Option<String>,
}

pub(super) async fn customers(
    crm: Shared,
    args: ListCustomers,
    context: Context,
) -> Result<Customers, ToolError> {
    let (filter, period, has_orders) =
        (args.customers.filter(), args.orders.filter()?, crm.holds(Part::Orders));
    let candidates = crm.customers(&filter, &context).await?;
    let sales = if has_orders { crm.sales(&period, Grain::Customer, &context).await? } else { Vec::new() };
    blocking(move || {
        let selection = Selection::new(&candidates, &filter, &sales)?;
        let mut tallies: HashMap<&str, Tally<'_>> = HashMap::new();
        for (customer, sales) in &selection.sales {
            if let Some(customer) = customer {
                tallies.entry(&customer.customer_id).or_default().add(sales);
            }
        }
        let with_tally =
            |customer: &'_ Customer| tallies.get(&*customer.customer_id).cloned().unwrap_or_default();
        let mut rows: Vec<_> =
            selection.customers.iter().map(|&customer| (customer, with_tally(customer))).collect();
        rows.sort_by_cached_key(|(customer, _)| key(&customer.name));
        match args.sort.unwrap_or_default() {
            Sort::Revenue => rows.sort_by_key(|(_, tally)| Reverse(tally.revenue)),
            Sort::LowestRevenue => rows.sort_by_key(|(_, tally)| tally.revenue),
            Sort::OrderCount => rows.sort_by_key(|(_, tally)| Reverse(tally.order_count)),
            Sort::LastOrder => rows.sort_by_key(|(_, tally)| Reverse(tally.last_date)),
            Sort::LongestInactive => rows.sort_by_key(|(_, tally)| tally.last_date),
            Sort::Name => {}
        }
        let listed =
            cut(rows, args.limit, "customers", &context).into_iter().map(|(customer, tally)| Listed {
                customer_id: customer.customer_id.clone(),
                name: customer.name.clone(),
                revenue: has_orders.then_some(tally.revenue),
                order_count: has_orders.then_some(tally.order_count),
                last_order_date: tally.last_date.map(str::to_owned),
                company: customer.company.clone(),
                email: customer.email.clone(),
                city: customer.city.clone(),
                country: customer.country.clone(),
                owner_name: customer.owner_name.clone(),
            });
        Ok(Customers {
            customer_count: selection.customers.len(),
            customers: listed.collect(),
            hint: selection.hint,
            left_out: crm.left_out(),
        })
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SumRevenue {
    #[serde(flatten)]
    customers: WhichCustomers,
    #[serde(flatten)]
    orders: WhichOrders,
    group_by: Option<GroupBy>,
    /// How many groups to list.
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum GroupBy {
    Country,
    State,
    City,
    Company,
    Owner,
    Year,
    Month,
}

impl GroupBy {
    /// What tells the group of `sales` from the others, and the group's name.
    fn group<'a>(self, customer: Option<&'a Customer>, sales: &'a Sales) -> Option<(String, &'a str)> {
        let named = |name: &'a Option<String>| name.as_deref().map(|name| (key(name), name));
        let period =
            |length| sales.last_date.as_deref()?.get(..length).map(|period| (period.to_owned(), period));
        let [city, state, country] = customer.map_or([&None; 3], |customer| sales.place(customer));
        match self {
            Self::Country => country.as_deref().map(|name| (country_key(name), name)),
            Self::State => named(state),
            Self::City => named(city),
            Self::Company => named(&customer?.company),
            Self::Owner => {
                let id = customer?.owner_id.as_deref()?;
                Some((id.to_owned(), customer?.owner_name.as_deref().unwrap_or(id)))
            }
            Self::Year => period("YYYY".len()),
            Self::Month => period("YYYY-MM".len()),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Revenue {
    revenue: Money,
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<String>,
    order_count: u64,
    buyer_count: usize,
    average_order: Money,
    /// Highest revenue first.
    groups: Vec<Group>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    name: String,
    revenue: Money,
    order_count: u64,
    buyer_count: usize,
}

pub(super) async fn revenue(crm: Shared, args: SumRevenue, context: Context) -> Result<Revenue, ToolError> {
    let (filter, period) = (args.customers.filter(), args.orders.filter()?);
    let by_time = matches!(args.group_by, Some(GroupBy::Year | GroupBy::Month));
    // Listing every customer is most of the work for a service, and an overall figure needs none.
    let is_overall = filter == CustomerFilter::default() && (by_time || args.group_by.is_none());
    let candidates = if is_overall { Vec::new() } else { crm.customers(&filter, &context).await? };
    let sales =
        crm.sales(&period, if by_time { Grain::CustomerMonth } else { Grain::Customer }, &context).await?;
    blocking(move || {
        let selection = Selection::new(&candidates, &filter, &sales)?;
        let mut all = Tally::default();
        let mut groups: BTreeMap<String, (&str, Tally<'_>)> = BTreeMap::new();
        for &(customer, sales) in &selection.sales {
            all.add(sales);
            if let Some(group_by) = args.group_by {
                let (key, name) = group_by.group(customer, sales).unwrap_or((String::new(), UNKNOWN));
                groups.entry(key).or_insert_with(|| (name, Tally::default())).1.add(sales);
            }
        }
        let group = |(name, tally): (&str, Tally<'_>)| Group {
            name: name.to_owned(),
            revenue: tally.revenue,
            order_count: tally.order_count,
            buyer_count: tally.buyers.len(),
        };
        let mut groups: Vec<_> = groups.into_values().map(group).collect();
        groups.sort_by_key(|group| Reverse(group.revenue));
        Ok(Revenue {
            revenue: all.revenue,
            currency: selection.currency,
            order_count: all.order_count,
            buyer_count: all.buyers.len(),
            average_order: all.revenue.per(all.order_count),
            groups: cut(groups, args.limit, "groups", &context),
            hint: selection.hint,
            left_out: crm.left_out(),
        })
    })
    .await
}

/// The sales that pass a filter, and the customers who pass it or have such sales.
struct Selection<'a> {
    customers: Vec<&'a Customer>,
    /// With no filter, this includes the sales of unknown customers.
    sales: Vec<(Option<&'a Customer>, &'a Sales)>,
    currency: Option<String>,
    hint: Option<String>,
}

impl<'a> Selection<'a> {
    fn new(
        candidates: &'a [Customer],
        filter: &CustomerFilter,
        sales: &'a [Sales],
    ) -> Result<Self, ToolError> {
        let mut by_id: HashMap<_, _> =
            candidates.iter().map(|customer| (&customer.customer_id, (customer, false))).collect();
        let unfiltered = *filter == CustomerFilter::default();
        let passing = |sales: &'a Sales| match sales.customer_id.as_ref().and_then(|id| by_id.get_mut(id)) {
            Some((customer, has_sales)) => filter.matches_at(customer, sales.place(customer)).then(|| {
                *has_sales = true;
                (Some(*customer), sales)
            }),
            None => unfiltered.then_some((None, sales)),
        };
        let sales: Vec<_> = sales.iter().filter_map(passing).collect();
        let passes = |customer: &&Customer| by_id[&customer.customer_id].1 || filter.matches(customer);
        let customers: Vec<_> = candidates.iter().filter(passes).collect();
        let currency = one_currency(sales.iter().map(|(_, sales)| &sales.currency))?;
        let hint = customers.is_empty().then(|| known_values(candidates, filter)).flatten();
        Ok(Self { customers, sales, currency, hint })
    }
}

/// A filter that matches nobody is often spelt otherwise than the data, so a bare 0 would mislead.
fn known_values(customers: &[Customer], filter: &CustomerFilter) -> Option<String> {
    let known = |name: &str, wanted: &Option<String>, field: fn(&Customer) -> Option<&str>| {
        wanted.as_ref()?;
        let values: BTreeSet<_> = customers.iter().filter_map(field).collect();
        let more = if values.len() > 30 { ", …" } else { "" };
        let shown: Vec<_> = values.into_iter().take(30).collect();
        (!shown.is_empty()).then(|| format!("`{name}` is one of: {}{more}", shown.join(", ")))
    };
    let lists = [
        known("country", &filter.country, |customer| customer.country.as_deref()),
        known("state", &filter.state, |customer| customer.state.as_deref()),
        known("city", &filter.city, |customer| customer.city.as_deref()),
        known("company", &filter.company, |customer| customer.company.as_deref()),
        known("owner", &filter.owner, |customer| customer.owner_name.as_deref()),
    ];
    lists
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}; {b}"))
        .map(|lists| format!("No customer matches. {lists}"))
}

/// The currency that some amounts share. Adding several would give a number that means nothing.
pub(super) fn one_currency<'a>(
    all: impl Iterator<Item = &'a Option<String>>,
) -> Result<Option<String>, ToolError> {
    let mut distinct: BTreeSet<_> = all.flatten().collect();
    if distinct.len() > 1 {
        return Err(ToolError::failed(format!("the orders are in {distinct:?}; choose one with `currency`")));
    }
    Ok(distinct.pop_first().cloned())
}

#[derive(Clone, Default)]
struct Tally<'a> {
    revenue: Money,
    order_count: u64,
    buyers: HashSet<&'a str>,
    last_date: Option<&'a str>,
}

impl<'a> Tally<'a> {
    fn add(&mut self, sales: &'a Sales) {
        self.revenue = self.revenue.plus(sales.total);
        self.order_count += sales.order_count;
        self.buyers.extend(sales.customer_id.as_deref());
        self.last_date = self.last_date.max(sales.last_date.as_deref());
    }
}
