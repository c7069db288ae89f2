//! Kills the real process at seeded moments, and checks its store against a ledger that the writes keep outside it.
//!
//! `PAE_KILLS` sets how many kills must land in mid-run, and `PAE_SEED` the seed.

use std::{
    collections::{HashMap, HashSet},
    fs::OpenOptions,
    io::Write,
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, step, wait_until};

const CONFIG: &str = r#"
[shell]
workspace = "work"
allow = ["sh"]
env = ["EPOCH"]
[tools.shell]
untrusted = false
"#;
/// The effect lies between two pauses, so that a kill can come before it or after it.
const WRITE: &str = r#"
echo "$EPOCH called $1" >> ledger
while [ -e hold ]; do sleep 0.01; done
sleep "$3"
echo "$EPOCH wrote $1 $1($2)" >> ledger
sleep "$4"
printf %s "$1($2)"
"#;
const RUN: &str = "run --plan plan.json --run-id r --allow shell --concurrency 4 --quiet";
const RESUME: &str = "resume r --quiet";

#[test]
fn no_kill_repeats_or_loses_a_write() {
    kill_runs(|world| world);
}

pub(crate) fn kill_runs(prepare: impl Fn(World) -> World) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (wanted, seed) = (setting("PAE_KILLS", 15), setting("PAE_SEED", 3));
    let (mut random, mut tally) = (fastrand::Rng::with_seed(seed), Tally::default());
    while tally.mid_run < wanted {
        let mut world = prepare(World::new(&mut random));
        while tally.mid_run < wanted && world.kill_once(&mut random, &mut tally) {}
        world.finish(&mut tally);
    }
    println!("seed {seed}: {tally:?}");
    assert!(tally.left_doubt > 0 && tally.in_resumes > 0, "the kills missed what they are to test");
}

/// A limit on the size of files stands in for a full disk. It is raised until the whole run fits.
#[test]
fn a_store_that_cannot_grow_lets_no_write_go_unrecorded() {
    let (mut random, mut tally) = (fastrand::Rng::with_seed(4), Tally::default());
    let mut stopped_among_writes = 0;
    for blocks in (1..).step_by(75) {
        let mut world = World::new(&mut random);
        let (pae, mut limited) = (world.command(RUN), Command::new("sh"));
        limited.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\""), "sh"]);
        limited.arg(pae.get_program()).args(pae.get_args()).current_dir(world.sandbox.path(""));
        limited.env_clear().envs(pae.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let ran = Ran::of(&mut limited);
        if ran.code == Some(0) {
            break;
        }
        let ran = ran.says(&["the store", "cannot be used"]);
        if world.audit().is_some() {
            ran.exits(1).says(&["pae resume r"]);
        } else {
            ran.exits(2);
        }
        stopped_among_writes += u32::from(!world.ledger().receipts.is_empty());
        world.finish(&mut tally);
    }
    assert!(stopped_among_writes > 0, "the store never filled up after a write");
}

#[test]
fn of_two_processes_that_resume_together_one_is_refused() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..3 {
        let mut world = World::new(&mut random);
        // A run that waits for approvals has work to do as soon as one is given, and `hold` keeps it at that work.
        world.sandbox.write("work/hold", "");
        Ran::of(&mut world.command("run --plan plan.json --run-id r --quiet")).exits(4);
        for request in world.audit().unwrap()["requests"].as_array().unwrap() {
            world.sandbox.pae(&format!("approve r {}", request["id"])).exits(0);
        }
        let mut rivals: Vec<Child> =
            (0..2).map(|_| world.command("resume r --allow shell --quiet").spawn().unwrap()).collect();
        wait_until("one has ended", || rivals.iter_mut().any(|rival| rival.try_wait().unwrap().is_some()));
        std::fs::remove_file(world.sandbox.path("work/hold")).unwrap();
        let ends = rivals.into_iter().map(|rival| Ran::from(rival.wait_with_output().unwrap()));
        let refused: Vec<Ran> =
            ends.filter(|ran| ran.code == Some(2)).map(|ran| ran.says(&["owned"])).collect();
        assert_eq!(refused.len(), 1);
        world.finish(&mut Tally::default());
    }
}

#[derive(Debug, Default)]
struct Tally {
    runs: u64,
    writes: usize,
    /// Kills that ended a process.
    kills: u64,
    /// Of those, the ones that left a stored run unfinished.
    mid_run: u64,
    in_resumes: u64,
    /// Kills that put at least one more write in doubt.
    left_doubt: u64,
    settled_as_done: u64,
    settled_as_retry: u64,
}

/// One run, and what its writes should come to.
pub(crate) struct World {
    sandbox: Sandbox,
    /// Whether the store has dealt with all that the stopped processes sent it.
    is_store_quiet: fn() -> bool,
    receipts: HashMap<String, String>,
    /// Counts the stops. A write whose process has been stopped may still be on its way while a doubt is settled, so
    /// the ledger turns away writes of past epochs, as a service with fencing tokens does.
    epoch: u32,
    is_stored: bool,
    /// Attempts that were under way at a stop, and those that were then reported `in_doubt`.
    interrupted: HashSet<(String, u64)>,
    doubted: HashSet<(String, u64)>,
    retries: HashMap<String, usize>,
}

/// What really happened.
#[derive(Default)]
struct Ledger {
    calls: HashMap<String, usize>,
    receipts: HashMap<String, String>,
}

impl World {
    /// Five parallel writes, a chain of five, and two `for_each` steps of six that form a pipeline.
    fn new(random: &mut fastrand::Rng) -> Self {
        let (mut steps, mut receipts) = (Vec::new(), HashMap::new());
        let mut write = |id: &str, name: &str, input: &str| {
            let [before, after] = [(); 2].map(|()| format!("0.0{:02}", random.u8(..20)));
            json!({"id": id, "tool": "shell", "params": {"program": "sh", "args": ["write.sh", name, input, before, after]}})
        };
        let (mut input, mut carried) = (String::new(), String::new());
        for n in 0..5 {
            let (alone, link) = (format!("alone{n}"), format!("link{n}"));
            steps.extend([write(&link, &link, &input), write(&alone, &alone, "")]);
            (input, carried) = (format!("${{{link}.result.stdout}}"), format!("{link}({carried})"));
            receipts.extend([(alone.clone(), format!("{alone}()")), (link, carried.clone())]);
        }
        for (id, input) in [("pay", ""), ("mail", "${pay.each.stdout}")] {
            let mut step = write(id, &format!("{id}[${{item}}]"), input);
            step["for_each"] = (0..6).collect();
            steps.push(step);
        }
        for n in 0..6 {
            receipts.insert(format!("pay[{n}]"), format!("pay[{n}]()"));
            receipts.insert(format!("mail[{n}]"), format!("mail[{n}](pay[{n}]())"));
        }
        let sandbox = Sandbox::with_config(CONFIG);
        sandbox.plan(steps.into()).write("work/write.sh", WRITE);
        sandbox.write("work/ledger", "");
        let (interrupted, doubted, retries) = Default::default();
        Self {
            sandbox,
            is_store_quiet: || true,
            receipts,
            epoch: 0,
            is_stored: false,
            interrupted,
            doubted,
            retries,
        }
    }

    pub(crate) fn with_store(self, store: String, is_store_quiet: fn() -> bool) -> Self {
        Self { sandbox: self.sandbox.with_store(store), is_store_quiet, ..self }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        command.env("EPOCH", self.epoch.to_string()).stdout(Stdio::null());
        command
    }

    fn carry_on(&self) -> Command {
        self.command(if self.is_stored { RESUME } else { RUN })
    }

    /// Starts or resumes the run and kills it. Says whether work remains.
    fn kill_once(&mut self, random: &mut fastrand::Rng, tally: &mut Tally) -> bool {
        let was_resumed = self.is_stored;
        // Waiting for no line at all aims at the start of the process, when it replays and recovers.
        let lines = random.usize(..8);
        let jitter = Duration::from_micros(random.u64(..if lines == 0 { 80_000 } else { 15_000 }));
        let ran = self.kill_after(lines, jitter);
        let Some(report) = self.audit() else {
            tally.kills += 1;
            return true;
        };
        let is_unfinished = report["status"] != "completed";
        let is_new_doubt = self.note_interrupted(&report);
        if ran.code.is_none() {
            tally.kills += 1;
            tally.mid_run += u64::from(is_unfinished);
            tally.in_resumes += u64::from(is_unfinished && was_resumed);
            tally.left_doubt += u64::from(is_new_doubt);
        }
        // Some doubts are left open through the next kill.
        if ran.code.is_some() || random.u8(..4) > 0 {
            self.settle(&report, tally);
        }
        is_unfinished
    }

    fn kill_after(&self, lines: usize, jitter: Duration) -> Ran {
        let written = || self.sandbox.read("work/ledger").lines().count();
        let (target, began) = (written() + lines, Instant::now());
        let mut child = self.carry_on().spawn().unwrap();
        let is_stuck = || began.elapsed() > Duration::from_secs(60);
        while written() < target && child.try_wait().unwrap().is_none() && !is_stuck() {
            sleep(Duration::from_millis(1));
        }
        sleep(jitter);
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(!is_stuck(), "the run made no progress");
        assert!(
            output.status.signal() == Some(9) || matches!(output.status.code(), Some(0 | 4)),
            "{output:?}"
        );
        output.into()
    }

    /// Ends the epoch, and compares the store with the ledger. `None` if the run was never stored.
    fn audit(&mut self) -> Option<Value> {
        wait_until("the store is quiet", self.is_store_quiet);
        self.epoch += 1;
        let mut file = OpenOptions::new().append(true).open(self.sandbox.path("work/ledger")).unwrap();
        file.write_all(format!("{} begins\n", self.epoch).as_bytes()).unwrap();
        let (ledger, shown) = (self.ledger(), self.sandbox.pae("show r --json"));
        if !self.is_stored && shown.code == Some(2) {
            assert!(ledger.calls.is_empty(), "a run that is not stored made a call");
            return None;
        }
        self.is_stored = true;
        let report = shown.exits(0).json();
        for (name, calls) in &ledger.calls {
            let step = step(&report, name);
            assert!(step["attempts"].as_u64().unwrap() >= *calls as u64, "a call was not recorded: {step}");
            assert!(*calls <= 1 + self.retries.get(name).unwrap_or(&0), "`{name}` was called again unasked");
        }
        for step in self.writes(&report).filter(|step| step["status"] == "completed") {
            let name = step["id"].as_str().unwrap();
            assert_eq!(ledger.receipts.get(name), Some(&self.receipts[name]), "`{name}` was lost");
            assert_eq!(step["result"]["stdout"], self.receipts[name], "`{name}` has another's result");
        }
        Some(report)
    }

    fn ledger(&self) -> Ledger {
        let (text, mut ledger, mut epoch) = (self.sandbox.read("work/ledger"), Ledger::default(), "0");
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                [next, "begins"] => epoch = next,
                [_, "called", name] => *ledger.calls.entry(name.into()).or_default() += 1,
                [of, "wrote", name, receipt] if of == epoch => {
                    let earlier = ledger.receipts.insert(name.into(), receipt.into());
                    assert!(earlier.is_none(), "`{name}` happened twice:\n{text}");
                }
                _ => {}
            }
        }
        ledger
    }

    fn writes<'a>(&self, report: &'a Value) -> impl Iterator<Item = &'a Value> {
        let steps = report["steps"].as_array().unwrap().iter();
        steps.filter(|step| self.receipts.contains_key(step["id"].as_str().unwrap()))
    }

    /// Says whether any of the attempts under way is new.
    fn note_interrupted(&mut self, report: &Value) -> bool {
        let known = self.interrupted.len();
        let running: Vec<_> =
            self.writes(report).filter(|step| step["status"] == "running").map(attempt).collect();
        self.interrupted.extend(running);
        self.interrupted.len() > known
    }

    /// Settles each doubt as a person would, by looking outside.
    fn settle(&mut self, report: &Value, tally: &mut Tally) {
        let ledger = self.ledger();
        for request in report["requests"].as_array().unwrap() {
            assert_eq!(request["kind"], "in_doubt");
            let name = request["step"].as_str().unwrap();
            self.doubted.insert(attempt(step(report, name)));
            let outcome = if let Some(receipt) = ledger.receipts.get(name) {
                tally.settled_as_done += 1;
                format!("--done '{}'", json!({"exit_code": 0, "stdout": receipt, "stderr": ""}))
            } else {
                tally.settled_as_retry += 1;
                *self.retries.entry(name.into()).or_default() += 1;
                "--retry".into()
            };
            self.sandbox.pae(&format!("settle r {} {outcome}", request["id"])).exits(0);
        }
    }

    /// Lets the run end, which takes one round to report the doubts and one to act on their settlement.
    fn finish(mut self, tally: &mut Tally) {
        for codes in [&[0, 4][..], &[0]] {
            let ran = Ran::of(&mut self.carry_on());
            assert!(ran.code.is_some_and(|code| codes.contains(&code)), "{ran:?}");
            let report = self.audit().unwrap();
            self.settle(&report, tally);
        }
        assert_eq!(self.ledger().receipts, self.receipts);
        assert!(
            self.interrupted.is_subset(&self.doubted),
            "an interrupted write was not reported `in_doubt`"
        );
        tally.runs += 1;
        tally.writes += self.receipts.len();
    }
}

fn attempt(step: &Value) -> (String, u64) {
    (step["id"].as_str().unwrap().into(), step["attempts"].as_u64().unwrap())
}
