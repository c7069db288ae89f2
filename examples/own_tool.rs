//! Tools of your own: typed data, your own state through the context, errors that say what happened, and effects.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use pae::{Agent, Answer, Context, Model, Report, RequestKind, ScriptedModel, Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;

/// Stands for your connection pool or API client.
#[derive(Default)]
struct Bank {
    has_been_called: AtomicBool,
    /// Cents, by idempotency key.
    refunds: Mutex<BTreeMap<String, u64>>,
}

#[derive(Deserialize, JsonSchema)]
struct FindPayment {
    /// The number printed on the receipt.
    order: u64,
}

/// With this type's schema, the checker rejects a plan that refers to a field that is not here.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Payment {
    payment_id: String,
    cents: u64,
}

async fn find_payment(args: FindPayment) -> Result<Payment, ToolError> {
    match args.order {
        1042 => Ok(Payment { payment_id: "pay_81".into(), cents: 4_990 }),
        // It would fail again, so it is not retried. The planner reads the message.
        order => Err(ToolError::failed(format!("order {order} has not been paid"))),
    }
}

async fn refund(payment: Payment, context: Context) -> Result<String, ToolError> {
    let bank = context.data::<Arc<Bank>>().ok_or_else(|| ToolError::failed("the run was given no bank"))?;
    let key = context.idempotency_key().ok_or_else(|| ToolError::failed("the call has no key"))?;
    // The key is the same for every attempt, also after a crash, so the bank pays once.
    bank.refunds.lock().await.insert(key.to_owned(), payment.cents);
    if !bank.has_been_called.swap(true, Ordering::Relaxed) {
        // This made-up bank loses its first reply. Were the tool a `write`, a person would have to settle that.
        return Err(ToolError::unknown("the connection was lost"));
    }
    Ok(format!("refunded {} cents of {}", payment.cents, payment.payment_id))
}

async fn refund_an_order(model: impl Model + 'static, bank: Arc<Bank>) -> anyhow::Result<Report> {
    let agent = Agent::builder()
        .model(model)
        .tool(Tool::read("find_payment", "Finds the payment for an order.", find_payment))
        .tool(Tool::idempotent("refund", "Pays a payment back.", refund))
        .build()?
        .with_data(bank);

    // Only a `read` runs unasked, unless the builder has `.allow("refund")`.
    let report = agent.run("Refund order 1042.").await?;
    for request in report.requests.iter().filter(|request| request.kind == RequestKind::Approval) {
        eprintln!("approving {}, which waited because {}", request.params, request.message);
        agent.answer(&report.run_id, &request.id, Answer::Approve).await?;
    }
    Ok(agent.resume(&report.run_id).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let bank = Arc::new(Bank::default());
    println!("{}", refund_an_order(pae_examples::model_or(script())?, bank.clone()).await?.answer());
    println!("Refunds in the bank's books: {:?}", bank.refunds.lock().await.values());
    Ok(())
}

fn script() -> ScriptedModel {
    ScriptedModel::new()
        .reply(json!({"steps": [
            {"id": "paid", "tool": "find_payment", "params": {"order": 1042}},
            {"id": "back", "tool": "refund",
             "params": {"payment_id": "${paid.result.payment_id}", "cents": "${paid.result.cents}"}},
        ]}))
        .reply("Order 1042 has been refunded.")
}

#[tokio::test]
async fn two_attempts_make_one_refund() {
    let bank = Arc::new(Bank::default());
    let report = refund_an_order(script(), bank.clone()).await.unwrap();
    assert_eq!(report.status, pae::RunStatus::Completed);
    assert_eq!(report.step("back").unwrap().attempts, 2);
    assert_eq!(Vec::from_iter(bank.refunds.lock().await.values().copied()), [4_990]);
}
