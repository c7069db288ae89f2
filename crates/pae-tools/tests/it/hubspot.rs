//! The HubSpot adapter against a stand-in on loopback. The stand-in is written from HubSpot's documentation, so these
//! tests show that the adapter follows our reading of it, not that HubSpot does.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use pae_core::{Context, ToolErrorKind};
use pae_tools::crm::HubSpot;
use serde_json::{Value, json};

use crate::kit::{Kit, assert_refused, assert_says, closed_port, reran_with, serve};

const TOKEN: &str = "stand-in-token";
/// Small, so that every listing has several pages.
const PAGE: usize = 2;

#[derive(Default)]
struct Account {
    /// By type. `contacts` lists the ids of an object's contacts.
    objects: HashMap<String, Vec<Value>>,
    /// The next request whose path ends so is answered so.
    faults: VecDeque<(&'static str, StatusCode, Value)>,
    searches: Vec<Instant>,
}

type Shared = Arc<Mutex<Account>>;

fn account() -> Account {
    let contact = |id: &str, first: &str, last: &str, country: &str, owner: Value| json!({"id": id, "properties": {"firstname": first, "lastname": last, "country": country, "company": null, "hubspot_owner_id": owner}});
    let deal = |id: &str, amount: &str, day: &str, won: bool, contacts: &[u64]| {
        let properties = json!({"amount": amount, "closedate": format!("{day}T10:00:00Z"), "hs_is_closed_won": won.to_string()});
        json!({"id": id, "properties": properties, "contacts": contacts})
    };
    let objects = json!({
        "contacts": [
            contact("1", "Zoë", "Müller", "Germany", json!("72")),
            contact("2", "Ann", "Bell", "United States", json!("70")),
            contact("3", "Tom", "Bell", "USA", Value::Null),
            contact("4", "Sam", "Bell", "Canada", Value::Null),
        ],
        "deals": [
            deal("11", "0.10", "2024-01-31", true, &[1]),
            deal("12", "0.20", "2025-02-01", true, &[1]),
            deal("13", "9000", "2025-03-01", false, &[1]),
            deal("14", "50", "2025-12-31", true, &[3, 2]),
            deal("15", "7", "2025-06-01", true, &[]),
        ],
        "tickets": [
            {"id": "21", "contacts": [1], "properties": {"subject": "Late", "closed_date": "2025-01-09T00:00:00Z"}},
            {"id": "22", "contacts": [2], "properties": {"subject": "Broken", "closed_date": null}},
        ],
        "owners": [{"id": "70", "firstName": "Priya", "lastName": "Raman"}, {"id": "71"}, {"id": "72", "firstName": "Mei"}],
        "notes": [],
    });
    Account { objects: serde_json::from_value(objects).unwrap(), ..Account::default() }
}

fn page(all: &[Value], after: usize) -> Value {
    let paging = (after + PAGE < all.len()).then(|| json!({"next": {"after": (after + PAGE).to_string()}}));
    json!({"total": all.len(), "results": all.iter().skip(after).take(PAGE).collect::<Vec<_>>(), "paging": paging})
}

fn is_found(object: &Value, search: &Value) -> bool {
    let passes = |filter: &Value| {
        let (name, value) = (filter["propertyName"].as_str().unwrap(), filter["value"].as_str().unwrap());
        let found = if name == "hs_object_id" { &object["id"] } else { &object["properties"][name] }
            .as_str()
            .unwrap();
        let number = |text: &str| {
            text.parse().unwrap_or_else(|_| text.parse::<jiff::Timestamp>().unwrap().as_millisecond())
        };
        match filter["operator"].as_str().unwrap() {
            "EQ" => found == value,
            "GT" => number(found) > number(value),
            "GTE" => number(found) >= number(value),
            "LTE" => number(found) <= number(value),
            other => panic!("the stand-in has no operator {other}"),
        }
    };
    let text = object["properties"].to_string().to_lowercase();
    search["query"].as_str().unwrap_or_default().to_lowercase().split(' ').all(|word| text.contains(word))
        && search["filterGroups"][0]["filters"].as_array().unwrap().iter().all(passes)
}

async fn answer(
    State(account): State<Shared>,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut account = account.lock().unwrap();
    assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
    if let Some((_, status, body)) = account.faults.pop_front_if(|(path, ..)| uri.path().ends_with(*path)) {
        return (status, [("retry-after", "7")], Json(body)).into_response();
    }
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let after = query.get("after").map_or(0, |after| after.parse().unwrap());
    let asked =
        |object: &&Value| body["inputs"].as_array().unwrap().iter().any(|input| input["id"] == object["id"]);
    Json(match uri.path().split('/').skip(2).collect::<Vec<_>>()[..] {
        ["v3", "owners"] => page(if query["archived"] == "true" { &[] } else { &account.objects["owners"] }, after),
        ["v3", "objects", kind, "search"] => {
            account.searches.push(Instant::now());
            page(&account.objects[kind].iter().filter(|object| is_found(object, &body)).cloned().collect::<Vec<_>>(), 0)
        }
        ["v3", "objects", kind, "batch", "read"] => {
            json!({"results": account.objects[kind].iter().rev().filter(asked).collect::<Vec<_>>()})
        }
        ["objects", "2026-03", "contacts", id, "associations", kind] => {
            let id = json!(id.parse::<u64>().unwrap());
            let linked = account.objects[kind].iter().filter(|object| object["contacts"].as_array().unwrap().contains(&id));
            let link = |object: &Value| json!({"toObjectId": object["id"]});
            page(&linked.map(link).collect::<Vec<_>>(), after)
        }
        ["associations", "2026-03", kind, "contacts", "batch", "read"] => {
            let links = |object: &Value| {
                let to = object["contacts"].as_array().unwrap().iter().map(|id| json!({"toObjectId": id}));
                json!({"from": {"id": object["id"]}, "to": to.collect::<Vec<_>>()})
            };
            json!({"results": account.objects[kind].iter().filter(asked).map(links).collect::<Vec<_>>()})
        }
        ["v3", "objects", "notes"] => {
            let notes = account.objects.get_mut("notes").unwrap();
            let contact: u64 = body["associations"][0]["to"]["id"].as_str().unwrap().parse().unwrap();
            let note = json!({"id": (31 + notes.len()).to_string(), "properties": body["properties"], "contacts": [contact]});
            notes.push(note.clone());
            note
        }
        _ => panic!("the stand-in has no {uri}"),
    })
    .into_response()
}

async fn stand_in() -> (String, Shared) {
    let account = Arc::new(Mutex::new(account()));
    let port = serve(Router::new().fallback(answer).with_state(account.clone())).await;
    (format!("http://127.0.0.1:{port}"), account)
}

fn kit_at(url: &str) -> Kit {
    let mut kit = Kit::with_files(&[]);
    kit.tools = pae_tools::crm::tools(Arc::new(HubSpot::at(url, TOKEN).unwrap()));
    kit
}

#[tokio::test]
async fn one_customer_is_read_through_pages_and_associations() {
    let kit = kit_at(&stand_in().await.0);
    let zoe = kit.ok("crm_find_customer", json!({"name": "zoë müller"})).await;
    assert_eq!((&zoe["customer_id"], &zoe["owner_name"]), (&json!("1"), &json!("Mei")));
    assert_eq!(kit.ok("crm_find_customer", json!({"name": "Ánn Bell"})).await["customer_id"], "2");
    let summary = kit.ok("crm_order_summary", json!({"customer_id": 1})).await;
    assert_eq!((&summary["total_spent"], &summary["last_order_date"]), (&json!(0.3), &json!("2025-02-01")));
    assert_eq!(kit.ok("crm_owner", json!({"customer_id": 2})).await["owner_name"], "Priya Raman");
    assert_eq!(kit.ok("crm_tickets", json!({"customer_id": 1})).await["tickets"][0]["status"], "closed");
    for id in ["99", "../owners"] {
        kit.fails("crm_orders", json!({"customer_id": id}), ToolErrorKind::Failed, "no customer has the id")
            .await;
    }
}

#[tokio::test]
async fn many_customers_are_read_at_the_allowed_pace() {
    let (url, account) = stand_in().await;
    let (kit, started) = (kit_at(&url), Instant::now());
    kit.fails("crm_find_customer", json!({"name": "bell"}), ToolErrorKind::Failed, "Sam Bell (id 4)").await;
    assert_eq!(kit.ok("crm_revenue", json!({"year": 2025, "group_by": "city"})).await["revenue"], 57.2);
    let top = kit.ok("crm_customers", json!({"country": "us"})).await;
    assert_eq!((&top["customers"][0]["revenue"], &top["customers"][1]["revenue"]), (&json!(50), &json!(0)));
    assert_eq!(kit.ok("crm_tickets", json!({"open": true})).await["tickets"][0]["customer_name"], "Ann Bell");

    let searches = account.lock().unwrap().searches.clone();
    assert!(searches.len() > 10);
    assert!((0..).zip(&searches).all(|(n, at)| *at >= started + Duration::from_secs(n / 5)));
}

#[tokio::test]
async fn overall_revenue_lists_no_contacts() {
    let (url, account) = stand_in().await;
    account.lock().unwrap().faults.push_back(("contacts/search", StatusCode::FORBIDDEN, json!({})));
    let revenue = kit_at(&url).ok("crm_revenue", json!({"group_by": "year"})).await;
    assert_eq!((&revenue["revenue"], &revenue["buyer_count"]), (&json!(57.3), &json!(2)));
}

#[tokio::test]
async fn a_note_stays_text_and_is_added_once() {
    let (url, account) = stand_in().await;
    let kit = kit_at(&url);
    let add = kit.tools.iter().find(|tool| tool.spec().name == "crm_add_note").unwrap();
    let text = "<b>R&D</b> said \"yes\"\n周五回访";
    for key in ["first", "first", "second"] {
        add.call(json!({"customer_id": 1, "text": text}), Context::default().with_idempotency_key(key))
            .await
            .unwrap();
    }
    let notes = kit.ok("crm_notes", json!({"customer_id": 1})).await;
    assert_eq!((&notes["note_count"], &notes["notes"][0]["text"]), (&json!(2), &json!(text)));
    assert_says(&account.lock().unwrap().objects["notes"][0].to_string(), "&lt;b&gt;R&amp;D");
}

#[tokio::test]
async fn failures_say_what_may_have_happened() {
    use ToolErrorKind::{NothingHappened, Refused, Unknown, UnusableResult};

    let (url, account) = stand_in().await;
    let (kit, note) = (kit_at(&url), json!({"customer_id": 1, "text": "x"}));
    let cases = [
        ("objects/notes", 429, json!({"policyName": "TEN_SECONDLY_ROLLING"}), NothingHappened),
        ("objects/notes", 429, json!({"policyName": "DAILY"}), Refused),
        ("objects/notes", 423, json!({}), NothingHappened),
        ("objects/notes", 502, json!("Bad Gateway"), Unknown),
        ("objects/notes", 201, json!({}), UnusableResult),
        ("batch/read", 502, json!({}), NothingHappened),
        ("batch/read", 401, json!({"message": format!("{TOKEN} has expired")}), Refused),
    ];
    for (path, status, body, kind) in cases {
        account.lock().unwrap().faults.push_back((path, StatusCode::from_u16(status).unwrap(), body));
        let error = kit.call("crm_add_note", note.clone()).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_eq!(
            error.retry_after(),
            (matches!(status, 423 | 429 | 502) && kind != Refused).then_some(Duration::from_secs(7))
        );
        assert!(!error.to_string().contains(TOKEN));
    }
    let (_socket, port) = closed_port();
    kit_at(&format!("http://127.0.0.1:{port}")).fails("crm_add_note", note, NothingHappened, "HubSpot").await;
    assert!(!format!("{:?}", HubSpot::at(&url, TOKEN)).contains(TOKEN));
}

#[tokio::test]
async fn the_token_comes_from_the_environment() {
    if reran_with(&[("HUBSPOT_ACCESS_TOKEN", TOKEN)]).await {
        return;
    }
    let config = format!("[crm]\nprovider = 'hubspot'\nbase_url = '{}'\n", stand_in().await.0);
    let kit = Kit::new(&[], &config).await;
    assert_eq!(kit.ok("crm_find_customer", json!({"name": 2})).await["name"], "Ann Bell");
    assert!(!kit.names().contains(&"crm_query"));
    let cases = [
        (format!("{config}token_env = 'PAE_TEST_UNSET'"), "PAE_TEST_UNSET is not set"),
        (format!("{config}token = 'x'"), "unknown field `token`"),
        (format!("{config}orders = 'o.csv'"), "`orders` names a file"),
    ];
    assert_refused(&[], &cases.each_ref().map(|(config, says)| (config.as_str(), *says))).await;
}
