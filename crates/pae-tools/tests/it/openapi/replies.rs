//! What a reply, or the lack of one, means for a call and for its run.

use std::{io, time::Duration};

use axum::body::Body;
use pae_core::{
    RequestKind, RunStatus,
    ToolErrorKind::{Failed, NothingHappened, Refused, Unknown, UnusableResult},
};
use serde_json::{Value, json};

use super::{JSON, SHOP, api, one_step};
use crate::kit::{self, Kit};

#[tokio::test]
async fn a_failed_write_says_whether_it_may_have_happened() {
    let (kit, service) = api(SHOP, "").await;
    for (status, kind) in [
        (422, Refused),
        (404, Refused),
        (429, NothingHappened),
        (408, Unknown),
        (500, Unknown),
        (504, Unknown),
        (302, Failed),
    ] {
        service.reply(status, &[JSON], r#"{"detail": "no such line"}"#);
        kit.fails("refund", json!({}), kind, "no such line").await;
    }
    service.reply(429, &[("retry-after", "7")], "");
    assert_eq!(kit.call("refund", json!({})).await.unwrap_err().retry_after(), Some(Duration::from_secs(7)));

    let cut = futures::stream::iter([Ok("{"), Err(io::Error::other("cut"))]);
    service.reply(200, &[JSON], Body::from_stream(cut));
    kit.fails("refund", json!({}), Unknown, "no complete reply").await;

    let (_socket, port) = kit::closed_port();
    let down =
        Kit::new(&[("spec", SHOP)], &format!("[api.a]\nspec = 'spec'\nbase_url = 'http://127.0.0.1:{port}'"))
            .await;
    down.fails("a_refund", json!({}), NothingHappened, "cannot reach the API `a`").await;
}

#[tokio::test]
async fn after_a_504_a_write_is_in_doubt_and_a_read_is_retried() {
    let (kit, service) = api(SHOP, "").await;
    service.reply(504, &[], "");
    let report = kit.run(one_step("refund", json!({})), &["refund"]).await;
    assert_eq!((report.requests[0].kind, service.requests().len()), (RequestKind::InDoubt, 1));

    service.reply(504, &[], "");
    assert_eq!(kit.run(one_step("listOrders", json!({})), &[]).await.status, RunStatus::Completed);
}

#[tokio::test]
async fn an_idempotent_write_is_retried_with_the_same_key() {
    let (kit, service) = api(SHOP, "idempotency_header = 'Idempotency-Key'").await;
    service.reply(504, &[], "");
    service.reply(409, &[], "the first request is still running");
    assert_eq!(kit.run(one_step("refund", json!({})), &["refund"]).await.status, RunStatus::Completed);
    kit.run(one_step("refund", json!({})), &["refund"]).await;
    let keys: Vec<_> =
        service.requests().iter().map(|request| request.headers["idempotency-key"].clone()).collect();
    assert!(keys.len() == 4 && keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3], "{keys:?}");
}

#[tokio::test]
async fn the_result_is_the_body() {
    let (kit, service) = api(SHOP, "").await;
    let typed = |content_type| [("content-type", content_type)];
    for (status, headers, body, result) in [
        (204, typed("application/json"), &b""[..], Value::Null),
        (200, typed("application/vnd.shop+json"), b"\xef\xbb\xbf[1]", json!([1])),
        (200, typed("text/plain; charset=ISO-8859-1"), b"M\xfcller", json!("Müller")),
        (200, typed("text/plain"), b"12", json!("12")),
        (200, typed("image/png"), b"\x89PNG\0", json!("[image/png: 5 bytes]")),
        (201, typed("application/json"), b"Created", json!("Created")),
        (303, [("location", "/refunds/1")], b"", json!({"location": "/refunds/1"})),
    ] {
        service.reply(status, &headers, body);
        assert_eq!(kit.ok("refund", json!({})).await, result);
    }
    service.reply(200, &[JSON], "[1,");
    kit.fails("listOrders", json!({}), UnusableResult, "not valid JSON").await;
}

#[tokio::test]
async fn with_headers_gives_the_parameters_of_the_next_page() {
    let (kit, service) = api(SHOP, "").await;
    let link = r#"<https://shop.invalid/orders?page=2&cursor=07>; rel="next""#;
    service.reply(200, &[JSON, ("link", link), ("x-total", "9"), ("set-cookie", "id=1")], "[1]");
    let page = kit.ok("listOrders", json!({"with_headers": true})).await;
    assert_eq!((&page["body"], &page["next"]), (&json!([1]), &json!({"page": 2, "cursor": "07"})));
    assert_eq!((&page["headers"]["x-total"], page["headers"].get("set-cookie")), (&json!("9"), None));
    assert_eq!(service.last().line, "GET /orders");
    assert_eq!(kit.ok("listOrders", json!({"with_headers": true})).await["next"], Value::Null);
}

#[tokio::test]
async fn repeat_pages_by_cursor_number_or_link() {
    let document = "openapi: 3.1.0\npaths: {/items: {get: {operationId: list, parameters: [
        {name: page, in: query, schema: {type: integer}}, {name: cursor, in: query, schema: {type: string}}]}}}";
    let link = ("link", "</items?cursor=a%26b>; rel=next");
    let by_cursor = |cursor: &str| json!({"while": cursor, "with": {"cursor": cursor}});
    for (params, repeat, [first, last], second) in [
        (json!({}), by_cursor("${a.last.more}"), [r#"{"more": "07"}"#, "{}"], "cursor=07"),
        (json!({"page": 1}), json!({"while": "${a.last}", "add": {"page": 1}}), ["[1]", "[]"], "page=2"),
        (json!({"with_headers": true}), by_cursor("${a.last.next.cursor}"), ["[1]", "[2]"], "cursor=a%26b"),
    ] {
        let (kit, service) = api(document, "").await;
        service.reply(200, &[JSON, link], first);
        service.reply(200, &[JSON], last);
        let plan = json!({"steps": [{"id": "a", "tool": "list", "params": params, "repeat": repeat}]});
        assert_eq!(kit.run(plan, &[]).await.status, RunStatus::Completed);
        assert_eq!((service.requests().len(), service.last().line), (2, format!("GET /items?{second}")));
    }
}
