//! What a document's operations become.

use expect_test::expect;
use pae_core::{Catalog, Effect, PlanDraft, check_value};
use serde_json::{Value, json};

use super::{JSON, SHOP, StandIn, api, one_step};
use crate::kit::{Kit, assert_refused, assert_says};

#[tokio::test]
async fn each_operation_is_a_tool_or_is_left_out_with_a_reason() {
    let (kit, service) = api(SHOP, "").await;
    let effects = kit.tools.iter().map(|tool| format!("{} {}", tool.spec().name, tool.spec().effect));
    expect![
        "listOrders read, createOrder write, getOrder read, touchOrder write, refund write, post_notes write, addPhoto write, setLogo write"
    ]
    .assert_eq(&effects.collect::<Vec<_>>().join(", "));
    let first = kit.spec("listOrders");
    assert_eq!(first.description, "List orders\nGET /orders (orders)\nThe newest come first.");
    assert_eq!(
        first.setup_notes,
        ["[api.shop] 8 of 9 operations are tools\n\
          left out batch (POST /batch): its body is multipart/mixed, which pae cannot write"]
    );
    assert!(first.untrusted && service.requests().is_empty());

    let (kit, _) = api(SHOP, "trust = true\nidempotency_header = 'Idempotency-Key'").await;
    let refund = kit.spec("refund");
    assert_eq!((refund.effect, refund.untrusted), (Effect::Idempotent, false));
    assert_eq!(refund.input_schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), ["body"]);
}

fn catalog(kit: &Kit) -> Catalog {
    Catalog::new(kit.tools.iter().map(|tool| tool.spec().clone())).unwrap()
}

fn problems(kit: &Kit, plan: Value) -> String {
    PlanDraft::from_value(plan)
        .unwrap()
        .check(&catalog(kit))
        .err()
        .map(|it| it.to_string())
        .unwrap_or_default()
}

#[tokio::test]
async fn the_checker_catches_a_wrong_field_before_any_call() {
    let (kit, _) = api(SHOP, "").await;
    let create = |body: Value| one_step("createOrder", json!({"body": body}));
    let reading = |path: &str| json!({"steps": [{"id": "a", "tool": "listOrders"}], "output": format!("${{a.result{path}}}")});
    let paged = |with_headers: Value, path: &str| {
        let mut plan = reading(path);
        plan["steps"][0]["params"] = json!({"with_headers": with_headers});
        plan
    };
    for (plan, says) in [
        (one_step("listOrders", json!({"staus": "open"})), "did you mean `status`"),
        (one_step("listOrders", json!({"status": "late"})), "is not one of"),
        (one_step("getOrder", json!({})), "`id` is missing"),
        (create(json!({"y": 1, "nose": ""})), "did you mean `note`"),
        (create(json!({"note": ""})), "`y` is missing"),
        (reading("[0].note"), "note"),
        (paged(json!(true), ".body[*].idd"), "idd"),
        (reading(".body[*].id"), "a list has no field `body`"),
        (paged(json!(true), "[0].id"), "[0]"),
    ] {
        assert_says(&problems(&kit, plan), says);
    }
    for plan in [
        create(json!({"y": 1, "note": null, "parent": {"y": 2}})),
        reading("[0].id"),
        paged(json!(true), ".body[*].y"),
        paged(json!("true"), ".body[*].y"),
    ] {
        assert_eq!(problems(&kit, plan), "");
    }
    for path in ["[*].id", "[?@.y > 1]"] {
        let plan = PlanDraft::from_value(paged(json!(true), path)).unwrap().check(&catalog(&kit)).unwrap();
        assert_says(&format!("{:?}", plan.warnings()), "did you mean its field `body`?");
    }
    let (lenient, _) = api(SHOP, "extra_fields = true").await;
    assert_eq!(problems(&lenient, create(json!({"y": 1, "nose": ""}))), "");
}

/// The tools of a document with one operation, `send`, whose body has the schema `Body`.
async fn with_body(schemas: Value) -> Kit {
    let body = json!({"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Body"}}}});
    let paths = json!({"/": {"post": {"operationId": "send", "requestBody": body}}});
    api(&json!({"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}).to_string(), "")
        .await
        .0
}

#[tokio::test]
async fn a_schema_takes_what_the_service_would() {
    let object = |name: &str| json!({"type": "object", "properties": {name: {"type": "integer"}}});
    let base = json!({"$ref": "#/components/schemas/Base"});
    for (schema, good, bad) in [
        (json!({"oneOf": [object("a"), object("b")]}), json!({}), json!({"c": 1})),
        (
            json!({"properties": {"a": {}}, "oneOf": [object("b"), object("c")]}),
            json!({"a": 1, "b": 1}),
            json!(1),
        ),
        (
            json!({"allOf": [base, {"anyOf": [object("b"), object("c")]}]}),
            json!({"a": 1, "c": 1}),
            json!({"a": ""}),
        ),
        (json!({"allOf": [base], "nullable": true}), json!(null), json!({"b": 1})),
        (json!({"allOf": [base, {"$ref": "other.yaml#/More"}]}), json!({"a": 1, "b": 1}), json!({"a": ""})),
        (json!({"allOf": [base], "discriminator": {"propertyName": "a"}}), json!({"b": 1}), json!([])),
        (json!({"allOf": [base], "required": ["b"]}), json!({"b": 1}), json!({"a": 1})),
        (json!({"type": "string", "enum": ["a"], "x-nullable": true}), json!(null), json!("b")),
        (json!({"type": "array", "enum": ["a"], "items": {"type": "int"}}), json!(["a"]), json!("a")),
        (
            json!({"type": "string", "required": true, "maxLength": "3", "pattern": "("}),
            json!("abcd"),
            json!(1),
        ),
        (
            json!({"properties": {"a": {}}, "additionalProperties": {"type": "string"}}),
            json!({"b": ""}),
            json!({"b": 1}),
        ),
    ] {
        let kit = with_body(json!({"Body": schema, "Base": object("a")})).await;
        let converted = &kit.spec("send").input_schema["properties"]["body"];
        assert_eq!(check_value(converted, &good), Ok(()), "{schema}");
        assert!(check_value(converted, &bad).is_err(), "{schema} takes {bad}");
    }
}

#[tokio::test]
async fn a_schema_that_multiplies_stays_small() {
    for keyword in ["properties", "allOf", "anyOf"] {
        let level = |n: usize| {
            let next = json!({"$ref": format!("#/components/schemas/S{}", n + 1)});
            let parts =
                if keyword == "properties" { json!({"a": next, "b": next}) } else { json!([next, next]) };
            (if n == 0 { "Body".into() } else { format!("S{n}") }, json!({keyword: parts}))
        };
        let kit = with_body((0..200).map(level).collect()).await;
        assert!(kit.spec("send").input_schema.to_string().len() < 20_000, "{keyword}");
    }
}

#[tokio::test]
async fn names_are_distinct_short_and_plain() {
    let long = "a".repeat(80);
    let document = format!(
        "openapi: 3.1.0\npaths:\n  x-note: 1\n  /a: {{get: {{operationId: 'find pet/by.id'}}, put: {{operationId: {long}}}}}
  /b/{{id}}: {{get: {{operationId: find_pet_by_id}}, put: {{operationId: {long}}}, delete: {{}}}}"
    );
    let (kit, _) = api(&document, "").await;
    expect![[r#"
        find_pet_by_id
        a…_6cf915da
        find_pet_by_id_7f31f07a
        a…_15dbcdd3
        delete_b_id"#]]
    .assert_eq(&kit.names().join("\n").replace(&long[..55], "a…"));
}

#[tokio::test]
async fn only_takes_names_patterns_tags_and_routes() {
    for (only, names) in [
        ("'refund', 'post_notes'", "refund post_notes"),
        ("'*Order'", "createOrder getOrder touchOrder"),
        ("'l*t*s', 'money'", "listOrders refund"),
        ("'tag:mon*'", "refund"),
        ("'GET *'", "listOrders getOrder"),
    ] {
        assert_eq!(api(SHOP, &format!("only = [{only}]")).await.0.names().join(" "), names);
    }
}

#[tokio::test]
async fn swagger_has_the_same_tools_beneath_its_base_path() {
    let document = "swagger: 2.0\nbasePath: /api/v1\npaths:
  /pets/{id}#rename:
    post:
      operationId: rename
      parameters:
        - {name: id, in: path, type: integer}
        - {name: csv, in: query, type: array, items: {type: string}}
        - {name: multi, in: query, type: array, collectionFormat: multi, items: {type: string}}
        - {name: name, in: formData, type: string, required: true}
      responses: {200: {schema: {properties: {name: {type: string}}}}}
  /pets?beta=true:
    put:
      operationId: add
      parameters: [{name: pet, in: body, schema: {properties: {name: {type: string}}}}]";
    let (kit, service) = api(document, "").await;
    kit.ok("rename", json!({"id": 7, "csv": ["a", "b"], "multi": ["a", "b"], "body": {"name": "R&x"}})).await;
    let request = service.last();
    assert_eq!(
        (&*request.line, &*request.body),
        ("POST /api/v1/pets/7?csv=a%2Cb&multi=a&multi=b", "name=R%26x")
    );
    assert_eq!(kit.spec("rename").output_schema.as_ref().unwrap()["properties"]["name"]["type"], "string");
    kit.ok("add", json!({})).await;
    assert_eq!((&*service.last().line, &*service.last().body), ("PUT /api/v1/pets?beta=true", "{}"));
}

#[tokio::test]
async fn no_address_in_a_document_is_contacted() {
    let (other, url) = StandIn::start().await;
    let document = format!(
        "openapi: 3.0.0\nservers: [{{url: '{url}'}}]\npaths:
  /far: {{$ref: '{url}/item'}}
  /a:
    get: {{operationId: a, servers: [{{url: '{url}'}}], parameters: [{{name: q, in: query, schema: {{$ref: '{url}/q'}}}}]}}
    put: {{operationId: b, parameters: [{{$ref: '{url}/p'}}]}}"
    );
    let (kit, service) = api(&document, "").await;
    kit.ok("a", json!({"q": 1})).await;
    assert_eq!((&*service.last().line, other.requests().len()), ("GET /a?q=1", 0));
    let note = &kit.spec("a").setup_notes[0];
    assert_eq!(note.matches("is outside the document").count(), 3);
    assert_says(note, &format!("schemas that cannot be read allow anything (1 in all): `{url}/q`"));
}

#[tokio::test]
async fn a_document_is_read_from_a_url_or_as_editors_save_it() {
    let (host, url) = StandIn::start().await;
    host.reply(200, &[JSON], SHOP);
    let table = |spec: &str| format!("[api.shop]\nspec = '{spec}'\nbase_url = '{url}'");
    let mut kit = Kit::new(&[], &table(&format!("{url}/openapi"))).await;
    let specs = |kit: &Kit| kit.tools.iter().map(|tool| tool.spec().clone()).collect::<Vec<_>>();
    let expected = specs(&kit);
    assert_eq!(expected[0].name, "shop_listOrders");

    let windows = format!("\u{feff}{}", SHOP.replace('\n', "\r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        kit.write("spec", bytes);
        kit.load(&table("spec")).await.unwrap();
        assert_eq!(specs(&kit), expected);
    }
}

#[tokio::test]
async fn yaml_keys_are_text_and_anchors_are_merged() {
    let document = "openapi: 3.0.0
x-shared: &shared
  requestBody: {content: {application/json: {schema: {properties: {null: {}, true: {}, no: {}, 1.10: {}}}}}}
paths: {/a: {post: {<<: *shared, operationId: a}}}";
    let (kit, _) = api(document, "").await;
    let fields = kit.spec("a").input_schema["properties"]["body"]["properties"].as_object().unwrap();
    assert_eq!(fields.keys().collect::<Vec<_>>(), ["null", "true", "no", "1.10"]);
}

#[tokio::test]
async fn a_bad_table_or_document_is_explained() {
    let files = [
        ("shop", SHOP),
        ("page", "<html>Sign in</html>"),
        ("cut", r#"{"openapi": "3.0.0", "#),
        ("v4", "openapi: 4.0.0"),
        ("bare", "openapi: 3.1.0\npaths: {}"),
    ];
    for (spec, settings, says) in [
        ("", "", "give `spec`"),
        ("absent", "", "cannot be read"),
        ("page", "", "not an OpenAPI document"),
        ("cut", "", "not valid JSON"),
        ("v4", "", "its version is 4.0.0"),
        ("bare", "", "no operation can be a tool"),
        ("shop", "only = ['refunds']", "`only` holds `refunds`"),
        ("shop", "only = ['batch']", "its body is multipart/mixed"),
        ("shop", "token_env = 'PAE_TEST_UNSET'", "PAE_TEST_UNSET is not set"),
        ("shop", "username = 'me'", "go together"),
        ("shop", "idempotency_header = 'a b'", "not a header's name"),
    ] {
        let table = format!("[api.shop]\nspec = '{spec}'\nbase_url = 'http://127.0.0.1'\n{settings}");
        assert_refused(&files, &[(&table, says)]).await;
    }
    let with_password = "[api.shop]\nspec = 'shop'\nbase_url = 'http://me:hunter2@127.0.0.1'";
    assert_refused(&files, &[(with_password, "[api.shop]: `base_url` must hold no user or password")]).await;
}
