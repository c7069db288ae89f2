//! The execution report in Markdown.

use pae_core::{Report, StepStatus};

use crate::{
    answers::decisions,
    changes::changes,
    excerpt::{self, Excerpt, Listing, label},
    figures::Figures,
    outline::{Entry, Outline},
    requests::{self, Column, Table},
    text,
};

/// The report as a Markdown document.
pub fn markdown(report: &Report) -> String {
    let mut page = Page::default();
    page.summary(report);
    page.requests(report);
    page.answer(report);
    page.decisions(report);
    page.steps(&Outline::new(report));
    page.replans(report);
    if !report.warnings.is_empty() {
        page.add("## Warnings");
        page.list(&Listing::new(&report.warnings, |warning| format!("Warning: {}", inline(warning))));
    }
    text::for_file(&(page.blocks.join("\n\n") + "\n")).into_owned()
}

#[derive(Default)]
struct Page {
    blocks: Vec<String>,
}

impl Page {
    fn summary(&mut self, report: &Report) {
        let (progress, verdict) = (report.progress, report.evaluation.as_ref());
        let progress = format!(
            "{} of {} completed, {} failed, {}% ended",
            progress.completed,
            text::count(progress.total, "step"),
            progress.failed,
            progress.percent
        );
        self.add(format!("# Run {}", inline(report.run_id.as_str())));
        self.fields([
            ("Goal", report.goal.clone()),
            ("Inputs", (!report.inputs.is_empty()).then(|| serde_json::json!(report.inputs).to_string())),
            ("Follows up on", report.after.as_ref().map(ToString::to_string)),
            ("Status", Some(report.status.to_string())),
            ("Reason", report.reason.clone()),
            ("Progress", Some(progress)),
            ("Evaluation", verdict.map(|verdict| format!("{}: {}", verdict.judgement, verdict.reason))),
            ("Suggestion", verdict.and_then(|verdict| verdict.suggestion.clone())),
            ("Re-plans", Some(report.replans.to_string())),
            ("Time", Some(text::duration(report.elapsed_ms))),
            ("Usage", Some(excerpt::usage(report.usage))),
        ]);
    }

    fn requests(&mut self, report: &Report) {
        if report.requests.is_empty() {
            return;
        }
        self.add("## Open requests");
        let (tables, others) = requests::group(&report.requests);
        let tables = Listing::new(&tables, |table| table);
        let rows = excerpt::TABLE_ROWS / tables.items.len().max(1);
        let cells = tables.items.iter().map(|table| table.rows.len().min(rows) * table.columns.len()).sum();
        tables.items.iter().for_each(|table| self.calls(table, rows, excerpt::share(cells)));
        self.rest(tables.more);
        let requests = Listing::new(others, |(_, request)| request);
        for request in requests.items {
            self.add(format!("### {}: {}", inline(request.id.as_str()), label(request.kind)));
            self.fields([
                ("Step", request.step.as_ref().map(ToString::to_string)),
                ("Message", Some(text::exact(&request.message).into_owned())),
            ]);
            if let Some(subject) = excerpt::subject(request) {
                self.excerpt(&subject);
            }
        }
        self.rest(requests.more);
    }

    /// At most `rows` of the requests about one tool, with `room` bytes for each parameter.
    fn calls(&mut self, table: &Table, rows: usize, room: usize) {
        let cell = |column: &Column, request| {
            let value = column.value(request).map(|value| pae_core::abridge(value, room));
            value.map(|value| code(&text::literal(&value))).unwrap_or_default()
        };
        self.add(format!("### {}: {} × {}", label(table.kind), inline(table.tool), table.rows.len()));
        self.fields([("Reason", table.reason().map(|reason| text::exact(reason).into_owned()))]);
        self.list(&Listing::new(&table.shared, |column| {
            format!("**In every call, {}:** {}", inline(&column.name()), cell(column, table.rows[0].1))
        }));
        let (has_sources, has_reasons) = (table.has_untrusted(), table.reason().is_none());
        let mut head = vec!["Request".to_owned(), "Step".to_owned()];
        head.extend(table.columns.iter().map(|column| inline(&column.name())));
        head.extend(has_sources.then(|| "Untrusted text from".into()));
        head.extend(has_reasons.then(|| "Reason".into()));
        let rows = Listing::of_at_most(rows, &table.rows, |&(_, request)| {
            let step = request.step.as_ref().map_or("", |step| step.as_str());
            let mut row = vec![inline(request.id.as_str()), inline(step)];
            row.extend(table.columns.iter().map(|column| cell(column, request)));
            row.extend(has_sources.then(|| inline(&requests::sources(request))));
            row.extend(has_reasons.then(|| inline(&text::exact(&request.message))));
            row
        });
        self.escaped_table(&head, rows.items.into_iter());
        self.rest(rows.more);
    }

    fn answer(&mut self, report: &Report) {
        let Some(answer) = Excerpt::answer(report) else { return };
        self.add("## Answer");
        // Without these there is no HTML, image, link or diagram, and a quote contains all other formatting.
        let is_tame = ["<", "[", "```", "~~~"].iter().all(|mark| !answer.text.contains(mark));
        if is_tame && !answer.is_json {
            self.add(answer.text.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n"));
        } else {
            self.excerpt(&answer);
        }
        let Some(Figures { unsupported, sources }) = Figures::of(report) else { return };
        if !unsupported.items.is_empty() {
            self.add(format!("**No tool's result holds these numbers:** {}", unsupported.items.join("; ")));
            self.rest(unsupported.more);
        }
        if !sources.is_empty() {
            self.add("### The tools' own figures");
            let rows = sources.iter().flat_map(|source| {
                source
                    .figures
                    .iter()
                    .map(|figure| [&source.step, &figure.path, &figure.value].map(Clone::clone))
            });
            self.table(["Step", "Field", "Value"], rows);
        }
    }

    fn decisions(&mut self, report: &Report) {
        let decisions = Listing::new(decisions(report), |decision| {
            let edits = decision.edits.iter().map(|edit| {
                format!(
                    "\n  - **{}:** {} → {}",
                    inline(&edit.name),
                    code(&edit.planned),
                    code(&edit.approved)
                )
            });
            format!(
                "**{}:** {}{}",
                inline(&decision.subject),
                inline(&decision.sentence()),
                edits.collect::<String>()
            )
        });
        if !decisions.items.is_empty() {
            self.add("## What people answered");
            self.list(&decisions);
        }
    }

    fn steps(&mut self, outline: &Outline) {
        let listed = outline.listed();
        if listed.is_empty() {
            return;
        }
        self.add("## Steps");
        let entries = outline.entries(&listed);
        let row = |entry: &Entry| match *entry {
            Entry::Step(at) => {
                let (node, time) = (&outline[at], outline[at].duration().unwrap_or_default());
                [node.step.id.to_string(), outline.call(at), node.label(), time, node.tags().join(", ")]
            }
            Entry::Fold { parent, tally, .. } => {
                let (step, none) = (outline[parent].step, String::new);
                [format!("{} more of {}", tally.total(), step.id), none(), tally.to_string(), none(), none()]
            }
        };
        self.table(["Step", "Tool", "Status", "Time", "Notes"], entries.iter().map(row));
        self.rest(outline.nodes.len() - listed.len());
        for entry in &entries {
            let Entry::Step(at) = *entry else { continue };
            let step = outline[at].step;
            self.add(format!("### {}: {}", inline(step.id.as_str()), outline[at].label()));
            let retried = step.retried.iter().map(|attempt| ("Failed attempt", Some(attempt.error.clone())));
            let error = if step.status == StepStatus::Skipped { "Cause" } else { "Error" };
            let fields = [("Description", step.description.clone())].into_iter();
            let fields = fields
                .chain(outline[at].clauses().iter().map(|clause| ("Rule", Some(clause.clone()))))
                .chain(retried);
            self.fields(
                fields.chain([(error, step.error.clone()), ("Text beside the result", step.note.clone())]),
            );
            if step.status == StepStatus::Completed {
                self.excerpt(&Excerpt::new(&step.result, excerpt::share(entries.len())));
            }
        }
    }

    fn replans(&mut self, report: &Report) {
        let changes = changes(report);
        if changes.items.is_empty() {
            return;
        }
        self.add("## Changes of plan");
        for change in changes.items {
            self.add(format!("### {}, at {}", inline(&change.title), change.at));
            self.fields([("Reason", change.reason)]);
            let mut lines = Vec::new();
            for (sign, steps) in [('-', change.removed), ('+', change.added)] {
                lines.extend(steps.items.iter().map(|step| format!("{sign} {step}")));
                lines.extend((steps.more > 0).then(|| format!("{sign} … {} more", steps.more)));
            }
            self.fence("diff", &lines.join("\n"));
        }
        self.rest(changes.more);
    }

    fn add(&mut self, block: impl Into<String>) {
        self.blocks.extend(Some(block.into()).filter(|block| !block.is_empty()));
    }

    fn rest(&mut self, count: usize) {
        if count > 0 {
            self.add(format!("{count} more are not shown; `--json` has them all."));
        }
    }

    fn list(&mut self, list: &Listing<String>) {
        self.add(list.items.iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n"));
        self.rest(list.more);
    }

    fn fields(&mut self, fields: impl IntoIterator<Item = (&'static str, Option<String>)>) {
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        self.list(&Listing::new(given, |(name, value)| format!("**{name}:** {}", inline(&value))));
    }

    fn table<const N: usize>(&mut self, head: [&str; N], rows: impl Iterator<Item = [String; N]>) {
        self.escaped_table(&head.map(inline), rows.map(|row| row.map(|cell| inline(&cell)).into()));
    }

    fn escaped_table(&mut self, head: &[String], rows: impl Iterator<Item = Vec<String>>) {
        let rule = vec!["---"; head.len()].join(" | ");
        let lines = [head.join(" | "), rule].into_iter().chain(rows.map(|row| row.join(" | ")));
        self.add(lines.map(|line| format!("| {line} |")).collect::<Vec<_>>().join("\n"));
    }

    fn excerpt(&mut self, excerpt: &Excerpt) {
        self.fence(if excerpt.is_json { "json" } else { "text" }, &excerpt.text);
        if let Some(size) = &excerpt.cut_to {
            self.add(format!("Abridged to about {size}; `--json` has all of it."));
        }
    }

    /// The fence is longer than any run of backticks inside it.
    fn fence(&mut self, language: &str, text: &str) {
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        self.add(format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n')));
    }
}

/// One line as code, unless it holds what would end the code or a table's cell.
fn code(line: &str) -> String {
    if line.contains(['`', '|']) { inline(line) } else { format!("`{line}`") }
}

/// `text` on one line, with no effect as Markdown. It must not start the line, where more characters have one.
fn inline(text: &str) -> String {
    let text = excerpt::note(text);
    let mut plain = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let is_in_word = || {
            text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match c {
            '\n' | '\r' => plain.push(' '),
            '_' if is_in_word() => plain.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' => {
                plain.extend(['\\', c])
            }
            _ => plain.push(c),
        }
    }
    plain
}
