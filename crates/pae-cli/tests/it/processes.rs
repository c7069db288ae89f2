//! Signals and owners.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Background, Sandbox, step, wait_until};

/// A run whose one `write` goes on until the file `work/go` exists.
fn held_in_a_write() -> (Sandbox, Background) {
    let sandbox = Sandbox::with_config("[shell]\nworkspace = \"work\"\nallow = [\"sh\"]");
    sandbox.write("work/hold.sh", "echo $$ >> calls\nwhile [ ! -e go ]; do sleep 0.05; done\n");
    sandbox.plan(json!({
        "steps": [{"id": "w", "tool": "shell", "params": {"program": "sh", "args": ["hold.sh"]}}],
        "output": "${w.result.stdout}",
    }));
    let owner = sandbox.spawn("run --plan plan.json --run-id r --allow shell --json");
    wait_until("the write has begun", || {
        sandbox.path("work/calls").metadata().is_ok_and(|file| file.len() > 0)
    });
    (sandbox, owner)
}

#[test]
fn a_signal_cancels_the_run_and_stops_its_children() {
    for signal in [Signal::INT, Signal::TERM] {
        let (sandbox, owner) = held_in_a_write();
        owner.signal(signal);
        let report = owner.finish().exits(130).says(&["pae settle r q1 --retry", "pae resume r"]).json();
        assert_eq!(
            (&report["status"], &step(&report, "w")["status"]),
            (&json!("cancelled"), &json!("in_doubt"))
        );
        let child = sandbox.read("work/calls").trim().to_owned();
        // Where there is no /proc this holds at once. A zombie has no command line.
        let command_line = format!("/proc/{child}/cmdline");
        wait_until("the child is gone", || std::fs::read(&command_line).unwrap_or_default().is_empty());

        sandbox.write("work/go", "");
        sandbox.pae("settle r q1 --retry").exits(0);
        sandbox.pae("resume r").exits(0);
        assert_eq!(sandbox.read("work/calls").lines().count(), 2);
    }
}

#[test]
fn a_run_has_one_owner_and_a_killed_write_is_not_repeated() {
    let done = r#"--done '{"exit_code": 0, "stdout": "sent", "stderr": ""}'"#;
    for (settlement, code, answer) in [(done, 0, "sent\n"), ("--failed", 1, "")] {
        let (sandbox, owner) = held_in_a_write();
        sandbox.pae("resume r").exits(2).says(&["owned"]);
        sandbox.pae("delete r").exits(2).says(&["owned"]);
        drop(owner);
        sandbox.write("work/go", "");
        assert!(sandbox.pae("runs").stdout.contains("interrupted"));
        sandbox.pae("resume r").exits(4).says(&["q1: in_doubt"]);
        sandbox.pae(&format!("settle r q1 {settlement}")).exits(0);
        sandbox.pae("resume r").exits(code).prints(answer);
        assert_eq!(sandbox.read("work/calls").lines().count(), 1);
    }
}

#[test]
fn a_store_that_fills_up_in_mid_run_says_how_to_resume() {
    let sandbox = Sandbox::new();
    let noise: String = std::iter::repeat_with({
        let mut random = fastrand::Rng::with_seed(1);
        move || random.alphanumeric()
    })
    .take(2 << 20)
    .collect();
    sandbox.plan(json!([{"id": "read", "tool": "read_file", "params": {"path": "big.txt"}}]));
    sandbox.write("work/big.txt", noise);
    sandbox.write("pae.toml", "[shell]\nworkspace = \"work\"");
    // A limit on the size of files stands in for a full disk.
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 1000; exec \"$0\" run --plan plan.json --run-id r"]);
    limited.arg(env!("CARGO_BIN_EXE_pae")).current_dir(sandbox.path(""));
    limited.env_clear().env("PAE_DATA_DIR", sandbox.path("data"));
    crate::support::Ran::of(&mut limited).exits(1).says(&["interrupted", "pae resume r"]);
    sandbox.pae("resume r").exits(0);
}
