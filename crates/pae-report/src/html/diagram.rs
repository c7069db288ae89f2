//! Lays a plan's graph out from left to right, one column for each stage.
//!
//! An edge that skips a column gets a thin slot in it, shared by all the edges from its source, so that no line runs
//! behind a step.

use std::collections::{BTreeMap, HashMap};

use pae_core::StepStatus;
use serde::Serialize;

use crate::{
    excerpt::label,
    graph_layout::{Block, Bounds, GraphLayout},
    outline::Outline,
    text,
};

/// The first with few enough edges is taken.
const FOLDINGS: [Bounds; 2] = [Bounds { stages: 25, per_stage: 12 }, Bounds { stages: 9, per_stage: 6 }];
const MAX_EDGES: usize = 1000;
/// In pixels, as in the template.
const BOX_WIDTH: usize = 172;
const COLUMN_WIDTH: usize = 228;
const BOX_SLOT: usize = 56;
const LANE_SLOT: usize = 12;
const MARGIN: usize = 4;
const SWEEPS: usize = 3;

#[derive(Serialize)]
pub(super) struct Diagram {
    width: usize,
    height: usize,
    /// It may shrink to this, and scrolls in a narrower window.
    least_width: usize,
    boxes: Vec<Shape>,
    lines: Vec<Line>,
    is_folded: bool,
}

#[derive(Serialize)]
struct Shape {
    x: usize,
    y: usize,
    name: String,
    call: String,
    tooltip: String,
    status: StepStatus,
    /// The row of the timeline to link to.
    anchor: Option<String>,
    is_critical: bool,
    is_replaced: bool,
    is_stack: bool,
}

#[derive(Serialize)]
struct Line {
    path: String,
    is_critical: bool,
}

/// A column, and the box that stands in it or whose edges pass through it.
type Slot = (usize, usize);

impl Diagram {
    /// `None` if there are no `steps`.
    pub(super) fn new(outline: &Outline, steps: &[usize], listed: &[usize]) -> Option<Self> {
        let [roomy, tight] = FOLDINGS.map(|bounds| move || GraphLayout::new(outline, steps, bounds));
        let layout = Some(roomy()).filter(|layout| layout.edges.len() <= MAX_EDGES).unwrap_or_else(tight);
        let columns = layout.boxes.last()?.stage + 1;
        let links = links(&layout);
        let (middles, height) = arrange(&layout, &links, columns);

        let is_box = |(column, place): Slot| layout.boxes[place].stage == column;
        let line = |(&(from, to), &is_critical): (&(Slot, Slot), &bool)| {
            let (x1, x2) = (left(from.0) + BOX_WIDTH, left(to.0));
            let (y1, y2, bend) = (middles[&from], middles[&to], (x1 + x2) / 2);
            let end = if is_box(to) { "m-6-4l6 4-6 4".into() } else { format!("h{BOX_WIDTH}") };
            Line { path: format!("M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}{end}"), is_critical }
        };
        let mut lines: Vec<Line> = links.iter().map(line).collect();
        lines.sort_by_key(|line| line.is_critical);
        let shape =
            |(place, block): (usize, &Block)| shape(outline, block, middles[&(block.stage, place)], listed);
        let width = left(columns - 1) + BOX_WIDTH + 2 * MARGIN;
        Some(Self {
            width,
            height,
            least_width: width * 3 / 4,
            boxes: layout.boxes.iter().enumerate().map(shape).collect(),
            lines,
            is_folded: layout.is_folded,
        })
    }
}

fn left(column: usize) -> usize {
    MARGIN + column * COLUMN_WIDTH
}

/// Cuts each edge into links between neighbouring columns.
fn links(layout: &GraphLayout) -> BTreeMap<(Slot, Slot), bool> {
    let mut links = BTreeMap::new();
    for (&(from, to), is_critical) in &layout.edges {
        let last = layout.boxes[to].stage;
        for column in layout.boxes[from].stage..last {
            let next = (column + 1, if column + 1 == last { to } else { from });
            *links.entry(((column, from), next)).or_default() |= is_critical;
        }
    }
    links
}

/// Gives the middle of each slot, and the height of the whole. To lessen crossings, each column is sorted by where
/// its slots' neighbours are, going right and left in turn.
fn arrange(
    layout: &GraphLayout,
    links: &BTreeMap<(Slot, Slot), bool>,
    count: usize,
) -> (HashMap<Slot, usize>, usize) {
    let mut neighbours: BTreeMap<Slot, Vec<Slot>> =
        layout.boxes.iter().enumerate().map(|(place, block)| ((block.stage, place), Vec::new())).collect();
    for &(from, to) in links.keys() {
        neighbours.entry(from).or_default().push(to);
        neighbours.entry(to).or_default().push(from);
    }
    let mut columns = vec![Vec::new(); count];
    neighbours.keys().for_each(|slot| columns[slot.0].push(*slot));
    let size = |slot: &Slot| if layout.boxes[slot.1].stage == slot.0 { BOX_SLOT } else { LANE_SLOT };
    let height = columns.iter().map(|slots| slots.iter().map(size).sum()).max().unwrap_or(0);

    let mut middles: HashMap<Slot, usize> = HashMap::new();
    let rightwards = || (0..count).map(|column| (column, column.checked_sub(1)));
    let leftwards = || (0..count).rev().map(|column| (column, Some(column + 1)));
    for (column, guide) in rightwards().chain((0..SWEEPS).flat_map(|_| leftwards().chain(rightwards()))) {
        columns[column].sort_by_cached_key(|slot| {
            let guides = || neighbours[slot].iter().filter(|other| Some(other.0) == guide);
            let mean = guides().map(|other| middles[other]).sum::<usize>().checked_div(guides().count());
            mean.or(middles.get(slot).copied())
        });
        let mut top = (height - columns[column].iter().map(size).sum::<usize>()) / 2;
        for slot in &columns[column] {
            middles.insert(*slot, top + size(slot) / 2);
            top += size(slot);
        }
    }
    (middles, height)
}

fn shape(outline: &Outline, block: &Block, middle: usize, listed: &[usize]) -> Shape {
    let (at, is_single) = (block.steps[0], block.steps.len() == 1);
    let (step, (name, call)) = (outline[at].step, block.label(outline));
    let mut tooltip = format!("{name}: {call}");
    if is_single {
        tooltip += &format!(
            ", {}\n{}",
            label(step.status),
            text::line(step.description.as_deref().unwrap_or(""), 200)
        );
    }
    Shape {
        x: left(block.stage),
        y: middle,
        name: text::line(&name, 17),
        call: text::line(&call, 22),
        tooltip,
        status: step.status,
        anchor: listed.binary_search(&at).ok().map(|_| format!("s{at}")),
        is_critical: block.steps.iter().any(|at| outline[*at].is_critical),
        is_replaced: is_single && step.replaced,
        is_stack: !is_single || !outline[at].children.is_empty(),
    }
}
