//! The imported database and the notes, across starts.

use std::{fs, path::PathBuf};

use pae_core::{Context, PlanDraft};
use pae_exec::Engine;
use pae_tools::ToolsConfig;
use serde_json::{Value, json};

use super::{CUSTOMERS, ORDERS, TWO_FILES, column};
use crate::kit::{Kit, assert_says};

async fn kit() -> Kit {
    Kit::new(&[("c.csv", CUSTOMERS), ("o.csv", ORDERS)], TWO_FILES).await
}

fn stored(kit: &Kit, prefix: &str) -> PathBuf {
    let paths = fs::read_dir(kit.path("data/crm")).unwrap().map(|entry| entry.unwrap().path());
    let wanted = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(prefix);
    paths.filter(wanted).find(|path| path.extension().unwrap() == "db").unwrap()
}

async fn revenue(kit: &Kit) -> f64 {
    kit.ok("crm_revenue", json!({})).await["revenue"].as_f64().unwrap()
}

#[tokio::test]
async fn an_export_is_imported_again_only_when_it_changes() {
    let mut kit = kit().await;
    // A change to the import itself shows whether it is used again.
    rusqlite::Connection::open(stored(&kit, "import"))
        .unwrap()
        .execute("UPDATE orders SET total = 1", [])
        .unwrap();
    kit.load(TWO_FILES).await.unwrap();
    assert_eq!(revenue(&kit).await, 5.0);

    kit.tools.clear();
    kit.write("o.csv", ORDERS.replace("100.00", "1200.00"));
    kit.load(TWO_FILES).await.unwrap();
    assert_eq!(revenue(&kit).await, 2534.79);
    assert_says(&kit.load(&format!("{TWO_FILES}decimal = ','")).await.unwrap_err(), "not an amount");
}

#[tokio::test]
async fn a_broken_import_is_never_used() {
    let mut kit = kit().await;
    kit.tools.clear();
    let path = stored(&kit, "import");
    let whole = fs::read(&path).unwrap();
    fs::write(path.with_extension("part"), &whole).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    kit.load(TWO_FILES).await.unwrap();
    assert_eq!(revenue(&kit).await, 1434.79);

    kit.write("o.csv", format!("{ORDERS}f,1,2025-01-01,oops,x\n"));
    for _ in 0..2 {
        assert_says(&kit.load(TWO_FILES).await.unwrap_err(), "`oops`");
    }
}

#[tokio::test]
async fn starts_at_the_same_time_share_the_import_and_the_notes() {
    let mut kit = Kit::with_files(&[("c.csv", CUSTOMERS), ("o.csv", ORDERS)]);
    let config: ToolsConfig = toml::from_str(TWO_FILES).unwrap();
    let start = async |n: usize| {
        let tools = config.tools(&kit.path(""), &kit.path("data")).await.unwrap();
        let add = tools.iter().find(|tool| tool.spec().name == "crm_add_note").unwrap();
        let context = Context::default().with_idempotency_key(format!("key {}", n / 2));
        add.call(json!({"customer_id": 1, "text": "hello"}), context).await.unwrap()["note_id"].take()
    };
    let ids = futures::future::join_all((0..6).map(start)).await;
    assert!(ids.chunks(2).all(|same_key| same_key[0] == same_key[1]), "{ids:?}");
    kit.load(TWO_FILES).await.unwrap();
    assert_eq!(kit.ok("crm_notes", json!({"customer_id": 1})).await["note_count"], 3);
}

#[tokio::test]
async fn notes_outlast_an_import_and_stay_with_their_customers() {
    let mut kit = kit().await;
    let text = "Robert'); DROP TABLE notes; -- 周五";
    kit.ok("crm_add_note", json!({"customer_id": 2, "text": text})).await;
    kit.tools.clear();
    kit.write("c.csv", "id,name\n2,Ann Bell-Ortiz\n");
    kit.load("[crm]\ncustomers = './c.csv'").await.unwrap();
    assert_eq!(column(&kit.ok("crm_notes", json!({"customer_id": 2})).await["notes"], "text"), json!([text]));

    #[cfg(unix)]
    for path in [stored(&kit, "notes"), stored(&kit, "import"), kit.path("data/crm")] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0);
    }

    kit.write("other.csv", CUSTOMERS);
    kit.load("[crm]\ncustomers = 'other.csv'").await.unwrap();
    assert_eq!(kit.ok("crm_notes", json!({"customer_id": 2})).await["note_count"], 0);
}

#[tokio::test]
async fn notes_of_format_1_open_and_newer_ones_are_left_alone() {
    let config = "[crm]\ncustomers = 'c.csv'\nnotes = 'notes.db'";
    let mut kit = Kit::with_files(&[("c.csv", "id,name\nC01,Ada\nC04,王晓岚\n")]);
    kit.write("notes.db", include_bytes!("../../fixtures/notes-format-1.db"));
    kit.load(config).await.unwrap();
    kit.ok("crm_add_note", json!({"customer_id": "C04", "text": "new"})).await;
    let notes = kit.ok("crm_notes", json!({"customer_id": "C04"})).await;
    assert_eq!(column(&notes["notes"], "text"), json!(["周五回访\nSecond line", "new"]));

    rusqlite::Connection::open(kit.path("notes.db")).unwrap().pragma_update(None, "user_version", 3).unwrap();
    let newer = fs::read(kit.path("notes.db")).unwrap();
    assert!(kit.call("crm_add_note", json!({"customer_id": "C01", "text": "x"})).await.is_err());
    assert_says(&kit.load(config).await.unwrap_err(), "in format 3");
    assert_eq!(fs::read(kit.path("notes.db")).unwrap(), newer);
}

#[tokio::test]
async fn new_notes_belong_to_their_scope_and_those_of_format_1_to_all() {
    let mut kit = Kit::with_files(&[("c.csv", "id,name\nC04,王晓岚\n")]);
    let old = include_bytes!("../../fixtures/notes-format-1.db");
    kit.write("notes.db", old);
    kit.load("[crm]\ncustomers = 'c.csv'\nnotes = 'notes.db'").await.unwrap();
    let engine = Engine::builder().tools(kit.tools.clone()).allow("crm_add_note").build().unwrap();
    let call = async |scope: &str, tool: &str, params: Value| {
        let plan = json!({"steps": [{"id": "a", "tool": tool, "params": params}], "output": "${a.result}"});
        let report = engine.scoped(scope).run(PlanDraft::from_value(plan).unwrap()).await.unwrap();
        serde_json::to_value(report).unwrap()["steps"][0]["result"].take()
    };
    let texts =
        async |scope| column(&call(scope, "crm_notes", json!({"customer_id": "C04"})).await["notes"], "text");
    let first = "周五回访\nSecond line";
    assert_eq!(texts("acme").await, json!([first]));
    assert_eq!(fs::read(kit.path("notes.db")).unwrap(), old, "reading migrates nothing");

    for scope in ["acme", ""] {
        call(scope, "crm_add_note", json!({"customer_id": "C04", "text": format!("for [{scope}]")})).await;
    }
    assert_eq!(texts("acme").await, json!([first, "for [acme]"]));
    assert_eq!(texts("").await, json!([first, "for []"]));
    assert_eq!(texts("other").await, json!([first]));
}

#[tokio::test]
async fn the_default_name_of_the_notes_never_changes() {
    use sha2::{Digest, Sha256};

    let kit = kit().await;
    kit.ok("crm_add_note", json!({"customer_id": 1, "text": "x"})).await;
    let hash = Sha256::digest(kit.path("c.csv").canonicalize().unwrap().to_str().unwrap());
    let hex: String = hash[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(stored(&kit, "notes"), kit.path(&format!("data/crm/notes-{hex}.db")));
}
