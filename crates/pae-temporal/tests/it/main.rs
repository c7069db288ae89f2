//! The behavioural suite on both drivers, and what only a real Temporal server can show.

mod kit;
mod real;
mod record;
mod replay;
mod suite;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "not a test: the worker process that a test of `real` starts and kills"]
async fn worker_process() {
    real::workers::be_a_worker().await;
}
