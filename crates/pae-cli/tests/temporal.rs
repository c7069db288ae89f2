//! `pae worker` and `--temporal` through the binary, against the server at `PAE_TEMPORAL`.

mod real {
    use std::{path::Path, process::Stdio, time::Duration};

    use serde_json::{Value, json};
    use tokio::process::Command;

    fn pae(folder: &Path, args: &str) -> Command {
        let address =
            std::env::var("PAE_TEMPORAL").expect("PAE_TEMPORAL must be a Temporal server's address");
        let mut command = Command::new(env!("CARGO_BIN_EXE_pae"));
        command.args(args.split(' ')).args(["--temporal", &address, "--json", "--scope"]);
        command.arg(folder.file_name().unwrap()).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
        command.env("PAE_DATA_DIR", folder).env_remove("PAE_MODEL");
        command
    }

    async fn expect(code: i32, folder: &Path, args: &str) -> Value {
        let output = tokio::time::timeout(Duration::from_secs(120), pae(folder, args).output());
        let output = output.await.unwrap().unwrap();
        assert_eq!(output.status.code(), Some(code), "{args}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[tokio::test]
    #[ignore = "needs a Temporal server"]
    async fn a_run_waits_is_answered_and_ends_on_two_workers() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let queue = folder.file_name().unwrap().to_str().unwrap();
        let config = format!(
            "[temporal]\ntask_queue = '{queue}'\nroutes = {{ sleep = '{queue}-side' }}\n[tools.sleep]\neffect = 'write'"
        );
        let plan = json!({
            "steps": [
                {"id": "nap", "tool": "sleep", "params": {"ms": 1}},
                {"id": "who", "tool": "ask_user", "params": {"question": "Who?"}},
            ],
            "output": "${input.greeting}, ${who.result}",
        });
        std::fs::write(folder.join("pae.toml"), config).unwrap();
        std::fs::write(folder.join("plan.json"), plan.to_string()).unwrap();
        std::fs::write(folder.join("bad.json"), r#"[{"id": "a", "tool": "slep"}]"#).unwrap();
        let _workers = ["worker".to_owned(), format!("worker --task-queue {queue}-side")]
            .map(|args| pae(folder, &args).spawn().unwrap());

        assert_eq!(expect(2, folder, "run --plan bad.json --run-id r1").await["problems"][0]["step"], "a");
        let run = "run --plan plan.json --run-id r1 --input greeting=Hello";
        let waiting = expect(4, folder, run).await;
        expect(2, folder, run).await;
        let requests = waiting["requests"].as_array().unwrap();
        let question = requests.iter().find(|request| request["kind"] == "question").unwrap();
        let answer = format!("answer r1 {} Ada", question["id"].as_str().unwrap());
        expect(0, folder, &answer).await;
        expect(2, folder, &answer).await;
        assert_eq!(expect(0, folder, "show r1").await["requests"][0]["step"], "nap");
        assert_eq!(expect(0, folder, "resume r1 --allow sleep").await["answer"], "Hello, Ada");
        expect(2, folder, "show r2").await;
        expect(4, folder, "run --plan plan.json --run-id r3 --input greeting=Hi").await;
        assert_eq!(expect(0, folder, "cancel r3").await["status"], "cancelled");
        assert_eq!(expect(0, folder, "runs --status completed").await[0]["run_id"], "r1");
        expect(2, folder, "delete r1").await;
    }
}
