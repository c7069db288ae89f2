//! One simulated process: it follows the driver's protocol, and can die at any record.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use pae_core::{
    Answer, Effect, Event, EventKind, ModelReply, Occasion, Problems, Report, Request, Tokens, ToolError,
    run::{Call, Command, Consultation, History, Input, Question, Record, Rerun, Run, Ticket},
};

use super::{Script, World, audit, consent, tools};

const THINKING_MS: u64 = 100;
const PERSON_MS: u64 = 1000;
const MOST_INPUTS: usize = 1_000_000;

pub(crate) struct Sim {
    pub world: World,
    /// Each record as JSON.
    pub journal: Vec<String>,
    /// How many of them would survive a power cut.
    pub synced: usize,
    pub(super) run: Run,
    pub(super) script: Script,
    pub(super) events: Vec<Event>,
    pub(super) resumed: bool,
    /// How many of the events the person has seen.
    shown: usize,
    now: Duration,
    /// What is going to happen, by time and then by order of arrival.
    agenda: BTreeMap<(Duration, usize), Happening>,
    arrivals: usize,
    calls: HashMap<Ticket, Call>,
    aborted: HashSet<Ticket>,
    next_permit: HashMap<Arc<str>, Duration>,
    /// The effect of a call has just become known, so nothing may start until that is on disk.
    owes_sync: bool,
    crash: Option<Crash>,
    dice: Option<fastrand::Rng>,
}

/// The process dies while it writes the batch that brings the journal to this many records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crash(pub usize);

enum Happening {
    Input(Input),
    Reply(Ticket, Input),
    ModelReply(Ticket, String),
}

impl Sim {
    pub(crate) fn run(script: Script) -> Self {
        Self::start(script).unwrap().finish()
    }

    pub(crate) fn start(mut script: Script) -> Result<Self, Problems> {
        script.env.events = !script.bare;
        let run = Run::start(script.launch.clone(), script.env.clone())?;
        let mut world = World::default();
        script
            .launch
            .plan
            .iter()
            .filter(|_| !script.bare)
            .for_each(|plan| world.origins.note_saved_plan(plan));
        Ok(Self::new(run, script, world, Vec::new()))
    }

    /// Another process takes over, with the first `kept` records and the answers that were given.
    pub(crate) fn resume_from(&self, kept: usize, mut script: Script) -> Result<Self, Problems> {
        assert!(kept >= self.synced);
        script.env.events = true;
        let journal = self.journal[..kept].to_vec();
        let history = History::replay(&decode(&journal)).unwrap();
        let (settings, answers) = (script.launch.settings.clone(), self.world.answers.clone());
        let run = Run::resume(history, settings, answers, script.env.clone())?;
        let mut world = self.world.clone();
        world.log.push("-- resume".into());
        let mut sim = Self::new(run, script, world, journal);
        sim.resumed = true;
        for request in sim.run.needless_approvals() {
            let tool = sim.run.requests().find(|open| open.id == request).and_then(|open| open.tool.clone());
            let spec = sim.script.env.tools.get(&tool.unwrap()).unwrap();
            assert!(consent::is_allowed(&sim, spec), "{request} was waived for a tool that is not allowed");
            sim.world.waived.push(request.clone());
            sim.after(0, Happening::Input(Input::Answered(request, Answer::Approve)));
        }
        Ok(sim)
    }

    /// Another process retries the run, which has ended.
    pub(crate) fn start_retry(&self, mut script: Script, rerun: Rerun) -> Result<Self, Problems> {
        script.env.events = true;
        let history = History::replay(&self.records()).unwrap();
        let run = Run::retry(history, script.launch.settings.clone(), rerun, script.env.clone())?;
        let mut world = self.world.clone();
        world.log.push("-- retry".into());
        Ok(Self { resumed: true, ..Self::new(run, script, world, self.journal.clone()) })
    }

    pub(crate) fn retry(&self, script: Script, rerun: Rerun) -> Self {
        self.start_retry(script, rerun).unwrap().finish()
    }

    /// Runs a job as a follow-up of this run.
    pub(crate) fn follow_up(&self, mut script: Script) -> Self {
        script.launch.after =
            Some(History::replay(&self.records()).unwrap().into_handover(Vec::new(), 1 << 20));
        script.launch.id = format!("{}+", self.report().run_id).into();
        let mut sim = Self::start(script).unwrap();
        sim.world.writes = self.world.writes_left_to_follow_up();
        sim.finish()
    }

    /// Resumes from what was synced, and goes on to the end.
    pub(crate) fn resume(&self, script: Script) -> Self {
        self.resume_from(self.synced, script).unwrap().finish()
    }

    fn new(run: Run, script: Script, world: World, journal: Vec<String>) -> Self {
        let open: Vec<Request> = run.requests().cloned().collect();
        let mut sim = Self {
            world,
            // A journal stores the first record durably, and what a resume has read is on disk.
            synced: journal.len().max(1),
            journal,
            run,
            dice: script.jitter.map(fastrand::Rng::with_seed),
            script,
            events: Vec::new(),
            resumed: false,
            shown: 0,
            now: Duration::ZERO,
            agenda: BTreeMap::new(),
            arrivals: 0,
            calls: HashMap::new(),
            aborted: HashSet::new(),
            next_permit: HashMap::new(),
            owes_sync: false,
            crash: None,
        };
        sim.after(0, Happening::Input(Input::Tick));
        // One that the resume itself made comes as an event, once it is on disk.
        let fresh = sim.run.take_events();
        let is_fresh = |request: &Request| {
            fresh
                .iter()
                .any(|event| matches!(&event.kind, EventKind::Asked { request: new } if new.id == request.id))
        };
        open.iter().filter(|request| !is_fresh(request)).for_each(|request| sim.show(request));
        sim.events = fresh;
        sim
    }

    /// Has the audits go by `script`, while the run keeps the tools and settings that it was given.
    pub(crate) fn audited_as(self, script: Script) -> Self {
        Self { script, ..self }
    }

    /// Has `input` arrive at this time.
    pub(crate) fn at(mut self, ms: u64, input: Input) -> Self {
        self.after(ms, Happening::Input(input));
        self
    }

    /// Goes on until the run is over or nothing more is going to happen, and audits it.
    pub(crate) fn finish(mut self) -> Self {
        self.go_on(Duration::MAX);
        if !self.script.bare {
            audit::audit(&self);
        }
        self
    }

    /// Goes on until the process dies at this time.
    pub(crate) fn die_at(mut self, ms: u64) -> Self {
        self.go_on(Duration::from_millis(ms));
        self
    }

    pub(crate) fn die(mut self, crash: Crash) -> Self {
        self.crash = Some(crash);
        self.go_on(Duration::MAX);
        self
    }

    pub(crate) fn report(&self) -> Report {
        self.run.report(self.now)
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        decode(&self.journal)
    }

    fn go_on(&mut self, until: Duration) {
        for _ in 0..MOST_INPUTS {
            let planned = self.agenda.first_key_value().map(|((time, _), _)| *time);
            let Some(time) = planned.into_iter().chain(self.run.wake_at()).min() else { return };
            if time > until {
                return;
            }
            // No two inputs share a time, so the report tells which came first.
            self.now = time.max(self.now + Duration::from_micros(1));
            let happening = (planned == Some(time)).then(|| self.agenda.pop_first()).flatten();
            self.deliver(happening.map_or(Happening::Input(Input::Tick), |(_, happening)| happening));
            if !self.act() || self.run.is_over() {
                return;
            }
        }
        panic!("the run does not end");
    }

    fn deliver(&mut self, happening: Happening) {
        match happening {
            Happening::Reply(ticket, _) | Happening::ModelReply(ticket, _)
                if self.aborted.contains(&ticket) => {}
            Happening::ModelReply(ticket, digest) => {
                let mut reply = ModelReply::from_text("");
                reply.tokens = Tokens::new(90, 10);
                self.world.tokens += 100;
                self.run.end_model_call(self.now, ticket, digest, reply);
            }
            Happening::Reply(ticket, input) => {
                self.owes_sync = self.calls.remove(&ticket).is_some_and(|call| call.effect != Effect::Read);
                self.run.handle(self.now, input);
            }
            Happening::Input(input) => {
                if let Input::Answered(request, answer) = &input {
                    if self.world.answers.iter().any(|(answered, _)| answered == request) {
                        return;
                    }
                    self.world.answers.push((request.clone(), answer.clone()));
                    self.note(format!("answer {request} {answer:?}"));
                }
                self.run.handle(self.now, input);
            }
        }
    }

    /// Journals what was decided, and starts it. False if the process died.
    fn act(&mut self) -> bool {
        loop {
            let batch = self.run.take_batch();
            if !self.script.bare {
                self.journal
                    .extend(batch.records.iter().map(|record| serde_json::to_string(record).unwrap()));
            }
            if self.crash.is_some_and(|Crash(records)| self.journal.len() >= records) {
                return false;
            }
            assert!(batch.sync || !std::mem::take(&mut self.owes_sync), "an effect's outcome was not synced");
            if batch.sync {
                (self.synced, self.owes_sync) = (self.journal.len(), false);
            }
            self.events.extend(self.run.take_events());
            let unseen = self.events[std::mem::replace(&mut self.shown, self.events.len())..].to_vec();
            for event in unseen {
                if let EventKind::Asked { request } = event.kind {
                    assert_eq!(self.synced, self.journal.len(), "a request was shown before it was synced");
                    self.show(&request);
                }
            }
            let commands: Vec<Command> = std::iter::from_fn(|| self.run.poll_command()).collect();
            if commands.is_empty() {
                return true;
            }
            commands.into_iter().for_each(|command| self.perform(command));
        }
    }

    fn perform(&mut self, command: Command) {
        match command {
            Command::Call(call) => self.call(call),
            Command::Consult(consultation) => self.consult(*consultation),
            Command::Permit(tool) => {
                let rate = self
                    .script
                    .env
                    .tools
                    .get(&tool)
                    .and_then(|spec| spec.per_second)
                    .unwrap_or(f64::INFINITY);
                let time = self.next_permit.get(&tool).map_or(self.now, |next| self.now.max(*next));
                self.next_permit.insert(tool.clone(), time + Duration::from_secs_f64(1.0 / rate));
                self.plan_for(time, Happening::Input(Input::Permitted(tool)));
            }
            Command::Abort(ticket) => {
                self.aborted.insert(ticket);
                let call = self.calls.remove(&ticket);
                assert!(
                    call.as_ref().is_none_or(|call| call.effect == Effect::Read),
                    "a change was given up"
                );
                self.note(format!(
                    "abort {}",
                    call.as_ref().map_or("consultation", |call| call.step.as_str())
                ));
            }
            other => panic!("unknown command {other:?}"),
        }
    }

    fn call(&mut self, call: Call) {
        assert!(self.calls.insert(call.ticket, call.clone()).is_none(), "{} was started twice", call.step);
        let slots = self.script.launch.settings.concurrency.unwrap_or(self.script.env.limits.concurrency);
        assert!(self.calls.len() <= slots, "{} calls are under way", self.calls.len());
        let ms = self.takes(call.params["ms"].as_u64().unwrap_or(10));
        let is_down = self.script.down.contains(&&*call.tool);
        let mut outcome =
            if is_down { Err(ToolError::nothing_happened("down")) } else { tools::outcome(&call) };
        if !self.script.bare {
            let on_disk = self.synced == self.journal.len();
            assert!(call.effect == Effect::Read || on_disk, "{} was called before a sync", call.step);
            consent::audit(self, &call);
            if let (Ok(result), true) = (&outcome, self.script.env.tools.get(&call.tool).unwrap().untrusted) {
                self.world.origins.note_untrusted_result(result);
            }
            self.world.note_write(&call, &outcome);
            if call.effect != Effect::Read && !is_down && (outcome.is_ok() || call.params["lands"] == true) {
                self.world.land(&call);
            }
            self.note(format!("call {}", call.step));
            self.world.calls.push(call.clone());
        }
        if &*call.tool == "llm"
            && let Err(error) = self.use_model(call.ticket, call.params.to_string(), ms)
        {
            outcome = Err(ToolError::failed(error));
        }
        self.after(ms, Happening::Reply(call.ticket, Input::Returned(call.ticket, outcome)));
    }

    fn consult(&mut self, consultation: Consultation) {
        let Consultation { ticket, step, question, .. } = consultation;
        let by_rule = matches!(&question, Question::Judge(seen) if seen.occasion == Occasion::Failure);
        let (what, steps) = match &question {
            Question::Plan(request) => {
                (format!("plan{}", request.rejected.as_ref().map_or("", |_| " again")), &request.steps)
            }
            Question::Judge(seen) => (format!("judge {:?}", seen.occasion).to_lowercase(), &seen.steps),
            Question::Synthesize(findings) => ("synthesize".into(), &findings.steps),
            other => panic!("unknown question {other:?}"),
        };
        let (ms, mut metered) = (self.takes(if by_rule { 0 } else { THINKING_MS }), Ok(()));
        if !by_rule {
            self.note(step.map_or(what.clone(), |step| format!("{what} for {step}")));
            let digest = format!("{what} {:?}", Vec::from_iter(steps.iter().map(|step| step.status)));
            metered = self.use_model(ticket, digest, ms);
        }
        let script = &self.script;
        let input = match &question {
            Question::Plan(request) => {
                Input::Planned(ticket, metered.and_then(|()| (script.planner)(request)).map(Box::new))
            }
            Question::Judge(seen) => Input::Judged(ticket, metered.and_then(|()| (script.monitor)(seen))),
            Question::Synthesize(findings) => {
                Input::Synthesized(ticket, metered.and_then(|()| (script.synthesizer)(findings)))
            }
            _ => unreachable!(),
        };
        if !self.script.bare {
            if let (Question::Plan(request), Input::Planned(_, Ok(proposal))) = (&question, &input) {
                self.world.origins.note_proposal(request, proposal, &script.env.tools);
            }
            self.world.consultations.push(question);
        }
        self.after(ms, Happening::Reply(ticket, input));
    }

    /// The model replies when half of its caller's time has passed.
    fn use_model(&mut self, ticket: Ticket, digest: String, ms: u64) -> Result<(), String> {
        if self.run.begin_model_call(self.now, ticket, &digest).map_err(|error| error.to_string())?.is_some()
        {
            return Ok(());
        }
        let (world, limits) = (&mut self.world, &self.script.env.limits);
        // A crash may lose the count of calls that were under way.
        let within = self.resumed || (world.model_calls < limits.model_calls && world.tokens < limits.tokens);
        assert!(within && !self.run.time_left(self.now).is_zero(), "the budget was spent");
        world.model_calls += 1;
        self.after(ms / 2, Happening::ModelReply(ticket, digest));
        Ok(())
    }

    fn show(&mut self, request: &Request) {
        self.world.show(request);
        let step = request.step.as_ref().map_or("the run", |step| step.as_str());
        let sources = Some(&request.untrusted_sources).filter(|sources| !sources.is_empty());
        let sources = sources.map(|sources| format!(" {sources:?}")).unwrap_or_default();
        self.note(format!("ask {} {} of {step}: {}{sources}", request.id, request.kind, request.message));
        if let Some(answer) = (self.script.person)(request, &self.world) {
            let ms = self.takes(PERSON_MS);
            self.after(ms, Happening::Input(Input::Answered(request.id.clone(), answer)));
        }
    }

    fn takes(&mut self, ms: u64) -> u64 {
        self.dice.as_mut().map_or(ms, |dice| dice.u64(0..=200))
    }

    fn after(&mut self, ms: u64, happening: Happening) {
        self.plan_for(self.now + Duration::from_millis(ms), happening);
    }

    fn plan_for(&mut self, time: Duration, happening: Happening) {
        self.arrivals += 1;
        self.agenda.insert((time, self.arrivals), happening);
    }

    fn note(&mut self, line: String) {
        if !self.script.bare {
            self.world.log.push(format!("{} {line}", self.now.as_millis()));
        }
    }
}

fn decode(journal: &[String]) -> Vec<Record> {
    journal.iter().map(|record| serde_json::from_str(record).unwrap()).collect()
}
