//! One function for each command.

mod answer;
mod check;
mod eval;
mod login;
mod replay;
mod run;
mod scaffold;
mod serve;
mod show;
mod stored;

use pae::Answer;

use crate::{
    args::{Cli, Command},
    backend,
    exit::Outcome,
};

pub(crate) async fn dispatch(Cli { command, common }: Cli) -> Outcome {
    let common = &common;
    match command {
        _ if common.temporal.is_some() && !works_on_temporal(&command) => Err(backend::without_temporal()),
        #[cfg(feature = "temporal")]
        Command::Worker(args) => crate::temporal::worker(common, args).await,
        #[cfg(not(feature = "temporal"))]
        Command::Worker(_) => Err(backend::without_temporal()),
        Command::Run(args) => run::run(common, args).await,
        Command::Resume(args) => run::resume(common, args).await,
        Command::Retry(args) => run::retry(common, args).await,
        Command::Cancel { run } => stored::cancel(common, &run).await,
        Command::Serve(args) => serve::http(common, args).await,
        Command::Mcp(model) => serve::mcp(common, &model).await,
        Command::Plan(args) => run::plan(common, args).await,
        Command::Check(args) => check::check(common, args).await,
        Command::Tools => check::tools(common).await,
        Command::Login { server, no_browser } => login::login(common, &server, !no_browser).await,
        Command::Logout { server } => login::logout(common, &server),
        Command::Eval(args) => eval::eval(common, args).await,
        Command::Show(args) => show::show(common, args).await,
        Command::Replay(args) => replay::replay(common, args).await,
        Command::Runs(args) => show::runs(common, args).await,
        Command::Approve { requests, params } => answer::approve(common, requests, params).await,
        Command::Deny(requests) => answer::several(common, requests, Answer::Deny).await,
        Command::Answer { request, text } => answer::one(common, request, Answer::Text(text)).await,
        Command::Settle(args) => {
            let undone = if args.retry { Answer::Retry } else { Answer::Failed };
            answer::one(common, args.request, args.done.map_or(undone, Answer::Done)).await
        }
        Command::Delete { run } => stored::delete(common, &run).await,
        Command::Prune { older_than } => stored::prune(common, older_than).await,
        Command::Forget => stored::forget(common).await,
        Command::Init => scaffold::init(common),
        Command::Schema => scaffold::schema(),
        Command::Completions { shell } => scaffold::completions(shell),
    }
}

fn works_on_temporal(command: &Command) -> bool {
    use Command::*;

    cfg!(feature = "temporal")
        && matches!(
            command,
            Worker(_)
                | Serve(_)
                | Mcp(_)
                | Run(_)
                | Resume(_)
                | Cancel { .. }
                | Runs(_)
                | Show(_)
                | Retry(_)
                | Approve { .. }
                | Deny(_)
                | Answer { .. }
                | Settle(_)
        )
}
