//! The web console. The tests themselves are JavaScript, in `tests/console`.

mod real {
    use std::process::Command;

    #[test]
    #[ignore = "needs node, playwright and chromium: run .ci/console.sh"]
    fn the_console_works_in_chromium() {
        let mut node = Command::new("node");
        node.args([
            "--test-reporter=spec",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console/console.test.cjs"),
        ]);
        let status = node.env("PAE_BIN", env!("CARGO_BIN_EXE_pae")).status().expect("`node` is on PATH");
        assert!(status.success());
    }
}
