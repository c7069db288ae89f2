//! What must be true of every run, once it has done all that it can.

use std::collections::{HashMap, HashSet};

use pae_core::{Answer, Effect, EventKind, Report, Request, RunStatus, StepReport, StepStatus, run::History};

use super::{Sim, world::key};

pub(super) fn audit(sim: &Sim) {
    let report = sim.report();
    at_rest(&report);
    assert_eq!(sim.synced, sim.journal.len(), "the end of the run was not synced");
    replays_alike(sim, &report);
    report.steps.iter().for_each(|step| started_in_time(&report, step));
    effects_are_accounted_for(sim, &report);
    finished_calls_stay_finished(sim);
}

fn at_rest(report: &Report) {
    let ended = |step: &StepReport| step.finished_ms.is_some();
    let is_sound = |step: &StepReport| {
        step.parent.is_some() || step.replaced || step.status != StepStatus::Failed || step.optional
    };
    match report.status {
        RunStatus::Waiting => assert!(!report.requests.is_empty()),
        RunStatus::Cancelled => {}
        status => {
            assert!(status.is_final() && report.steps.iter().all(ended) && report.requests.is_empty());
            assert_eq!(status == RunStatus::Completed, report.reason.is_none());
            assert!(status != RunStatus::Completed || report.steps.iter().all(is_sound), "false success");
        }
    }
}

fn replays_alike(sim: &Sim, report: &Report) {
    let records = sim.records();
    let mut replayed = History::replay(&records).unwrap().into_report(Vec::new());
    replayed.elapsed_ms = report.elapsed_ms;
    assert_eq!(&replayed, report);
    let events = History::events(&records).unwrap();
    assert_eq!(events[if sim.resumed { events.len() - sim.events.len() } else { 0 }..], sim.events);
}

fn started_in_time(report: &Report, step: &StepReport) {
    let Some(started) = step.started_ms else { return };
    let namesakes = |id: &str| Vec::from_iter(report.steps.iter().filter(|other| other.id == id));
    for id in &step.depends_on {
        // Where ids were used anew, the report does not say which step was meant.
        let ([source], [_]) = (&namesakes(id.as_str())[..], &namesakes(step.id.as_str())[..]) else {
            continue;
        };
        let is_group = |step: &StepReport| step.attempts == 0;
        // One `for_each` may follow another item by item, and an instance may be taken over from an earlier plan.
        let may_overlap =
            (is_group(step) && is_group(source)) || (step.revision > 1 && step.parent.is_some());
        if source.revision <= step.revision && !may_overlap {
            assert!(
                source.finished_ms.is_some_and(|at| at <= started),
                "{} started before {id} ended",
                step.id
            );
        }
    }
}

fn effects_are_accounted_for(sim: &Sim, report: &Report) {
    let world = &sim.world;
    let mut keys = HashMap::new();
    for call in world.calls.iter().filter(|call| call.effect != Effect::Read) {
        let first = keys.entry(key(call).unwrap()).or_insert(call);
        assert_eq!((&first.tool, &first.params), (&call.tool, &call.params), "two calls share a key");
    }
    let mut landed = HashSet::new();
    for call in world.effects.iter().filter(|call| call.effect == Effect::Write) {
        let retried = world.answers.iter().any(|(_, answer)| *answer == Answer::Retry);
        let asked_again = |request: &Request| {
            request.step.as_ref() == Some(&call.step) && request.message.contains("ran before")
        };
        let retried = retried || world.requests.iter().any(asked_again);
        assert!(landed.insert(key(call)) || retried, "{} took effect twice", call.step);
        let tells = |step: &StepReport| step.params == call.params && step.effect.is_some();
        assert!(report.steps.iter().any(tells), "the report does not tell of {}", call.step);
    }
}

/// Within one process. Steps of a child run are left out, since a re-plan may start the child anew.
fn finished_calls_stay_finished(sim: &Sim) {
    let mut finished = HashSet::new();
    for event in &sim.events {
        let EventKind::Step { step } = &event.kind else { continue };
        if step.attempts == 0 || step.id.as_str().contains('/') {
            continue;
        }
        let call = (&step.id, &step.tool, &step.params);
        match step.status {
            StepStatus::Completed => drop(finished.insert(call)),
            StepStatus::Running => {
                assert!(!finished.contains(&call), "{} ({}) ran again\n{}", step.id, step.tool, sim.story())
            }
            _ => {}
        }
    }
}
