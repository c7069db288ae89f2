//! `cargo xtask demo`: a sales team's customer report over `examples/demo`, through the `pae` binary.

mod weights;

use std::{
    env, fs,
    io::{self, BufRead, BufReader, IsTerminal},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Output, Stdio},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::weights::{Download, MODEL as EMBEDDED_MODEL};

const USAGE: &str = "usage: cargo xtask demo [\"GOAL\"] [--offline] [--yes]";
const DEFAULT_GOAL: &str =
    "Write a customer report on Ada Lindqvist: account, orders and their trend, tickets and news.";
const EMBEDDED_COST: &str = "a download of 3.4 GB, once, of which 1 GB stays in your cache folder";
/// The exit codes of `pae` for a run that failed, and for a command that was refused before anything ran.
const FAILED: i32 = 1;
const REFUSED: i32 = 2;

pub(crate) fn run(args: &[String]) -> Result<()> {
    if args.iter().any(|arg| arg == "--help" || arg == "-h") {
        println!("{USAGE}");
        return Ok(());
    }
    let options = Options::parse(args)?;
    let model = match env::var("PAE_MODEL").ok().filter(|spec| !spec.trim().is_empty()) {
        _ if options.offline => None,
        Some(spec) => Some(spec.trim().to_owned()),
        None => may_use_embedded_model(&options)?.then(|| format!("local:{EMBEDDED_MODEL}")),
    };
    let download = (model == Some(format!("local:{EMBEDDED_MODEL}"))).then(Download::start).flatten();
    let pae = Pae::build(model.as_deref())?;
    download.map(Download::finish).transpose().context("cannot keep the download")?;
    if let Some(model) = &model {
        match pae.run_goal(model, options.goal.as_deref().unwrap_or(DEFAULT_GOAL))? {
            Some(status) => return pae.finish(status),
            None => eprintln!("\nThe model {model} cannot be had, for the reason above."),
        }
    }
    if options.goal.is_some() {
        eprintln!("Your goal needs a model, so it is left aside.");
    }
    pae.finish(pae.run_saved_plan()?)
}

#[derive(Debug, Default, PartialEq)]
struct Options {
    goal: Option<String>,
    offline: bool,
    yes: bool,
}

impl Options {
    fn parse(args: &[String]) -> Result<Self> {
        let mut options = Self::default();
        for arg in args {
            match arg.as_str() {
                "--offline" => options.offline = true,
                "--yes" | "-y" => options.yes = true,
                flag if flag.starts_with('-') => bail!("there is no option `{flag}`\n{USAGE}"),
                _ if options.goal.is_some() => bail!("give one goal, in quotes\n{USAGE}"),
                goal if goal.trim().is_empty() => bail!("the goal is empty\n{USAGE}"),
                goal => options.goal = Some(goal.to_owned()),
            }
        }
        Ok(options)
    }
}

/// Asked before the build, so that whoever declines is spared the long one.
fn may_use_embedded_model(options: &Options) -> Result<bool> {
    if weights::are_cached() {
        return Ok(true);
    }
    eprintln!("PAE_MODEL names no model. The embedded one, {EMBEDDED_MODEL}, needs {EMBEDDED_COST}.");
    if options.yes || !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        eprintln!("Going ahead with it. To do without a model: cargo xtask demo --offline");
        return Ok(true);
    }
    eprint!("Download it? Otherwise a saved plan runs, with no model. [y/N] ");
    let mut reply = String::new();
    io::stdin().read_line(&mut reply)?;
    Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The binary, and the folder that takes all that it writes.
struct Pae {
    binary: PathBuf,
    folder: PathBuf,
}

impl Pae {
    fn build(model: Option<&str>) -> Result<Self> {
        let binary = build_binary(model.is_some_and(|spec| spec.starts_with("local:")))?;
        let folder = crate::target_dir()?.join("demo");
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let pae = Self { binary, folder };
        // An earlier run's page must not pass for this one's.
        let _ = fs::remove_file(pae.page());
        Ok(pae)
    }

    /// `None` if the model never replied, as with a missing or wrong key, or a failed download.
    fn run_goal(&self, model: &str, goal: &str) -> Result<Option<ExitStatus>> {
        eprintln!("\nModel: {model}\nGoal:  {goal}");
        let output = show_progress(self.run().args(["--json", "--model", model, goal]))?;
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if never_replied(output.status.code(), &report) {
            return Ok(None);
        }
        match &report["answer"] {
            Value::Null => {}
            Value::String(text) => {
                println!("\n{}", text.trim_end().replace(|c: char| c.is_control() && c != '\n', " "))
            }
            value => println!("\n{value:#}"),
        }
        Ok(Some(output.status))
    }

    fn run_saved_plan(&self) -> Result<ExitStatus> {
        eprintln!(
            "\nNo model is used: this is the saved plan examples/demo/plan.json, run with the real tools.\n"
        );
        let output =
            show_progress(self.run().arg("--plan").arg(sample("plan.json")).env_remove("PAE_MODEL"))?;
        print!("\n{}", String::from_utf8_lossy(&output.stdout));
        Ok(output.status)
    }

    fn finish(&self, status: ExitStatus) -> Result<()> {
        if self.page().exists() {
            let here = env::current_dir()?;
            let [page, binary, config, store] =
                [self.page(), self.binary.clone(), sample("pae.toml"), self.store()]
                    .map(|path| path.strip_prefix(&here).unwrap_or(&path).display().to_string());
            eprintln!("\nThis run as a web page: {page}");
            eprintln!("The console:            {binary} serve --config {config} --store {store}");
        }
        ensure!(status.success(), "the run did not complete ({status})");
        Ok(())
    }

    fn run(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.env("PAE_DATA_DIR", &self.folder).arg("run").arg("--config").arg(sample("pae.toml"));
        command.arg("--store").arg(self.store()).arg("--html").arg(self.page());
        command
    }

    fn store(&self) -> PathBuf {
        self.folder.join("runs.db")
    }

    fn page(&self) -> PathBuf {
        self.folder.join("report.html")
    }
}

/// Runs pae and gives its standard output. A terminal gets its live board, and anything else a line for each step.
fn show_progress(pae: &mut Command) -> Result<Output> {
    let progress = if io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::piped() };
    let mut pae = pae.stdout(Stdio::piped()).stderr(progress).spawn()?;
    let log = pae.stderr.take().into_iter().flat_map(|log| BufReader::new(log).lines().map_while(Result::ok));
    thread::scope(|scope| {
        scope.spawn(|| log.filter(|line| !line.starts_with("running ")).for_each(|line| eprintln!("{line}")));
        Ok(pae.wait_with_output()?)
    })
}

/// Counts the crates on one line, where cargo would list hundreds.
fn build_binary(embedded: bool) -> Result<PathBuf> {
    eprintln!(
        "Building pae{}. The first time takes minutes.",
        if embedded { " with the embedded model" } else { "" }
    );
    let mut cargo = crate::cargo()
        .args(["build", "--quiet", "--package", "pae-cli", "--message-format=json-render-diagnostics"])
        .arg(if embedded { "--profile=demo" } else { "--no-default-features" })
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run cargo")?;
    let (mut binary, mut built) = (None, 0);
    for line in BufReader::new(cargo.stdout.take().context("cargo has no output")?).lines() {
        let message: Value = serde_json::from_str(&line?).unwrap_or_default();
        binary = message["executable"].as_str().map(PathBuf::from).or(binary);
        if message["fresh"] == false && io::stderr().is_terminal() {
            built += 1;
            eprint!("\r{built} compiled");
        }
    }
    ensure!(cargo.wait()?.success(), "pae did not build");
    binary.context("cargo named no binary")
}

fn never_replied(exit_code: Option<i32>, report: &Value) -> bool {
    // A call that fails is counted too, and some servers count no tokens.
    let usage = &report["usage"];
    let silent = usage["model_calls"] == 1 && usage["output_tokens"] == 0 && report["steps"][0].is_null();
    exit_code == Some(REFUSED) || (exit_code == Some(FAILED) && silent)
}

fn sample(file: impl AsRef<Path>) -> PathBuf {
    crate::root().join("examples/demo").join(file)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(args: &[&str]) -> Result<Options> {
        Options::parse(&Vec::from_iter(args.iter().map(|arg| arg.to_string())))
    }

    #[test]
    fn a_goal_is_one_argument_among_the_flags() {
        let expected = Options { goal: Some("Who buys most?".into()), offline: true, yes: true };
        assert_eq!(parse(&["--yes", "Who buys most?", "--offline"]).unwrap(), expected);
        for bad in [&["--ofline"][..], &["Who", "buys"], &[" "]] {
            assert!(parse(bad).unwrap_err().to_string().contains(USAGE), "{bad:?}");
        }
    }

    #[test]
    fn a_models_own_failure_is_not_covered_by_the_saved_plan() {
        let after =
            |calls: u32, tokens: u32| json!({"usage": {"model_calls": calls, "output_tokens": tokens}});
        assert!(never_replied(Some(REFUSED), &Value::Null));
        assert!(never_replied(Some(FAILED), &after(1, 0)));
        assert!(!never_replied(Some(FAILED), &after(1, 40)));
        assert!(!never_replied(Some(FAILED), &after(3, 0)));
        assert!(!never_replied(Some(130), &after(1, 0)));
    }
}
