//! Asking a run's requests on the terminal while the run goes on: one at a time, or one tool's approvals together.

use std::{
    collections::{HashSet, VecDeque},
    io::{self, IsTerminal},
};

use pae::{Answer, Event, EventKind, Report, Request, RequestId, RequestKind, RunId, Runs};
use pae_report::requests;
use tokio::sync::oneshot;

use crate::{args, output, view};

/// Further approvals are the next table.
const TABLE_ROWS: usize = 200;

#[derive(Default)]
pub(super) struct Prompter {
    open: VecDeque<Request>,
    prompt: Prompt,
    /// Requests that were in a table, and are to be asked one by one.
    singly: HashSet<RequestId>,
    /// A line that is being read. A read of the terminal cannot be cancelled.
    reading: Option<oneshot::Receiver<Option<String>>>,
}

#[derive(Default, PartialEq)]
enum Prompt {
    #[default]
    None,
    /// The first open request is on the screen.
    Request,
    /// These approvals are on the screen. An answer covers none that came later.
    Table(Vec<RequestId>),
    /// What is being typed was begun for a request that is gone, and must not answer the next.
    Stale,
}

impl Prompter {
    pub(super) fn at_terminal() -> Option<Self> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then(Self::default)
    }

    pub(super) fn restore(&mut self, report: &Report) {
        self.open.extend(report.requests.iter().cloned());
    }

    pub(super) fn on_event(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Asked { request } => self.open.push_back((**request).clone()),
            EventKind::Closed { request } => {
                let Some(at) = self.open.iter().position(|open| open.id == *request) else { return };
                self.open.remove(at);
                if at == 0 && self.prompt == Prompt::Request {
                    output::note(format_args!("\n{request} was answered elsewhere, or withdrawn"));
                    self.prompt = Prompt::None;
                } else if self.open.is_empty() {
                    self.end_prompt();
                }
            }
            _ => {}
        }
    }

    pub(super) fn has_request(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn is_asking(&self) -> bool {
        self.prompt != Prompt::None
    }

    pub(super) fn ask(&mut self) {
        let Some(request) = self.open.front() else { return };
        if self.reading.is_some() {
            output::draw("Press Enter for the next request. ");
            self.prompt = Prompt::Stale;
            return;
        }
        let is_alike = |other: &&Request| {
            other.kind == RequestKind::Approval
                && other.tool == request.tool
                && !self.singly.contains(&other.id)
        };
        let candidates = self.open.iter().take(if is_alike(&request) { usize::MAX } else { 0 });
        match requests::group(candidates.filter(is_alike).take(TABLE_ROWS)).0.pop() {
            Some(table) if table.rows.len() >= view::LEAST_ROWS => {
                output::note(format_args!("\n{}", view::describe_table(&table, TABLE_ROWS)));
                self.read_for_table(table.rows.iter().map(|(_, request)| request.id.clone()).collect());
            }
            _ => {
                output::note(format_args!("\n{}", view::describe_request(request)));
                self.read();
            }
        }
    }

    fn read_for_table(&mut self, shown: Vec<RequestId>) {
        let count = shown.len();
        output::draw(&format!(
            "Approve these {count}? all, none, or each to be asked one by one (Ctrl-D to decide later): "
        ));
        self.start_reading(Prompt::Table(shown));
    }

    fn read(&mut self) {
        let Some(request) = self.open.front() else { return };
        output::draw(match request.kind {
            RequestKind::Question => "Your answer (Ctrl-D to answer later): ",
            RequestKind::InDoubt => "retry, failed, or done JSON (Ctrl-D to settle later): ",
            _ => "Approve? y or n (Ctrl-D to decide later): ",
        });
        self.start_reading(Prompt::Request);
    }

    fn start_reading(&mut self, prompt: Prompt) {
        let (sender, receiver) = oneshot::channel();
        // Not a task of the runtime, whose shutdown would wait for the line.
        std::thread::spawn(move || sender.send(io::stdin().lines().next().and_then(Result::ok)));
        (self.reading, self.prompt) = (Some(receiver), prompt);
    }

    pub(super) async fn on_line(&mut self, line: &str, runs: &dyn Runs, run: &RunId) {
        match std::mem::take(&mut self.prompt) {
            Prompt::Request => self.answer_first(line, runs, run).await,
            Prompt::Table(shown) => self.answer_table(shown, line, runs, run).await,
            Prompt::None | Prompt::Stale => {}
        }
    }

    async fn answer_table(&mut self, shown: Vec<RequestId>, line: &str, runs: &dyn Runs, run: &RunId) {
        let answer = match line.trim().to_lowercase().as_str() {
            "all" => Answer::Approve,
            "none" => Answer::Deny,
            "each" => return self.singly.extend(shown),
            _ => {
                output::note("Type all, none or each.");
                return self.read_for_table(shown);
            }
        };
        let answer = args::SignatureArgs::default().sign(answer);
        for id in shown {
            let Some(at) = self.open.iter().position(|open| open.id == id) else { continue };
            match runs.answer(run, &id, answer.clone()).await {
                Ok(()) => drop(self.open.remove(at)),
                Err(error) => output::note(error),
            }
        }
    }

    async fn answer_first(&mut self, line: &str, runs: &dyn Runs, run: &RunId) {
        let Some(request) = self.open.front() else { return };
        let recorded = match parse(request.kind, line.trim()) {
            Ok(answer) => runs
                .answer(run, &request.id, args::SignatureArgs::default().sign(answer))
                .await
                .map_err(|error| error.to_string()),
            Err(problem) => Err(problem),
        };
        match recorded {
            Ok(()) => drop(self.open.pop_front()),
            // If another process has answered meanwhile, the run will say so and close the request.
            Err(problem) => {
                output::note(problem);
                self.read();
            }
        }
    }

    /// Ends the line of a prompt that will get no answer.
    pub(super) fn end_prompt(&mut self) {
        if std::mem::take(&mut self.prompt) != Prompt::None {
            output::draw("\n");
        }
    }
}

/// The next line typed, or `None` at the end of input. It never returns while nothing is being read.
pub(super) async fn read_line(prompter: Option<&mut Prompter>) -> Option<String> {
    let Some(Prompter { reading, .. }) = prompter else { return std::future::pending().await };
    let Some(receiver) = reading else { return std::future::pending().await };
    let line = receiver.await.ok().flatten();
    *reading = None;
    line
}

/// An empty line answers nothing, so that a stray Enter cannot decide.
fn parse(kind: RequestKind, line: &str) -> Result<Answer, String> {
    match (kind, line.to_lowercase().as_str()) {
        (RequestKind::Question, "") => Err("The answer is empty.".into()),
        (RequestKind::Question, _) => Ok(Answer::Text(line.into())),
        (RequestKind::InDoubt, "retry") => Ok(Answer::Retry),
        (RequestKind::InDoubt, "failed") => Ok(Answer::Failed),
        (RequestKind::InDoubt, _) => match line.strip_prefix("done ") {
            Some(result) => args::json(result).map(Answer::Done),
            None => Err("Type retry, failed, or done and the call's result, such as: done {}".into()),
        },
        (_, "y" | "yes") => Ok(Answer::Approve),
        (_, "n" | "no") => Ok(Answer::Deny),
        _ => Err("Type y or n.".into()),
    }
}
