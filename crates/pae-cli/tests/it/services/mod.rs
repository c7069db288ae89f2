//! `[api.NAME]` and `[db.NAME]`.

mod real;

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn tools_lists_operations_and_those_left_out() {
    let sandbox = Sandbox::with_config(
        "[api.shop]\nspec = 'shop.yaml'\nbase_url = 'http://127.0.0.1'\n[db.sales]\npath = 'sales.db'\n\
         [tools.shop_search]\neffect = 'read'",
    );
    sandbox.write("sales.db", "");
    sandbox.write(
        "shop.yaml",
        "openapi: 3.1.0\npaths:
  /search: {post: {operationId: search, summary: Find orders}}
  /batch: {put: {operationId: batch, requestBody: {content: {multipart/mixed: {}}}}}",
    );
    let listing = sandbox.pae("tools").exits(0).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "shop_search read, untrusted Find orders",
        "sales_query read, untrusted",
        "[api.shop] 1 of 2 operations are tools left out shop_batch (PUT /batch): its body is multipart/mixed",
    ] {
        assert!(listing.contains(part), "no {part:?} in {listing}");
    }
    assert!(!listing.contains("sales_execute"));

    let pasted = json!([{"id": "a", "tool": "shop_search"}, {"id": "b", "tool": "sales_query",
        "params": {"sql": "SELECT '${a.result}'"}}]);
    sandbox.plan(pasted).pae("check plan.json").exits(2).says(&["sql"]);

    // A plan that names no tool of the API does not need its document.
    sandbox.write("shop.yaml", "");
    let query = json!({"id": "a", "tool": "sales_query", "params": {"sql": "SELECT 7 AS n"}});
    sandbox.plan(json!({"steps": [query], "output": "${a.result.rows[0].n}"}));
    sandbox.pae("run --plan plan.json").exits(0).prints("7\n");
}
