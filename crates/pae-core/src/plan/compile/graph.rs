//! Orders the steps, or names their cycles. Nothing here recurses, so a plan may be as long as it likes.

use daggy::{
    Dag, NodeIndex,
    petgraph::{algo::kosaraju_scc, graph::DiGraph},
};
use foldhash::{HashMap, HashSet};

use super::log::Log;
use crate::{
    ProblemKind, StepId,
    plan::Step,
    value::{
        place::Place,
        wording::{list, quote},
    },
};

const MOST_SHOWN: usize = 20;

/// The steps as a graph, and their positions with each after all that it needs. Needs outside the plan are ignored.
/// Where there is a cycle, the graph has no edges.
pub(super) fn build(
    steps: Vec<Step>,
    index: &HashMap<StepId, u32>,
    log: &mut Log,
) -> (Dag<Step, ()>, Vec<u32>) {
    let count = steps.len() as u32;
    let mut edges = Vec::with_capacity(steps.len());
    for (position, step) in (0..count).zip(&steps) {
        let needed = step.needs.iter().filter_map(|need| index.get(&need.step));
        edges.extend(needed.filter(|needed| **needed < count).map(|needed| (position, *needed)));
    }
    let in_order = edges.iter().all(|(step, needed)| needed < step);
    let order = if in_order { (0..count).collect() } else { sort(&steps, &mut edges, log) };
    let mut dag = Dag::with_capacity(steps.len(), edges.len());
    for step in steps {
        dag.add_node(step);
    }
    for (step, needed) in edges {
        // In this order, each edge leads to a step without children, so `Dag` need not search for a cycle.
        let _ = dag.add_edge(needed.into(), step.into(), ());
    }
    (dag, order)
}

/// Gives the order, and puts the edges in that order too.
fn sort(steps: &[Step], edges: &mut Vec<(u32, u32)>, log: &mut Log) -> Vec<u32> {
    // Not `Dag::add_edges`, which recurses, nor `Dag::add_edge`, which is quadratic on steps out of order.
    let mut graph = DiGraph::<(), ()>::with_capacity(steps.len(), edges.len());
    for _ in steps {
        graph.add_node(());
    }
    graph.extend_with_edges(edges.drain(..));
    // Components come after those that they point to, so this is the order too.
    let components = kosaraju_scc(&graph);
    let is_cycle =
        |members: &&Vec<NodeIndex>| members.len() > 1 || graph.contains_edge(members[0], members[0]);
    let cycles: Vec<_> = components.iter().filter(is_cycle).collect();
    cycles.iter().for_each(|members| report_cycle(&graph, members, steps, log));
    let order: Vec<u32> = components.iter().flatten().map(|node| node.index() as u32).collect();
    for step in order.iter().filter(|_| cycles.is_empty()) {
        edges.extend(graph.neighbors((*step).into()).map(|needed| (*step, needed.index() as u32)));
    }
    order
}

fn report_cycle(graph: &DiGraph<(), ()>, members: &[NodeIndex], steps: &[Step], log: &mut Log) {
    let cycle = one_cycle(graph, members);
    let id = |node: &NodeIndex| steps[node.index()].id.as_str();
    log.step = members.iter().min().map(|first| first.index());
    log.problem(ProblemKind::Cycle, &Place::WHOLE, || {
        if members.len() == 1 {
            return "the step waits for itself; remove its own id from its references and `depends_on`"
                .into();
        }
        let mut shown: Vec<String> = cycle.iter().take(MOST_SHOWN).map(|node| quote(id(node))).collect();
        if cycle.len() > MOST_SHOWN {
            shown.push(format!("{} more", cycle.len() - MOST_SHOWN));
        }
        let mut message =
            format!("steps wait for each other in a cycle: {} → {}", shown.join(" → "), shown[0]);
        if members.len() > cycle.len() {
            let on_cycle: HashSet<_> = cycle.iter().collect();
            let others = members.iter().filter(|node| !on_cycle.contains(node)).map(id);
            message += &format!("; also caught in it: {}", list(others));
        }
        message
    });
}

/// Walks inside a strongly connected component until a step comes up again.
fn one_cycle(graph: &DiGraph<(), ()>, members: &[NodeIndex]) -> Vec<NodeIndex> {
    let mut seen_at: HashMap<NodeIndex, Option<usize>> = members.iter().map(|node| (*node, None)).collect();
    let mut walk = Vec::new();
    let mut next = members.iter().min().copied();
    while let Some(node) = next {
        if let Some(Some(start)) = seen_at.insert(node, Some(walk.len())) {
            return walk.split_off(start);
        }
        walk.push(node);
        next = graph.neighbors(node).find(|other| *other != node && seen_at.contains_key(other));
    }
    walk
}
