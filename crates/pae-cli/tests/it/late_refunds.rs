//! The plan of the example `late_refunds`, through the command line. The shop and the mail server are made-up MCP
//! servers on loopback, and keep their own ledger.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Runtime,
    sync::{Notify, oneshot},
};

use crate::support::Sandbox;

const PLAN: &str = include_str!("../../../../examples/late-refunds/plan.json");
const MAILS_BEFORE_OUTAGE: usize = 75;

#[derive(Default)]
struct Services {
    refunds: Mutex<Vec<(u64, u64)>>,
    mails: Mutex<Vec<String>>,
    /// Has the mail server close its port, and says when it has.
    outage: Notify,
    closed: Notify,
}

impl Services {
    async fn call(&self, tool: &str, args: &Value) -> Value {
        let number = |name: &str| args[name].as_u64().unwrap();
        match tool {
            "late_orders" => {
                let first = args["cursor"].as_u64().unwrap_or(1);
                let order = |n| json!({"order": n, "total": 2 * n, "email": format!("c{n}@example.com")});
                let next = Some(first + 40).filter(|next| *next <= 150);
                json!({"orders": Value::from_iter((first..=150).take(40).map(order)), "next": next})
            }
            "refund" => {
                self.refunds.lock().unwrap().push((number("order"), number("amount")));
                args.clone()
            }
            _ => {
                self.mails.lock().unwrap().push(format!("{} {}", args["to"], args["text"]));
                if self.mails.lock().unwrap().len() == MAILS_BEFORE_OUTAGE {
                    self.outage.notify_one();
                    self.closed.notified().await;
                }
                json!({})
            }
        }
    }
}

async fn mcp(State(services): State<Arc<Services>>, Json(message): Json<Value>) -> Response {
    let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == "late_orders"}});
    let params = &message["params"];
    let (key, value) = match message["method"].as_str().unwrap() {
        _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        "initialize" => {
            let server = json!({"name": "made-up", "version": "1"});
            (
                "result",
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}),
            )
        }
        "tools/list" => ("result", json!({"tools": (["late_orders", "refund", "send"].map(tool))})),
        "tools/call" => {
            let result = services.call(params["name"].as_str().unwrap(), &params["arguments"]).await;
            ("result", json!({"content": [{"type": "text", "text": result.to_string()}]}))
        }
        _ => ("error", json!({"code": -32601, "message": "no such method"})),
    };
    ([(header::CONNECTION, "close")], Json(json!({"jsonrpc": "2.0", "id": message["id"], key: value})))
        .into_response()
}

/// It refuses connections until it listens, and keeps other tests off its port.
fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

async fn serve(listener: TcpListener, services: Arc<Services>) {
    axum::serve(listener, Router::new().route("/", post(mcp)).with_state(services)).await.unwrap();
}

/// Gives the addresses of the shop and of the mail server, and the socket that the latter's outage leaves.
async fn start(services: Arc<Services>) -> ([SocketAddr; 2], oneshot::Receiver<TcpSocket>) {
    let [shop, mail] = [(); 2].map(|()| bind(([127, 0, 0, 1], 0).into()).listen(128).unwrap());
    let (addresses, (sender, receiver)) =
        ([&shop, &mail].map(|open| open.local_addr().unwrap()), oneshot::channel());
    tokio::spawn(serve(shop, services.clone()));
    tokio::spawn(async move {
        tokio::select! {
            () = serve(mail, services.clone()) => {}
            () = services.outage.notified() => {}
        }
        sender.send(bind(addresses[1])).unwrap();
        services.closed.notify_one();
    });
    (addresses, receiver)
}

#[test]
fn the_ledger_has_every_refund_and_mail_exactly_once() {
    let (runtime, services) = (Runtime::new().unwrap(), Arc::new(Services::default()));
    let ([shop, mail], closed_port) = runtime.block_on(start(services.clone()));
    let sandbox = Sandbox::with_config(&format!(
        r#"
        mcp.shop = {{ url = "http://{shop}/", trust = true }}
        mcp.mail = {{ url = "http://{mail}/", trust = true, concurrency = 1 }}
        tools.shop_refund.allow_if = "${{params.amount}} < 200"
        tools.mail_send.approval = "allow"
        "#
    ));
    sandbox.write("plan.json", PLAN);
    let counts = || (services.refunds.lock().unwrap().len(), services.mails.lock().unwrap().len());

    let waiting = sandbox.pae("run --plan plan.json --run-id r --json").exits(4);
    let report = waiting.says(&["51 approvals, tool `shop_refund`", "`allow_if` is false"]).json();
    assert_eq!(counts(), (99, MAILS_BEFORE_OUTAGE));
    let request = |order: u64| {
        let found =
            report["requests"].as_array().unwrap().iter().find(|open| open["params"]["order"] == order);
        found.unwrap()["id"].as_str().unwrap()
    };
    sandbox
        .pae(&format!(r#"approve r {} --params '{{"order": 120, "amount": 100}}'"#, request(120)))
        .exits(0);
    sandbox.pae(&format!("deny r {} --reason 'refunded at the counter'", request(130))).exits(0);
    sandbox.pae("approve r --all --by ops").exits(0).says(&["49 answers"]);

    // A run starts its servers, so it cannot go on while one is down.
    sandbox.pae("resume r").exits(2).says(&["mail"]);
    let closed_port = runtime.block_on(closed_port).unwrap();
    runtime.block_on(async { drop(tokio::spawn(serve(closed_port.listen(128).unwrap(), services.clone()))) });
    sandbox.pae("resume r").exits(3).says(&["pae retry r"]);
    assert_eq!(counts(), (149, 125));
    sandbox.pae("retry r").exits(0);

    let amount = |order| if order == 120 { 100 } else { 2 * order };
    let due = Vec::from_iter((1..=150).filter(|order| *order != 130).map(|order| (order, amount(order))));
    let mail = |(n, amount): &(u64, u64)| {
        format!(r#""c{n}@example.com" "We have refunded {amount} for order {n}.""#)
    };
    let (mut paid, mut sent) =
        (services.refunds.lock().unwrap().clone(), services.mails.lock().unwrap().clone());
    let mut expected = Vec::from_iter(due.iter().map(mail));
    paid.sort_unstable();
    sent.sort_unstable();
    expected.sort_unstable();
    assert_eq!((paid, sent), (due, expected));
}
