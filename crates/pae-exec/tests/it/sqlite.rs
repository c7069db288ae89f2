//! The SQLite store as a file: its privacy, its size, and what happens when it cannot be used.

use std::{fs, path::Path, sync::Barrier};

use pae_core::{Answer, JournalError, PlanDraft, RunStatus, StepDraft};
use pae_exec::{Engine, Error, Job, Resume, SqliteJournal};
use rusqlite::Connection;
use serde_json::json;

use crate::support::{World, plan, statuses};

fn engine(world: &World, store: &Path) -> Engine {
    world.builder().journal(SqliteJournal::open(store).unwrap()).build().unwrap()
}

fn two_payments() -> Job {
    let steps = json!([
        {"id": "a", "tool": "pay", "params": {"n": 1}},
        {"id": "b", "tool": "pay", "params": {"n": 2}, "depends_on": ["a"]},
    ]);
    Job::plan(plan(steps)).id("r1")
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_it() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("new");
    let engine = engine(&World::default(), &inner.join("runs.db"));
    engine.run(two_payments()).await.unwrap();
    let paths: Vec<_> =
        fs::read_dir(&inner).unwrap().map(|entry| entry.unwrap().path()).chain([inner]).collect();
    assert_eq!(paths.len(), 5, "{paths:?}");
    assert!(paths.iter().all(|path| path.metadata().unwrap().permissions().mode() & 0o077 == 0));
}

#[tokio::test]
async fn its_size_is_linear_in_the_work() {
    let folder = tempfile::tempdir().unwrap();
    let size_of = async |steps: usize| {
        let store = folder.path().join(format!("{steps}.db"));
        let step = |n: usize| {
            StepDraft::new(format!("s{n}"), "read", json!({}))
                .after(n.checked_sub(1).map(|m| format!("s{m}")))
        };
        engine(&World::default(), &store).run(PlanDraft::new((0..steps).map(step))).await.unwrap();
        let sql = "SELECT sum(length(records)) FROM chunks";
        Connection::open(store).unwrap().query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    let (small, large) = (size_of(200).await, size_of(2000).await);
    assert!(large < small * 12, "{small} bytes, then {large}");
}

#[test]
fn many_may_create_it_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let start = Barrier::new(8);
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                start.wait();
                SqliteJournal::open(folder.path().join("runs.db")).unwrap();
            });
        }
    });
    assert!(SqliteJournal::open(folder.path().join("runs.db")).is_ok());
}

#[test]
fn a_file_that_is_no_store_of_this_format_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("notes.txt"), "my notes, which are not a database at all").unwrap();
    Connection::open(path("other.db")).unwrap().execute_batch("CREATE TABLE mine (x)").unwrap();
    drop(SqliteJournal::open(path("newer.db")).unwrap());
    Connection::open(path("newer.db")).unwrap().execute_batch("PRAGMA user_version = 1000").unwrap();
    for (name, cause) in [
        ("notes.txt", "is damaged, or is no store"),
        ("other.db", "not a store of runs"),
        ("newer.db", "newer pae"),
    ] {
        let before = fs::read(path(name)).unwrap();
        let error = SqliteJournal::open(path(name)).unwrap_err();
        assert!(
            matches!(&error, JournalError::Unreadable(text) if text.contains(cause) && text.contains(name)),
            "{error}"
        );
        assert_eq!(fs::read(path(name)).unwrap(), before);
    }
    assert!(SqliteJournal::open(folder.path()).unwrap_err().to_string().contains("directory"));
}

#[tokio::test]
async fn a_damaged_run_is_refused_and_others_still_open() {
    for damage in [
        "UPDATE chunks SET records = CAST(replace(CAST(records AS TEXT), '\"n\":1', '\"n\":9') AS BLOB) WHERE place >> 32 = 1",
        "DELETE FROM chunks WHERE place = 1 << 32",
    ] {
        let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
        let store = folder.path().join("runs.db");
        let engine = engine(&world, &store);
        engine.run(two_payments()).await.unwrap();
        engine.run(two_payments().id("r2")).await.unwrap();
        Connection::open(&store).unwrap().execute_batch(damage).unwrap();
        let error = engine.resume(Resume::new("r1").allow("pay")).await.unwrap_err();
        assert!(matches!(error, Error::Journal(JournalError::Unreadable(_))), "{error}");
        assert!(world.log().is_empty());
        assert_eq!(engine.report("r2").await.unwrap().status, RunStatus::Waiting);
    }
}

#[tokio::test]
async fn a_store_that_stops_taking_records_lets_no_effect_go_unrecorded() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = folder.path().join("runs.db");
    let engine = engine(&world, &store);
    let outside = Connection::open(&store).unwrap();
    // The commit that would record the first payment's result, and the second's start, fails.
    let fault =
        "CREATE TRIGGER fault BEFORE INSERT ON chunks WHEN instr(CAST(NEW.records AS TEXT), 'finished')
                 BEGIN SELECT RAISE(FAIL, 'a scripted fault'); END";
    outside.execute_batch(fault).unwrap();
    let error = engine.run(two_payments().allow("pay")).await.unwrap_err();
    assert!(
        matches!(&error, Error::Interrupted { cause, .. } if cause.contains("a scripted fault")),
        "{error}"
    );
    assert_eq!(world.log(), ["pay 1"]);

    outside.execute_batch("DROP TRIGGER fault").unwrap();
    let report = engine.resume("r1").await.unwrap();
    assert_eq!(statuses(&report), "a in_doubt, b pending");
    engine.answer("r1", "q1", Answer::Done(json!({}))).await.unwrap();
    assert_eq!(engine.resume("r1").await.unwrap().status, RunStatus::Completed);
    assert_eq!(world.log(), ["pay 1", "pay 2"]);
}

#[tokio::test]
async fn a_locked_store_is_named_and_nothing_runs() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = folder.path().join("runs.db");
    let engine = engine(&world, &store);
    let outside = Connection::open(&store).unwrap();
    outside.execute_batch("BEGIN IMMEDIATE").unwrap();
    let error = engine.run(two_payments().allow("pay")).await.unwrap_err();
    assert!(error.to_string().contains("locked by another program"), "{error}");
    assert!(world.log().is_empty());
    drop(outside);
    assert_eq!(engine.run(two_payments().allow("pay")).await.unwrap().status, RunStatus::Completed);
}

#[tokio::test]
async fn deleting_a_large_run_frees_its_space_in_batches_beside_a_live_run() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = folder.path().join("runs.db");
    let size = |name: &str| fs::metadata(folder.path().join(name)).unwrap().len();
    engine(&world, &store).run(two_payments().id("old").allow("pay")).await.unwrap();
    let padding = "PRAGMA secure_delete = ON;
                   WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 1063)
                   INSERT INTO chunks SELECT (1 << 32) + i, 0, CAST(printf('%.1000000c', 'Z') AS BLOB) FROM n";
    Connection::open(&store).unwrap().execute_batch(padding).unwrap();
    assert!(size("runs.db") > 64_000_000);

    // Two stores on one file, as two processes would have.
    let (live, pruning) = (engine(&world, &store), engine(&world, &store));
    let payment = |n: usize| {
        StepDraft::new(format!("s{n}"), "pay", json!({"n": n}))
            .after(n.checked_sub(1).map(|m| format!("s{m}")))
    };
    let payments = Job::plan(PlanDraft::new((0..200).map(payment))).id("live").allow("pay");
    let (pruned, report) = tokio::join!(pruning.delete("old"), live.run(payments));
    pruned.unwrap();
    assert_eq!(report.unwrap().status, RunStatus::Completed);
    assert_eq!(live.report("live").await.unwrap().progress.completed, 200);
    // The log keeps the size of the most that it held, which was all of the run when that went in one transaction.
    assert!(size("runs.db-wal") < 32_000_000, "{}", size("runs.db-wal"));
    drop((live, pruning));
    assert!(size("runs.db") < 1_000_000, "{}", size("runs.db"));
    assert!(!fs::read(&store).unwrap().windows(8).any(|bytes| bytes == b"ZZZZZZZZ"));
}

#[tokio::test]
async fn a_deletion_that_fails_stops_no_run() {
    let (folder, world) = (tempfile::tempdir().unwrap(), World::default());
    let store = folder.path().join("runs.db");
    let engine = engine(&world, &store);
    engine.run(two_payments().id("old").allow("pay")).await.unwrap();
    let fault =
        "CREATE TRIGGER fault BEFORE DELETE ON chunks BEGIN SELECT RAISE(FAIL, 'a scripted fault'); END";
    Connection::open(&store).unwrap().execute_batch(fault).unwrap();
    let (deleted, report) = tokio::join!(engine.delete("old"), engine.run(two_payments().allow("pay")));
    assert!(deleted.unwrap_err().to_string().contains("a scripted fault"));
    assert_eq!(report.unwrap().status, RunStatus::Completed);
    assert_eq!(engine.report("old").await.unwrap().status, RunStatus::Completed);
}
