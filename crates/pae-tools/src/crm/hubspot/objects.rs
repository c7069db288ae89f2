//! HubSpot's objects: reading them by id, by search and through associations.

use std::collections::HashMap;

use pae_core::ToolError;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Value, json};

use super::client::{Client, Page, check_count};

/// The paths under `v4` lose support in March 2027.
const ASSOCIATIONS_VERSION: &str = "2026-03";
const BATCH: usize = 100;
const SEARCH_PAGE: usize = 200;

/// A type of object, and the properties that are read of it.
pub(super) struct Kind {
    pub name: &'static str,
    pub properties: &'static [&'static str],
}

#[derive(Deserialize)]
pub(super) struct Object {
    pub id: String,
    #[serde(default)]
    properties: HashMap<String, Option<String>>,
}

impl Object {
    pub(super) fn get(&self, property: &str) -> Option<String> {
        self.properties.get(property)?.clone().filter(|value| !value.is_empty())
    }

    /// The day, in UTC, of a property that is a time.
    pub(super) fn date(&self, property: &str) -> Option<String> {
        Some(self.get(property)?.get(..10)?.to_owned())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Link {
    /// HubSpot documents a string, and has been seen to send a number.
    #[serde(deserialize_with = "number_or_text")]
    to_object_id: u64,
}

fn number_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let id = Value::deserialize(deserializer)?;
    id.as_u64().or_else(|| id.as_str()?.parse().ok()).ok_or_else(|| D::Error::custom("expected an id"))
}

#[derive(Deserialize)]
struct Links {
    from: Object,
    to: Vec<Link>,
}

fn inputs(ids: &[String]) -> Vec<Value> {
    ids.iter().map(|id| json!({"id": id})).collect()
}

impl Client {
    /// The objects with these ids. One that does not exist is left out.
    pub(super) async fn read(&self, kind: &Kind, ids: &[String]) -> Result<Vec<Object>, ToolError> {
        let mut objects = Vec::new();
        for ids in ids.chunks(BATCH) {
            let body = json!({"inputs": inputs(ids), "properties": kind.properties});
            let page: Page<Object> =
                self.post(&format!("v3/objects/{}/batch/read", kind.name), &body).await?;
            objects.extend(page.results);
        }
        // A batch comes back in any order. Ids are numbers that grow.
        objects.sort_by_key(|object| object.id.parse::<u64>().ok());
        Ok(objects)
    }

    /// The objects that belong to a contact. Unlike a search, this sees new ones at once.
    pub(super) async fn of_contact(&self, kind: &Kind, contact: u64) -> Result<Vec<Object>, ToolError> {
        let path = format!("objects/{ASSOCIATIONS_VERSION}/contacts/{contact}/associations/{}", kind.name);
        let links: Vec<Link> = self.list(&path, &[("limit", "500")]).await?;
        self.read(kind, &links.iter().map(|link| link.to_object_id.to_string()).collect::<Vec<_>>()).await
    }

    /// For each object, the oldest of its contacts, so that one with several is counted once.
    pub(super) async fn contacts_of(
        &self,
        kind: &Kind,
        objects: &[Object],
    ) -> Result<HashMap<String, String>, ToolError> {
        let ids: Vec<_> = objects.iter().map(|object| object.id.clone()).collect();
        let path = format!("associations/{ASSOCIATIONS_VERSION}/{}/contacts/batch/read", kind.name);
        let mut contacts = HashMap::new();
        for ids in ids.chunks(BATCH) {
            let page: Page<Links> = self.post(&path, &json!({"inputs": inputs(ids)})).await?;
            contacts.extend(page.results.into_iter().filter_map(|links| {
                Some((links.from.id, links.to.iter().map(|link| link.to_object_id).min()?.to_string()))
            }));
        }
        Ok(contacts)
    }

    /// Every object that passes `filters` and matches `query`.
    ///
    /// A search ends at 10,000 results however it is paged, so each page is a new search from the last id on.
    pub(super) async fn search(
        &self,
        kind: &Kind,
        query: Option<&str>,
        filters: &[Value],
    ) -> Result<Vec<Object>, ToolError> {
        let mut all: Vec<Object> = Vec::new();
        loop {
            let last = all.last().map_or("0", |object| &object.id);
            let mut body = json!({
                "filterGroups": [{"filters": ([filters, &[filter("hs_object_id", "GT", last)]].concat())}],
                "sorts": [{"propertyName": "hs_object_id", "direction": "ASCENDING"}],
                "properties": kind.properties,
                "limit": SEARCH_PAGE,
            });
            if let Some(query) = query {
                body["query"] = query.into();
            }
            let page: Page<Object> = self.post(&format!("v3/objects/{}/search", kind.name), &body).await?;
            if page.results.last().is_some_and(|object| object.id == last) {
                return Err(ToolError::failed("HubSpot sent the same page twice"));
            }
            check_count(all.len() + page.total.unwrap_or(page.results.len()), kind.name)?;
            let more = page.next().is_some() && !page.results.is_empty();
            all.extend(page.results);
            if !more {
                return Ok(all);
            }
        }
    }
}

pub(super) fn filter(property: &str, operator: &str, value: impl ToString) -> Value {
    json!({"propertyName": property, "operator": operator, "value": value.to_string()})
}
