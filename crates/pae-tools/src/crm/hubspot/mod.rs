//! HubSpot as a [`Crm`]: customers are contacts, and orders are the deals that were won.

mod client;
mod notes;
mod objects;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use pae_core::{Context, ToolError};
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};

use self::{
    client::Client,
    objects::{Kind, Object, filter},
};
use super::{
    Crm, CrmError, Customer, CustomerFilter, Grain, Note, Order, OrderFilter, Owner, Part, Sales, Ticket,
    matching::{self, fold, full_name},
};

const CONTACTS: Kind = Kind {
    name: "contacts",
    properties: &[
        "firstname",
        "lastname",
        "email",
        "company",
        "phone",
        "city",
        "state",
        "country",
        "hubspot_owner_id",
    ],
};
const DEALS: Kind = Kind {
    name: "deals",
    properties: &["dealname", "amount", "closedate", "deal_currency_code", "hs_is_closed_won"],
};
const TICKETS: Kind = Kind {
    name: "tickets",
    properties: &["subject", "content", "hs_ticket_priority", "createdate", "closed_date"],
};

/// How long the list of owners is reused. Every contact needs it, and it rarely changes.
const OWNERS_LAST: Duration = Duration::from_secs(300);

type Owners = Arc<HashMap<String, Owner>>;

/// A HubSpot account. Pass it to [`tools`](super::tools).
pub struct HubSpot {
    client: Client,
    owners: Mutex<Option<(Instant, Owners)>>,
}

impl HubSpot {
    /// The account that `token` opens.
    pub fn new(token: &str) -> Result<Self, CrmError> {
        Self::at("https://api.hubapi.com", token)
    }

    /// Likewise, through another address, such as a proxy.
    pub fn at(base_url: &str, token: &str) -> Result<Self, CrmError> {
        Ok(Self { client: Client::new(token, base_url)?, owners: Mutex::default() })
    }

    async fn owners(&self) -> Result<Owners, ToolError> {
        let mut cached = self.owners.lock().await;
        if let Some((_, owners)) = cached.as_ref().filter(|(read, _)| read.elapsed() < OWNERS_LAST) {
            return Ok(owners.clone());
        }
        let mut owners = HashMap::new();
        // Those who have left still own contacts.
        for archived in ["false", "true"] {
            let users: Vec<User> =
                self.client.list("v3/owners", &[("limit", "100"), ("archived", archived)]).await?;
            owners.extend(users.into_iter().map(|user| (user.id.clone(), user.into_owner())));
        }
        Ok(cached.insert((Instant::now(), Arc::new(owners))).1.clone())
    }

    async fn to_customers(&self, contacts: Vec<Object>) -> Result<Vec<Customer>, ToolError> {
        let owners = self.owners().await?;
        Ok(contacts.iter().map(|contact| customer(contact, &owners)).collect())
    }
}

impl fmt::Debug for HubSpot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubSpot").finish_non_exhaustive()
    }
}

#[async_trait]
impl Crm for HubSpot {
    fn holds(&self, part: Part) -> bool {
        part != Part::OrderStatuses
    }

    // The filter is not sent: HubSpot's comparisons would miss the spellings that the tools match.
    async fn customers(&self, _: &CustomerFilter, _: &Context) -> Result<Vec<Customer>, ToolError> {
        self.to_customers(self.client.search(&CONTACTS, None, &[]).await?).await
    }

    async fn search(&self, text: &str, context: &Context) -> Result<Vec<Customer>, ToolError> {
        if let Some(customer) = self.customer(text, context).await? {
            return Ok(vec![customer]);
        }
        // HubSpot may not see past accents or the order of words, but one word alone is often spelt alike.
        let folded = fold(text);
        let words =
            folded.split_whitespace().filter(|word| word.len() > 2 && *word != text && !text.contains('@'));
        let mut found: Vec<Customer> = Vec::new();
        for query in [text].into_iter().chain(words.take(3)) {
            found.extend(self.to_customers(self.client.search(&CONTACTS, Some(query), &[]).await?).await?);
            if found.iter().any(|customer| matching::fits(customer, text)) {
                break;
            }
        }
        found.sort_by(|a, b| a.customer_id.cmp(&b.customer_id));
        found.dedup_by(|a, b| a.customer_id == b.customer_id);
        Ok(found)
    }

    async fn customer(&self, id: &str, _: &Context) -> Result<Option<Customer>, ToolError> {
        let Ok(id) = contact_id(id) else { return Ok(None) };
        Ok(self.to_customers(self.client.read(&CONTACTS, &[id.to_string()]).await?).await?.pop())
    }

    async fn orders(&self, customer_id: &str, _: &Context) -> Result<Vec<Order>, ToolError> {
        let mut deals = self.client.of_contact(&DEALS, contact_id(customer_id)?).await?;
        deals.retain(|deal| deal.get("hs_is_closed_won").is_some_and(|won| won == "true"));
        deals.sort_by_key(|deal| deal.get("closedate"));
        deals.iter().map(order).collect()
    }

    async fn sales(&self, wanted: &OrderFilter, _: Grain, _: &Context) -> Result<Vec<Sales>, ToolError> {
        let mut filters = vec![filter("hs_is_closed_won", "EQ", true)];
        for (day, operator, time) in [(&wanted.from, "GTE", "00:00:00"), (&wanted.to, "LTE", "23:59:59.999")]
        {
            if let Some(day) = day {
                let moment: jiff::Timestamp = format!("{day}T{time}Z").parse().map_err(ToolError::failed)?;
                filters.push(filter("closedate", operator, moment.as_millisecond()));
            }
        }
        let deals = self.client.search(&DEALS, None, &filters).await?;
        let mut contacts = self.client.contacts_of(&DEALS, &deals).await?;
        let orders = deals.iter().map(order).collect::<Result<Vec<_>, _>>()?;
        let sales = orders.into_iter().filter(|order| wanted.matches(order)).map(|order| Sales {
            place: None,
            customer_id: contacts.remove(&order.order_id),
            order_count: 1,
            total: order.total.unwrap_or_default(),
            currency: order.currency,
            last_date: order.date,
        });
        Ok(sales.collect())
    }

    async fn tickets(&self, customer_id: Option<&str>, _: &Context) -> Result<Vec<Ticket>, ToolError> {
        let (tickets, contacts) = if let Some(id) = customer_id {
            let tickets = self.client.of_contact(&TICKETS, contact_id(id)?).await?;
            let contacts = tickets.iter().map(|ticket| (ticket.id.clone(), id.to_owned())).collect();
            (tickets, contacts)
        } else {
            let tickets = self.client.search(&TICKETS, None, &[]).await?;
            let contacts = self.client.contacts_of(&TICKETS, &tickets).await?;
            (tickets, contacts)
        };
        let ids = Vec::from_iter(contacts.values().cloned().collect::<BTreeSet<_>>());
        let people = self.client.read(&CONTACTS, &ids).await?;
        let names: HashMap<_, _> =
            people.iter().map(|contact| (&contact.id, contact_name(contact))).collect();
        let ticket = |ticket: &Object| {
            let (customer_id, open) = (contacts.get(&ticket.id), ticket.get("closed_date").is_none());
            Ticket {
                ticket_id: ticket.id.clone(),
                customer_id: customer_id.cloned(),
                customer_name: customer_id.and_then(|id| names.get(id).cloned()),
                date: ticket.date("createdate"),
                subject: ticket.get("subject"),
                status: Some(if open { "open" } else { "closed" }.into()),
                open,
                priority: ticket.get("hs_ticket_priority"),
                text: ticket.get("content"),
                ..Ticket::default()
            }
        };
        Ok(tickets.iter().map(ticket).collect())
    }

    async fn owner(&self, owner_id: &str, _: &Context) -> Result<Option<Owner>, ToolError> {
        Ok(self.owners().await?.get(owner_id).cloned())
    }

    async fn notes(&self, customer_id: &str, _: &Context) -> Result<Vec<Note>, ToolError> {
        notes::of(&self.client, contact_id(customer_id)?).await
    }

    async fn add_note(&self, customer_id: &str, text: &str, context: &Context) -> Result<Note, ToolError> {
        notes::add(&self.client, contact_id(customer_id)?, text, context.idempotency_key()).await
    }
}

/// Only a number goes into the path of a request.
fn contact_id(id: &str) -> Result<u64, ToolError> {
    id.parse().map_err(|_| ToolError::failed(format!("`{id:.80}` is not the id of a HubSpot contact")))
}

fn person_name(first: Option<String>, last: Option<String>) -> Option<String> {
    match (first.filter(|name| !name.is_empty()), last.filter(|name| !name.is_empty())) {
        (Some(first), Some(last)) => Some(full_name(&first, &last)),
        (first, last) => first.or(last),
    }
}

fn contact_name(contact: &Object) -> String {
    let name = person_name(contact.get("firstname"), contact.get("lastname"));
    name.or_else(|| contact.get("company"))
        .or_else(|| contact.get("email"))
        .unwrap_or_else(|| contact.id.clone())
}

fn customer(contact: &Object, owners: &Owners) -> Customer {
    let owner_id = contact.get("hubspot_owner_id");
    Customer {
        customer_id: contact.id.clone(),
        name: contact_name(contact),
        email: contact.get("email"),
        company: contact.get("company"),
        phone: contact.get("phone"),
        city: contact.get("city"),
        state: contact.get("state"),
        country: contact.get("country"),
        owner_name: owner_id.as_ref().and_then(|id| Some(owners.get(id)?.name.clone())),
        owner_id,
        ..Customer::default()
    }
}

fn order(deal: &Object) -> Result<Order, ToolError> {
    let total = deal.get("amount").map(|amount| amount.parse()).transpose();
    Ok(Order {
        order_id: deal.id.clone(),
        date: deal.date("closedate"),
        total: total.map_err(|error| ToolError::failed(format!("deal {}: {error}", deal.id)))?,
        currency: deal.get("deal_currency_code"),
        extra: deal.get("dealname").map(|name| ("name".to_owned(), name.into())).into_iter().collect(),
        ..Order::default()
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    id: String,
    email: Option<String>,
    first_name: Option<String>,
    last_name: Option<String>,
}

impl User {
    fn into_owner(self) -> Owner {
        let name =
            person_name(self.first_name, self.last_name).or(self.email.clone()).unwrap_or(self.id.clone());
        Owner { owner_id: self.id, name, email: self.email, ..Owner::default() }
    }
}
