//! On a pseudo-terminal: the live view, and requests asked in place.

use std::{
    fs::File,
    io::{Read, Write},
    sync::{Arc, Mutex},
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
};
use serde_json::json;

use crate::{
    requests::payments,
    support::{Background, Sandbox, TEMPLATE_WRITES, step, wait_until},
};

struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    /// Starts `pae` with its input and its standard error on a new terminal.
    fn start(sandbox: &Sandbox, line: &str, variables: &[(&str, &str)]) -> (Self, Background) {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let mut command = sandbox.command(line);
        command.env("TERM", "xterm").envs(variables.iter().copied());
        let process = Background::of(command.stdin(slave.try_clone().unwrap()).stderr(slave));

        let terminal = Self { keyboard: master.into(), screen: Arc::default() };
        let (mut output, screen) = (terminal.keyboard.try_clone().unwrap(), terminal.screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                screen.lock().unwrap().extend(&buffer[..length]);
            }
        });
        (terminal, process)
    }

    fn written(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits until `text` has been written, then types `keys`.
    #[track_caller]
    fn on(&mut self, text: &str, keys: &str) {
        wait_until(&format!("{text:?} is shown"), || self.written().contains(text));
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}

fn asked_for_two_payments() -> (Sandbox, Terminal, Background) {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    let (mut terminal, process) =
        Terminal::start(sandbox.plan(payments()), "run --plan plan.json --run-id r", &[]);
    terminal.on("Approve?", "");
    (sandbox, terminal, process)
}

#[test]
fn requests_are_asked_in_place() {
    let (sandbox, mut terminal, process) = asked_for_two_payments();
    terminal.on("q1: approval", "\n");
    terminal.on("Type y or n.", "y\n");
    terminal.on("q2: approval", "n\n");
    process.finish().exits(3);
    let report = sandbox.report("r");
    assert_eq!(
        (&step(&report, "pay[0]")["status"], &step(&report, "pay[1]")["status"]),
        (&json!("completed"), &json!("failed"))
    );
}

#[test]
fn many_approvals_are_asked_as_one_table() {
    let sandbox = Sandbox::with_config(TEMPLATE_WRITES);
    let mut plan = payments();
    plan[0]["for_each"] = json!([5, 50, 500, 5000]);
    sandbox.plan(plan).pae("run --plan plan.json --run-id r").exits(4);
    let (mut terminal, process) = Terminal::start(&sandbox, "resume r", &[]);
    terminal.on("Approve these 4?", "each\n");
    terminal.on("q1: approval", "n\n");
    terminal.on("q2: approval", "\u{4}");
    process.finish().exits(4);

    let (mut terminal, process) = Terminal::start(&sandbox, "resume r", &[]);
    terminal.on("Approve these 3?", "y\n");
    terminal.on("Type all, none or each.", "all\n");
    process.finish().exits(3);
    assert!(terminal.written().contains("data.amount"));
    assert_eq!(sandbox.report("r")["progress"]["completed"], 3);
}

#[test]
fn a_yes_begun_for_one_request_never_answers_the_next() {
    let (sandbox, mut terminal, process) = asked_for_two_payments();
    terminal.on("q1: approval", "y");
    sandbox.wait_for_step("r", "pay[1]", "waiting");
    sandbox.pae("approve r q1").exits(0);
    terminal.on("Press Enter", "\n");
    terminal.on("q2: approval", "");
    sandbox.pae("deny r q2").exits(0);
    process.finish().exits(3);
}

#[test]
fn the_end_of_input_leaves_the_run_waiting_and_a_resume_asks_again() {
    let (sandbox, mut terminal, process) = asked_for_two_payments();
    terminal.on("q1: approval", "\u{4}");
    process.finish().exits(4);
    assert_eq!(sandbox.report("r")["status"], "waiting");

    let (mut terminal, process) = Terminal::start(&sandbox, "resume r", &[]);
    terminal.on("q1: approval", "y\n");
    terminal.on("q2: approval", "y\n");
    process.finish().exits(0);
}

#[test]
fn the_board_lines_up_chinese_and_honours_no_color() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!([
        {"id": "查客户", "tool": "sleep", "params": {"ms": 0}},
        {"id": "news", "tool": "sleep", "params": {"ms": 0}},
        {"id": "brief", "tool": "template", "depends_on": ["news"],
         "params": {"template": "\u{202e}\u{1b}]0;x\u{7}", "data": {"who": "${查客户.result}"}}},
    ]));
    let drawn = |variables| {
        let (mut terminal, process) = Terminal::start(&sandbox, "run --plan plan.json", variables);
        process.finish().exits(0);
        terminal.on("completed: 3/3 done", "");
        terminal.written()
    };
    assert!(drawn(&[]).contains("\u{1b}[32m"));
    let plain = drawn(&[("NO_COLOR", "1")]);
    for row in ["1 ┌  ✓ 查客户  sleep", "  └  ✓ news    sleep", "2 ─  ✓ brief   template", "← 查客户, news"]
    {
        assert!(plain.contains(row), "no {row:?} in:\n{plain}");
    }
    assert!(!plain.contains("\u{1b}[32m") && !plain.contains(['\u{202e}', '\u{7}']), "{plain:?}");
}
