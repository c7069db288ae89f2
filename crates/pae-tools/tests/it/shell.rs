//! The `shell` tool, with the programs that every Unix has.

use pae_core::{
    Effect,
    ToolErrorKind::{Failed, Refused, Unknown, UnusableResult},
};
use serde_json::{Value, json};

use crate::kit::{self, Kit, all_gone, assert_refused, assert_says, eventually};

async fn shell(settings: &str) -> Kit {
    let config =
        format!("[shell]\nworkspace = 'ws'\nallow = ['sh', 'printf', 'env', 'cat', 'absent']\n{settings}");
    Kit::new(&[("ws/sub/a.txt", "a"), ("out/b.txt", "b")], &config).await
}

fn script(text: &str) -> Value {
    json!({"program": "sh", "args": ["-c", text]})
}

fn printing(text: &str, parse: &str) -> Value {
    json!({"program": "cat", "stdin": text, "parse": parse})
}

#[tokio::test]
async fn the_table_decides_which_tools_there_are() {
    let files = ["read_file", "list_files", "write_file", "edit_file"];
    assert_eq!(Kit::new(&[], "[shell]\nworkspace = '.'").await.names(), files);
    assert_eq!(Kit::new(&[], "[shell]\nallow = ['go']").await.names(), ["shell"]);
    let cases = [
        ("[shell]", "give a `workspace`"),
        ("[shell]\nworkspace = 'nope'", "nope, which cannot be opened"),
        ("[shell]\nallow = ['go']\nread = [['go list']]", "`read` holds [\"go list\"]"),
        ("[shell]\nallow = ['go']\nidempotent = [[]]", "`idempotent` holds []"),
        ("[shell]\nallow = ['go']\nenv = ['A=1']", "set_env"),
        ("[shell]\nalow = ['go']", "alow"),
    ];
    assert_refused(&[], &cases).await;
}

#[tokio::test]
async fn effects_follow_whole_words_of_a_prefix() {
    let config = "[shell]\nallow = ['go', 'ls']\nread = [['go', 'list'], ['ls']]\nidempotent = [['go', 'mod', 'tidy']]";
    let kit = Kit::new(&[], config).await;
    let effect =
        |program, args: &[&str]| kit.spec("shell").effect_of(&json!({"program": program, "args": args}));
    assert_eq!(effect("go", &["list", "-m"]), Effect::Read);
    assert_eq!(effect("ls", &[]), Effect::Read);
    assert_eq!(effect("go", &["mod", "tidy"]), Effect::Idempotent);
    for args in [&["mod"][..], &["listing"], &["run", "list"], &["mod tidy"]] {
        assert_eq!(effect("go", args), Effect::Write);
    }
    assert!(!kit.spec("shell").untrusted && kit.spec("shell").content_params.is_empty());
}

#[tokio::test]
async fn arguments_stay_text() {
    let kit = shell("").await;
    let result =
        kit.ok("shell", json!({"program": "printf", "args": ["%s|", "$HOME; `id`", "*", "a b"]})).await;
    assert_eq!(result, json!({"exit_code": 0, "stdout": "$HOME; `id`|*|a b|", "stderr": ""}));
    kit.fails("shell", json!({"program": "printf", "args": ["a\0b"]}), Refused, "cannot start").await;
}

#[tokio::test]
async fn only_allowed_names_run() {
    let kit = shell("set_env = { PATH = '.::/usr/bin:/bin' }").await;
    kit.ok("shell", script("printf '#!/bin/sh\\necho planted' > absent; chmod +x absent; cp absent sh"))
        .await;
    for program in ["./sh", "/bin/sh", "sub/../sh", "sh -c true", "SH", "ls"] {
        kit.fails("shell", json!({"program": program}), Refused, "not an allowed program").await;
    }
    kit.fails("shell", json!({"program": "absent"}), Refused, "was not found").await;
}

#[tokio::test]
async fn a_program_runs_in_a_folder_of_the_workspace() {
    let kit = shell("").await;
    let cat = |dir| json!({"program": "cat", "args": ["a.txt"], "dir": dir});
    assert_eq!(kit.ok("shell", cat("sub")).await["stdout"], "a");
    kit.fails("shell", cat("../out"), Refused, "outside the workspace").await;
    kit.fails("shell", cat("nope"), Refused, "does not exist").await;
}

#[tokio::test]
async fn the_environment_is_scrubbed_and_secrets_are_masked() {
    let variables = [("FLAGS", "-verbose"), ("API_TOKEN", "tok-12345678"), ("OTHER_KEY", "key-12345678")];
    if kit::reran_with(&variables).await {
        return;
    }
    let kit = shell("env = ['FLAGS', 'API_TOKEN', 'UNSET']\nset_env = { CI = '1' }").await;
    let seen = kit.ok("shell", json!({"program": "env"})).await["stdout"].to_string();
    for line in ["FLAGS=-verbose", "API_TOKEN=[redacted]", "CI=1", "PATH="] {
        assert_says(&seen, line);
    }
    assert!(!seen.contains("12345678") && !seen.contains("OTHER_KEY") && !seen.contains("CARGO_"), "{seen}");
    kit.fails("shell", script("echo bad $API_TOKEN >&2; exit 1"), Failed, "bad [redacted]").await;
    assert_eq!(kit.ok("shell", script("echo ${#API_TOKEN}")).await["stdout"], "12\n");
}

#[tokio::test]
async fn a_failure_shows_the_ends_of_both_streams() {
    let kit = shell("").await;
    let mut call = script("echo first >&2; yes filler | head -n 50000 >&2; echo last >&2; echo out; exit 3");
    let message = kit.fails("shell", call.clone(), Failed, "`sh` exited with code 3\nstderr:\nfirst\n").await;
    assert!(message.ends_with("last\nstdout:\nout") && message.len() < 4000, "{message}");
    call["ok_codes"] = json!([0, 3]);
    assert_eq!(kit.ok("shell", call).await["exit_code"], 3);
    kit.fails("shell", script("kill -9 $$"), Unknown, "was killed").await;
}

#[tokio::test]
async fn output_is_parsed_on_request() {
    let kit = shell("").await;
    for (text, parse, parsed) in [
        ("{\"a\": 1}\n", "json", json!({"a": 1})),
        ("{\"a\": 1}\n{\"a\": 2}", "json", json!([{"a": 1}, {"a": 2}])),
        ("{\"a\": 1}", "json_list", json!([{"a": 1}])),
        ("", "json_list", json!([])),
        ("a\r\n\n b\n", "lines", json!(["a", " b"])),
    ] {
        assert_eq!(kit.ok("shell", printing(text, parse)).await["stdout"], parsed);
    }
    kit.fails("shell", printing("{\"a\": ", "json"), UnusableResult, "not JSON").await;
    kit.fails("shell", printing("", "json"), UnusableResult, "no JSON").await;
}

#[tokio::test]
async fn long_output_is_cut_and_never_parsed() {
    let kit = shell("max_output_bytes = 30").await;
    let text = format!("start{}end", "\n".repeat(1 << 20));
    let result = kit.ok("shell", json!({"program": "cat", "stdin": text})).await;
    let stdout = result["stdout"].as_str().unwrap().replace('\n', "");
    assert_eq!(stdout, format!("start[… {} bytes left out …]end", text.len() - 30));
    kit.fails("shell", printing(&text, "lines"), UnusableResult, "max_output_bytes").await;
    kit.ok("shell", json!({"program": "env", "stdin": text})).await;
}

#[tokio::test]
async fn nothing_outlives_a_call() {
    let kit = shell("").await;
    let finished = kit.ok("shell", script("sleep 600 & echo $!")).await;
    all_gone(finished["stdout"].as_str().unwrap()).await;

    kit.abandon("shell", script("trap '' TERM; sleep 600 & echo $$ $! > pids; wait"), "ws/pids").await;
    all_gone(&kit.read("ws/pids")).await;
}

#[tokio::test]
async fn nothing_outlives_a_killed_owner() {
    if let Some(workspace) = kit::role() {
        let kit = Kit::new(&[], &format!("[shell]\nworkspace = '{workspace}'\nallow = ['sh']")).await;
        kit.ok("shell", script("trap '' TERM HUP; sleep 600 & echo $$ $! > pids; wait")).await;
    }
    let kit = Kit::with_files(&[]);
    let mut owner = kit::copy_of_this_test(kit.path("").to_str().unwrap());
    let mut owner = owner.env("TMPDIR", kit.path("")).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("the program to start", || !kit.read("pids").is_empty()).await;
    owner.kill().await.unwrap();
    all_gone(&kit.read("pids")).await;
}

/// Where the kernel lacks a rule, the tests below check that this is said instead.
async fn is_confined(kit: &Kit) -> bool {
    kit.ok("shell", script("true")).await;
    let is_confined = kit.warnings().is_empty();
    if !is_confined {
        assert_says(&kit.warnings(), "Landlock");
        assert_refused(&[], &[("[shell]\nallow = ['sh']\nrequire_sandbox = true", "Landlock")]).await;
    }
    is_confined
}

#[tokio::test]
async fn writes_stay_in_the_workspace_and_the_writable_folders() {
    let kit = shell("writable = ['cache/new']").await;
    if !is_confined(&kit).await {
        return;
    }
    let allowed =
        "echo 1 > x && mv x sub/x && echo 2 > ../cache/new/y && echo 3 > $TMPDIR/z && echo 4 > /dev/null";
    let result =
        kit.ok("shell", script(&format!("{allowed} && cat ../out/b.txt >&2 && printf $TMPDIR"))).await;
    assert_eq!(result["stderr"], "b");
    assert!(!std::path::Path::new(result["stdout"].as_str().unwrap()).exists());

    for denied in
        [": > ../out/b.txt", "rm ../out/b.txt", "mkdir ../out/c", "ln -s ../out o && echo x > o/b.txt"]
    {
        kit.fails("shell", script(denied), Failed, "`writable` in [shell]").await;
    }
    assert_eq!(kit.read("out/b.txt"), "b");
    kit.write("out/c.txt", "this process is not confined");
}

#[tokio::test]
async fn tcp_is_off_unless_it_is_switched_on() {
    if let Some(address) = kit::role() {
        std::net::TcpStream::connect(address).unwrap();
        return;
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let line = kit::test_command(&kit::this_test());
    let (role, address) = (kit::ROLE, listener.local_addr().unwrap());
    let config = format!("[shell]\nallow = ['sh', '{}']\nset_env = {{ {role} = '{address}' }}", line[0]);
    let connect = json!({"program": line[0], "args": line[1..]});

    let online = Kit::new(&[], &format!("{config}\nnetwork = true")).await;
    assert_says(&online.ok("shell", connect.clone()).await.to_string(), "1 passed");
    let offline = Kit::new(&[], &config).await;
    if is_confined(&offline).await {
        offline.fails("shell", connect, Failed, "`network = true`").await;
    }
}

mod real {
    use super::*;

    /// The documented configuration, with a home folder that Go has never seen.
    #[tokio::test]
    #[ignore = "needs `go` on PATH"]
    async fn go_works_in_the_sandbox() {
        let home = tempfile::tempdir().unwrap();
        if kit::reran_with(&[("HOME", home.path().to_str().unwrap())]).await {
            return;
        }
        let files = [
            ("ws/go.mod", "module app\n\ngo 1.21\n\nreplace example.com/dep => ./dep\n"),
            (
                "ws/main.go",
                "package main\n\nimport \"example.com/dep\"\n\nfunc main() { println(dep.Old()) }\n",
            ),
            (
                "ws/main_test.go",
                "package main\n\nimport \"testing\"\n\nfunc TestMain_(t *testing.T) { t.TempDir(); main() }\n",
            ),
            ("ws/dep/go.mod", "module example.com/dep\n\ngo 1.21\n"),
            ("ws/dep/dep.go", "package dep\n\nfunc New() int { return 1 }\n"),
        ];
        let config =
            "[shell]\nworkspace = 'ws'\nallow = ['go']\nwritable = ['~/.cache/go-build']\nenv = ['GOFLAGS']";
        let kit = Kit::new(&files, config).await;
        let go = |line: &str| json!({"program": "go", "args": line.split(' ').collect::<Vec<_>>()});

        kit.ok("shell", go("mod edit -go=1.23 -require=example.com/dep@v0.0.0")).await;
        kit.ok("shell", go("mod tidy")).await;
        let mut list = go("list -m -json all");
        list["parse"] = json!("json_list");
        let modules = &kit.ok("shell", list).await["stdout"];
        assert_eq!([&modules[0]["GoVersion"], &modules[1]["Path"]], ["1.23", "example.com/dep"]);

        kit.fails("shell", go("build ./..."), Failed, "undefined: dep.Old").await;
        kit.ok("edit_file", json!({"path": "main.go", "old_text": "dep.Old", "new_text": "dep.New"})).await;
        kit.ok("shell", go("build ./...")).await;
        assert_says(kit.ok("shell", go("test ./...")).await["stdout"].as_str().unwrap(), "ok");
    }
}
