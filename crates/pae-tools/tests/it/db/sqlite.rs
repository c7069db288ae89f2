//! SQLite files, and the settings of either kind of database.

use pae_tools::db::DbConfig;

use super::*;
use crate::kit::{self, assert_refused};

const TABLE: &str = "[db.shop]\npath = 'shop.db'\n";

async fn shop(more: &str) -> Kit {
    let mut kit = Kit::with_files(&[]);
    rusqlite::Connection::open(kit.path("shop.db"))
        .unwrap()
        .execute_batch(&format!("{TABLES}{more}"))
        .unwrap();
    kit.load(&format!("{TABLE}{SETTINGS}")).await.unwrap();
    kit
}

#[tokio::test]
async fn values_are_bound() {
    let kit = shop("").await;
    check_values_are_bound(&kit).await;
    let sql = "SELECT name FROM customers WHERE id IN (SELECT value FROM json_each(:ids))";
    assert_eq!(rows(&kit, sql, json!({"ids": [1, 7]})).await, json!([{"name": "Ada"}]));
}

#[tokio::test]
async fn a_query_cannot_write() {
    let kit = shop("").await;
    let copy = kit.path("copy.db");
    let (vacuum, attach) =
        (format!("VACUUM INTO '{}'", copy.display()), format!("ATTACH '{}' AS c", copy.display()));
    check_a_query_cannot_write(&kit, &[&vacuum, &attach, "PRAGMA journal_mode = WAL"]).await;
    kit.fails("shop_execute", json!({"sql": attach}), Refused, "not allowed").await;
    assert!(!copy.exists());
}

#[tokio::test]
async fn a_cut_result_says_so() {
    check_a_cut_result_says_so(&shop("").await).await;
}

#[tokio::test]
async fn a_change_is_one_transaction() {
    check_a_change_is_one_transaction(&shop("").await).await;
}

#[tokio::test]
async fn the_planner_is_told_of_the_tables() {
    check_the_planner_is_told_of_the_tables(&mut shop("").await, TABLE).await;
}

#[tokio::test]
async fn a_slow_statement_is_stopped() {
    check_a_slow_statement_is_stopped(&mut shop("").await, TABLE, "stopped at the").await;
}

#[tokio::test]
async fn values_come_back_as_they_were_stored() {
    let kit = shop(
        "CREATE TABLE kinds (big integer, x real, day date, flag boolean, data json, bytes blob, code text);
         INSERT INTO kinds VALUES (9007199254740993, 0.1 + 0.2, '2026-03-31', 1,
             '{\"a\": [0.12345678901234567890]}', x'00ff', '[1]');
         CREATE VIRTUAL TABLE notes USING fts5(text); INSERT INTO notes VALUES ('late order');",
    )
    .await;
    let expected = json!([{
        "big": 9007199254740993_u64, "x": 0.30000000000000004, "day": "2026-03-31", "flag": true,
        "data": {"a": ["0.12345678901234567890"]}, "bytes": "\\x00ff", "code": "[1]",
    }]);
    assert_eq!(rows(&kit, "SELECT * FROM kinds", json!({})).await, expected);
    assert_eq!(
        rows(&kit, "SELECT text FROM notes('late')", json!({})).await,
        json!([{"text": "late order"}])
    );
}

#[tokio::test]
async fn a_bad_table_is_explained() {
    let cases = [
        ("[db.a]", "[db.a]: give either `url_env`"),
        ("[db.a]\npath = 'absent.db'", "which is not a file"),
        ("[db.a]\npath = 'notes.txt'", "not a database"),
        ("[db.a]\npath = 'postgres://me@127.0.0.1/a'", "put a URL in the variable"),
        ("[db.a]\nurl_env = 'PAE_TEST_UNSET'", "PAE_TEST_UNSET is not set"),
        ("[db.a]\npath = 'notes.txt'\ntimeout_ms = 0", "`timeout_ms` must be from 1"),
    ];
    assert_refused(
        &[("notes.txt", "This is not a database, but it is long enough to be read as one.")],
        &cases,
    )
    .await;
}

#[tokio::test]
async fn no_error_holds_the_password() {
    let (_socket, port) = kit::closed_port();
    for (url, says) in [
        (format!("postgres://me:hunter2@127.0.0.1:{port}/a"), "cannot connect"),
        (format!("postgres://me:a@hunter2@127.0.0.1:{port}/a"), "percent-encode"),
        (format!("postgres://me:a@127.0.0.1:{port}/a?hunter2=1"), "not a valid postgres:// URL"),
        (format!("mysql://me:hunter2@127.0.0.1:{port}/a"), "not a valid postgres:// URL"),
        (format!("postgres://me:a@127.0.0.1:{port}/a?sslmode=hunter2"), "`sslmode` must be"),
        (
            format!("postgres://me:hunter2@127.0.0.1:{port}/a?sslrootcert=absent.pem"),
            "`sslrootcert` cannot be read",
        ),
    ] {
        let config = DbConfig::postgres(url);
        let error = format!("{config:?} {}", config.tools("a", ".".as_ref()).await.unwrap_err());
        assert_says(&error, says);
        assert!(!error.contains("hunter2"), "{error}");
    }
}
