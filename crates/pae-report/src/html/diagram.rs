//! Lays a plan's graph out with one column for each stage: from left to right, or turned to run downwards if it
//! would be too wide.
//!
//! An edge that skips a column gets a thin slot in it, shared by all the edges from its source, so that no line runs
//! behind a step.

use std::collections::{BTreeMap, HashMap};

use pae_core::StepStatus;
use serde::Serialize;

use crate::{
    graph_layout::{Block, Bounds, GraphLayout},
    outline::Outline,
    text,
};

/// The first with few enough edges is taken.
const FOLDINGS: [Bounds; 2] = [Bounds { stages: 25, per_stage: 12 }, Bounds { stages: 9, per_stage: 6 }];
const MAX_EDGES: usize = 1000;
/// In pixels, as in the template.
const BOX_WIDTH: usize = 156;
const BOX_HEIGHT: usize = 44;
const BOX_GAP: usize = 12;
const LANE_SLOT: usize = 12;
const MARGIN: usize = 4;
const SWEEPS: usize = 3;
/// The widest graphs that stay legible beside the answer, and across the page.
const COLUMN_WIDTH: usize = 1000;
const PAGE_WIDTH: usize = 1400;

#[derive(Serialize)]
pub(super) struct Diagram {
    width: usize,
    height: usize,
    /// It may shrink to this, and scrolls in a narrower window.
    least_width: usize,
    boxes: Vec<Shape>,
    lines: Vec<Line>,
    is_folded: bool,
    /// It needs the whole width of the page.
    is_wide: bool,
}

#[derive(Serialize)]
struct Shape {
    x: usize,
    y: usize,
    name: String,
    call: String,
    tooltip: String,
    /// Says that it has a condition, or repeats.
    badge: Option<&'static str>,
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

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Right,
    Down,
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
        let placed = |direction: Direction| {
            let (middles, breadth) = arrange(&layout, &links, columns, direction.box_size().1 + BOX_GAP);
            let length = direction.start(columns - 1) + direction.box_size().0 + 2 * MARGIN;
            (direction, middles, direction.point(length, breadth))
        };
        let (right, down) = (placed(Direction::Right), placed(Direction::Down));
        let is_turned = right.2.0 > PAGE_WIDTH && down.2.0 < right.2.0;
        let (direction, middles, (width, height)) = if is_turned { down } else { right };

        let line = |(&(from, to), &is_critical): (&(Slot, Slot), &bool)| {
            let ends_at_box = layout.boxes[to.1].stage == to.0;
            Line { path: direction.path(from.0, [middles[&from], middles[&to]], ends_at_box), is_critical }
        };
        let mut lines: Vec<Line> = links.iter().map(line).collect();
        lines.sort_by_key(|line| line.is_critical);
        let shape = |(place, block): (usize, &Block)| {
            let across = middles[&(block.stage, place)] - direction.box_size().1 / 2;
            shape(outline, block, direction.point(direction.start(block.stage), across), listed)
        };
        Some(Self {
            width,
            height,
            least_width: width * 2 / 3,
            boxes: layout.boxes.iter().enumerate().map(shape).collect(),
            lines,
            is_folded: layout.is_folded,
            is_wide: width > COLUMN_WIDTH,
        })
    }
}

/// Positions are worked out as a distance along the direction, and one across it.
impl Direction {
    /// As x and y.
    fn point(self, along: usize, across: usize) -> (usize, usize) {
        if self == Self::Right { (along, across) } else { (across, along) }
    }

    /// Along and across.
    fn box_size(self) -> (usize, usize) {
        self.point(BOX_WIDTH, BOX_HEIGHT)
    }

    fn start(self, column: usize) -> usize {
        MARGIN + column * (self.box_size().0 + if self == Self::Right { 44 } else { 26 })
    }

    /// The link from a slot of `column` to one of the next. It ends in an arrowhead, or runs on through its lane.
    fn path(self, column: usize, [from, to]: [usize; 2], ends_at_box: bool) -> String {
        let at = |along, across| {
            let (x, y) = self.point(along, across);
            format!("{x} {y}")
        };
        let length = self.box_size().0;
        let (start, end) = (self.start(column) + length, self.start(column + 1));
        let bend = start.midpoint(end);
        let tail = if ends_at_box {
            format!("M{}L{}L{}", at(end - 6, to - 4), at(end, to), at(end - 6, to + 4))
        } else {
            format!("L{}", at(end + length, to))
        };
        format!("M{}C{} {} {}{tail}", at(start, from), at(bend, from), at(bend, to), at(end, to))
    }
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
    box_slot: usize,
) -> (HashMap<Slot, usize>, usize) {
    let mut neighbours: BTreeMap<Slot, Vec<Slot>> =
        layout.boxes.iter().enumerate().map(|(place, block)| ((block.stage, place), Vec::new())).collect();
    for &(from, to) in links.keys() {
        neighbours.entry(from).or_default().push(to);
        neighbours.entry(to).or_default().push(from);
    }
    let mut columns = vec![Vec::new(); count];
    neighbours.keys().for_each(|slot| columns[slot.0].push(*slot));
    let size = |slot: &Slot| if layout.boxes[slot.1].stage == slot.0 { box_slot } else { LANE_SLOT };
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

fn shape(outline: &Outline, block: &Block, (x, y): (usize, usize), listed: &[usize]) -> Shape {
    let (at, is_single) = (block.steps[0], block.steps.len() == 1);
    let (step, (name, call)) = (outline[at].step, block.label(outline));
    let mut tooltip = format!("{name}: {call}");
    if is_single {
        tooltip += &format!(
            ", {}\n{}",
            outline[at].label(),
            text::line(step.description.as_deref().unwrap_or(""), 200)
        );
    }
    let node = Some(&outline[at]).filter(|_| is_single);
    node.iter().flat_map(|node| node.clauses()).for_each(|clause| tooltip += &format!("\n{clause}"));
    let control = node.and_then(|node| node.control.as_ref());
    Shape {
        badge: control.and_then(|control| match (control.is_conditional, control.has_rounds) {
            (true, true) => Some("if, repeat"),
            (true, false) => Some("if"),
            (false, true) => Some("repeat"),
            (false, false) => None,
        }),
        x,
        y,
        name: text::line(&name, 15),
        call: text::line(&call, 20),
        tooltip,
        status: outline[at].shown_status(),
        anchor: listed.binary_search(&at).ok().map(|_| format!("s{at}")),
        is_critical: block.steps.iter().any(|at| outline[*at].is_critical),
        is_replaced: is_single && step.replaced,
        is_stack: !is_single || !outline[at].children.is_empty(),
    }
}
