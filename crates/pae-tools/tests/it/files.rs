//! The file tools.

use pae_core::{
    Effect,
    ToolErrorKind::{Failed, Refused},
};
use serde_json::{Value, json};

use crate::kit::Kit;

async fn workspace(files: &[(&str, &str)]) -> Kit {
    let mut kit = Kit::with_files(files);
    std::fs::create_dir_all(kit.path("ws")).unwrap();
    kit.tools = pae_tools::files::FilesConfig::new("ws").tools(&kit.path("")).unwrap();
    kit
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_text": old, "new_text": new})
}

#[tokio::test]
async fn only_content_may_be_untrusted() {
    let kit = workspace(&[]).await;
    let rules =
        |name| (kit.spec(name).effect, kit.spec(name).content_params.join(" "), kit.spec(name).untrusted);
    assert_eq!(rules("read_file"), (Effect::Read, String::new(), false));
    assert_eq!(rules("list_files"), (Effect::Read, String::new(), false));
    assert_eq!(rules("write_file"), (Effect::Idempotent, "content".into(), false));
    assert_eq!(rules("edit_file"), (Effect::Write, "old_text new_text".into(), false));
}

#[tokio::test]
async fn listed_files_can_be_read() {
    let kit = workspace(&[
        ("ws/posts/b.MD", "\u{feff}one\ntwo\nthree"),
        ("ws/posts/a.md", "杭州"),
        ("ws/posts/logo.png", ""),
        ("ws/posts/.draft.md", ""),
        ("ws/posts/old/c.md", "c"),
    ])
    .await;
    let listing = kit.ok("list_files", json!({"path": "./posts/", "suffix": "*.md"})).await;
    let files = json!([{"path": "posts/a.md", "bytes": 6}, {"path": "posts/b.MD", "bytes": 16}]);
    assert_eq!(listing, json!({"files": files, "folders": ["posts/old"]}));
    let everything = kit.ok("list_files", json!({"recursive": true, "hidden": true})).await;
    assert_eq!(everything["files"].as_array().unwrap().len(), 5);

    let whole = kit.ok("read_file", json!({"path": "posts/b.MD"})).await;
    assert_eq!(whole, json!({"path": "posts/b.MD", "content": "one\ntwo\nthree", "lines": 3}));
    let part = kit.ok("read_file", json!({"path": "posts/b.MD", "start_line": 2, "max_lines": 1})).await;
    assert_eq!(part["content"], "two\n");
    assert_eq!(kit.ok("read_file", json!({"path": kit.path("ws/posts/a.md")})).await["content"], "杭州");
}

#[tokio::test]
async fn what_cannot_be_read_is_explained() {
    let kit = workspace(&[("ws/sub/a", "")]).await;
    kit.write("ws/latin.txt", b"caf\xe9");
    std::fs::File::create(kit.path("ws/huge")).unwrap().set_len(17 << 20).unwrap();
    for (path, says) in [
        ("nope", "does not exist"),
        ("sub", "a folder"),
        ("", "a folder"),
        ("latin.txt", "UTF-8"),
        ("huge", "16 MiB"),
    ] {
        kit.fails("read_file", json!({"path": path}), Failed, says).await;
    }
    for (path, says) in [("sub", "a folder"), ("new/", "no file name"), ("", "no file name")] {
        kit.fails("write_file", json!({"path": path, "content": ""}), Failed, says).await;
    }
    kit.fails("list_files", json!({"path": "nope"}), Failed, "does not exist").await;
}

#[tokio::test]
async fn an_edit_changes_one_certain_place() {
    let text = "func a() {\n\treturn 1\n}\nfunc b() {\n\treturn 1\n}\n// ===\n";
    let kit = workspace(&[("ws/m.go", text)]).await;
    for (old, says) in [
        ("return 2", "does not occur"),
        ("func b() {\n    return 1", "line 4 is \"func b() {\""),
        ("return 1", "first on line 2 and last on line 5"),
        ("==", "more than once"),
        ("", "is empty"),
    ] {
        kit.fails("edit_file", edit("m.go", old, "x"), Refused, says).await;
    }
    assert_eq!(kit.read("ws/m.go"), text);

    kit.ok("edit_file", edit("m.go", "func b", "func $1")).await;
    let all = json!({"path": "m.go", "old_text": "return 1", "new_text": "return 2", "all": true});
    assert_eq!(kit.ok("edit_file", all).await["replacements"], 2);
    assert_eq!(kit.read("ws/m.go"), text.replace("return 1", "return 2").replace("func b", "func $1"));
}

#[tokio::test]
async fn an_edit_keeps_line_endings_and_the_byte_order_mark() {
    let kit = workspace(&[("ws/a.txt", "\u{feff}a\r\nb\r\nc\r\n")]).await;
    kit.ok("edit_file", edit("a.txt", "a\nb", "a\nx\ny")).await;
    assert_eq!(kit.read("ws/a.txt"), "\u{feff}a\r\nx\r\ny\r\nc\r\n");
}

#[tokio::test]
async fn parallel_edits_of_one_file_all_count() {
    let lines = |word: &str| (0..20).map(|n| format!("<{word} {n}>")).collect::<Vec<_>>();
    let kit = workspace(&[("ws/a", &lines("old").concat())]).await;
    let edits = lines("old")
        .into_iter()
        .zip(lines("new"))
        .map(|(old, new)| kit.ok("edit_file", edit("a", &old, &new)));
    futures::future::join_all(edits).await;
    assert_eq!(kit.read("ws/a"), lines("new").concat());
}

#[cfg(unix)]
mod unix {
    use std::{
        fs,
        os::unix::fs::{PermissionsExt, symlink},
    };

    use super::*;

    #[tokio::test]
    async fn nothing_outside_the_workspace_is_reached() {
        let kit = workspace(&[("out/secret", "s"), ("ws-2/secret", "s"), ("ws/sub/a", "")]).await;
        symlink("../out", kit.path("ws/up")).unwrap();
        symlink(kit.path("out/secret"), kit.path("ws/absolute")).unwrap();
        symlink("../out/new", kit.path("ws/dangling")).unwrap();
        let absolute = |path| kit.path(path).to_str().unwrap().to_owned();
        let paths =
            ["../out/secret", "sub/../../out/secret", "up/secret", "up/new/file", "absolute", "dangling"];
        for path in paths
            .map(String::from)
            .into_iter()
            .chain(["out/secret", "ws-2/secret", "ws/../out/x"].map(absolute))
        {
            kit.fails("read_file", json!({"path": path}), Failed, "outside the workspace").await;
            kit.fails("list_files", json!({"path": path}), Failed, "outside the workspace").await;
            kit.fails("write_file", json!({"path": path, "content": "x"}), Failed, "outside the workspace")
                .await;
            kit.fails("edit_file", edit(&path, "s", "x"), Refused, "outside the workspace").await;
        }
        kit.fails("write_file", json!({"path": "new/../../out/x", "content": "x"}), Failed, "outside").await;
        assert_eq!(fs::read_dir(kit.path("out")).unwrap().count(), 1);
        assert_eq!(kit.read("out/secret"), "s");
        let listing = kit.ok("list_files", json!({"recursive": true})).await;
        assert_eq!(listing["files"], json!([{"path": "sub/a", "bytes": 0}]));
    }

    #[tokio::test]
    async fn a_write_replaces_the_file_whole_and_keeps_its_mode_and_links() {
        let kit = workspace(&[("ws/bin/run", "old"), ("ws/frozen", "old")]).await;
        let set_mode =
            |path, mode| fs::set_permissions(kit.path(path), PermissionsExt::from_mode(mode)).unwrap();
        set_mode("ws/bin/run", 0o750);
        set_mode("ws/frozen", 0o444);
        symlink("bin/run", kit.path("ws/link")).unwrap();
        symlink("..", kit.path("ws/bin/loop")).unwrap();
        let reader = fs::File::open(kit.path("ws/bin/run")).unwrap();

        kit.ok("write_file", json!({"path": "link", "content": "new"})).await;
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert_eq!(kit.read("ws/bin/run"), "new");
        assert_eq!(fs::metadata(kit.path("ws/bin/run")).unwrap().permissions().mode() & 0o777, 0o750);
        assert!(kit.path("ws/link").is_symlink());
        kit.fails("write_file", json!({"path": "frozen", "content": "x"}), Failed, "read-only").await;

        kit.ok("write_file", json!({"path": "out/2026/report.md", "content": "r"})).await;
        let listing = kit.ok("list_files", json!({"recursive": true, "hidden": true})).await;
        let paths: Vec<_> = listing["files"].as_array().unwrap().iter().map(|file| &file["path"]).collect();
        assert_eq!(paths, ["bin/run", "frozen", "link", "out/2026/report.md"]);
    }

    #[tokio::test]
    async fn a_named_pipe_is_refused_instead_of_waited_for() {
        let kit = workspace(&[]).await;
        assert!(std::process::Command::new("mkfifo").arg(kit.path("ws/pipe")).status().unwrap().success());
        kit.fails("read_file", json!({"path": "pipe"}), Failed, "not a regular file").await;
    }
}
