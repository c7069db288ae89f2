//! Servers from PyPI and npm. `.ci/mcp.sh` installs them, and names their folders in the environment.

mod oauth;
mod office;
mod untyped;

/// A program in the folder that `variable` names.
fn program(variable: &str, name: &str) -> String {
    format!(
        "{}/{name}",
        std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run .ci/mcp.sh"))
    )
}

#[test]
#[ignore = "needs the MCP SDK for Python; run .ci/mcp.sh"]
fn a_server_that_is_slow_to_start_connects() {
    let server = program("PAE_MCP_SDK_BIN", "mcp-server-time");
    let config = format!("[mcp.time]\ncommand = ['sh', '-c', 'sleep 12; exec \"$0\"', '{server}']");
    let listed = crate::support::Sandbox::with_config(&config).pae("tools").exits(0);
    assert!(listed.stdout.contains("time_get_current_time"), "{listed:?}");
}
