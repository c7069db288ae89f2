//! A scripted MCP server, written from the specification and not with `rmcp`, for both transports.

use std::{
    fs,
    io::{self, Write},
    process,
};

use serde_json::{Value, json};

/// The reply to a message, if it gets one. A `modern` server speaks revision 2026-07-28, which has no `initialize`.
pub(super) fn reply(message: &Value, modern: bool) -> Option<Value> {
    let (id, params) = (message.get("id")?, &message["params"]);
    let info = json!({"name": "stand-in", "version": "1"});
    let outcome = match message["method"].as_str()? {
        "server/discover" if modern => Ok(json!({
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}},
            "_meta": {"io.modelcontextprotocol/serverInfo": info},
        })),
        "initialize" if !modern => {
            Ok(json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}))
        }
        "ping" if !modern => Ok(json!({})),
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
            std::thread::park();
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
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let subject = message["params"]["name"].as_str().or(message["method"].as_str()).unwrap();
        if role == "strict" && subject == "server/discover" {
            process::exit(1);
        }
        let log =
            fs::File::options().create(true).append(true).open(format!("{}.log", subject.replace('/', "-")));
        log.unwrap().write_all(format!("{}\n", process::id()).as_bytes()).unwrap();
        if let Some(reply) = reply(&message, role == "modern").filter(|_| role != "mute") {
            println!("{}", json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            println!("{reply}");
        }
    }
    process::exit(0)
}
