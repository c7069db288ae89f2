//! The planner in a program that is built without `pae-planner`, through `default-features = false` on `pae`.

use fan_out_planner::FanOut;
use pae::{Agent, BoxError, Digest, Report, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    order: u64,
}

async fn ask(planner: FanOut, goal: &str) -> Result<Report, BoxError> {
    let status = Tool::read("order_status", "Finds a recent order.", |args: Lookup| async move {
        if args.order < 1000 { Err("it is too old to be tracked") } else { Ok("under way") }
    });
    let archive = Tool::read("order_archive", "Finds an old order.", |_: Lookup| async {
        Ok::<_, BoxError>("delivered")
    });
    // `Digest` is the synthesizer that needs no model.
    let agent = Agent::builder().planner(planner).synthesizer(Digest).tools([status, archive]).build()?;
    Ok(agent.run(goal).await?)
}

fn planner() -> FanOut {
    FanOut::new("order_status", "order").or_else("order_archive")
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("{}", ask(planner(), "Where are orders 17 and 1042?").await?.answer());
    Ok(())
}

#[cfg(test)]
mod tests {
    use pae::RunStatus;

    use super::*;

    #[tokio::test]
    async fn a_failure_brings_a_new_plan() {
        let report = ask(planner(), "Where are orders 17 and 1042?").await.unwrap();
        assert_eq!((report.status, report.replans, report.steps.len()), (RunStatus::Completed, 1, 3));
        assert!(report.answer().contains("n17: delivered") && report.answer().contains("n1042: under way"));
    }

    #[tokio::test]
    async fn its_plans_are_checked() {
        let report = ask(FanOut::new("order_staus", "order"), "Where is order 1042?").await.unwrap();
        assert_eq!(report.status, RunStatus::Failed);
        assert!(report.reason.unwrap().contains("did you mean `order_status`"));
    }
}
