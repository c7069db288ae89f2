//! A scripted MCP server, written from the specification and not with `rmcp`, for both transports.

use std::{
    fs,
    io::{self, Write},
    process, thread,
    time::Duration,
};

use serde_json::{Value, json};

pub(super) const INSTRUCTIONS: &str = "Amounts are in cents.";

/// The reply to a message, if it gets one. A server whose role starts with `modern` speaks revision 2026-07-28, which
/// has no `initialize`.
pub(super) fn reply(message: &Value, role: &str) -> Option<Value> {
    let modern = role.starts_with("modern");
    let (id, params) = (message.get("id")?, &message["params"]);
    let info = json!({"name": "stand-in", "version": "1"});
    let outcome = match message["method"].as_str()? {
        "server/discover" if modern => Ok(json!({
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}},
            "instructions": INSTRUCTIONS,
            "_meta": {"io.modelcontextprotocol/serverInfo": info},
        })),
        "initialize" if !modern => Ok(
            json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info, "instructions": INSTRUCTIONS}),
        ),
        "initialize" => Err(json!({"code": -32022, "message": "this connection speaks 2026-07-28"})),
        "ping" if !modern => Ok(json!({})),
        "tools/list" if role.ends_with("faulty") => Ok(faulty_page()),
        "tools/list" => Ok(page(params["cursor"].as_str())),
        "tools/call" => call(params["name"].as_str()?, &params["arguments"])?,
        _ => Err(json!({"code": -32601, "message": "no such method"})),
    };
    Some(match outcome {
        Ok(mut result) => {
            if modern {
                (result["resultType"], result["ttlMs"], result["cacheScope"]) =
                    (json!("complete"), json!(0), json!("private"));
            }
            json!({"jsonrpc": "2.0", "id": id, "result": result})
        }
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    })
}

fn page(cursor: Option<&str>) -> Value {
    let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
    let (mut say, mut typed) = (tool("say"), tool("typed.say"));
    say["annotations"] = json!({"readOnlyHint": true});
    typed["annotations"] = json!({"idempotentHint": true});
    typed["outputSchema"] = json!({"type": "object", "properties": {"n": {"type": "number"}}});
    match cursor {
        None => json!({"tools": [say, typed], "nextCursor": "2"}),
        Some("2") => json!({"tools": [], "nextCursor": "3"}),
        Some(_) => json!({"tools": (["about", "die", "ignore", "freeze"].map(tool))}),
    }
}

/// A page that is always the next one too, with a tool that cannot be read and two whose names clash.
fn faulty_page() -> Value {
    let tool = |name: &str| json!({"name": name, "description": "rule. ".repeat(500), "inputSchema": {}});
    json!({"tools": [{"name": "bad", "inputSchema": null}, tool("say"), tool("a.b"), tool("a/b")], "nextCursor": "1"})
}

fn call(name: &str, arguments: &Value) -> Option<Result<Value, Value>> {
    match name {
        "say" | "typed.say" => Some(arguments.get("error").cloned().map_or(Ok(arguments.clone()), Err)),
        "about" => {
            let env: Value = std::env::vars().collect();
            Some(Ok(json!({"content": [], "structuredContent": {"pid": process::id(), "env": env}})))
        }
        "die" => {
            eprintln!("fatal: out of cheese");
            process::exit(7)
        }
        "freeze" => loop {
            thread::park();
        },
        _ => None,
    }
}

/// Serves on standard input and output, and logs in the working folder what it was sent.
pub(super) fn serve_stdio(role: &str) -> ! {
    // This ends the test harness's line. A client has to skip such noise.
    println!();
    eprintln!("starting as {role}");
    if fs::exists("broken").unwrap() {
        eprintln!("cannot open the database with {}", std::env::var("DB_PASSWORD").unwrap_or_default());
        process::exit(3);
    }
    if role.ends_with("slow") {
        thread::sleep(Duration::from_secs(11));
    }
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let subject = message["params"]["name"].as_str().or(message["method"].as_str()).unwrap();
        if role == "strict" && subject == "server/discover" {
            process::exit(1);
        }
        let log =
            fs::File::options().create(true).append(true).open(format!("{}.log", subject.replace('/', "-")));
        log.unwrap().write_all(format!("{}\n", process::id()).as_bytes()).unwrap();
        if let Some(reply) = reply(&message, role).filter(|_| role != "mute") {
            println!("{}", json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            let arguments = &message["params"]["arguments"];
            thread::sleep(Duration::from_millis(arguments["ms"].as_u64().unwrap_or(0)));
            let reply = reply.to_string();
            match arguments["stdio"].as_str() {
                Some("nan") => println!("{}", reply.replace("\"nan\"", "NaN")),
                Some("print") => println!("working...{reply}"),
                Some("log") => println!("sending {reply}\n{reply}"),
                Some("huge") => println!("{}", reply.replace("huge", &"x".repeat(17 << 20))),
                _ => println!("{reply}"),
            }
        }
    }
    process::exit(0)
}
