//! A saved plan that refunds 150 late orders and mails each customer, with people in control and no write made twice.
//!
//! Small refunds go through by rule. A person approves the rest, but edits one and denies one. Half-way through the
//! mails their server goes down, and a retry finishes the run. The shop and the mail server are made up.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use pae::{Agent, Answer, Job, PlanDraft, Report, Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

const PLAN: &str = include_str!("late-refunds/plan.json");
const ORDERS: u32 = 150;
const PAGE: u32 = 40;
const EDITED: u32 = 120;
const DENIED: u32 = 130;

/// What the shop and the mail server really did, whatever pae believes.
#[derive(Default)]
struct Ledger {
    refunds: Mutex<Vec<Refund>>,
    mails: Mutex<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
struct Paging {
    cursor: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Page {
    orders: Vec<Order>,
    next: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Order {
    order: u32,
    total: u32,
    email: String,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
struct Refund {
    order: u32,
    amount: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Mail {
    to: String,
    text: String,
}

async fn late_orders(paging: Paging) -> Result<Page, ToolError> {
    let first = paging.cursor.unwrap_or(1);
    let order = |order| Order { order, total: 2 * order, email: format!("customer{order}@example.com") };
    let orders = (first..=ORDERS).take(PAGE as usize).map(order).collect();
    Ok(Page { orders, next: Some(first + PAGE).filter(|next| *next <= ORDERS) })
}

async fn send(server: SocketAddr, mail: Mail) -> anyhow::Result<()> {
    // With a plain `?` the mail would count as one that may have left, and the retry would ask about it.
    let mut connection = TcpStream::connect(server).await.map_err(ToolError::nothing_happened)?;
    connection.write_all(format!("{}: {}\n", mail.to, mail.text).as_bytes()).await?;
    connection.read_u8().await?;
    Ok(())
}

/// Takes so many mails, and then refuses connections.
async fn mail_server(listener: TcpListener, mails: u32, ledger: Arc<Ledger>) -> std::io::Result<()> {
    let mut listener = Some(listener);
    for taken in 1..=mails {
        let Some(open) = &listener else { break };
        let (mut connection, mut line) = (BufReader::new(open.accept().await?.0), String::new());
        connection.read_line(&mut line).await?;
        ledger.mails.lock().unwrap().push(line.trim_end().to_owned());
        listener.take_if(|_| taken == mails);
        connection.write_u8(b'+').await?;
    }
    Ok(())
}

async fn refund_late_orders(ledger: Arc<Ledger>) -> anyhow::Result<Report> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (server, books) = (listener.local_addr()?, ledger.clone());
    tokio::spawn(mail_server(listener, ORDERS / 2, ledger.clone()));
    let refund = move |refund: Refund| {
        books.refunds.lock().unwrap().push(refund);
        async move { Ok::<_, ToolError>(refund) }
    };
    let mut one_at_a_time = pae::ToolOverride::default();
    one_at_a_time.concurrency = Some(std::num::NonZeroUsize::MIN);
    let agent = Agent::builder()
        .tool(Tool::read("shop_late_orders", "Lists a page of the late orders.", late_orders))
        .tool(Tool::write("shop_refund", "Pays an order back.", refund))
        .tool(Tool::write("mail_send", "Sends a mail.", move |mail: Mail| send(server, mail)))
        .tool_override("mail_send", one_at_a_time)
        .allow_if("shop_refund", "${params.amount} < 200")
        .allow("mail_send")
        .build()?;
    let tell = |report: &Report| {
        let (refunds, mails) = (ledger.refunds.lock().unwrap().len(), ledger.mails.lock().unwrap().len());
        println!("{}: {refunds} refunds, {mails} mails, {} requests", report.status, report.requests.len());
    };

    let waiting = agent.run(Job::plan(PlanDraft::parse(PLAN)?).id("late")).await?;
    tell(&waiting);
    for request in &waiting.requests {
        let answer = match &request.params["order"] {
            order if order == EDITED => Answer::Approve.with_params(json!({"order": order, "amount": 100})),
            order if order == DENIED => Answer::Deny.with_reason("It was refunded at the counter."),
            _ => Answer::Approve,
        };
        agent.answer("late", &request.id, answer.by("ops")).await?;
    }
    tell(&agent.resume("late").await?);

    tokio::spawn(mail_server(TcpListener::bind(server).await?, u32::MAX, ledger.clone()));
    let finished = agent.retry("late").await?;
    tell(&finished);
    Ok(finished)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    refund_late_orders(Arc::default()).await.map(drop)
}

#[tokio::test]
async fn the_ledger_has_every_refund_and_mail_exactly_once() {
    let ledger = Arc::new(Ledger::default());
    let report = refund_late_orders(ledger.clone()).await.unwrap();
    assert_eq!((report.status, report.answers.len()), (pae::RunStatus::Completed, 51));
    let retried = report.steps.iter().filter(|step| step.attempts > 1);
    assert_eq!(retried.count(), 74);

    let amount = |order| if order == EDITED { 100 } else { 2 * order };
    let due =
        Vec::from_iter((1..=ORDERS).filter(|order| *order != DENIED).map(|order| (order, amount(order))));
    let mut paid =
        Vec::from_iter(ledger.refunds.lock().unwrap().iter().map(|paid| (paid.order, paid.amount)));
    paid.sort_unstable();
    assert_eq!(paid, due);

    let mail = |(order, amount)| {
        format!("customer{order}@example.com: We have refunded {amount} for order {order}.")
    };
    let (mut sent, mut expected) =
        (ledger.mails.lock().unwrap().clone(), Vec::from_iter(due.into_iter().map(mail)));
    sent.sort_unstable();
    expected.sort_unstable();
    assert_eq!(sent, expected);
}
