//! Reads a server's list of tools. A tool or a page that is wrong costs a warning, and not the other tools.

use std::collections::HashSet;

use rmcp::{
    Peer, RoleClient,
    model::{ClientRequest, ListToolsRequest, PaginatedRequestParams, Tool},
};
use serde::Deserialize;
use serde_json::Value;

use super::failure;

const MAX_PAGES: usize = 1000;

/// What a server offers.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) tools: Vec<Tool>,
    /// The name of each tool that cannot be read, and why.
    pub(super) unreadable: Vec<(String, String)>,
    /// The pages did not end, so tools may be missing.
    pub(super) is_endless: bool,
    /// What the server says of using its tools.
    pub(super) instructions: Option<String>,
}

/// `rmcp`'s own type for a page refuses all of it for one bad tool.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tools: Vec<Value>,
    next_cursor: Option<String>,
}

impl Listing {
    pub(super) async fn read(server: &Peer<RoleClient>) -> Result<Self, String> {
        let instructions = server.peer_info().and_then(|info| info.instructions.clone());
        let mut listing = Self { instructions, ..Self::default() };
        let (mut cursor, mut cursors, mut names) = (None, HashSet::new(), HashSet::new());
        loop {
            let page = read_page(server, cursor).await?;
            for tool in page.tools {
                let name = tool["name"].as_str().unwrap_or("(no name)").to_owned();
                if names.insert(name.clone()) {
                    match serde_path_to_error::deserialize(tool) {
                        Ok(tool) => listing.tools.push(tool),
                        Err(error) => listing.unreadable.push((name, error.to_string())),
                    }
                }
            }
            let Some(next) = page.next_cursor else { return Ok(listing) };
            if !cursors.insert(next.clone()) || cursors.len() == MAX_PAGES {
                return Ok(Self { is_endless: true, ..listing });
            }
            cursor = Some(next);
        }
    }
}

async fn read_page(server: &Peer<RoleClient>, cursor: Option<String>) -> Result<Page, String> {
    let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
    let reply = server.send_request(ClientRequest::ListToolsRequest(request)).await;
    let reply = reply.map_err(|error| failure::of_call(&error).1)?;
    let page = serde_json::to_value(reply).and_then(serde_json::from_value);
    page.map_err(|error| failure::unreadable(&error.to_string()))
}
