//! Orders the steps, or names their cycles. Nothing here recurses, so a plan may be as long as it likes.

use daggy::{
    NodeIndex,
    petgraph::{algo::kosaraju_scc, graph::DiGraph},
};
use foldhash::{HashMap, HashSet};

use super::{log::Log, lower::Lowered};
use crate::{
    ProblemKind,
    plan::Step,
    value::{
        place::Place,
        wording::{list, quote},
    },
};

const MOST_SHOWN: usize = 20;

/// Indexes of the steps, each after all that it needs. Needs outside the plan are ignored.
pub(crate) fn order(plan: &Lowered<'_>, log: &mut Log) -> Vec<u32> {
    let count = plan.steps.len() as u32;
    let edges = || {
        (0..count).zip(&plan.steps).flat_map(|(position, step)| {
            let needed = step.needs.iter().filter_map(|need| plan.index.get(need.step.as_str()));
            needed.filter(|needed| **needed < count).map(move |needed| (position, *needed))
        })
    };
    if edges().all(|(step, needed)| needed < step) {
        return (0..count).collect();
    }
    // Not `Dag::add_edges`, which recurses, nor `Dag::add_edge`, which is quadratic on steps out of order.
    let mut graph = DiGraph::<(), ()>::with_capacity(plan.steps.len(), plan.steps.len());
    for _ in 0..count {
        graph.add_node(());
    }
    graph.extend_with_edges(edges());
    // Components come after those that they point to, so this is the order too.
    let components = kosaraju_scc(&graph);
    for members in &components {
        if members.len() > 1 || graph.contains_edge(members[0], members[0]) {
            report_cycle(&graph, members, &plan.steps, log);
        }
    }
    components.into_iter().flatten().map(|node| node.index() as u32).collect()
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
