//! A real Postgres with TLS. `.ci/services.sh` starts it, and sets `PAE_POSTGRES` and `PAE_POSTGRES_CERTS`.

use pae_core::ToolErrorKind::{NothingHappened, Unknown};
use pae_tools::db::DbConfig;

use super::*;
use crate::kit::{self, reran_with};

const TABLE: &str = "[db.shop]\nurl_env = 'SHOP_DB'\n";

/// `postgres://USER:PASSWORD@127.0.0.1:PORT/postgres`
fn server() -> String {
    std::env::var("PAE_POSTGRES").expect("PAE_POSTGRES is the server's URL; run .ci/services.sh")
}

/// The tools of a fresh schema, in a copy of the test that has its URL. `None` in the original.
async fn shop(more: &str) -> Option<Kit> {
    let schema = kit::this_test().rsplit(':').next().unwrap().to_owned();
    if reran_with(&[("SHOP_DB", &format!("{}?user={schema}", server()))]).await {
        return None;
    }
    // A role of its own sees only the tables of this test.
    let password = server().split([':', '@']).nth(2).unwrap().to_owned();
    let mut admin = DbConfig::postgres(server());
    admin.write = true;
    let sql = format!(
        "CREATE ROLE {schema} LOGIN PASSWORD '{password}'; CREATE SCHEMA AUTHORIZATION {schema};
         SET LOCAL ROLE {schema}; {TABLES}{more}"
    );
    admin.tools("admin", ".".as_ref()).await.unwrap()[2]
        .call(json!({"sql": sql}), Default::default())
        .await
        .unwrap();
    Some(Kit::new(&[], &format!("{TABLE}{SETTINGS}")).await)
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn values_are_bound() {
    let Some(kit) = shop("").await else { return };
    check_values_are_bound(&kit).await;
    let sql = "SELECT name, round(:x, :n) AS x, :day::date - :n AS day, :data::jsonb -> 'a' AS a, :none::int AS none \
               FROM customers WHERE name = ANY(:names) AND id = ANY(:ids) AND :yes";
    let values = json!({
        "x": 1.255, "n": 2, "day": "2026-03-02", "data": {"a": [1]}, "none": null,
        "names": ["O'Brien", "a\\\",\"Ada", null], "ids": [1, 2], "yes": true,
    });
    let expected = json!([{"name": "O'Brien", "x": "1.26", "day": "2026-02-28", "a": [1], "none": null}]);
    assert_eq!(rows(&kit, sql, values).await, expected);
    kit.fails("shop_query", json!({"sql": "SELECT $1::int"}), Refused, "write `:name`").await;
    let optional = |cast: &str| format!("SELECT id FROM customers WHERE :who{cast} IS NULL OR name = :who");
    let uncast = json!({"sql": optional(""), "values": {"who": "Ada"}});
    kit.fails("shop_query", uncast, Refused, "parameter :who; cast it").await;
    assert_eq!(rows(&kit, &optional("::text"), json!({"who": "Ada"})).await, json!([{"id": 1}]));
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn a_query_cannot_write() {
    let functions = "
        CREATE SEQUENCE numbers;
        CREATE FUNCTION wipe() RETURNS int LANGUAGE plpgsql AS $$ BEGIN DELETE FROM orders; RETURN 1; END $$;
        CREATE FUNCTION unlock() RETURNS int LANGUAGE plpgsql
            AS $$ BEGIN SET TRANSACTION READ WRITE; RETURN wipe(); END $$;";
    let Some(kit) = shop(functions).await else { return };
    let more = [
        "SELECT wipe()",
        "SELECT unlock()",
        "SELECT nextval('numbers')",
        "SELECT * INTO copy FROM orders",
        "SELECT * FROM orders FOR UPDATE",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "DO $$ BEGIN PERFORM wipe(); END $$",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT PG_CATALOG.\"pg_advisory_lock\"(1)",
        "SELECT U&\"pg_advisory_loc\\006b\"(1)",
        "SELECT query_to_xml('SELECT pg_advisory' || '_lock(1)', true, true, '')",
        "SELECT lo_create(0)",
        "SELECT 1) AS a, (SELECT 2",
    ];
    check_a_query_cannot_write(&kit, &more).await;
    let harmless = "SELECT random() < 2 AND pg_total_relation_size('orders') > 0 AS fine";
    assert_eq!(rows(&kit, harmless, json!({})).await, json!([{"fine": true}]));
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn a_cut_result_says_so() {
    let Some(kit) = shop("").await else { return };
    check_a_cut_result_says_so(&kit).await;
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn a_change_is_one_transaction() {
    let Some(kit) = shop("CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);").await else {
        return;
    };
    kit.ok("shop_execute", json!({"sql": "SET search_path = pg_catalog"})).await;
    check_a_change_is_one_transaction(&kit).await;
    kit.fails("shop_execute", json!({"sql": "INSERT INTO once VALUES (1), (1)"}), Refused, "duplicate key")
        .await;
    let sql = "WITH gone (n) AS (DELETE FROM orders WHERE id > :id RETURNING id) -- ) SELECT
               INSERT INTO once SELECT n FROM gone RETURNING n";
    let changed = kit.ok("shop_execute", json!({"sql": sql, "values": {"id": 1}, "expect_rows": 1})).await;
    assert_eq!((&changed["rows"], &*states(&kit).await), (&json!([{"n": 2}]), "sent"));
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn a_session_that_ends_is_in_doubt_only_at_the_commit() {
    let ends_at_commit = "
        CREATE FUNCTION quit() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER quit AFTER DELETE ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION quit();";
    let Some(kit) = shop(ends_at_commit).await else { return };
    let early = "SET CONSTRAINTS ALL IMMEDIATE; DELETE FROM orders";
    kit.fails("shop_execute", json!({"sql": early}), NothingHappened, "").await;
    kit.fails("shop_execute", json!({"sql": "DELETE FROM orders"}), Unknown, "did not confirm the commit")
        .await;
    assert_eq!(states(&kit).await, "open open paid");
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn the_planner_is_told_of_the_tables() {
    let more = "CREATE TYPE tier AS ENUM ('new', 'gold'); ALTER TABLE orders ADD tier tier;
                COMMENT ON COLUMN orders.tier IS 'when ordered';";
    let Some(mut kit) = shop(more).await else { return };
    assert_says(&kit.spec("shop_query").description, "tier enum('new', 'gold') /* when ordered */");
    check_the_planner_is_told_of_the_tables(&mut kit, TABLE).await;
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn a_slow_statement_is_stopped() {
    let Some(mut kit) = shop("").await else { return };
    check_a_slow_statement_is_stopped(&mut kit, TABLE, "statement timeout").await;
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn values_come_back_without_loss() {
    let Some(kit) = shop("").await else { return };
    for (sql, expected) in [
        ("12345678901234567890.1234567890", json!("12345678901234567890.1234567890")),
        ("ARRAY[12.50, NULL]", json!(["12.50", null])),
        ("9007199254740993", json!(9007199254740993_u64)),
        ("0.1::float8 + 0.2", json!(0.30000000000000004)),
        ("'NaN'::float8", json!("NaN")),
        ("date '2026-03-31'", json!("2026-03-31")),
        ("timestamptz '2026-03-31 09:30:00.123456+02'", json!("2026-03-31T07:30:00.123456+00:00")),
        ("interval '1 day 2 hours'", json!("1 day 02:00:00")),
        (
            r#"'{"b": 1.5, "a": 0.12345678901234567890}'::json"#,
            json!({"b": 1.5, "a": "0.12345678901234567890"}),
        ),
        (r"'\x00ff'::bytea", json!("\\x00ff")),
        ("(SELECT c FROM customers c WHERE id = 1)", json!({"id": 1, "name": "Ada"})),
    ] {
        assert_eq!(rows(&kit, &format!("SELECT {sql} AS v"), json!({})).await, json!([{"v": expected}]));
    }
}

#[tokio::test]
#[ignore = "needs Postgres; run .ci/services.sh"]
async fn sslmode_means_what_it_does_to_libpq() {
    let certificates = std::env::var("PAE_POSTGRES_CERTS").unwrap();
    // The server's certificate is for 127.0.0.1 alone.
    let misnamed = server().replace("@127.0.0.1", "@db.invalid") + "?hostaddr=127.0.0.1&";
    let named = server() + "?";
    for (url, parameters, outcome) in [
        (&named, "", "true"),
        (&named, "sslmode=disable", "false"),
        (&misnamed, "sslmode=require", "true"),
        (&named, "sslmode=verify-full&sslrootcert=ca.pem", "true"),
        (&misnamed, "sslmode=verify-ca&sslrootcert=ca.pem", "true"),
        (&misnamed, "sslmode=verify-full&sslrootcert=ca.pem", "not valid for name"),
        (&named, "sslmode=require&sslrootcert=other-ca.pem", "UnknownIssuer"),
        (&named, "sslmode=verify-full", "UnknownIssuer"),
        (&named, "password=hunter2", "password authentication failed"),
    ] {
        let sql = json!({"sql": "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"});
        let seen = match DbConfig::postgres(format!("{url}{parameters}"))
            .tools("a", certificates.as_ref())
            .await
        {
            Ok(tools) => tools[0].call(sql, Default::default()).await.unwrap()["rows"][0]["ssl"].to_string(),
            Err(error) => error.to_string(),
        };
        assert_says(&seen, outcome);
        assert!(!seen.contains("hunter2"), "{seen}");
    }
}
