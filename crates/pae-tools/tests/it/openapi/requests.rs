//! What is sent: values in their places, and credentials.

use pae_core::{Context, ToolErrorKind::Refused, check_value};
use pae_tools::openapi::ApiConfig;
use serde_json::json;

use super::{JSON, SHOP, StandIn, api};
use crate::kit::{Kit, assert_says, reran_with};

#[tokio::test]
async fn a_value_stays_in_its_place() {
    let (kit, service) = api(SHOP, "").await;
    for (tool, params, line) in [
        ("getOrder", json!({"id": "a/b?c#d %2F{id}ü"}), "GET /orders/a%2Fb%3Fc%23d%20%252F%7Bid%7D%C3%BC"),
        ("getOrder", json!({"id": "%2e%2e", "id_query": 5.0}), "GET /orders/%252e%252e?id=5"),
        (
            "listOrders",
            json!({"cursor": "a&page=2+#", "page": null}),
            "GET /orders?cursor=a%26page%3D2%2B%23",
        ),
        ("listOrders", json!({"tag": ["a", "b"], "ids": [1, 2]}), "GET /orders?tag=a&tag=b&ids=1%2C2"),
        ("listOrders", json!({"filter": {"a": {"b": true}}}), "GET /orders?filter%5Ba%5D%5Bb%5D=true"),
        (
            "listOrders",
            json!({"range": {"from": 1}, "near": {"x": 1}}),
            "GET /orders?from=1&near=%7B%22x%22%3A1%7D",
        ),
    ] {
        kit.ok(tool, params).await;
        assert_eq!(service.last().line, line);
    }
    let sent = service.requests().len();
    for id in ["", ".", "..", "a/../b", "..\\b"] {
        kit.fails("getOrder", json!({"id": id}), Refused, "`id` is part of the path").await;
    }
    kit.fails("getOrder", json!({"id": "1", "X-Trace": "a\r\nX-Admin: 1"}), Refused, "line break").await;
    kit.fails("listOrders", json!({"range": {"status": "paid"}}), Refused, "a parameter of its own").await;
    assert_eq!(service.requests().len(), sent);
}

#[tokio::test]
async fn a_body_is_sent_as_the_document_says() {
    let (kit, service) = api(SHOP, "").await;
    let send = async |tool, body| {
        kit.ok(tool, json!({"id": "1", "body": body})).await;
        let request = service.last();
        (request.headers["content-type"].to_str().unwrap().to_owned(), request.body)
    };
    assert_eq!(send("createOrder", json!({"y": 1.5})).await, (JSON.1.into(), r#"{"y":1.5}"#.into()));
    let (content_type, form) =
        send("refund", json!({"reason": "a&b=c", "lines": [1, 2], "meta": {"k": "v"}})).await;
    assert_eq!(content_type, "application/x-www-form-urlencoded");
    assert_eq!(form, "reason=a%26b%3Dc&lines=1&lines=2&meta%5Bk%5D=v");

    let (content_type, parts) = send("post_notes", json!({"text": "two\r\nlines"})).await;
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=").unwrap();
    let expected = "--B\r\nContent-Disposition: form-data; name=\"text\"\r\n\r\ntwo\r\nlines\r\n--B--\r\n";
    assert_eq!(parts.replace(boundary, "B"), expected);

    kit.ok("touchOrder", json!({"id": "1"})).await;
    assert_eq!(service.last().headers["content-length"], "0");
}

#[tokio::test]
async fn a_file_is_given_by_its_content() {
    let (kit, service) = api(SHOP, "").await;
    let photos = json!([{"name": "a\"\r\n.svg", "media_type": "image/svg+xml", "text": "<svg/>"}, {"base64": "AG\nhp"}]);
    let params = json!({"body": {"photos": photos, "caption": "Two"}});
    assert_eq!(check_value(&kit.spec("addPhoto").input_schema, &params), Ok(()));
    kit.ok("addPhoto", params).await;
    let request = service.last();
    let boundary = request.headers["content-type"].to_str().unwrap().rsplit('=').next().unwrap();
    let expected = [
        "--B\r\nContent-Disposition: form-data; name=\"caption\"\r\n\r\nTwo",
        "--B\r\nContent-Disposition: form-data; name=\"photos\"; filename=\"a%22%0D%0A.svg\"",
        "Content-Type: image/svg+xml\r\n\r\n<svg/>",
        "--B\r\nContent-Disposition: form-data; name=\"photos\"; filename=\"photos\"",
        "Content-Type: application/octet-stream\r\n\r\n\0hi",
        "--B--\r\n",
    ];
    assert_eq!(request.body.replace(boundary, "B"), expected.join("\r\n"));

    kit.ok("setLogo", json!({"body": {"base64": "AGhp", "media_type": "image/png"}})).await;
    let request = service.last();
    assert_eq!((request.headers["content-type"].as_bytes(), &*request.body), (&b"image/png"[..], "\0hi"));
    for (file, says) in [
        (json!({"name": "logo.png"}), "either `text` or `base64`"),
        (json!({"base64": "logo.png"}), "is not base64"),
        (json!({"text": "", "media_type": "a\r\nX-Admin: 1"}), "line break"),
    ] {
        kit.fails("setLogo", json!({"body": file}), Refused, says).await;
        kit.fails("addPhoto", json!({"body": {"photos": [file]}}), Refused, says).await;
    }
}

#[tokio::test]
async fn credentials_reach_the_service_and_nothing_else() {
    if reran_with(&[("TOKEN", "t0ken-value"), ("KEY", "k3y-value"), ("PASSWORD", "pa55word")]).await {
        return;
    }
    let settings = "token_env = 'TOKEN'\nheaders_env = { X-Api-Key = 'KEY' }\nheaders = { Version = '2' }";
    let (kit, service) = api(SHOP, settings).await;
    let keys: Vec<_> = kit.spec("getOrder").input_schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["id", "id_query", "X-Trace"]);

    service.reply(200, &[JSON], r#"{"echo": "t0ken-value"}"#);
    assert_eq!(kit.ok("getOrder", json!({"id": "1", "X-Trace": "t"})).await, json!({"echo": "[redacted]"}));
    let headers = service.last().headers;
    let sent = ["authorization", "x-api-key", "version", "x-trace"].map(|name| &headers[name]);
    assert_eq!(sent, ["Bearer t0ken-value", "k3y-value", "2", "t"]);
    service.reply(401, &[JSON], r#"{"error": "k3y\u002dvalue is unknown"}"#);
    kit.fails("getOrder", json!({"id": "1"}), Refused, "[redacted] is unknown").await;

    let (other, elsewhere) = StandIn::start().await;
    service.reply(307, &[("location", &elsewhere)], "");
    kit.fails("getOrder", json!({"id": "1"}), Refused, "redirects are not followed").await;
    assert!(other.requests().is_empty());

    other.reply(200, &[], SHOP);
    Kit::new(&[], &format!("[api.a]\nspec = '{elsewhere}'\nbase_url = 'http://127.0.0.1'\n{settings}")).await;
    assert!(["authorization", "x-api-key"].iter().all(|name| !other.last().headers.contains_key(*name)));

    let (kit, service) = api(SHOP, "username = 'me'\npassword_env = 'PASSWORD'").await;
    service.reply(200, &[], "Basic bWU6cGE1NXdvcmQ=");
    assert_eq!(kit.ok("touchOrder", json!({"id": "1"})).await, "Basic [redacted]");
    assert_eq!(service.last().headers["authorization"], "Basic bWU6cGE1NXdvcmQ=");
}

#[tokio::test]
async fn a_program_gives_its_own_token() {
    let (kit, (service, url)) = (Kit::with_files(&[("spec", SHOP)]), StandIn::start().await);
    let config = ApiConfig::new("spec", format!("{url}/v2/")).with_token("t0ken-value");
    assert_says(&format!("{config:?}"), "token: Some([redacted])");
    let tools = config.tools("shop", &kit.path("")).await.unwrap();
    tools[0].call(json!({}), Context::default()).await.unwrap();
    assert_eq!(service.last().line, "GET /v2/orders");
    assert_eq!(service.last().headers["authorization"], "Bearer t0ken-value");
}
