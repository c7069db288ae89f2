//! `login` and `logout`: OAuth for an MCP server.

use std::io::{self, IsTerminal};

use pae::tools::mcp::McpConfig;
use pae_config::{Config, data_dir};
use serde_json::json;
use tokio::sync::oneshot;

use super::stored::confirm;
use crate::{
    args::Common,
    exit::{Exit, Failure, Outcome},
    output,
};

pub(super) async fn login(common: &Common, name: &str, opens_browser: bool) -> Outcome {
    let mut login = server(common, name)?.login(name, &data_dir()?).await.map_err(Failure::refused)?;
    output::note(format_args!(
        "To log in to `{name}`, open:\n\n{}\n\nIf the browser is on another machine, it ends on a page that does not \
         load. Paste that page's address here.",
        login.url()
    ));
    if opens_browser && io::stderr().is_terminal() {
        // Where there is no browser, the printed address serves.
        let _ = open::that_detached(login.url());
    }
    let failed = |error| Failure::new(Exit::Failed, error);
    let address = tokio::select! {
        address = login.callback() => address.map_err(failed)?,
        Ok(address) = pasted() => address,
    };
    login.finish(&address).await.map_err(failed)?;
    confirm(common, &json!({"logged_in": name}), &format!("logged in to `{name}`"))
}

pub(super) fn logout(common: &Common, name: &str) -> Outcome {
    let deleted = server(common, name)?.logout(name, &data_dir()?).map_err(Failure::refused)?;
    let message = if deleted { "deleted the tokens for" } else { "there was no login to" };
    confirm(common, &json!({"logged_out": name, "deleted": deleted}), &format!("{message} `{name}`"))
}

fn server(common: &Common, name: &str) -> Result<McpConfig, Failure> {
    let config = Config::load(common.config.as_deref())?;
    config.mcp.get(name).cloned().ok_or_else(|| {
        let known: Vec<_> = config.mcp.keys().collect();
        config.refuse(format_args!("there is no [mcp.{name}]; the servers are {known:?}")).into()
    })
}

/// The first line of standard input that is not blank. An error if there is none.
fn pasted() -> oneshot::Receiver<String> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(|| {
        let line = io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty());
        line.map(|line| sender.send(line))
    });
    receiver
}
