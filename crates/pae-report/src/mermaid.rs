//! The plan as a Mermaid flowchart.

use pae_core::Report;

use crate::{
    graph_layout::{Bounds, GraphLayout},
    outline::Outline,
    text,
};

/// Mermaid draws nothing past these, unless it is configured to.
const MAX_EDGES: usize = 500;
const MAX_BYTES: usize = 50_000;
const LABEL_WIDTH: usize = 60;
/// The first that fits is taken. The last always does.
const FOLDINGS: [Bounds; 4] = [
    Bounds { stages: MAX_EDGES, per_stage: MAX_EDGES },
    Bounds { stages: 30, per_stage: 12 },
    Bounds { stages: 12, per_stage: 6 },
    Bounds { stages: 6, per_stage: 4 },
];
/// Outlines only, so that they suit light and dark themes.
const CLASSES: &str = "  classDef completed stroke:#2da44e,stroke-width:2px
  classDef failed stroke:#e5484d,stroke-width:3px
  classDef waiting,in_doubt stroke:#d4a72c,stroke-width:3px
  classDef running stroke:#3b82f6,stroke-width:3px
  classDef pending,skipped stroke:#8c959f,stroke-dasharray:4
";

/// The run's plan as a Mermaid flowchart, with each step's status.
pub fn mermaid(report: &Report) -> String {
    let outline = Outline::new(report);
    let mut chart = String::new();
    for bounds in FOLDINGS {
        let layout = GraphLayout::new(&outline, &outline.top, bounds);
        chart = flowchart(&outline, &layout);
        if layout.edges.len() < MAX_EDGES && chart.len() < MAX_BYTES {
            break;
        }
    }
    chart
}

/// Nodes are numbered, since an id may be a keyword such as `end`, or be used twice.
fn flowchart(outline: &Outline, layout: &GraphLayout) -> String {
    let mut chart = String::from("flowchart LR\n");
    for (place, block) in layout.boxes.iter().enumerate() {
        let (step, (name, call)) = (outline[block.steps[0]].step, block.label(outline));
        let mut lines = vec![name, call];
        if block.steps.len() == 1 {
            lines.extend(step.description.clone());
            lines.extend(step.replaced.then(|| "(replaced)".into()));
        }
        let lines: Vec<String> = lines.iter().map(|line| escape(line)).collect();
        chart +=
            &format!("  n{place}[\"{}\"]:::{}\n", lines.join("<br>"), outline[block.steps[0]].shown_status());
    }
    for ((from, to), is_critical) in &layout.edges {
        chart += &format!("  n{from} {} n{to}\n", if *is_critical { "==>" } else { "-->" });
    }
    chart + CLASSES
}

/// A label may hold HTML, Markdown, icons, formulas and directives, so only plain punctuation is left as it is.
fn escape(label: &str) -> String {
    let label = text::line(label, LABEL_WIDTH);
    let escape = |(at, c): (usize, char)| {
        let is_plain = match c {
            '_' | '-' | '.' => label[..at].ends_with(char::is_alphabetic),
            // Mermaid takes any line that holds `direction LR` for that statement, even in quotes.
            _ if c.is_whitespace() => !label[..at].ends_with("direction"),
            _ => !c.is_ascii_punctuation() || ",'?/".contains(c),
        };
        if is_plain { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    label.char_indices().map(escape).collect()
}
