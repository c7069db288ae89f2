//! Which records a question is about.

use super::{
    Customer, Order,
    matching::{country_key, has_words, key},
};

/// Conditions on customers, all of which must hold. They are blind to case and accents.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CustomerFilter {
    /// The whole name of the country.
    pub country: Option<String>,
    /// The whole name of the state.
    pub state: Option<String>,
    /// The whole name of the city.
    pub city: Option<String>,
    /// Words of the company's name.
    pub company: Option<String>,
    /// The owner's id, or words of their name.
    pub owner: Option<String>,
}

impl CustomerFilter {
    /// Whether `customer` passes.
    pub fn matches(&self, customer: &Customer) -> bool {
        self.matches_at(customer, [&customer.city, &customer.state, &customer.country])
    }

    pub(super) fn matches_at(
        &self,
        customer: &Customer,
        [city, state, country]: [&Option<String>; 3],
    ) -> bool {
        holds(&self.country, country, |wanted, found| country_key(wanted) == country_key(found))
            && holds(&self.state, state, same)
            && holds(&self.city, city, same)
            && holds(&self.company, &customer.company, |wanted, found| has_words(found, wanted))
            && (holds(&self.owner, &customer.owner_id, same)
                || holds(&self.owner, &customer.owner_name, |wanted, found| has_words(found, wanted)))
    }
}

/// Conditions on orders, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct OrderFilter {
    /// The first day, as `YYYY-MM-DD`.
    pub from: Option<String>,
    /// The last day, likewise.
    pub to: Option<String>,
    /// The status, in any letter case.
    pub status: Option<String>,
    /// The currency, in any letter case.
    pub currency: Option<String>,
}

impl OrderFilter {
    /// Whether `order` passes.
    pub fn matches(&self, order: &Order) -> bool {
        (self.status.is_some() || !order.excluded)
            && holds(&self.from, &order.date, |from, date| from <= date)
            && holds(&self.to, &order.date, |to, date| date <= to)
            && holds(&self.status, &order.status, str::eq_ignore_ascii_case)
            && holds(&self.currency, &order.currency, str::eq_ignore_ascii_case)
    }
}

/// How finely orders must be summed. One [`Sales`](super::Sales) for each order always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grain {
    /// One sum for each customer.
    Customer,
    /// One sum for each customer and calendar month.
    CustomerMonth,
}

fn holds(wanted: &Option<String>, found: &Option<String>, test: impl Fn(&str, &str) -> bool) -> bool {
    wanted.as_deref().is_none_or(|wanted| found.as_deref().is_some_and(|found| test(wanted, found)))
}

fn same(one: &str, other: &str) -> bool {
    key(one) == key(other)
}
